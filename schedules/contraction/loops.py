"""The loops around the micro-kernel: dividing work among tasks, cache blocking, packing and prefetching."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from tvmdnn.schedules.access import Access, merge_axes
from tvmdnn.schedules.contraction.accumulate import Accumulator
from tvmdnn.schedules.contraction.panel import Panel
from tvmdnn.schedules.contraction.schedule import Schedule
from tvmdnn.schedules.contraction.slabs import Slabs
from tvmdnn.schedules.index import ZERO, Index, Values, Variable, ceil_div, unflatten
from tvmdnn.schedules.isa import LINE
from tvmdnn.schedules.stages import COORDINATES
from tvmdnn.schedules.step import Step
from tvmdnn.schedules.tile import Span, Tile

FLOATS_IN_LINE = LINE // 4
#: How far `ahead` prefetches, in elements: enough lines to cover the latency of memory.
PREFETCH_DISTANCE = 64 * FLOATS_IN_LINE


class Loops:
    def __init__(self, schedule: Schedule, step: Step) -> None:
        self.schedule, self.step, problem = schedule, step, schedule.problem
        operands = problem.laid_out(schedule.packings())
        depth, merged = merge_axes(problem.depth, operands)
        self.operands = [own.substitute(merged) for own in operands]
        self.source = self.operands[schedule.streamed]
        in_place = [own for own in self.operands if own is not self.source or schedule.feed != "pack"]
        self.slabs = Slabs(schedule, depth, in_place)
        self.splits = min(schedule.splits, self.slabs.count)
        self.block_tiles = ceil_div(schedule.row_tiles, schedule.row_blocks)
        self.tile_floats = schedule.sums * step.isa.lanes
        #: Each split has room for every tile's results. Otherwise a task has room for one item's.
        self.split_floats = schedule.batches * schedule.column_tiles * schedule.row_tiles * self.tile_floats
        if schedule.splits > 1:
            self.saved = Index.of(step.shared(self.splits * self.split_floats))
        else:
            self.saved = step.private(
                schedule.panels * self.block_tiles * self.tile_floats * (self.slabs.count > 1)
            )

    def emit(self) -> None:
        schedule, step = self.schedule, self.step
        panel = Panel(schedule, step, self.source, self.slabs) if schedule.feed == "pack" else None
        for split, *item in step.shared_loops([self.splits, *self._items]):
            for turn, slab in _share(step, split, self.splits, self.slabs.count):
                for position, columns, saved in self._columns(item):
                    operands = list(self.operands)
                    if panel:
                        operands[schedule.streamed] = panel.pack(position, columns, slab)
                    for tile, place, own in self._tiles(
                        item, position, columns, saved + split * self.split_floats
                    ):
                        sums = Accumulator(schedule, tile, self.slabs)
                        self._sum(sums, operands, slab, turn, place, own)

    def emit_joining(self) -> None:
        """Join what the splits left, in their order, and finish."""
        for item in self.step.shared_loops(self._items):
            for position, columns, saved in self._columns(item):
                for tile, _, own in self._tiles(item, position, columns, saved):
                    sums = Accumulator(self.schedule, tile, self.slabs)
                    for split in self.step.loop(self.splits):
                        sums.restore(own + split * self.split_floats, join=True)
                    tile.run(self.schedule.problem.nest, sums.totals())

    @property
    def _items(self) -> list[int]:
        """The box of work that tasks share: batches, blocks of rows, groups of panels."""
        schedule = self.schedule
        return [*(own.extent for own in schedule.roles.batch), schedule.row_blocks, schedule.panel_groups]

    def _columns(self, item: Sequence[Index]) -> Iterator[tuple[Values, Span, Index]]:
        """An item's panels: where each stands, its columns, and where its first tile's results are saved."""
        schedule, roles = self.schedule, self.schedule.roles
        *batch, _, group = item
        batch_number = ZERO
        for own, place in zip(roles.batch, batch, strict=True):
            batch_number = batch_number * own.extent + place
        for panel, column in _share(self.step, group, schedule.panel_groups, schedule.column_tiles):
            places = [*batch, *unflatten(column, schedule.column_extents)]
            position = dict(zip([*roles.batch, *schedule.column_axes], places, strict=True))
            number = position.pop(schedule.vector_axis)
            tile = panel * self.block_tiles
            if schedule.splits > 1:
                tile = (batch_number * schedule.column_tiles + column) * schedule.row_tiles
            for columns in schedule.column_tiling.spans(self.step, number):
                yield position, columns, self.saved + tile * self.tile_floats

    def _tiles(
        self, item: Sequence[Index], position: Values, columns: Span, saved: Index
    ) -> Iterator[tuple[Tile, Index, Index]]:
        """The tiles of an item under one panel: each, its place in the block, and where it is saved."""
        schedule = self.schedule
        for place, row in _share(self.step, item[-2], schedule.row_blocks, schedule.row_tiles):
            *outer, number = unflatten(row, schedule.row_extents)
            here = {**position, **dict(zip(schedule.roles.rows, outer, strict=True))}
            own = saved + (row if schedule.splits > 1 else place) * self.tile_floats
            for rows in schedule.row_tiling.spans(self.step, number):
                yield Tile(self.step, here, rows, columns), place, own

    def _sum(
        self,
        sums: Accumulator,
        operands: Sequence[Access],
        slab: Index,
        turn: Index,
        place: Index,
        saved: Index,
    ) -> None:
        """Add one slab to a tile. The last finishes it, unless the splits have yet to be joined."""
        step, tile = self.step, sums.tile
        unfinished = self.slabs.count - (self.schedule.splits == 1)
        for _ in step.inside([(slab - unfinished, 1)]) if self.schedule.prefetch_result else ():
            self._prefetch_result(tile)
        # A sum starts each slab from zero, so that small terms are not rounded against a large total.
        is_afresh, later_turns = self.schedule.problem.reducer.only_adds, [(turn - 1, self.slabs.count)]
        for _ in () if is_afresh else step.inside(later_turns):
            sums.restore(saved)
        sums.add_terms(operands, slab, self._prefetcher(tile, place))
        for _ in step.inside(later_turns) if is_afresh else ():
            sums.restore(saved, join=True)
        for case, _ in step.cases(slab, [unfinished, 1]):
            if case == 0:
                sums.save(saved)
            else:
                tile.run(self.schedule.problem.nest, sums.totals())

    def _prefetcher(self, tile: Tile, place: Index) -> Callable[[Values], None]:
        schedule, columns = self.schedule, tile.columns
        source = self.source.substitute({**tile.position, tile.rows.axis: tile.rows.start})
        # The first column in each line that a term reads.
        apart = 1 if schedule.feed == "dot" else FLOATS_IN_LINE
        starts = [columns.start + n for n in range(0, columns.size, apart) if schedule.prefetch != "none"]
        distance, level = PREFETCH_DISTANCE, 1
        if schedule.prefetch == "panel":
            if schedule.feed != "dot":  # The block's tiles take turns, each with one line.
                starts = [columns.start + place % len(starts) * apart]
            starts, distance, level = [own + schedule.columns for own in starts], 0, 2
        elif schedule.feed == "dot":
            distance //= min(columns.size, 4)
        elif self.slabs.unrolled:
            distance = distance // schedule.panel_width * source.distance(self.slabs.unrolled)

        def prefetch(values: Values) -> None:
            for start in starts:
                offset = source.offset.substitute({**values, columns.axis: start}) + distance
                self.step.prefetch(self.step.address(Access(source.buffer, source.dtype, offset)), level)

        return prefetch

    def _prefetch_result(self, tile: Tile) -> None:
        rows, columns = tile.rows, tile.columns
        large = {
            own
            for own in self.schedule.problem.nest.accesses
            if {rows.axis, columns.axis} <= own.variables and own.buffer != COORDINATES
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
