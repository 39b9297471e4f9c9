"""Register tiles, a few rows of a few vectors: cutting axes into them, and running a formula on one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import attrs

from tvmdnn.schedules.access import Access, Limit
from tvmdnn.schedules.code import Locals, Value
from tvmdnn.schedules.index import Index, Values, Variable, ceil_div
from tvmdnn.schedules.nest import Nest
from tvmdnn.schedules.shuffles import join, resize, split, transpose
from tvmdnn.schedules.stages import COORDINATES
from tvmdnn.schedules.step import Step, lanes_for

#: Past this many instructions, a tile's formula runs in a loop over its rows. Unrolling more gains nothing.
MAX_UNROLLED = 256
#: A formula of more instructions than this waits on itself, and keeps about this many registers busy.
LONG_FORMULA, REGISTERS_A_CHAIN = 12, 4
#: Tiles at a border each get code of their own, up to this many a side.
MAX_PEELED = 2
#: These stand in for the row and the column axis of a nest that has none to spare.
NO_AXIS, NO_COLUMNS = Variable("none", 0, 0), Variable("none", 0, 0)


@attrs.frozen
class Span:
    """One tile's part of an axis."""

    axis: Variable
    start: Index
    size: int


@attrs.frozen
class Segment:
    """Consecutive tiles that share their code."""

    start: int
    size: int
    count: int


@attrs.frozen
class Tiling:
    """An axis, cut into tiles."""

    axis: Variable
    segments: tuple[Segment, ...]

    @staticmethod
    def of(along: Variable, size: int, *, balanced: bool = False, limits: Sequence[Limit] = ()) -> Tiling:
        """Tiles of `size` and a shorter last one or, if balanced, as many of nearly one size.

        Tiles that may break one of the `limits` are kept apart from those that cannot.
        """
        count, rest = divmod(along.extent, size)
        shapes = [(size, count), (rest, 1)]
        if balanced:
            count = ceil_div(along.extent, size)
            small, larger = divmod(along.extent, count)
            shapes = [(small + 1, larger), (small, count - larger)]
        safe = within(along, limits)
        segments, start = [], 0
        for size, count in (shape for shape in shapes if all(shape)):
            before = min(max(ceil_div(safe.start - start, size), 0), count)
            inside = min(max((safe.stop - start) // size, before), count) - before
            after = count - before - inside
            edges = [[1] * n if n <= MAX_PEELED else [n] for n in (before, after)]
            for n in filter(None, [*edges[0], inside, *edges[1]]):
                segments.append(Segment(start, size, n))
                start += size * n
        return Tiling(along, tuple(segments))

    @property
    def count(self) -> int:
        return sum(segment.count for segment in self.segments)

    def spans(self, step: Step, number: Index) -> Iterator[Span]:
        """The tile of that number, once for each kind that it may be."""
        for case, place in step.cases(number, [segment.count for segment in self.segments]):
            segment = self.segments[case]
            yield Span(self.axis, place * segment.size + segment.start, segment.size)


def within(along: Variable, limits: Sequence[Limit]) -> range:
    """The values of one variable for which the limits on it hold whatever the others are."""
    start, stop = along.low, along.high + 1
    for index, size in limits:
        if factor := index.terms.get(along):
            rest = index - along.index * factor
            least, most = (
                (-rest.low, size - 1 - rest.high) if factor > 0 else (rest.high - size + 1, rest.low)
            )
            start, stop = max(start, ceil_div(least, abs(factor))), min(stop, most // abs(factor) + 1)
    return range(start, stop)


@attrs.frozen
class Tile:
    step: Step
    #: Where the other axes stand.
    position: Values
    rows: Span
    #: The axis that runs along the lanes.
    columns: Span

    @property
    def lanes(self) -> int:
        return lanes_for(self.columns.size, self.step.isa)

    @property
    def vectors(self) -> int:
        return ceil_div(self.columns.size, self.lanes)

    def live(self, vector: int) -> range:
        """The lanes of a vector that lie inside the tile."""
        return range(min(self.lanes, self.columns.size - vector * self.lanes))

    def load(self, access: Access, row: Index | int, vector: int, live: range | None = None) -> Value:
        at_row = access.substitute({self.rows.axis: self.rows.start + row})
        start = self.columns.start + vector * self.lanes
        return self.step.load(at_row, self.columns.axis, start, self.lanes, live or self.live(vector))

    def store(self, access: Access, row: Index | int, vector: int, value: Value) -> None:
        at_row = access.substitute({self.rows.axis: self.rows.start + row})
        start = self.columns.start + vector * self.lanes
        self.step.store(at_row, self.columns.axis, start, value, self.live(vector))

    def run(self, nest: Nest, totals: Sequence[Sequence[Value]] = ()) -> None:
        """Compute and store the nest's formula. `totals` has its reduction's state for each cell."""
        nest = nest.rewritten((), self.position)
        rolled = self.rows.size > 1 and self.rows.size * self.vectors * (nest.formula.cost + 1) > MAX_UNROLLED
        limits = [limit for access in nest.accesses for limit in access.limits]
        by_row = [limit for limit in limits if self.rows.axis in limit[0].variables]
        for _ in self.step.inside([limit for limit in limits if limit not in by_row]):
            # An operand that lies along the rows goes through the stack, and is transposed on the way.
            across = [own for own in dict.fromkeys(nest.accesses) if not by_row and self._lies_across(own)]
            staged: dict[Access | int, Locals] = {
                own: self._load_across(own) for own in across if own in nest.sources
            }
            results = {own: self._locals(own.dtype) for own in nest.targets if own in across}
            for part, values in enumerate(zip(*totals, strict=True)):
                staged[part] = self._locals(values[0].dtype)
                for cell, value in enumerate(values):
                    staged[part][cell] = value
            for index in self.step.loop(self.rows.size) if rolled else map(Index.of, range(self.rows.size)):
                here = {self.rows.axis: self.rows.start + index}
                for _ in self.step.inside([(own.substitute(here), size) for own, size in by_row]):
                    self._run_row(nest, index, staged, results)
            for target, kept in results.items():
                self._store_across(target, kept)

    def _run_row(
        self, nest: Nest, row: Index, staged: dict[Access | int, Locals], results: dict[Access, Locals]
    ) -> None:
        # A long formula is one chain of dependent steps. Several vectors in lockstep overlap their chains.
        abreast = self.step.isa.registers // REGISTERS_A_CHAIN if nest.formula.cost > LONG_FORMULA else 1
        # LLVM cannot tell that the stores leave these alone, and would load them for each vector.
        fixed: dict[Access | int, Value] = {
            own: self.load(own, row, 0)
            for own in nest.sources
            if isinstance(own, Access) and self.columns.axis not in own.variables
        }
        for first in range(0, self.vectors, abreast):
            vectors = range(first, min(first + abreast, self.vectors))
            leaves = [
                join([fixed.get(own) or self._read(own, row, vector, staged) for vector in vectors])
                for own in nest.sources
            ]
            values = nest.formula.compute(self.step, self.lanes * len(vectors), leaves)
            for target, value in zip(nest.targets, values, strict=True):
                for vector, part in zip(vectors, split(value, self.lanes), strict=True):
                    if target in results:
                        results[target][row * self.vectors + vector] = part
                    else:
                        self.store(target, row, vector, part)

    def _read(
        self, source: Access | int, row: Index, vector: int, staged: dict[Access | int, Locals]
    ) -> Value:
        if isinstance(source, int) or source in staged:
            return staged[source][row * self.vectors + vector]
        return self.load(source, row, vector)

    def _locals(self, dtype: str) -> Locals:
        return self.step.locals(self.rows.size * self.vectors, dtype, self.lanes)

    def _lies_across(self, access: Access) -> bool:
        return (
            self.rows.size > 1
            and self.columns.size > 1
            and lies_across(access, self.rows.axis, self.columns.axis)
        )

    def _squares(self) -> Iterator[tuple[int, range, int]]:
        """The parts that are transposed at once: (vector, rows, the lanes that a transpose needs)."""
        for vector in range(self.vectors):
            for first in range(0, self.rows.size, self.step.isa.lanes):
                rows = range(first, min(first + self.step.isa.lanes, self.rows.size))
                yield vector, rows, max(self.lanes, lanes_for(len(rows), self.step.isa))

    def _columns(self, access: Access, vector: int) -> list[Access]:
        start = self.columns.start + vector * self.lanes
        return [access.substitute({self.columns.axis: start + lane}) for lane in self.live(vector)]

    def _load_across(self, access: Access) -> Locals:
        values = self._locals(access.dtype)
        for vector, rows, lanes in self._squares():
            start, live, own = (
                self.rows.start + rows.start,
                range(len(rows)),
                lanes_for(len(rows), self.step.isa),
            )
            columns = [
                self.step.load(column, self.rows.axis, start, own, live)
                for column in self._columns(access, vector)
            ]
            for row, value in zip(
                rows, transpose([resize(column, lanes) for column in columns]), strict=False
            ):
                values[row * self.vectors + vector] = resize(value, self.lanes)
        return values

    def _store_across(self, access: Access, values: Locals) -> None:
        for vector, rows, lanes in self._squares():
            start, live, own = (
                self.rows.start + rows.start,
                range(len(rows)),
                lanes_for(len(rows), self.step.isa),
            )
            columns = transpose([resize(values[row * self.vectors + vector], lanes) for row in rows])
            for column, value in zip(self._columns(access, vector), columns, strict=False):
                self.step.store(column, self.rows.axis, start, resize(value, own), live)


def lies_across(access: Access, rows: Variable, columns: Variable) -> bool:
    """Whether a tile reaches the operand best by transposing it."""
    return (
        access.buffer != COORDINATES
        and columns in access.offset.variables
        and not access.is_contiguous(columns)
        and access.is_contiguous(rows)
    )


def each_span(step: Step, tilings: Sequence[Tiling], numbers: Sequence[Index]) -> Iterator[list[Span]]:
    """The tile of these numbers along several axes, once for each kind that it may be."""
    if not tilings:
        yield []
        return
    for first in tilings[0].spans(step, numbers[0]):
        for rest in each_span(step, tilings[1:], numbers[1:]):
            yield [first, *rest]
