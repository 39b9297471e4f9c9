"""The loops around the micro-kernel: dividing work among tasks, cache blocking, packing and prefetching."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator

from tvmdnn.schedules.access import Access, merge_axes
from tvmdnn.schedules.contraction.accumulate import Accumulator, Slab
from tvmdnn.schedules.contraction.schedule import Schedule
from tvmdnn.schedules.index import ZERO, Index, Values, Variable, axis, ceil_div, unflatten
from tvmdnn.schedules.isa import LINE
from tvmdnn.schedules.map import emit_nest
from tvmdnn.schedules.nest import COPY, Nest
from tvmdnn.schedules.stages import SCRATCHPAD
from tvmdnn.schedules.step import Step
from tvmdnn.schedules.tile import Span, Tile, Tiling

FLOATS_IN_LINE = LINE // 4
#: How far `ahead` prefetches, in elements: enough lines to cover the latency of memory.
PREFETCH_DISTANCE = 64 * FLOATS_IN_LINE


class Loops:
    def __init__(self, schedule: Schedule, step: Step) -> None:
        self.schedule, self.step, problem = schedule, step, schedule.problem
        operands = problem.laid_out(schedule.packings())
        self.depth, merged = merge_axes(problem.depth, operands)
        self.operands = [own.substitute(merged) for own in operands]
        self.source = self.operands[schedule.streamed]

        # The innermost summed axis is unrolled and cut into slabs, unless borders decide its range.
        self.inner = self.depth[-1] if self.depth else None
        if any(self.inner in index.variables for index, _ in problem.limits):
            self.inner = None
        self.unit, self.slab_units, self.slabs = 1, 1, 1
        if self.inner:
            in_place = [own for own in self.operands if own is not self.source or schedule.feed != "pack"]
            terms = schedule.unroll * (step.isa.lanes if schedule.feed == "dot" else 1)
            blocks = [block for own in in_place for block in own.blocks(self.inner)]
            self.unit = math.lcm(*blocks) if blocks else terms
            self.slab_units = ceil_div(ceil_div(self.inner.extent, self.unit), schedule.slabs)
            self.slabs = ceil_div(self.inner.extent, self.slab_units * self.unit)

        self.block_tiles = ceil_div(schedule.row_tiles, schedule.row_blocks)
        self.tile_floats = schedule.rows * schedule.width * step.isa.lanes
        if self.slabs > 1:
            self.partial_sums = step.private(schedule.panels * self.block_tiles * self.tile_floats)
        if schedule.feed == "pack":
            self._plan_panel()

    def emit(self) -> None:
        schedule, step, roles = self.schedule, self.step, self.schedule.roles
        items = [*(own.extent for own in roles.batch), schedule.row_blocks, schedule.panel_groups]
        for *batch, block, group in step.shared_loops(items):
            for slab in step.loop(self.slabs):
                for panel, column in _share(step, group, schedule.panel_groups, schedule.column_tiles):
                    *outer, number = unflatten(column, schedule.column_extents)
                    position = dict(zip([*roles.batch, *roles.columns], [*batch, *outer], strict=True))
                    for columns in schedule.column_tiling.spans(step, number):
                        self._emit_column(position, columns, block, slab, panel)

    def _emit_column(self, position: Values, columns: Span, block: Index, slab: Index, panel: Index) -> None:
        """One slab of one panel, against a block of rows."""
        schedule, step = self.schedule, self.step
        operands = list(self.operands)
        if schedule.feed == "pack":
            operands[schedule.streamed] = self._pack(position, columns, slab)
        for place, row in _share(step, block, schedule.row_blocks, schedule.row_tiles):
            *outer, number = unflatten(row, schedule.row_extents)
            here = {**position, **dict(zip(schedule.roles.rows, outer, strict=True))}
            for rows in schedule.row_tiling.spans(step, number):
                tile = Tile(step, here, rows, columns)
                sums = Accumulator(schedule, tile, operands, self.depth)
                carried = (panel * self.block_tiles + place) * self.tile_floats
                for _ in step.inside([(slab - 1, self.slabs)]):
                    self._carry(sums, carried, restore=True)
                for _ in step.inside([(self.slabs - 1 - slab, 1)]) if schedule.prefetch_result else ():
                    self._prefetch_result(tile)
                sums.add_terms(self._slab(slab), self._prefetcher(tile, place))
                for case, _ in step.cases(slab, [self.slabs - 1, 1] if self.slabs > 1 else [1]):
                    if case == 0 and self.slabs > 1:
                        self._carry(sums, carried, restore=False)
                    else:
                        tile.run(schedule.problem.nest, sums.totals())

    def _slab(self, number: Index) -> Slab | None:
        if not self.inner:
            return None
        start = number * self.slab_units
        return Slab(
            self.unit,
            start,
            (start + self.slab_units).min(self.inner.extent // self.unit),
            self.slabs - 1 - number,
        )

    def _carry(self, sums: Accumulator, place: Index, restore: bool) -> None:
        """Move a tile's running sums from or to the scratchpad, where they wait for the next slab."""
        along = axis("element", self.tile_floats)
        access, every_lane = (
            Access(SCRATCHPAD, "float32", self.partial_sums + place + along.index),
            range(sums.lanes),
        )
        for cell in range(sums.cells):
            start = Index.of(cell * sums.lanes)
            if restore:
                sums.sums[cell] = self.step.load(access, along, start, sums.lanes, every_lane)
            else:
                self.step.store(access, along, start, sums.sums[cell], every_lane)

    def _plan_panel(self) -> None:
        """A packed panel keeps the source's order of the summed axes, so that the copy can join them."""
        self.panel_strides: dict[Variable, int] = {self.schedule.vector_axis: 1}
        size = self.schedule.panel_width
        for own in sorted(
            set(self.depth) & self.source.variables, key=lambda own: (self.source.distance(own), own.name)
        ):
            self.panel_strides[own] = size
            size *= min(own.extent, self.slab_units * self.unit) if own is self.inner else own.extent
        self.panel = self.step.private(size)

    def _pack(self, position: Values, columns: Span, slab: Index) -> Access:
        """Copy a slab of a panel into the scratchpad. Returns the operand as it lies there."""
        depth = self.slab_units * self.unit
        inner = self.inner if self.inner in self.panel_strides else None
        offset = (
            sum((own.index * stride for own, stride in self.panel_strides.items()), self.panel)
            - columns.start
        )
        if inner:
            offset -= slab * depth * self.panel_strides[inner]
        source = self.source.substitute(position)
        packed = Access(SCRATCHPAD, source.dtype, offset, source.limits)
        for part in Tiling.of(inner, depth).spans(self.step, slab) if inner else [None]:
            spans = {span.axis: span for span in (columns, part) if span}
            axes = {
                own: axis(own.name, spans[own].size if own in spans else own.extent)
                for own in self.panel_strides
            }
            values = {
                own: (new.index if new.extent > 1 else ZERO) + (spans[own].start if own in spans else 0)
                for own, new in axes.items()
            }
            target = packed
            if part:  # The slab's start cancels, though it is spelled differently inside its case.
                target = Access(
                    SCRATCHPAD,
                    source.dtype,
                    offset + (slab * depth - part.start) * self.panel_strides[part.axis],
                )
            copy = Nest((), COPY, (source,), (target,)).rewritten(
                [own for own in axes.values() if own.extent > 1], values
            )
            for piece in copy.along_blocks():
                emit_nest(self.step, piece, self.step.loops, self.schedule.width)
        return packed

    def _prefetcher(self, tile: Tile, place: Index) -> Callable[[Values], None]:
        schedule, columns = self.schedule, tile.columns
        lines = ceil_div(columns.size, FLOATS_IN_LINE)
        source = self.source.substitute({**tile.position, tile.rows.axis: tile.rows.start})
        if schedule.prefetch == "panel":
            # The block's tiles take turns: each fetches one line of the next panel for each term.
            starts, distance, level = (
                [columns.start + schedule.columns + place % lines * FLOATS_IN_LINE],
                0,
                2,
            )
        else:
            count = lines if schedule.prefetch == "ahead" else 0
            starts, distance, level = (
                [columns.start + n * FLOATS_IN_LINE for n in range(count)],
                PREFETCH_DISTANCE,
                1,
            )
            if self.inner:
                distance = PREFETCH_DISTANCE // schedule.panel_width * source.distance(self.inner)

        def prefetch(values: Values) -> None:
            for start in starts:
                offset = source.offset.substitute({**values, columns.axis: start}) + distance
                self.step.prefetch(self.step.address(Access(source.buffer, source.dtype, offset)), level)

        return prefetch

    def _prefetch_result(self, tile: Tile) -> None:
        rows, columns = tile.rows, tile.columns
        large = {
            own for own in self.schedule.problem.nest.accesses if {rows.axis, columns.axis} <= own.variables
        }
        for access in sorted(large, key=lambda own: own.buffer):
            outer, inner = (rows, columns) if access.is_contiguous(columns.axis) else (columns, rows)
            for line in self.step.loop(outer.size):
                for start in range(0, inner.size, FLOATS_IN_LINE):
                    here = {**tile.position, outer.axis: outer.start + line, inner.axis: inner.start + start}
                    self.step.prefetch(self.step.address(access.substitute(here)), 1)


def _share(step: Step, part: Index, parts: int, count: int) -> Iterator[tuple[Index, Index]]:
    """Loop over one of nearly equal parts of `range(count)`. Yields the place in the part, and the number."""
    start = part * count // parts
    size = Index.of(count // parts) if count % parts == 0 else (part + 1) * count // parts - start
    for place in step.loop(size.min(ceil_div(count, parts))):
        number = start + place
        yield place, number if number.high < count else Variable("tile", 0, count - 1, number.expr).index
