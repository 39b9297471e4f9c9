"""Runs a stream of benchdnn tokens: driver switches, resets, includes, options and shapes."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from tvmdnn.descriptors.fields import choice, float32
from tvmdnn.errors import InvalidArgument
from tvmdnn.formats import tokens, values
from tvmdnn.formats.drivers import DRIVERS, IGNORED, SETTABLE
from tvmdnn.formats.problem import Overrides, Problem
from tvmdnn.formats.settings import Settings, canonical
from tvmdnn.formats.tokens import Token

MAX_INCLUDE_DEPTH = 32

# A pasted command starts with the program, and may set its verbosity.
_NO_EFFECT = re.compile(r"(\S*[/\\])?benchdnn(\.exe)?|-v\d+")
_driver_name = values.word("driver", {name: name for name in DRIVERS}, "--")


class Reader:
    """The state of one input, which the files that it includes share. Each driver keeps its own lists."""

    def __init__(self, overrides: Overrides) -> None:
        self._driver = _override("driver", overrides.driver, _driver_name)
        self._layout = _override("layout", overrides.layout, values.activation_layout) or "any"
        self._mb = _override("mb", overrides.mb or None, lambda text: str(values.count(text)))
        self._alg = _override("alg", overrides.alg, values.convolution_algorithm)
        self._supplied = dict(_supplied(*pair) for pair in overrides.supplied.items())
        self._settings: dict[str, Settings] = {}
        self._open_files: list[Path] = []
        self._folders: dict[Path, None] = {}

    def file_problems(self, path: Path) -> Iterator[Problem]:
        self._open_files.append(path)
        self._folders[path.parent] = None
        yield from self.problems(tokens.of_file(path))
        self._open_files.pop()

    def problems(self, stream: Iterable[Token]) -> Iterator[Problem]:
        for token in stream:
            try:
                found = self._take(token)
            except InvalidArgument as error:
                raise InvalidArgument(f"{token.where}: {error}") from None
            yield from found

    def _take(self, token: Token) -> Iterable[Problem]:
        if _NO_EFFECT.fullmatch(token.text):
            return ()
        if not token.text.startswith("--"):
            return self._current().problems(token)
        spelling, equals, text = token.text[2:].partition("=")
        name, text = canonical(spelling), text.strip("\"'")
        if name in DRIVERS and not equals:
            self._driver = name
        elif name == "reset" and not equals:
            self._settings.pop(self._driver, None)
        elif name == "batch":
            return self.file_problems(self._included(text))
        elif name in IGNORED:
            pass
        elif equals:
            self._current().set(spelling, text)
        elif name == "match" or (self._driver and self._current().knows(name)):
            raise InvalidArgument(f"--{spelling} needs a value, as in --{spelling}=VALUE")
        else:
            _option_without_value(spelling)
        return ()

    def _current(self) -> Settings:
        if not self._driver:
            raise InvalidArgument(
                "the input names no driver; pass --driver, or start it with --conv or the like"
            )
        if self._driver not in self._settings:
            forced = {"mb": self._mb, "alg": self._alg if self._driver in ("conv", "deconv") else ""}
            stated = {option: text for option, text in forced.items() if text}
            self._settings[self._driver] = Settings(self._driver, stated, self._supplied, self._layout)
        return self._settings[self._driver]

    def _included(self, name: str) -> Path:
        nearest_first = (path.parent for path in reversed(self._open_files))
        folders = [Path(), *nearest_first, *self._folders, Path("inputs", self._driver)]
        # Path.is_file raises on a name that is too long.
        path = next((folder / name for folder in folders if os.path.isfile(folder / name)), None)  # noqa: PTH113
        if path is None:
            searched = ", ".join(dict.fromkeys(map(str, folders)))
            raise InvalidArgument(f"--batch={name}: there is no such file in {searched}")
        if any(path.samefile(own) for own in self._open_files):
            raise InvalidArgument(
                f"--batch={name} makes a cycle: {' > '.join(map(str, self._open_files))} > {path}"
            )
        if len(self._open_files) > MAX_INCLUDE_DEPTH:
            raise InvalidArgument(f"--batch={name}: includes are nested more than {MAX_INCLUDE_DEPTH} deep")
        return path


def _override(name: str, value: object, read: Callable[[str], str]) -> str:
    try:
        return "" if value is None else read(str(value))
    except InvalidArgument as error:
        raise InvalidArgument(f"--{name}: {error}") from None


def _supplied(name: str, value: object) -> tuple[str, float]:
    try:
        return choice(name, "name", SETTABLE), float32(values.real(str(value)), name)
    except InvalidArgument as error:
        raise InvalidArgument(f"--set: {error}") from None


def _option_without_value(spelling: str) -> None:
    """Only drivers and `--reset` stand alone, so name the nearest of them."""
    values.word("driver or option", {f"--{name}": name for name in (*DRIVERS, "reset")})(f"--{spelling}")
