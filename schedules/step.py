"""The code that one task of a parallel step runs: its buffers, its share of the loops, its vector moves."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager

from tvm import ir, tirx
from tvm.tirx import op

from tvmdnn.schedules.access import Access
from tvmdnn.schedules.code import Code, Value, vector_type
from tvmdnn.schedules.index import ZERO, Expr, Index, Variable, axis, ceil_div, int64, unflatten
from tvmdnn.schedules.isa import GROUP, LINE, Isa
from tvmdnn.schedules.shuffles import join
from tvmdnn.schedules.stages import COORDINATES

#: Up to this stride, loading whole vectors and picking lanes beats loading each lane.
MAX_SHUFFLED_STRIDE = 4
#: With this many items for each task, an uneven split costs little.
ITEMS_TO_BALANCE = 24


class Step(Code):
    def __init__(
        self, isa: Isa, tasks: int, task: Expr, pointer: Callable[[str, str], Expr], reserved: int
    ) -> None:
        """`pointer(buffer, dtype)` is the start of an argument, or of the scratchpad, of which `reserved`
        bytes are taken.
        """
        super().__init__(isa)
        self.tasks = tasks
        self.task = Variable("task", 0, tasks - 1, task).index if tasks > 1 else ZERO
        self.scratch_bytes = reserved
        #: Buffers whose whole vectors are stored past the caches.
        self.streamed: Collection[str] = ()
        self._pointer, self._divides = pointer, True
        self._buffers: dict[tuple[str, str], Expr] = {}

    def shared(self, size: int) -> int:
        """Reserve f32 elements of the scratchpad. Returns where they start."""
        start, self.scratch_bytes = self.scratch_bytes, self.scratch_bytes + ceil_div(size * 4, LINE) * LINE
        return start // 4

    def private(self, size: int) -> Index:
        """The same for each task. Returns where this task's start."""
        share = ceil_div(size * 4, LINE) * LINE // 4
        return self.task * share + self.shared(share * self.tasks)

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Work that is already this task's own: its loops are not divided again."""
        self._divides = False
        yield
        self._divides = True

    def shared_loops(self, extents: Sequence[int]) -> Iterator[list[Index]]:
        """Nested loops over this task's part of a box. As few of them as will do are divided among tasks."""

        if not self._divides:
            yield from self.loops(extents)
            return

        def balances(count: int) -> bool:
            return count % self.tasks == 0 or count >= ITEMS_TO_BALANCE * self.tasks

        depths = range(len(extents) + 1)
        last = next((depth for depth in depths if balances(math.prod(extents[:depth]))), len(extents))
        first = last - 1 if last and balances(extents[last - 1]) else 0
        count = math.prod(extents[first:last])
        start, stop = ((self.task + side) * count // self.tasks for side in (0, 1))
        for outer in self.loops(extents[:first]):
            for item in self.loop(stop, start):
                for inner in self.loops(extents[last:]):
                    yield [*outer, *unflatten(item, list(extents[first:last])), *inner]

    def loops(self, extents: Sequence[int]) -> Iterator[list[Index]]:
        if not extents:
            yield []
            return
        for first in self.loop(extents[0]):
            for rest in self.loops(extents[1:]):
                yield [first, *rest]

    def address(self, access: Access) -> Expr:
        return tirx.address_of(tirx.BufferLoad(self._buffer(access), [access.offset.expr]))

    def load(self, access: Access, along: Variable, start: Index, lanes: int, live: range) -> Value:
        """Lane i is the element at `along = start + i`. Lanes outside `live` are unread and arbitrary."""
        width, pieces = _pieces(access, along, start, lanes, live)
        loaded = {place: self._load_run(access, *run, width) for place, run in pieces.items()}
        anything = next(iter(loaded.values()))
        return join([loaded.get(place, anything) for place in range(0, lanes, width)])

    def store(self, access: Access, along: Variable, start: Index, value: Value, live: range) -> None:
        width, pieces = _pieces(access, along, start, value.lanes, live)
        for place, (offset, stride, own) in pieces.items():
            piece = value if width == value.lanes else value.shuffle(range(place, place + width))
            if stride == 1 and len(own) > 1 and (self.isa.masked_stores or len(own) == width):
                self._store_vector(access, offset, piece, own)
                continue
            lane = own.start
            while lane < own.stop:
                size = 1 << (own.stop - lane).bit_length() - 1 if stride == 1 else 1
                part = piece.shuffle(range(lane, lane + size)) if width > 1 else piece
                self._store_vector(access, offset + lane * stride, part, range(size))
                lane += size

    def _load_run(self, access: Access, offset: Index, stride: int, live: range, lanes: int) -> Value:
        if access.buffer == COORDINATES and stride and len(live) > 1:
            origin = self._load_vector(access, offset, 1, range(1)).broadcast(lanes)
            return self.value(tirx.Ramp(0, 1, lanes), "int32", lanes).cast(access.dtype).fma(stride, origin)
        if stride == 0 or len(live) == 1:
            return self._load_vector(access, offset + live.start * stride, 1, range(1)).broadcast(lanes)
        if not 0 < stride <= MAX_SHUFFLED_STRIDE:
            each = [self._load_vector(access, offset + lane * stride, 1, range(1)) for lane in live]
            return each[0].shuffle(
                [live.index(lane) if lane in live else 0 for lane in range(lanes)], *each[1:]
            )
        first, last = live[0] * stride, live[-1] * stride
        starts = range(first // lanes * lanes, last + 1, lanes)
        parts = [
            self._load_vector(
                access, offset + at, lanes, range(max(first - at, 0), min(last + 1 - at, lanes))
            )
            for at in starts
        ]
        if stride == 1:
            return parts[0]
        return parts[0].shuffle(
            [min(max(i * stride, first), last) - starts[0] for i in range(lanes)], *parts[1:]
        )

    def _load_vector(self, access: Access, offset: Index, lanes: int, live: range) -> Value:
        if access.buffer == COORDINATES:
            return self.value(offset.expr, "int64").cast(access.dtype)
        buffer, where = self._buffer(access), _subscript(offset, lanes)
        if len(live) == lanes:
            return self.value(tirx.BufferLoad(buffer, [where]), access.dtype, lanes)
        load = op.masked_load(vector_type(access.dtype, lanes), buffer, where, self.mask(live, lanes).expr)
        return self.value(load, access.dtype, lanes)

    def _store_vector(self, access: Access, offset: Index, value: Value, live: range) -> None:
        buffer, where = self._buffer(access), _subscript(offset, value.lanes)
        if len(live) == self.isa.lanes and access.buffer in self.streamed:
            address = self.address(Access(access.buffer, access.dtype, offset))
            self.emit(tirx.Evaluate(tirx.call_extern("int64", f"stream_{value.lanes}", address, value.expr)))
        elif len(live) == value.lanes:
            self.emit(tirx.BufferStore(buffer, value.expr, [where]))
        else:
            self.emit(
                tirx.Evaluate(op.masked_store(buffer, value.expr, where, self.mask(live, value.lanes).expr))
            )

    def _buffer(self, access: Access) -> Expr:
        key = access.buffer, access.dtype
        if key not in self._buffers:
            # Aligned to one element only, so that any caller's array will do.
            alignment = ir.PrimType(access.dtype).dtype.itemsize
            buffer = tirx.decl_buffer(
                (int64(2**62),), access.dtype, "data", data_alignment=alignment, layout=None
            )
            self.declare(tirx.DeclBuffer(buffer, data=self._pointer(*key)))
            self._buffers[key] = buffer
        return self._buffers[key]


def lanes_for(count: int, isa: Isa) -> int:
    """The narrowest register that holds `count` values, or the widest there is."""
    return min(isa.lanes, max(GROUP, 1 << (count - 1).bit_length()))


def _subscript(offset: Index, lanes: int) -> Expr:
    return offset.expr if lanes == 1 else tirx.Ramp(offset.expr, int64(1), lanes)


def _pieces(
    access: Access, along: Variable, start: Index, lanes: int, live: range
) -> tuple[int, dict[int, tuple[Index, int, range]]]:
    """Cut a vector into the widest equal pieces that each have a constant stride.

    Returns that width and, by each piece's first lane, that lane's offset, the stride and the live lanes.
    """
    width = lanes
    while True:
        pieces = {}
        for place in range(live.start // width * width, live.stop, width):
            own = range(max(live.start - place, 0), min(live.stop - place, width))
            lane = axis("lane", len(own))
            offset = access.offset.substitute(
                {along: start + place + own.start + lane.index * (len(own) > 1)}
            )
            stride = offset.stride(lane)
            if stride is None:
                width //= 2
                break
            pieces[place] = offset - (lane.index + own.start) * stride, stride, own
        else:
            return width, pieces
