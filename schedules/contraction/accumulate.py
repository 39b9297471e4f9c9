"""The micro-kernel: the loops over the summed axes, for one register tile.

Padding costs nothing here. A tap that falls outside for the whole tile is cut from its loop's range, and
a tile at a border has code of its own that leaves out the rows and lanes concerned.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import reduce

import attrs

from tvmdnn.schedules.access import Access, Limit
from tvmdnn.schedules.code import Locals, Value
from tvmdnn.schedules.contraction.schedule import Schedule
from tvmdnn.schedules.index import ZERO, Index, Values, Variable
from tvmdnn.schedules.shuffles import fold_each, resize
from tvmdnn.schedules.step import lanes_for
from tvmdnn.schedules.tile import Span, Tile, within


@attrs.frozen
class Point:
    """A place in the loops, and the part of the tile that has a term there."""

    values: Values
    rows: range
    columns: range
    #: How many terms lie along the lanes, when the summed axis does.
    terms: int = 1
    #: Which of an element's separate sums takes the term.
    way: int = 0

    def at(self, along: Variable, value: Index) -> Point:
        return attrs.evolve(self, values={**self.values, along: value})


@attrs.frozen
class Slab:
    """The part of the innermost summed axis to cover: whole units, then what is left if `tail` is 0."""

    unit: int
    start: Index
    stop: Index
    tail: Index = ZERO


class Accumulator:
    def __init__(
        self, schedule: Schedule, tile: Tile, operands: Sequence[Access], depth: Sequence[Variable]
    ) -> None:
        self.schedule, self.tile, self.step, self.depth = schedule, tile, tile.step, depth
        self.operands = [own.substitute(tile.position) for own in operands]
        self.limits = [limit for own in self.operands for limit in own.limits]
        self.dot = schedule.feed == "dot"
        self.lanes = max(tile.lanes, lanes_for(depth[-1].extent, self.step.isa)) if self.dot else tile.lanes
        self.width = tile.columns.size if self.dot else tile.vectors
        self.cells = tile.rows.size * self.width
        self.sums: Locals = self.step.locals(self.cells * schedule.ways, "float32", self.lanes)
        for cell in range(self.cells * schedule.ways):
            self.sums[cell] = self.step.constant(0, "float32", self.lanes)

    def add_terms(self, slab: Slab | None, prefetch: Callable[[Values], None]) -> None:
        whole = Point({}, range(self.tile.rows.size), range(self.tile.columns.size))
        unsummed = [limit for limit in self.limits if not limit[0].variables & set(self.depth)]
        for start in self._narrowed(whole, unsummed):
            for point in self._points(start, self.depth, slab):
                prefetch(point.values)
                self._add_term(point)
        for cell in range(self.cells):
            self.sums[cell] = reduce(
                operator.add, (self.sums[cell + way * self.cells] for way in range(self.schedule.ways))
            )

    def totals(self) -> Callable[[int, int], Value]:
        """The finished sums, by row and vector of the tile."""
        if not self.dot:
            return lambda row, vector: self.sums[row * self.width + vector]
        rows = [
            [self.sums[cell] for cell in range(first, first + self.width)]
            for first in range(0, self.cells, self.width)
        ]
        folded = [resize(fold_each(row, operator.add), self.tile.lanes) for row in rows]
        return lambda row, _: folded[row]

    def _points(self, point: Point, axes: Sequence[Variable], slab: Slab | None) -> Iterator[Point]:
        if not axes:
            yield point
            return
        along, *inner = axes
        if slab and not inner:
            yield from self._slab_points(point, along, slab)
            return
        budget = self.schedule.unroll // math.prod(own.extent for own in inner)
        for part, start, stop in self._ranges(point, along):
            unrolled = not start.terms and not stop.terms and (stop - start).constant <= budget
            values = (
                map(Index.of, range(start.constant, stop.constant))
                if unrolled
                else self.step.loop(stop, start)
            )
            for value in values:
                yield from self._points(part.at(along, value), inner, slab)

    def _slab_points(self, point: Point, along: Variable, slab: Slab) -> Iterator[Point]:
        for unit in self.step.loop(slab.stop, slab.start):
            yield from self._unrolled(point, along, unit * slab.unit, slab.unit)
        if rest := along.extent % slab.unit:
            for _ in self.step.inside([(slab.tail, 1)]):
                yield from self._unrolled(point, along, Index.of(along.extent - rest), rest)

    def _unrolled(self, point: Point, along: Variable, start: Index, count: int) -> Iterator[Point]:
        terms = self.lanes if self.dot else 1
        stride = terms * self.schedule.unroll

        def each(first: Index, size: int) -> Iterator[Point]:
            for turn, place in enumerate(range(0, size, terms)):
                here = point.at(along, first + place)
                yield attrs.evolve(here, terms=min(terms, size - place), way=turn % self.schedule.ways)

        for group in self.step.loop(count // stride):
            yield from each(start + group * stride, stride)
        yield from each(start + count // stride * stride, count % stride)

    def _ranges(self, point: Point, along: Variable) -> Iterator[tuple[Point, Index, Index]]:
        """Cut a summed axis into ranges, over each of which the same part of the tile has terms."""
        rows, columns = self.tile.rows, self.tile.columns
        limits = [
            (index.substitute(point.values), size) for index, size in self.limits if along in index.variables
        ]
        tiled = [limit for limit in limits if limit[0].variables & {rows.axis, columns.axis}]
        start, stop = _bounds(along, [limit for limit in limits if limit not in tiled])
        by_row = [_bounds(along, _placed(tiled, rows, row)) for row in (point.rows[0], point.rows[-1])]
        if rows.start.terms and any(rows.axis in index.variables for index, _ in tiled):
            # Which rows are outside is known only at run time: all rows where they agree, then each alone.
            first = by_row[0][0].max(by_row[1][0]).max(start)
            last = by_row[0][1].min(by_row[1][1]).min(stop).max(first)
            yield point, first, last
            if (first, last) != (start, stop.max(start)):
                for row in point.rows:
                    own = _bounds(along, _placed(tiled, rows, row))
                    alone = attrs.evolve(point, rows=range(row, row + 1))
                    yield alone, own[0].max(start), own[1].min(stop).min(first)
                    yield alone, own[0].max(last), own[1].min(stop)
            return

        def part(tap: int) -> tuple[range, range]:
            here = [(index.substitute({along: Index.of(tap)}), size) for index, size in tiled]
            return _live(rows, point.rows, here), _live(columns, point.columns, here)

        runs = (
            itertools.groupby(range(along.extent), part)
            if tiled
            else [((point.rows, point.columns), range(along.extent))]
        )
        for (live_rows, live_columns), group in runs:
            taps = group if isinstance(group, range) else list(group)
            if live_rows and live_columns:
                narrowed = attrs.evolve(point, rows=live_rows, columns=live_columns)
                yield narrowed, start.max(taps[0]), stop.min(taps[-1] + 1)

    def _narrowed(self, point: Point, limits: Sequence[Limit]) -> Iterator[Point]:
        """Apply limits that no summed axis enters, as a padded filter of one tap has."""
        rows, columns = self.tile.rows, self.tile.columns
        by_row = [limit for limit in limits if rows.axis in limit[0].variables]
        fixed = [limit for limit in limits if not limit[0].variables & {rows.axis, columns.axis}]
        point = attrs.evolve(point, columns=_live(columns, point.columns, limits))
        for _ in self.step.inside(fixed) if point.columns else ():
            if not rows.start.terms or _live(rows, point.rows, by_row) == point.rows:
                if live := _live(rows, point.rows, by_row):
                    yield attrs.evolve(point, rows=live)
                continue
            for row in point.rows:
                for _ in self.step.inside(_placed(by_row, rows, row)):
                    yield attrs.evolve(point, rows=range(row, row + 1))

    def _add_term(self, point: Point) -> None:
        tile, term = self.tile, self.schedule.problem.term
        operands = [own.substitute(point.values) for own in self.operands]
        loaded: dict[tuple[int, int | None, int | None], Value] = {}

        def operand(place: int, row: int, column: int, live: range) -> Value:
            uses = operands[place].variables
            key = (
                place,
                row if tile.rows.axis in uses else None,
                column if tile.columns.axis in uses else None,
            )
            if key not in loaded:
                lanes = live if key[2] is not None else range(1)
                loaded[key] = (
                    self._load_terms(place, point, row, column)
                    if self.dot
                    else tile.load(operands[place], row, column, lanes)
                )
            return loaded[key]

        cells = [(row, column) for row in point.rows for column in range(self.width)]
        # The operands of the longer side pass through one register each in turn.
        for row, column in (
            cells if len(point.rows) >= self.width else sorted(cells, key=lambda cell: cell[1])
        ):
            inside = range(self.lanes) if self.dot else tile.live(column)
            first = column * self.lanes
            live = (
                range(point.terms)
                if self.dot
                else _overlap(inside, point.columns.start - first, point.columns.stop - first)
            )
            if not live:
                continue
            cell = point.way * self.cells + row * self.width + column
            before, values = (
                self.sums[cell],
                [operand(place, row, column, live) for place in range(len(operands))],
            )
            after = (
                values[0].fma(values[1], before)
                if term.factors
                else before + term.compute(self.step, self.lanes, values)[0]
            )
            self.sums[cell] = (
                after if live == inside else self.step.mask(live, self.lanes).select(after, before)
            )

    def _load_terms(self, place: int, point: Point, row: int, column: int) -> Value:
        rows, columns, along = self.tile.rows, self.tile.columns, self.depth[-1]
        outer = {own: value for own, value in point.values.items() if own is not along}
        access = self.operands[place].substitute(
            {**outer, rows.axis: rows.start + row, columns.axis: columns.start + column}
        )
        return self.step.load(access, along, point.values[along], self.lanes, range(point.terms))


def _overlap(part: range, start: int, stop: int) -> range:
    return range(max(part.start, start), min(part.stop, stop)) or range(0)


def _placed(limits: Sequence[Limit], span: Span, place: int) -> list[Limit]:
    return [(index.substitute({span.axis: span.start + place}), size) for index, size in limits]


def _live(span: Span, part: range, limits: Sequence[Limit]) -> range:
    """The places in `part` of a span that keep the limits wherever the span lies."""
    safe = within(span.axis, limits)
    return _overlap(part, safe.start - span.start.low, safe.stop - span.start.high)


def _bounds(along: Variable, limits: Sequence[Limit]) -> tuple[Index, Index]:
    """The range of `along` that keeps the limits, as expressions of the other variables."""
    start, stop = ZERO, Index.of(along.extent)
    for index, size in limits:
        factor = index.terms[along]
        rest = index - along.index * factor
        least, most = (-rest, size - 1 - rest) if factor > 0 else (rest - size + 1, rest)
        start, stop = start.max((least + abs(factor) - 1) // abs(factor)), stop.min(most // abs(factor) + 1)
    return start, stop
