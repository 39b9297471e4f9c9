"""The micro-kernel: one tile's running results, in registers."""

from collections.abc import Callable, Sequence
from functools import reduce

from tvmdnn.schedules.access import Access
from tvmdnn.schedules.code import Value
from tvmdnn.schedules.contraction.schedule import Schedule
from tvmdnn.schedules.contraction.slabs import Slabs
from tvmdnn.schedules.contraction.terms import Point, Terms, overlap
from tvmdnn.schedules.index import Index, Values, Variable, axis
from tvmdnn.schedules.shuffles import State, fold_each, resize
from tvmdnn.schedules.stages import SCRATCHPAD
from tvmdnn.schedules.step import lanes_for
from tvmdnn.schedules.tile import Tile


class Accumulator:
    def __init__(self, schedule: Schedule, tile: Tile, slabs: Slabs) -> None:
        self.schedule, self.tile, self.step, self.slabs = schedule, tile, tile.step, slabs
        self.reducer, self.dot = schedule.problem.reducer, schedule.feed == "dot"
        self.lanes = (
            max(tile.lanes, lanes_for(slabs.axes[-1].extent, self.step.isa)) if self.dot else tile.lanes
        )
        self.width = tile.columns.size if self.dot else tile.vectors
        self.cells = tile.rows.size * self.width
        self._parts = [
            self.step.locals(self.cells * schedule.ways, "float32", self.lanes) for _ in self.reducer.identity
        ]
        for cell in range(self.cells * schedule.ways):
            self[cell] = [self.step.constant(own, "float32", self.lanes) for own in self.reducer.identity]

    def __getitem__(self, cell: int) -> State:
        return [part[cell] for part in self._parts]

    def __setitem__(self, cell: int, state: State) -> None:
        for part, value in zip(self._parts, state, strict=True):
            part[cell] = value

    def add_terms(self, operands: Sequence[Access], slab: Index, prefetch: Callable[[Values], None]) -> None:
        operands = [own.substitute(self.tile.position) for own in operands]
        limits = [limit for own in operands for limit in own.limits]
        terms = self.lanes if self.dot else 1
        for point in Terms(self.schedule, self.tile, limits, self.slabs, self.slabs.place(slab), terms):
            prefetch(point.values)
            self._add_term(operands, point)
        for cell in range(self.cells * (self.schedule.ways > 1)):
            ways = (self[cell + way * self.cells] for way in range(self.schedule.ways))
            self[cell] = reduce(self.reducer.join, ways)

    def save(self, place: Index) -> None:
        """Leave the running results in the scratchpad."""
        for cell in range(self.cells):
            for part, value in enumerate(self[cell]):
                self.step.store(*self._saved(place, cell, part), value, range(self.lanes))

    def restore(self, place: Index, join: bool = False) -> None:
        for cell in range(self.cells):
            parts = range(len(self._parts))
            saved = [
                self.step.load(*self._saved(place, cell, part), self.lanes, range(self.lanes))
                for part in parts
            ]
            self[cell] = self.reducer.join(self[cell], saved) if join else saved

    def totals(self) -> list[State]:
        """The finished results, for each vector of each row of the tile."""
        cells = [self[cell] for cell in range(self.cells)]
        if not self.dot:
            return cells
        rows = (cells[first : first + self.width] for first in range(0, self.cells, self.width))
        return [[resize(own, self.tile.lanes) for own in fold_each(row, self.reducer.join)] for row in rows]

    def _saved(self, place: Index, cell: int, part: int) -> tuple[Access, Variable, Index]:
        lane = axis("lane", self.lanes)
        offset = place + (cell * len(self._parts) + part) * self.lanes + lane.index
        return Access(SCRATCHPAD, "float32", offset), lane, Index()

    def _add_term(self, operands: Sequence[Access], point: Point) -> None:
        tile, problem = self.tile, self.schedule.problem
        placed = [own.substitute(point.values) for own in operands]
        loaded: dict[tuple[int, int, int], Value] = {}

        def operand(place: int, row: int, column: int, live: range) -> Value:
            by_row, by_column = (span.axis in placed[place].variables for span in (tile.rows, tile.columns))
            key = place, row * by_row, column * by_column
            if key not in loaded and self.dot:
                loaded[key] = self.step.load(
                    *self._terms(operands[place], point, row, column), self.lanes, live
                )
            elif key not in loaded:
                loaded[key] = tile.load(placed[place], row, column, live if by_column else range(1))
            return loaded[key]

        cells = [(row, column) for row in point.rows for column in range(self.width)]
        if len(point.rows) < self.width:  # The longer side's operands pass through one register in turn.
            cells.sort(key=lambda cell: cell[1])
        for row, column in cells:
            inside, live = range(self.lanes), range(point.terms)
            if not self.dot:
                inside, first = tile.live(column), column * self.lanes
                live = overlap(inside, point.columns.start - first, point.columns.stop - first)
            if not live:
                continue
            cell = point.way * self.cells + row * self.width + column
            before = self[cell]
            values = [operand(place, row, column, live) for place in range(problem.reads)]
            if problem.is_multiply_add:
                after = [values[0].fma(values[1], before[0])]
            else:
                results = problem.term.compute(self.step, self.lanes, values)
                after = self.reducer.join(before, results[: len(before)])
                for place, value in enumerate(results[len(before) :], problem.reads):
                    if self.dot:
                        self.step.store(*self._terms(operands[place], point, row, column), value, live)
                    else:
                        tile.store(placed[place], row, column, value)
            if live != inside:
                after = [
                    self.step.mask(live, self.lanes).select(*pair) for pair in zip(after, before, strict=True)
                ]
            self[cell] = after

    def _terms(self, operand: Access, point: Point, row: int, column: int) -> tuple[Access, Variable, Index]:
        """Where one element's terms start, when they lie along the lanes."""
        rows, columns, along = self.tile.rows, self.tile.columns, self.slabs.axes[-1]
        here = {own: value for own, value in point.values.items() if own is not along}
        here |= {rows.axis: rows.start + row, columns.axis: columns.start + column}
        return operand.substitute(here), along, point.values[along]
