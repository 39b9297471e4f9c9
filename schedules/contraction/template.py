"""The contraction template's knobs: their values, which combinations make sense, and the default."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import attrs

from tvmdnn.schedules import versions
from tvmdnn.schedules.contraction import cost, defaults
from tvmdnn.schedules.contraction.loops import Loops
from tvmdnn.schedules.contraction.problem import Contraction
from tvmdnn.schedules.contraction.schedule import Schedule
from tvmdnn.schedules.index import ceil_div
from tvmdnn.schedules.isa import Isa
from tvmdnn.schedules.stages import Packing, Stage
from tvmdnn.schedules.template import LAUNCH_CYCLES, Emitter, Template, task_counts
from tvmdnn.schedules.tile import NO_AXIS, NO_COLUMNS
from tvmdnn.schedules.versions import Knobs

#: Multiply-adds in one pass of the innermost loop. More would only take longer to compile.
MAX_LOOP_BODY = 256
#: The scratchpad that one task may use for a packed panel or for carried sums, in second-level caches.
MAX_SCRATCH = 2
#: The fewest terms for which it can pay to carry a tile's sums from one slab to the next.
MIN_SLAB = 8
#: An accumulator that adds many more terms than this drifts, so a longer sum is added up slab by slab.
LONGEST_CHAIN = 4096
#: The default weighs the blockings of this many of the best tiles.
FINALISTS = 6
_COUNTS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 256, 512, 1024, 4096, 16384)


class ContractionTemplate(Template):
    version = versions.CONTRACTION

    def __init__(self, stage: Stage, isa: Isa, threads: int) -> None:
        self.isa, self.threads = isa, threads
        self.problem = Contraction(stage, isa)
        self._row_axes = {own.name: own for own in (*self.problem.row_axes, NO_AXIS)}
        self._vector_axes = {own.name: own for own in (*self.problem.vector_axes, NO_COLUMNS)}

    @cached_property
    def space(self) -> Mapping[str, tuple[int | str, ...]]:
        lanes, registers = self.isa.lanes, self.isa.registers
        narrow = [1 << n for n in range(lanes.bit_length() - 1)]
        return {
            "vector_axis": tuple(self._vector_axes),
            "row_axis": tuple(self._row_axes),
            "feed": ("direct", "pack", "dot"),
            "rows": tuple(range(1, registers - 1)),
            "columns": (*narrow, *(lanes * n for n in (1, 2, 3, 4, 5, 6, 7, 8, 12, 16) if n < registers)),
            "unroll": (1, 2, 3, 4, 8, 16, 32),
            "row_blocks": tuple(sorted({*_COUNTS, *(n * self.threads for n in _COUNTS[:6])})),
            "panels": tuple(count for count in _COUNTS if count <= defaults.MAX_PANELS),
            "slabs": _COUNTS,
            "splits": task_counts(self.threads),
            "prefetch": ("none", "panel", "ahead"),
            "prefetch_result": (0, 1),
            "tasks": task_counts(self.threads),
        }

    def settle(self, knobs: Knobs) -> Knobs | None:
        schedule = self._settled(self._schedule(knobs))
        return self._knobs(schedule) if schedule else None

    def cycles(self, knobs: Knobs) -> float:
        return cost.cycles(self._schedule(knobs))

    def steps(self, knobs: Knobs) -> Sequence[Emitter]:
        schedule = self._schedule(knobs)
        steps: list[Emitter] = [(schedule.tasks, lambda step: Loops(schedule, step).emit())]
        if schedule.splits > 1:
            tasks = schedule.tasks if cost.joining_cycles(schedule) > 2 * LAUNCH_CYCLES else 1
            steps.append((tasks, lambda step: Loops(schedule, step).emit_joining()))
        return steps

    def packings(self, knobs: Knobs) -> dict[str, Packing]:
        return self._schedule(knobs).packings()

    def repacked(self, knobs: Knobs) -> tuple[str, ...]:
        schedule = self._schedule(knobs)
        return (self.problem.operands[schedule.streamed].buffer,) * (schedule.feed == "pack")

    def default(self) -> Knobs:
        """The tiles that need the fewest cycles, then the blocking that shares and caches them best."""
        tiles = sorted(self._tiles(), key=cost.tile_cycles)[:FINALISTS]
        counts = [int(own) for own in self.space["row_blocks"]], task_counts(self.threads)
        blocked = (self._settled(own) for tile in tiles for own in defaults.blockings(tile, *counts))
        return self._knobs(min(filter(None, blocked), key=cost.cycles))

    def _tiles(self) -> Iterator[Schedule]:
        """Of tiles that are otherwise equal, those whose rows lie closest together come first."""
        row_axes = sorted(self._row_axes.values(), key=self.problem.nest.targets[0].distance)
        for along in self._vector_axes.values():
            widths = sorted({min(int(own), along.extent) for own in self.space["columns"]})
            for feed, columns, rows in itertools.product(self.problem.feeds(along), widths, row_axes):
                if feed == "dot" or columns >= min(self.isa.lanes, along.extent):
                    shape = Schedule(self.problem, rows, along, 1, columns, feed, unroll=4)
                    tiles = (attrs.evolve(shape, rows=height) for height in sorted(defaults.heights(shape)))
                    yield from filter(None, map(self._settled_tile, tiles))

    def _settled_tile(self, schedule: Schedule) -> Schedule | None:
        problem, rows, along, lanes = self.problem, schedule.row_axis, schedule.vector_axis, self.isa.lanes
        feed = "direct" if schedule.feed == "pack" and problem.open[schedule.streamed] else schedule.feed
        if rows is along or feed not in problem.feeds(along):
            return None
        if feed == "pack" and rows in problem.operands[schedule.streamed].variables:
            return None
        columns = min(schedule.columns, along.extent)
        if columns > lanes and feed == "dot":
            return None
        height = ceil_div(rows.extent, ceil_div(rows.extent, schedule.rows))
        schedule = attrs.evolve(schedule, rows=height, columns=columns, feed=feed)
        whole_vectors = columns == along.extent or columns == schedule.panel_width or feed == "dot"
        fits = schedule.registers <= self.isa.registers
        return schedule if whole_vectors and fits and problem.has_fixed_masks(along, columns) else None

    def _settled(self, unsettled: Schedule) -> Schedule | None:
        if not (schedule := self._settled_tile(unsettled)):
            return None
        problem = self.problem
        streamed = problem.operands[schedule.streamed]
        streams = problem.open[schedule.streamed] or streamed.is_contiguous(
            problem.depth[-1] if schedule.feed == "dot" else schedule.vector_axis
        )
        abreast = min(self.isa.lanes, problem.depth[-1].extent) if schedule.feed == "dot" else 1
        fewest = problem.steps // (abreast * LONGEST_CHAIN) if problem.reducer.only_adds else 1
        slabs = min(max(schedule.slabs, fewest), ceil_div(problem.steps, MIN_SLAB), _COUNTS[-1])
        schedule = attrs.evolve(
            schedule,
            unroll=max(1, min(schedule.unroll, problem.steps, MAX_LOOP_BODY // schedule.sums)),
            row_blocks=min(schedule.row_blocks, schedule.row_tiles),
            panels=min(schedule.panels, schedule.column_tiles) if slabs > 1 else 1,
            slabs=slabs,
            splits=1 if problem.in_order else min(schedule.splits, slabs, schedule.tasks),
            prefetch=schedule.prefetch if streams else "none",
        )
        tiles = schedule.panels * ceil_div(schedule.row_tiles, schedule.row_blocks)
        carried = tiles * schedule.sums * self.isa.lanes * 4 * (slabs > 1 and schedule.splits == 1)
        return schedule if carried <= MAX_SCRATCH * self.isa.l2 or tiles == 1 else None

    def _schedule(self, knobs: Mapping[str, Any]) -> Schedule:
        axes = {
            "row_axis": self._row_axes[knobs["row_axis"]],
            "vector_axis": self._vector_axes[knobs["vector_axis"]],
        }
        return Schedule(self.problem, **{**knobs, **axes})

    def _knobs(self, schedule: Schedule) -> Knobs:
        knobs = {name: getattr(schedule, name) for name in self.space}
        return knobs | {"row_axis": schedule.row_axis.name, "vector_axis": schedule.vector_axis.name}
