"""The options that every command takes."""

import dataclasses
import functools
import inspect
import math
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, BadParameter, Option

from tvmdnn.errors import InvalidArgument
from tvmdnn.formats import Overrides

if TYPE_CHECKING:
    from tvmdnn.runtime.target import Target


def _regex(text: str | None) -> str | None:
    try:
        re.compile(text or "")
    except (re.error, OverflowError) as error:
        raise BadParameter(f"{text!r} is not a regular expression: {error}") from None
    return text


def _assignments(texts: list[str] | None) -> list[str] | None:
    for text in texts or ():
        if "=" not in text:
            raise BadParameter(f"{text!r} must be a name and a value, as in eps=1e-5")
    return texts


def duration(seconds: float | None) -> float | None:
    if seconds is not None and not 0 < seconds < math.inf:
        raise BadParameter(f"it must be a number of seconds above 0, not {seconds:g}")
    return seconds


def _option(name: str, metavar: str, text: str, **rules: Any) -> Any:
    return Option(name, metavar=metavar, help=text, **rules)


_INPUT_HELP = "A quoted benchdnn line, a batch file, suite:NAME, network:NAME, or - for standard input."
_SET_HELP = "A value that the input does not state, such as eps=1e-5."
_TARGET_HELP = "native (the default), x86-64, x86-64-v3 or avx2, x86-64-v4 or avx512, aarch64 or neon."


@dataclasses.dataclass(frozen=True)
class Options:
    inputs: Annotated[list[str] | None, Argument(metavar="INPUT", help=_INPUT_HELP)] = None
    driver: Annotated[str | None, _option("--driver", "NAME", "The driver, where an input names none.")] = (
        None
    )
    only: Annotated[
        str | None, _option("--only", "REGEX", "Keep the problems that match.", callback=_regex)
    ] = None
    skip: Annotated[
        str | None, _option("--skip", "REGEX", "Drop the problems that match.", callback=_regex)
    ] = None
    sample: Annotated[int | None, _option("--sample", "N", "Then pick N problems at random.", min=1)] = None
    seed: Annotated[int, _option("--seed", "S", "Seeds the sample and the test data.", min=0)] = 0
    mb: Annotated[int | None, _option("--mb", "N", "Override the batch size.", min=0)] = None
    alg: Annotated[str | None, _option("--alg", "NAME", "Override the convolutions' algorithm.")] = None
    layout: Annotated[str | None, _option("--layout", "TAG", "The layout of each 'any' activation.")] = None
    supplied: Annotated[
        list[str] | None, _option("--set", "NAME=VALUE", _SET_HELP, callback=_assignments)
    ] = None
    targets: Annotated[list[str] | None, _option("--target", "ISA", _TARGET_HELP)] = None
    threads: Annotated[int | None, _option("--threads", "N", "The default is every usable core.")] = None
    json: Annotated[bool, Option("--json", help="Print one line of JSON for each problem.")] = False

    @property
    def overrides(self) -> Overrides:
        supplied = dict(text.split("=", 1) for text in self.supplied or ())
        return Overrides(self.driver, self.mb, self.alg, self.layout, supplied)

    @functools.cached_property
    def target(self) -> Target:
        from tvmdnn.runtime.target import Target

        first, *others = dict.fromkeys(Target.of(name, self.threads) for name in self.targets or ["native"])
        if others:
            raise InvalidArgument("several targets at once are not supported yet; run once for each --target")
        return first


def with_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer the fields of `Options` in place of the command's first parameter."""
    shared = inspect.signature(Options).parameters
    _, *own = inspect.signature(command).parameters.values()
    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in (*own, *shared.values())]

    @functools.wraps(command)
    def gather(**values: Any) -> None:
        command(Options(**{name: values.pop(name) for name in shared}), **values)

    gather.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    gather.__annotations__ = {each.name: each.annotation for each in parameters}
    return gather
