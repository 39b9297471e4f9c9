"""Integer expressions with known ranges, kept affine wherever the ranges prove that they can be.

Templates ask them what no finished TIR can tell: whether lanes are adjacent in memory, and whether a
tile can reach a border.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, reduce
from typing import Any

import attrs
from tvm import tirx

Expr = Any  # TVM's nodes have no type information.


def int64(value: int) -> Expr:
    return tirx.IntImm("int64", value)


@attrs.frozen(eq=False)
class Variable:
    """An axis of a stage, or a loop's counter. It lies in [low, high]."""

    name: str
    low: int
    high: int
    expr: Expr = None

    @property
    def extent(self) -> int:
        return self.high - self.low + 1

    @property
    def index(self) -> Index:
        return Index({self: 1})


def axis(name: str, extent: int) -> Variable:
    return Variable(name, 0, extent - 1)


@attrs.frozen(cache_hash=True)
class Derived:
    """A term that is not affine. The dividend of `Div` and `Mod` is never negative."""

    op: str
    a: Index
    b: Index
    low: int
    high: int

    @property
    def expr(self) -> Expr:
        return getattr(tirx, self.op)(self.a.expr, self.b.expr)

    def substitute(self, values: Values) -> Index:
        a, b = self.a.substitute(values), self.b.substitute(values)
        if self.op in ("Div", "Mod"):
            return divmod(a, b.constant)[self.op == "Mod"]
        return a.min(b) if self.op == "Min" else a.max(b)


class Index:
    """A constant plus a sum of terms, each with an integer coefficient."""

    def __init__(self, terms: Mapping[Variable | Derived, int] | None = None, constant: int = 0) -> None:
        self.terms = {term: factor for term, factor in (terms or {}).items() if factor}
        self.constant = constant

    @staticmethod
    def of(value: Index | int) -> Index:
        return value if isinstance(value, Index) else Index(constant=value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Index) and (self.terms, self.constant) == (other.terms, other.constant)

    def __hash__(self) -> int:
        return hash((frozenset(self.terms.items()), self.constant))

    @cached_property
    def low(self) -> int:
        return self.constant + sum(n * (term.low if n > 0 else term.high) for term, n in self.terms.items())

    @cached_property
    def high(self) -> int:
        return self.constant + sum(n * (term.high if n > 0 else term.low) for term, n in self.terms.items())

    @cached_property
    def expr(self) -> Expr:
        parts = [term.expr if n == 1 else tirx.Mul(term.expr, int64(n)) for term, n in self.terms.items()]
        return reduce(tirx.Add, [*parts, int64(self.constant)] if self.constant or not parts else parts)

    @cached_property
    def variables(self) -> frozenset[Variable]:
        own = frozenset(term for term in self.terms if isinstance(term, Variable))
        return own.union(*(term.a.variables | term.b.variables for term in self.derived()))

    def derived(self) -> Iterator[Derived]:
        """The terms that are not affine, those inside others included."""
        for term in self.terms:
            if isinstance(term, Derived):
                yield term
                yield from term.a.derived()

    def stride(self, variable: Variable) -> int | None:
        """How far one step of `variable` moves the index, or None if that varies."""
        if any(variable in term.a.variables | term.b.variables for term in self.derived()):
            return None
        return self.terms.get(variable, 0)

    def substitute(self, values: Values) -> Index:
        terms: dict[Variable | Derived, int] = {}
        constant = self.constant
        for term, factor in self.terms.items():
            value = term.substitute(values) if isinstance(term, Derived) else values.get(term)
            if value is None:
                value = Index({term: 1})
            constant += factor * value.constant
            for inner, n in value.terms.items():
                terms[inner] = terms.get(inner, 0) + factor * n
        return Index(terms, constant)

    def __add__(self, other: Index | int) -> Index:
        other = Index.of(other)
        summed = {term: self.terms.get(term, 0) + n for term, n in other.terms.items()}
        return Index(self.terms | summed, self.constant + other.constant)

    __radd__ = __add__

    def __mul__(self, factor: int) -> Index:
        return Index({term: n * factor for term, n in self.terms.items()}, self.constant * factor)

    def __neg__(self) -> Index:
        return self * -1

    def __sub__(self, other: Index | int) -> Index:
        return self + -other

    def __rsub__(self, other: int) -> Index:
        return -self + other

    def __floordiv__(self, divisor: int) -> Index:
        return divmod(self, divisor)[0]

    def __mod__(self, divisor: int) -> Index:
        return divmod(self, divisor)[1]

    def __divmod__(self, divisor: int) -> tuple[Index, Index]:
        whole, rest = self._separate(divisor)
        if rest.high < divisor:
            return whole, rest
        # (24 * p + lane) // 16 is (3 * p) // 2 while lane < 8, and then the lanes are still adjacent.
        for unit in sorted({math.gcd(n, divisor) for n in rest.terms.values()} - {1}, reverse=True):
            coarse, fine = rest._separate(unit)
            if fine.high < unit:
                quotient, remainder = divmod(coarse, divisor // unit)
                return whole + quotient, remainder * unit + fine
        by = Index(constant=divisor)
        return (
            whole + Index({Derived("Div", rest, by, 0, rest.high // divisor): 1}),
            Index({Derived("Mod", rest, by, 0, divisor - 1): 1}),
        )

    def _separate(self, unit: int) -> tuple[Index, Index]:
        """(a, b) such that self is `a * unit + b`, and the least b lies in [0, unit)."""
        whole = Index({term: n // unit for term, n in self.terms.items() if n % unit == 0})
        rest = self - whole * unit
        return whole + rest.low // unit, rest - rest.low // unit * unit

    def min(self, other: Index | int) -> Index:
        other = Index.of(other)
        gap = self - other
        if gap.high <= 0 or gap.low >= 0:
            return self if gap.high <= 0 else other
        return Index({Derived("Min", self, other, min(self.low, other.low), min(self.high, other.high)): 1})

    def max(self, other: Index | int) -> Index:
        other = Index.of(other)
        gap = self - other
        if gap.high <= 0 or gap.low >= 0:
            return other if gap.high <= 0 else self
        return Index({Derived("Max", self, other, max(self.low, other.low), max(self.high, other.high)): 1})


Values = Mapping[Variable, Index]
ZERO = Index()


def unflatten(flat: Index, extents: Sequence[int]) -> list[Index]:
    """The row-major coordinates of `flat` in a box of `extents`."""
    coordinates = []
    for extent in reversed(extents):
        flat, coordinate = divmod(flat, extent)
        coordinates.append(coordinate)
    return coordinates[::-1]


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def cut_box(extents: Sequence[int], pieces: int) -> list[int]:
    """The sides of about that many equal boxes that fill a box, cutting outer dims before inner ones."""
    sides = []
    for extent in extents:
        sides.append(ceil_div(extent, min(pieces, extent)))
        pieces = ceil_div(pieces, extent)
    return sides
