"""Writing TIR: loops, branches and values, in the order in which Python runs.

The result goes to LLVM as written. TVM's simplifier would treat floats as reals, and lose NaNs and roundings.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import attrs
from tvm import ir, tirx
from tvm.target import codegen

from tvmdnn.schedules.index import ZERO, Expr, Index, Variable, int64
from tvmdnn.schedules.isa import Isa

SLOTS_AT_ONCE = 32


@functools.cache
def vector_type(dtype: str, lanes: int) -> Any:
    return ir.PrimType(dtype if lanes == 1 else f"{dtype}x{lanes}")


@functools.cache
def _intrinsic_id(name: str) -> Expr:
    return tirx.IntImm("uint32", codegen.llvm_lookup_intrinsic_id(name))


def _binary(node: Any, result: str | None = None, swap: bool = False) -> Callable[[Value, Operand], Value]:
    def operation(self: Value, other: Operand) -> Value:
        a, b = self.expr, self.like(other).expr
        return self.code.value(node(b, a) if swap else node(a, b), result or self.dtype, self.lanes)

    return operation


@attrs.frozen(eq=False)
class Value:
    """A scalar or a vector in a register. Each operation names its result, so reuse copies no expression."""

    code: Code
    expr: Expr
    dtype: str
    lanes: int

    __add__ = __radd__ = _binary(tirx.Add)
    __mul__ = __rmul__ = _binary(tirx.Mul)
    __sub__, __rsub__ = _binary(tirx.Sub), _binary(tirx.Sub, swap=True)
    __truediv__, __rtruediv__ = _binary(tirx.Div), _binary(tirx.Div, swap=True)
    __lshift__, __rshift__ = _binary(tirx.LShift), _binary(tirx.RShift)
    __and__, __or__, __xor__ = _binary(tirx.BitwiseAnd), _binary(tirx.BitwiseOr), _binary(tirx.BitwiseXor)
    __lt__, __le__ = _binary(tirx.LT, "bool"), _binary(tirx.LE, "bool")
    __gt__, __ge__ = _binary(tirx.GT, "bool"), _binary(tirx.GE, "bool")
    equals = _binary(tirx.EQ, "bool")
    #: Where either is NaN, these give `self`.
    at_least, at_most = _binary(tirx.Max, swap=True), _binary(tirx.Min, swap=True)

    def __invert__(self) -> Value:
        return self.code.value(tirx.Not(self.expr), "bool", self.lanes)

    def __abs__(self) -> Value:
        return self.call("llvm.fabs")

    def like(self, other: Operand) -> Value:
        return other if isinstance(other, Value) else self.code.constant(other, self.dtype, self.lanes)

    def call(self, intrinsic: str, *others: Operand) -> Value:
        args = [_intrinsic_id(intrinsic), self.expr, *(self.like(other).expr for other in others)]
        call = ir.Call("tirx.call_llvm_pure_intrin", args, ret_ty=vector_type(self.dtype, self.lanes))
        return self.code.value(call, self.dtype, self.lanes)

    def fma(self, factor: Operand, addend: Operand) -> Value:
        return self.call("llvm.fmuladd", factor, addend)

    def select(self, chosen: Operand, other: Operand) -> Value:
        """`chosen` in the lanes where this condition holds, else `other`. Two numbers give f32."""
        typed = [value for value in (chosen, other) if isinstance(value, Value)]
        model = typed[0] if typed else self.code.constant(0, "float32", self.lanes)
        picked = tirx.Select(self.expr, model.like(chosen).expr, model.like(other).expr)
        return self.code.value(picked, model.dtype, self.lanes)

    def cast(self, dtype: str) -> Value:
        if dtype == self.dtype:
            return self
        return self.code.value(tirx.Cast(vector_type(dtype, self.lanes), self.expr), dtype, self.lanes)

    def bits_as(self, dtype: str) -> Value:
        call = ir.Call("tirx.reinterpret", [self.expr], ret_ty=vector_type(dtype, self.lanes))
        return self.code.value(call, dtype, self.lanes)

    def broadcast(self, lanes: int) -> Value:
        if lanes == self.lanes:
            return self
        return self.code.value(tirx.Broadcast(self.expr, lanes), self.dtype, lanes)

    def shuffle(self, picks: Sequence[int], *others: Value) -> Value:
        """Lane i of the result is lane `picks[i]` of this and the others laid end to end."""
        sources = [value.expr for value in (self, *others)]
        sources += [self.expr] * (len(picks) // self.lanes - len(sources))  # TVM's shuffle cannot widen.
        shuffled = tirx.Shuffle(sources, list(picks))
        return self.code.value(shuffled, self.dtype, len(picks))


Operand = Value | float


@attrs.frozen
class Locals:
    """An array of vectors on the stack. LLVM keeps it in registers if every subscript is a constant."""

    code: Code
    buffer: Any
    dtype: str
    lanes: int

    def __getitem__(self, place: Index | int) -> Value:
        return self.code.value(tirx.BufferLoad(self.buffer, [Index.of(place).expr]), self.dtype, self.lanes)

    def __setitem__(self, place: Index | int, value: Value) -> None:
        self.code.emit(tirx.BufferStore(self.buffer, value.expr, [Index.of(place).expr]))


class Code:
    """The body of one function. A generator here yields once for each copy of the code that it needs."""

    def __init__(self, isa: Isa) -> None:
        self.isa = isa
        self._scopes: list[list[Any]] = [[]]
        self._free_slots: dict[tuple[str, int], list[tuple[Any, list[Expr]]]] = {}

    def declare(self, statement: Any) -> None:
        """Put a declaration where all of the function sees it."""
        self._scopes[0].insert(0, statement)

    def emit(self, statement: Any) -> None:
        self._scopes[-1].append(statement)

    def finish(self) -> Any:
        return _sequence(self._scopes.pop())

    def value(self, expr: Expr, dtype: str, lanes: int = 1) -> Value:
        """Compute `expr` here, into a stack slot that LLVM turns into a register.

        A `Bind` would be plainer, but TVM's analyzer expands those, in time exponential in a formula's depth.
        """
        if dtype == "bool":  # A condition's operands have slots already.
            return Value(self, expr, dtype, lanes)
        free = self._free_slots.setdefault((dtype, lanes), [])
        if not free:
            buffer = _declare(SLOTS_AT_ONCE, dtype, lanes)
            self.declare(tirx.AllocBuffer(buffer))
            free += [(buffer, [int64(slot)]) for slot in range(SLOTS_AT_ONCE)]
        buffer, slot = free.pop()
        self.emit(tirx.BufferStore(buffer, expr, slot))
        return Value(self, tirx.BufferLoad(buffer, slot), dtype, lanes)

    def constant(self, number: float, dtype: str = "float32", lanes: int = 1) -> Value:
        scalar = (tirx.FloatImm if dtype.startswith("float") else tirx.IntImm)(dtype, number)
        return Value(self, scalar if lanes == 1 else tirx.Broadcast(scalar, lanes), dtype, lanes)

    def mask(self, live: range, lanes: int) -> Value:
        lane = Value(self, tirx.Ramp(0, 1, lanes), "int32", lanes)
        return (lane >= live.start) & (lane < live.stop)

    def locals(self, count: int, dtype: str, lanes: int) -> Locals:
        buffer = _declare(count, dtype, lanes)
        self.emit(tirx.AllocBuffer(buffer))
        return Locals(self, buffer, dtype, lanes)

    def prefetch(self, address: Expr, level: int) -> None:
        """Start bringing a line into the cache of that level. Any address is safe."""
        self.emit(tirx.Evaluate(tirx.call_llvm_intrin("void", "llvm.prefetch", address, 0, 4 - level, 1)))

    def fence(self) -> None:
        """Keep loads and stores on their side of this point. In place, two arguments are one buffer."""
        self.emit(tirx.Evaluate(tirx.call_extern("int64", "fence")))

    def drain(self) -> None:
        """Make streamed stores visible to other cores."""
        self.emit(tirx.Evaluate(tirx.call_extern("int64", "drain")))

    def pause(self) -> None:
        """Tell the core that this is a loop that waits."""
        self.emit(tirx.Evaluate(tirx.call_llvm_intrin("void", *self.isa.pause)))

    @contextmanager
    def _nested(self, wrap: Callable[[Any], Any]) -> Iterator[None]:
        self._scopes.append([])
        yield
        body = self.finish()
        self.emit(wrap(body))

    def loop(self, stop: Index | int, start: Index | int = ZERO) -> Iterator[Index]:
        start, stop = Index.of(start), Index.of(stop)
        count = stop - start
        if count.high <= 0:
            return
        if count.low == count.high == 1:
            yield start
            return
        counter = tirx.Var("i", "int64")
        with self._nested(lambda body: tirx.For(counter, int64(0), count.expr, tirx.ForKind.SERIAL, body)):
            yield Variable("i", start.low, stop.high - 1, tirx.Add(start.expr, counter)).index

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        with self._nested(lambda body: tirx.IfThenElse(condition.expr, body, None)):
            yield

    @contextmanager
    def repeat(self, condition: Callable[[], Value]) -> Iterator[None]:
        """A while loop. `condition` writes the code that decides on each pass."""
        going = self.locals(1, "int32", 1)
        going[0] = self.constant(1, "int32")
        with self._nested(lambda body: tirx.While(tirx.BufferLoad(going.buffer, [0]) > 0, body)):
            again = condition()
            going[0] = again.cast("int32")
            with self.when(again):
                yield

    def inside(self, limits: Sequence[tuple[Index, int]]) -> Iterator[None]:
        """Run the body only where `0 <= index < size` for each of the limits."""
        if any(index.high < 0 or index.low >= size for index, size in limits):
            return
        tests = [tirx.GE(index.expr, int64(0)) for index, _ in limits if index.low < 0]
        tests += [tirx.LT(index.expr, int64(size)) for index, size in limits if index.high >= size]
        if not tests:
            yield
            return
        with self.when(self.value(functools.reduce(tirx.And, tests), "bool")):
            yield

    def cases(self, selector: Index, counts: Sequence[int]) -> Iterator[tuple[int, Index]]:
        """Branch on which of consecutive ranges holds `selector`. Yields its number and the place in it."""
        first, branches = 0, []
        for number, count in enumerate(counts):
            if count and first <= selector.high and selector.low < first + count:
                place = selector - first
                if count == 1 or place.low < 0 or place.high >= count:
                    place = Variable("case", 0, count - 1, place.expr).index if count > 1 else ZERO
                self._scopes.append([])
                yield number, place
                branches.append((tirx.LT(selector.expr, int64(first + count)), self.finish()))
            first += count
        chain = branches.pop()[1]
        for test, body in reversed(branches):
            chain = tirx.IfThenElse(test, body, chain)
        self.emit(chain)


def _declare(count: int, dtype: str, lanes: int) -> Any:
    return tirx.decl_buffer((int64(count),), vector_type(dtype, lanes), "local", layout=None)


def _sequence(statements: list[Any]) -> Any:
    return tirx.stmt_seq(*statements) if statements else tirx.Evaluate(0)
