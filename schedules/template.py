"""What a template offers: knobs for the tuner, and code for a choice of them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import cast

from tvmdnn.schedules.stages import Packing
from tvmdnn.schedules.step import Step
from tvmdnn.schedules.versions import Knobs

#: The number of a step's tasks, and what writes the code of one.
Emitter = tuple[int, Callable[[Step], None]]

#: Cycles that it takes to hand work to other threads and wait for them.
LAUNCH_CYCLES = 4000


class Template(ABC):
    """The schedules of one stage, on one ISA and a number of threads. Every template has a `tasks` knob."""

    #: Its name in `versions`.
    version: str

    @property
    @abstractmethod
    def space(self) -> Mapping[str, tuple[int | str, ...]]:
        """The values that each knob may take, with like values next to each other."""

    @abstractmethod
    def default(self) -> Knobs:
        """The knobs of an untuned kernel."""

    @abstractmethod
    def settle(self, knobs: Knobs) -> Knobs | None:
        """One spelling for all knobs in the space that give the same code, or None if they give none."""

    @abstractmethod
    def cycles(self, knobs: Knobs) -> float:
        """A rough estimate of the time, for settled knobs."""

    @abstractmethod
    def steps(self, knobs: Knobs) -> Sequence[Emitter]:
        """The parallel steps, which run in order."""

    def accept(self, knobs: Mapping[str, object]) -> Knobs | None:
        """Settle knobs that come from outside, or give None if they are not this template's."""

        def fits(value: object, values: tuple[int | str, ...]) -> bool:
            numbers = [own for own in values if isinstance(own, int)]
            return (
                type(value) is int and min(numbers) <= value <= max(numbers) if numbers else value in values
            )

        known = knobs.keys() == self.space.keys() and all(
            fits(knobs[name], own) for name, own in self.space.items()
        )
        return self.settle(cast(Knobs, dict(knobs))) if known else None

    def packings(self, knobs: Knobs) -> dict[str, Packing]:
        """The layout of each buffer whose view leaves it open."""
        return {}

    def repacked(self, knobs: Knobs) -> tuple[str, ...]:
        """The buffers that the code copies into another layout on every call."""
        return ()


def task_counts(threads: int) -> tuple[int, ...]:
    """All the threads, and fewer for work that is too small to share so widely."""
    return tuple(sorted({max(threads >> halvings, 1) for halvings in range(threads.bit_length())}))
