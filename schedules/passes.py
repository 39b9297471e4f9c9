"""The template for passes over the same rows, such as a softmax's or a normalization's.

Each task runs every pass on a few rows before it moves on, so the rows come from memory once. Too few rows
to share, or rows too long for the cache, run pass by pass instead, and each pass finds its own threads.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

import attrs

from tvmdnn.schedules import versions
from tvmdnn.schedules.access import packed_digits
from tvmdnn.schedules.formula import Reader
from tvmdnn.schedules.index import Index, ceil_div
from tvmdnn.schedules.isa import PAGE, Isa
from tvmdnn.schedules.map import STREAM_BYTES
from tvmdnn.schedules.nest import Nest
from tvmdnn.schedules.stages import Packing, Passes, Stage, View
from tvmdnn.schedules.step import Step
from tvmdnn.schedules.template import LAUNCH_CYCLES, Emitter, Template, task_counts
from tvmdnn.schedules.tile import Tiling, each_span
from tvmdnn.schedules.versions import Knobs

#: Elements that fit the first-level cache.
NEAR_ELEMENTS = 8192
#: Rows that lie side by side in memory are taken this many registers at a time.
ABREAST = 4
#: What reading an element again from beyond the core's caches adds, in cycles.
REREAD_CYCLES = 1 / 6
MAX_ROWS = 1024


class PassesTemplate(Template):
    version = versions.PASSES

    def __init__(
        self, passes: Passes, isa: Isa, threads: int, choose: Callable[[Stage, Isa, int], Template]
    ) -> None:
        self.passes, self.isa, self.threads, self._choose = passes, isa, threads, choose
        nests = [Nest.of(stage, Reader(stage)) for stage in passes.stages]
        result = nests[-1].targets[0]
        shared = (own for own in nests[-1].axes if own.name in passes.shared)
        #: The shared axes, outermost in memory first.
        self.axes = sorted(shared, key=lambda own: -result.distance(own))
        self.rows = math.prod(own.extent for own in self.axes)
        self.row_elements = max(math.prod(own.extent for own in nest.axes) for nest in nests) // self.rows
        self._tensors = len({own.buffer for own in nests[-1].accesses if result.variables <= own.variables})
        self._side_by_side = any(result.is_contiguous(own) and not result.blocks(own) for own in self.axes)
        gap = min((result.distance(own) for own in nests[-1].axes if own not in self.axes), default=1)
        #: The cache that one row claims. Elements a large power of two apart share few of its sets.
        self._claimed_bytes = self.row_elements * math.gcd(4 * gap, PAGE)
        #: Along each, rows are taken in whole blocks of the layouts, and whole vectors of a private tensor.
        self._blocks = [
            math.lcm(
                isa.lanes
                if any(
                    view.digits[passes.shared[own.name]][0][1] == 1
                    for view in self._private.values()
                    if view.digits
                )
                else 1,
                *(n for access in nests[-1].accesses for n in access.blocks(own)),
            )
            for own in self.axes
        ]

    @property
    def space(self) -> Mapping[str, tuple[int | str, ...]]:
        """`rows` is how many a task takes at a time. With 0, the passes run one after another.

        They may then `stream` a large result that by default they would not.
        """
        counts = [1 << n for n in range(MAX_ROWS.bit_length())]
        rows = (*[0] * (not self._private), *counts)
        return {"tasks": task_counts(self.threads), "rows": rows, "stream": (0, 1)}

    def settle(self, knobs: Knobs) -> Knobs | None:
        rows = min(int(knobs["rows"]), 1 << (self.rows - 1).bit_length())
        may_stream = not rows and self.rows * self.row_elements * 4 >= STREAM_BYTES
        return knobs | {"rows": rows, "stream": int(knobs["stream"]) * may_stream}

    def default(self) -> Knobs:
        least = ABREAST * self.isa.lanes if self._side_by_side else 1
        rows = min(
            1 << max(least, NEAR_ELEMENTS // (self.row_elements * self._tensors)).bit_length() - 1, MAX_ROWS
        )
        choices = (
            self.settle({"tasks": tasks, "rows": own, "stream": 0})
            for own in (rows, *[0] * (not self._private))
            for tasks in task_counts(self.threads)
        )
        return min(filter(None, choices), key=self.cycles)

    def cycles(self, knobs: Knobs) -> float:
        tasks, elements, count = int(knobs["tasks"]), self.rows * self.row_elements, len(self.passes.stages)
        rereading = elements * (count - 1) * REREAD_CYCLES
        launch = LAUNCH_CYCLES * (tasks > 1)
        if not knobs["rows"]:
            is_far = elements * 4 > self.isa.l2 * tasks // 2
            return (self._work + rereading * is_far) / tasks + (launch + 1) * count
        sides = self._sides(int(knobs["rows"]))
        chunks = math.prod(ceil_div(own.extent, side) for own, side in zip(self.axes, sides, strict=True))
        # A narrow strip of a large tensor is slower to read than the whole of it.
        is_far = math.prod(sides) * self.row_elements * 4 > self.isa.l2 // 2
        is_far |= self._side_by_side and self._claimed_bytes > 2 * self.isa.l2
        share = min(1, ceil_div(chunks, tasks) * math.prod(sides) / self.rows)
        return (self._work + rereading * is_far * (1 + self._side_by_side)) * share + launch

    def steps(self, knobs: Knobs) -> Sequence[Emitter]:
        tasks, rows = int(knobs["tasks"]), int(knobs["rows"])
        if not rows:
            stages, stream = self.passes.stages, bool(knobs["stream"])
            return [step for stage in stages for step in self._default_steps(stage, tasks, stream)]
        return [(tasks, lambda step: self._emit(step, self._sides(rows)))]

    def _emit(self, step: Step, sides: Sequence[int]) -> None:
        tilings = [Tiling.of(own, side) for own, side in zip(self.axes, sides, strict=True)]
        dims = [self.passes.shared[own.name] for own in self.axes]
        rooms = {
            name: _room(step, view, dict(zip(dims, sides, strict=True)))
            for name, view in self._private.items()
        }
        for numbers in step.shared_loops([own.count for own in tilings]):
            for spans in each_span(step, tilings, numbers):
                window = {span.axis.name: (span.start, span.size) for span in spans}
                starts = {dim: span.start for dim, span in zip(dims, spans, strict=True)}
                views = {name: _starting_at(view, starts) for name, view in rooms.items()}
                with step.alone():
                    for stage in self.passes.stages:
                        narrowed = attrs.evolve(stage, window=window, views={**stage.views, **views})
                        for _, emit in self._default_steps(narrowed, 1):
                            emit(step)
                        step.fence()

    @cached_property
    def _private(self) -> dict[str, View]:
        return {name: self.passes.stages[-1].views[name] for name in self.passes.private}

    @cached_property
    def _work(self) -> float:
        templates = [self._choose(stage, self.isa, 1) for stage in self.passes.stages]
        return sum(own.cycles(own.default()) for own in templates)

    def _default_steps(self, stage: Stage, threads: int, stream: bool = False) -> Sequence[Emitter]:
        template = self._choose(stage, self.isa, threads)
        knobs = template.default()
        return template.steps((stream and template.accept(knobs | {"stream": 1})) or knobs)

    def _sides(self, rows: int) -> list[int]:
        """A box of about that many rows: inner axes whole, and whole blocks of the one that is cut."""
        sides = []
        for own, block in zip(reversed(self.axes), reversed(self._blocks), strict=True):
            sides.append(min(own.extent, ceil_div(max(rows, 1), block) * block))
            rows //= own.extent
        return sides[::-1]


def _strides(view: View) -> list[int]:
    return [digits[0][1] for digits in view.digits or ()]


def _room(step: Step, view: View, sides: Mapping[int, int]) -> View:
    """Room of a task's own for a box of a plain tensor, with its dims in the same order."""
    dims, strides = [sides.get(dim, size) for dim, size in enumerate(view.dims)], _strides(view)
    order = tuple(sorted(range(len(dims)), key=lambda dim: -strides[dim]))
    return attrs.evolve(
        view, digits=packed_digits(dims, Packing(order)), offset=step.private(math.prod(dims))
    )


def _starting_at(view: View, starts: Mapping[int, Index]) -> View:
    skipped = sum((start * _strides(view)[dim] for dim, start in starts.items()), Index())
    return attrs.evolve(view, offset=view.offset - skipped)
