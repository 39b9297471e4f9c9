"""A template's knobs as a space to move about in. Nothing here knows what a knob means."""

import itertools
import math
import random
from collections.abc import Iterator, Mapping

from tvmdnn.schedules.versions import Knobs

#: Knobs in a form that can be hashed.
Point = tuple[int | str, ...]


class Space:
    """Its points are unsettled: many of them are invalid, or give the same code."""

    def __init__(self, values: Mapping[str, tuple[int | str, ...]]) -> None:
        self._values = values
        self._free = [name for name, own in values.items() if len(own) > 1]
        self.size = math.prod(map(len, values.values()))

    def point(self, knobs: Knobs) -> Point:
        return tuple(knobs[name] for name in self._values)

    def everything(self) -> Iterator[Knobs]:
        for point in itertools.product(*self._values.values()):
            yield dict(zip(self._values, point, strict=True))

    def sample(self, rng: random.Random) -> Knobs:
        return {name: rng.choice(values) for name, values in self._values.items()}

    def mutate(self, knobs: Knobs, rng: random.Random) -> Knobs:
        """Change a few knobs at once, since one that grows often needs another to shrink."""
        names = rng.sample(self._free, min(len(self._free), rng.choice((1, 1, 2, 2, 2, 3, 4))))
        return knobs | {name: self._moved(name, knobs[name], rng) for name in names}

    def features(self, knobs: Knobs) -> list[float]:
        """A number as it is, and a choice among names as one column for each name."""
        row: list[float] = []
        for name in self._free:
            own = knobs[name]
            row += [own] if isinstance(own, int) else [own == value for value in self._values[name]]
        return row

    def _moved(self, name: str, value: int | str, rng: random.Random) -> int | str:
        others = [own for own in self._values[name] if own != value]
        if isinstance(value, str) or rng.random() < 1 / 4:
            return rng.choice(others)
        # A settled value need not be one of the listed ones.
        below = sum(int(own) < value for own in others)
        return rng.choice(others[max(below - 2, 0) : below + 2])
