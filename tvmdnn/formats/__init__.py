"""Problems from text: benchdnn's lines and batch files."""

import itertools
import logging
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from tvmdnn.descriptors import Primitive
from tvmdnn.errors import InvalidArgument, Unsupported
from tvmdnn.formats import tokens
from tvmdnn.formats.batch import Reader
from tvmdnn.formats.problem import Overrides, Problem

__all__ = ["Overrides", "Problem", "load", "parse", "read"]

# Text with an option in it, or that starts with a shape.
_LINE = re.compile(
    r"(.*\s)?--\w|\s*(\d[\dx:]*|ic\d+|([a-z]{1,5}[-+]?\d+(\.\d+)?_?){2,}[a-z]{0,3})(_?n|\s|$)",
    re.IGNORECASE | re.DOTALL,
)

log = logging.getLogger("tvmdnn")


def read(source: str, overrides: Overrides = Overrides()) -> Iterator[Problem]:  # noqa: B008
    """Stream the problems of a benchdnn line, of the batch file at a path, or of standard input (`-`).

    A problem that breaks a rule, or that no descriptor can hold yet, carries its error. Text that cannot
    be read raises `InvalidArgument`, with file and line, when the stream reaches it.
    """
    reader = Reader(overrides)
    if source == "-":
        return reader.problems(tokens.of_standard_input())
    # Path.exists raises on a line that is too long to be a file's name.
    if _LINE.match(source) and not os.path.exists(source):  # noqa: PTH110
        return reader.problems(tokens.of_line(source))
    return reader.file_problems(Path(source))


def parse(line: str, *, eps: float | None = None) -> Primitive:
    """The descriptor of a benchdnn line that holds exactly one problem.

    `eps` is the epsilon of a normalization that states none.
    """
    if not isinstance(line, str):
        raise InvalidArgument(f"a benchdnn line is a string, not {line!r}")
    reader = Reader(Overrides(supplied=_supplied(eps)))
    problems = list(itertools.islice(_warned(reader.problems(tokens.of_line(line))), 2))
    if len(problems) != 1:
        raise InvalidArgument(
            f"{line!r} must hold one problem, but holds {'several' if problems else 'none'}"
        )
    if problems[0].error:
        raise problems[0].error
    assert problems[0].descriptor
    return problems[0].descriptor


def load(
    path: str | os.PathLike[str],
    driver: str | None = None,
    *,
    mb: int | None = None,
    eps: float | None = None,
) -> list[Primitive]:
    """The distinct valid descriptors of a batch file, in order. Invalid problems are passed over."""
    found: dict[Primitive, None] = {}
    first_fault = ""
    reader = Reader(Overrides(driver, mb, supplied=_supplied(eps)))
    for problem in _warned(reader.file_problems(Path(path))):
        if problem.descriptor:
            found.setdefault(problem.descriptor)
        elif isinstance(problem.error, Unsupported):
            raise Unsupported(f"{problem.where}: {problem.error}")
        else:
            first_fault = first_fault or f"; {problem.where}: {problem.error}"
    if not found:
        raise InvalidArgument(f"{path} holds no valid problem{first_fault}")
    return list(found)


def _supplied(eps: float | None) -> dict[str, float]:
    return {} if eps is None else {"eps": eps}


def _warned(problems: Iterable[Problem]) -> Iterator[Problem]:
    """A bare descriptor does not show what was assumed, so say it, once."""
    is_first = True
    for problem in problems:
        if problem.assumed and is_first:
            is_first = False
            log.warning(
                "%s: assumed %s, benchdnn's test constant; pass the model's value, as in eps=1e-5",
                problem.where,
                problem.assumptions,
            )
        yield problem
