"""One driver's lists as they stand, and the problems that their product makes of a shape."""

import difflib
import itertools
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from tvmdnn.errors import InvalidArgument, Unsupported
from tvmdnn.formats import shapes, values
from tvmdnn.formats.case import Case
from tvmdnn.formats.drivers import ALWAYS_STATED, DRIVERS, IGNORED
from tvmdnn.formats.problem import Problem
from tvmdnn.formats.tokens import Token


class _Element(NamedTuple):
    #: The option as a problem's text states it; empty where the text leaves it out.
    text: str
    value: Any


class Settings:
    """The input cannot change `forced`, and may leave out `supplied`. `layout` fixes open activations."""

    def __init__(
        self, driver: str, forced: Mapping[str, str], supplied: Mapping[str, float], layout: str
    ) -> None:
        self._name, self._driver, self._supplied, self._layout = driver, DRIVERS[driver], supplied, layout
        self._lists = {option: [self._element(option, "")] for option in self._driver.options}
        self._match: re.Pattern[str] | None = None
        self._forced_lists = {option: [self._element(option, text)] for option, text in forced.items()}

    def set(self, spelling: str, text: str) -> None:
        """Take `--spelling=text`."""
        option = canonical(spelling)
        if option == "match":
            self._match = values.posix_regex(text) if text else None
            return
        if option == "cfg" and self._driver.build and "dt" in self._lists:
            option, text = "dt", values.types_of_configuration(text)
        if option not in self._lists and self._driver.build:
            known = [*self._lists, *IGNORED, *DRIVERS, "batch", "match", "reset"]
            near = difflib.get_close_matches(option, known, n=1)
            hint = f" (did you mean --{near[0]}?)" if near else ""
            raise InvalidArgument(f"the {self._name} driver has no option --{spelling}{hint}")
        self._lists[option] = [self._element(option, own) for own in text.split(",")]

    def knows(self, spelling: str) -> bool:
        return canonical(spelling) in self._lists

    def _element(self, name: str, text: str) -> _Element:
        option = self._driver.options.get(name, values.Option(str))
        text = text or option.default
        try:
            value = option.read(text)
        except InvalidArgument as error:
            raise InvalidArgument(f"--{name}={text}: {error}") from None
        is_default = text == option.default or value == option.read(option.default)
        if is_default and name not in ALWAYS_STATED:
            return _Element("", value)
        if name in ALWAYS_STATED:
            text = text.upper() if name in ("dir", "prop") else text.lower()
        return _Element(f"--{_UNDERSCORED.get(name, name)}={text}", value)

    def problems(self, token: Token) -> Iterator[Problem]:
        """The shape is read at once, and the product as it is asked for."""
        text, name = shapes.split_name(token.text)
        try:
            shape = self._driver.shape(text)
        except InvalidArgument as error:
            raise InvalidArgument(
                f"cannot read {token.text[:200]!r} as a {self._name} shape: {error}"
            ) from None
        lists = self._lists | self._forced_lists
        problems = (
            self._problem(dict(zip(lists, elements, strict=True)), shape, name, token)
            for elements in itertools.product(*lists.values())
        )
        return (problem for problem in problems if not self._match or self._match.search(problem.text))

    def _problem(self, chosen: dict[str, _Element], shape: shapes.Shape, name: str, token: Token) -> Problem:
        options = {option: element.value for option, element in chosen.items()}
        assumed = {}
        for option, guess in self._driver.guesses.items():
            given = shape.constants.get(option), options[option], self._supplied.get(option)
            options[option] = next((value for value in given if value is not None), None)
            if options[option] is None:
                options[option] = assumed[option] = guess
        try:
            if not self._driver.build:
                raise Unsupported(f"the {self._name} driver is not supported yet")
            for value in options.values():
                if isinstance(value, values.Pending):
                    raise Unsupported(f"{value.feature} is not supported yet")
            descriptor = self._driver.build(Case(options, shape, name, self._layout))
        except (InvalidArgument, Unsupported) as error:
            stated = (element.text for element in chosen.values() if element.text)
            return Problem(" ".join([f"--{self._name}", *stated, token.text]), token.where, error=error)
        return Problem(str(descriptor), token.where, descriptor, assumed=assumed)


def canonical(spelling: str) -> str:
    """benchdnn has moved options from underscores to hyphens one at a time, so both are read."""
    return spelling.lower().replace("_", "-")


_UNDERSCORED = {
    canonical(spelling): spelling
    for spelling in ("bia_mask", "runtime_dims_masks", "ss_dt", "stat_tag", "sum_ab")
}
