"""The map template: elementwise work, vectorized along the result and transposing what lies across it."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property

from tvmdnn.schedules import versions
from tvmdnn.schedules.formula import Reader
from tvmdnn.schedules.index import Index, Variable
from tvmdnn.schedules.isa import LINE, Isa
from tvmdnn.schedules.nest import Nest
from tvmdnn.schedules.stages import SCRATCHPAD, Stage
from tvmdnn.schedules.step import Step
from tvmdnn.schedules.template import LAUNCH_CYCLES, Emitter, Template, task_counts
from tvmdnn.schedules.tile import LONG_FORMULA, NO_AXIS, NO_COLUMNS, Tile, Tiling, lies_across
from tvmdnn.schedules.versions import Knobs

#: Squares that one tile transposes. Each fills half the registers or more.
MAX_TRANSPOSED = 2
#: A result of this size may be stored past the caches, which saves reading it first. Its reader would find
#: little of it there anyway.
STREAM_BYTES = 6 << 20
#: The default does so when the result and its sources together overflow a last-level cache of this size.
FAR_CACHE_BYTES = 32 << 20


class MapTemplate(Template):
    version = versions.MAP

    def __init__(self, stage: Stage, isa: Isa, threads: int) -> None:
        self.isa, self.threads = isa, threads
        self.nest = Nest.of(stage, Reader(stage))

    @cached_property
    def parts(self) -> list[Nest]:
        return list(self.nest.along_blocks())

    @property
    def space(self) -> Mapping[str, tuple[int | str, ...]]:
        return {
            "tasks": task_counts(self.threads),
            "vectors": (1, 2, 4, 8),
            "follow": ("dst", "src"),
            "stream": (0, 1),
        }

    def default(self) -> Knobs:
        """A transpose runs its inner loop along the shorter side, which keeps fewer lines open at once."""
        rows, columns = _tile_axes(self.parts[0])
        follows_source = rows is not NO_AXIS and rows.extent < columns.extent
        # A wide tile overlaps a long formula's latencies, but asks memory for its lines in bursts.
        is_wide = self.nest.formula.cost > LONG_FORMULA and self._bytes < STREAM_BYTES
        whole = self.nest.targets[0].variables
        tensors = len({own.buffer for own in self.nest.accesses if own.variables >= whole})
        knobs: Knobs = {
            "vectors": 8 if is_wide else 4,
            "follow": "src" if follows_source else "dst",
        }
        knobs["stream"] = int(self._may_stream and self._bytes * tensors >= FAR_CACHE_BYTES)
        if self._transposes:
            knobs["vectors"] = 2 if follows_source else 1
        return min((knobs | {"tasks": tasks} for tasks in task_counts(self.threads)), key=self.cycles)

    def settle(self, knobs: Knobs) -> Knobs | None:
        knobs = knobs if self._may_stream else knobs | {"stream": 0}
        return knobs if self._transposes else knobs | {"follow": "dst"}

    def cycles(self, knobs: Knobs) -> float:
        vectors = math.prod(own.extent for own in self.nest.axes) / self.isa.lanes
        each = (
            max(self.nest.formula.cost / self.isa.ports, 2 * len(self.nest.accesses)) + 4 * self._transposes
        )
        return vectors * each / int(knobs["tasks"]) + LAUNCH_CYCLES * (knobs["tasks"] != 1)

    def steps(self, knobs: Knobs) -> Sequence[Emitter]:
        def emit(step: Step) -> None:
            step.streamed = [own.buffer for own in self.nest.targets if knobs["stream"]]
            for part in self.parts:
                emit_nest(step, part, step.shared_loops, int(knobs["vectors"]), knobs["follow"] == "src")
            if knobs["stream"]:
                step.drain()

        return [(int(knobs["tasks"]), emit)]

    @property
    def _bytes(self) -> int:
        return 4 * math.prod(own.extent for own in self.nest.axes)

    @cached_property
    def _may_stream(self) -> bool:
        """Only one large result, which is written in long runs and is not read."""
        target, *others = self.nest.targets
        is_read = target in self.nest.sources or target.buffer == SCRATCHPAD
        runs = (_tile_axes(part)[1].extent * 4 for part in self.parts)
        return (
            self._bytes >= STREAM_BYTES
            and target.dtype == "float32"
            and not (others or is_read or self._transposes)
            and all(own % LINE == 0 or own >= STREAM_BYTES for own in runs)
        )

    @cached_property
    def _transposes(self) -> bool:
        return any(_tile_axes(part)[0] is not NO_AXIS for part in self.parts)


def emit_nest(
    step: Step,
    nest: Nest,
    loops: Callable[[Sequence[int]], Iterator[list[Index]]],
    vectors: int,
    follow_source: bool = False,
) -> None:
    """Run a nest in the order of its target's memory or, where it transposes, of a source's."""
    rows, columns = _tile_axes(nest)
    lanes = step.isa.lanes
    vectors = vectors if rows is NO_AXIS else min(vectors, MAX_TRANSPOSED)
    tilings = {rows: Tiling.of(rows, lanes), columns: Tiling.of(columns, vectors * lanes)}
    order = sorted(nest.axes, key=lambda own: -nest.targets[0].distance(own))
    if follow_source and rows is not NO_AXIS:
        order.append(order.pop(order.index(rows)))
    for point in loops([tilings[own].count if own in tilings else own.extent for own in order]):
        position = dict(zip(order, point, strict=True))
        numbers = {own: position.pop(own, Index()) for own in tilings}
        for row_span in tilings[rows].spans(step, numbers[rows]):
            for column_span in tilings[columns].spans(step, numbers[columns]):
                Tile(step, position, row_span, column_span).run(nest)


def _tile_axes(nest: Nest) -> tuple[Variable, Variable]:
    """The (row, column) axes. Lanes cannot leave a tensor one by one, so neither is one that has a limit."""
    limited = {own for access in nest.accesses for index, _ in access.limits for own in index.variables}
    free = [own for own in nest.axes if own not in limited]
    columns = min(free, key=nest.targets[0].distance, default=NO_COLUMNS)
    across = (own for access in nest.accesses for own in free if lies_across(access, own, columns))
    return next(across, NO_AXIS), columns
