"""The loops over the summed axes, for one register tile and one slab.

Padding costs nothing here. A tap that falls outside for the whole tile is cut from its loop's range, and
a tile at a border has code of its own that leaves out the rows and lanes concerned.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence

import attrs

from tvmdnn.schedules.access import Limit
from tvmdnn.schedules.contraction.schedule import Schedule
from tvmdnn.schedules.contraction.slabs import Slabs
from tvmdnn.schedules.index import ZERO, Index, Values, Variable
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


class Terms:
    def __init__(
        self, schedule: Schedule, tile: Tile, limits: Sequence[Limit], slabs: Slabs, slab: Values, terms: int
    ) -> None:
        """`slab` numbers the slab along each summed axis. One point holds up to `terms` terms."""
        self.schedule, self.tile, self.step, self.limits = schedule, tile, tile.step, limits
        self.slabs, self.slab, self.terms = slabs, slab, terms

    def __iter__(self) -> Iterator[Point]:
        whole = Point({}, range(self.tile.rows.size), range(self.tile.columns.size))
        unsummed = [limit for limit in self.limits if not limit[0].variables & set(self.slabs.axes)]
        for start in self._narrowed(whole, unsummed):
            yield from self._points(start, self.slabs.axes)

    def _points(self, point: Point, axes: Sequence[Variable]) -> Iterator[Point]:
        if not axes:
            yield point
            return
        along, *inner = axes
        if along is self.slabs.unrolled:
            yield from self._unit_points(point, along)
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
                yield from self._points(part.at(along, value), inner)

    def _unit_points(self, point: Point, along: Variable) -> Iterator[Point]:
        """Whole units of the innermost axis and, in the slab that ends it, what is left."""
        unit, side, number = self.slabs.unit, self.slabs.sides[along], self.slab[along]
        start = number * (side // unit)
        for place in self.step.loop((start + side // unit).min(along.extent // unit), start):
            yield from self._unrolled(point, along, place * unit, unit)
        if rest := along.extent % unit:
            for _ in self.step.inside([(self.slabs.counts[along] - 1 - number, 1)]):
                yield from self._unrolled(point, along, Index.of(along.extent - rest), rest)

    def _unrolled(self, point: Point, along: Variable, start: Index, count: int) -> Iterator[Point]:
        terms = self.terms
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
        first, side = self.slab[along] * self.slabs.sides[along], self.slabs.sides[along]
        start, stop = start.max(first), stop.min(first + side)
        by_row = [_bounds(along, _placed(tiled, rows, row)) for row in (point.rows[0], point.rows[-1])]
        if rows.start.terms and any(rows.axis in index.variables for index, _ in tiled):
            # Which rows are outside is known only at run time: all rows where they agree, then each alone.
            first = by_row[0][0].max(by_row[1][0]).max(start)
            last = by_row[0][1].min(by_row[1][1]).min(stop).max(first)
            rows_alone = [
                (attrs.evolve(point, rows=range(row, row + 1)), *_bounds(along, _placed(tiled, rows, row)))
                for row in (point.rows if (first, last) != (start, stop.max(start)) else ())
            ]
            yield from ((alone, low.max(start), high.min(stop).min(first)) for alone, low, high in rows_alone)
            yield point, first, last
            yield from ((alone, low.max(last), high.min(stop)) for alone, low, high in rows_alone)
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


def overlap(part: range, start: int, stop: int) -> range:
    return range(max(part.start, start), min(part.stop, stop)) or range(0)


def _placed(limits: Sequence[Limit], span: Span, place: int) -> list[Limit]:
    return [(index.substitute({span.axis: span.start + place}), size) for index, size in limits]


def _live(span: Span, part: range, limits: Sequence[Limit]) -> range:
    """The places in `part` of a span that keep the limits wherever the span lies."""
    safe = within(span.axis, limits)
    return overlap(part, safe.start - span.start.low, safe.stop - span.start.high)


def _bounds(along: Variable, limits: Sequence[Limit]) -> tuple[Index, Index]:
    """The range of `along` that keeps the limits, as expressions of the other variables."""
    start, stop = ZERO, Index.of(along.extent)
    for index, size in limits:
        factor = index.terms[along]
        rest = index - along.index * factor
        least, most = (-rest, size - 1 - rest) if factor > 0 else (rest - size + 1, rest)
        start, stop = start.max((least + abs(factor) - 1) // abs(factor)), stop.min(most // abs(factor) + 1)
    return start, stop
