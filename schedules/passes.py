"""The template for passes over the same rows, such as a softmax's or a normalization's.

Each task runs every pass on a few rows before it moves on, so the rows come from memory once. Too few rows
to share, or rows too long for the cache, run pass by pass instead, and each pass finds its own threads.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

import attrs

from tvmdnn.schedules import versions
from tvmdnn.schedules.formula import Reader
from tvmdnn.schedules.index import ceil_div
from tvmdnn.schedules.isa import Isa
from tvmdnn.schedules.nest import Nest
from tvmdnn.schedules.stages import Passes, Stage
from tvmdnn.schedules.step import Step
from tvmdnn.schedules.template import LAUNCH_CYCLES, Emitter, Template, task_counts
from tvmdnn.schedules.tile import Tiling, each_span
from tvmdnn.schedules.versions import Knobs

#: Elements that fit the first-level cache together with their results.
NEAR_ELEMENTS = 4096
#: Rows that lie side by side in memory are taken this many registers at a time.
ABREAST = 4
#: What reading an element again from beyond the core's caches adds, in cycles.
REREAD_CYCLES = 1 / 12


class PassesTemplate(Template):
    version = versions.PASSES

    def __init__(
        self, passes: Passes, isa: Isa, threads: int, choose: Callable[[Stage, Isa, int], Template]
    ) -> None:
        self.stages, self.isa, self.threads, self._choose = passes.stages, isa, threads, choose
        last = Nest.of(self.stages[-1], Reader(self.stages[-1]))
        result = last.targets[0]
        #: The shared axes, outermost in memory first.
        self.axes = sorted(
            (own for own in last.axes if own.name in passes.shared), key=lambda own: -result.distance(own)
        )
        self.rows = math.prod(own.extent for own in self.axes)
        self.row_elements = math.prod(own.extent for own in last.axes) // self.rows
        self._side_by_side = any(map(result.is_contiguous, self.axes))
        self._blocks = [
            math.lcm(*(n for access in last.accesses for n in access.blocks(own))) for own in self.axes
        ]

    @property
    def space(self) -> Mapping[str, tuple[int | str, ...]]:
        """`rows` is how many a task takes at a time. With 0, the passes run one after another."""
        return {"tasks": task_counts(self.threads), "rows": (0, *(1 << n for n in range(11)))}

    def settle(self, knobs: Knobs) -> Knobs | None:
        return knobs | {"rows": min(int(knobs["rows"]), 1 << (self.rows - 1).bit_length())}

    def default(self) -> Knobs:
        least = ABREAST * self.isa.lanes if self._side_by_side else 1
        rows = min(1 << max(least, NEAR_ELEMENTS // self.row_elements).bit_length() - 1, 1024)
        choices = (
            self.settle({"tasks": tasks, "rows": own})
            for own in (rows, 0)
            for tasks in task_counts(self.threads)
        )
        return min(filter(None, choices), key=self.cycles)

    def cycles(self, knobs: Knobs) -> float:
        tasks, elements = int(knobs["tasks"]), self.rows * self.row_elements
        rereading = elements * (len(self.stages) - 1) * REREAD_CYCLES
        launch = LAUNCH_CYCLES * (tasks > 1)
        if not knobs["rows"]:
            is_far = elements * 4 > self.isa.l2 * tasks // 2
            return (self._work + rereading * is_far) / tasks + (launch + 1) * len(self.stages)
        sides = self._sides(int(knobs["rows"]))
        chunks = math.prod(ceil_div(own.extent, side) for own, side in zip(self.axes, sides, strict=True))
        # A narrow strip of a large tensor is slower to read than the whole of it.
        is_far = math.prod(sides) * self.row_elements * 4 > self.isa.l2 // 2
        share = min(1, ceil_div(chunks, tasks) * math.prod(sides) / self.rows)
        return (self._work + rereading * is_far * (1 + self._side_by_side)) * share + launch

    def steps(self, knobs: Knobs) -> Sequence[Emitter]:
        tasks, rows = int(knobs["tasks"]), int(knobs["rows"])
        if not rows:
            return [step for stage in self.stages for step in self._default_steps(stage, tasks)]
        tilings = [Tiling.of(own, side) for own, side in zip(self.axes, self._sides(rows), strict=True)]

        def emit(step: Step) -> None:
            for numbers in step.shared_loops([own.count for own in tilings]):
                for spans in each_span(step, tilings, numbers):
                    window = {span.axis.name: (span.start, span.size) for span in spans}
                    with step.alone():
                        for stage in self.stages:
                            for _, emit_pass in self._default_steps(attrs.evolve(stage, window=window), 1):
                                emit_pass(step)
                            step.fence()

        return [(tasks, emit)]

    @cached_property
    def _work(self) -> float:
        templates = [self._choose(stage, self.isa, 1) for stage in self.stages]
        return sum(own.cycles(own.default()) for own in templates)

    def _default_steps(self, stage: Stage, threads: int) -> Sequence[Emitter]:
        template = self._choose(stage, self.isa, threads)
        return template.steps(template.default())

    def _sides(self, rows: int) -> list[int]:
        """A box of about that many rows: inner axes whole, and whole blocks of the one that is cut."""
        sides = []
        for own, block in zip(reversed(self.axes), reversed(self._blocks), strict=True):
            sides.append(min(own.extent, ceil_div(max(rows, 1), block) * block))
            rows //= own.extent
        return sides[::-1]
