"""Reductions of one or several terms. Over no terms, each gives the value that it starts from."""

import math
from collections.abc import Callable, Sequence

from tvm import tirx

from tvmdnn.lowering.axes import Axis
from tvmdnn.lowering.operands import real
from tvmdnn.lowering.pointwise import BINARY
from tvmdnn.schedules.index import Expr

#: What each binary algorithm that can reduce starts from.
IDENTITIES = {"add": 0, "mul": 1, "max": -math.inf, "min": math.inf}


def fold(
    terms: Sequence[Expr],
    axes: Sequence[Axis],
    join: Callable[[Sequence[Expr], Sequence[Expr]], Sequence[Expr]],
    start: Sequence[float],
) -> list[Expr]:
    """`join(earlier, later)` makes one partial result of two."""
    identity = list(map(real, start))
    if not all(own.extent for own in axes):
        return identity
    earlier, later = ([tirx.Var(name, "float32") for _ in terms] for name in ("earlier", "later"))
    reducer = tirx.CommReducer(earlier, later, list(join(earlier, later)), identity)
    iterators = [own.iterator for own in axes]
    return [
        tirx.Reduce(reducer, list(terms), iterators, tirx.const(True), part) for part in range(len(terms))
    ]


def reduced(algorithm: str, term: Expr, axes: Sequence[Axis]) -> Expr:
    return fold([term], axes, lambda a, b: [BINARY[algorithm](a[0], b[0])], [IDENTITIES[algorithm]])[0]


def totals(terms: Sequence[Expr], axes: Sequence[Axis]) -> list[Expr]:
    return fold(terms, axes, lambda a, b: list(map(tirx.Add, a, b, strict=True)), [0] * len(terms))


def total(term: Expr, axes: Sequence[Axis]) -> Expr:
    return totals([term], axes)[0]


def peak(term: Expr, axes: Sequence[Axis]) -> Expr:
    """A maximum that may lose a NaN, and is quicker for it."""
    return fold([term], axes, lambda a, b: [tirx.Max(a[0], b[0])], [-math.inf])[0]


def last_maximum(term: Expr, number: Expr, axes: Sequence[Axis]) -> tuple[Expr, Expr]:
    """The maximum, and the number of the last term that has it, NaNs aside. Its stage must be `in_order`.

    A sum of squares is NaN only if a term is, and it keeps the scarce comparing units free.
    """

    def join(a: Sequence[Expr], b: Sequence[Expr]) -> list[Expr]:
        wins = tirx.GE(b[0], a[0])
        return [tirx.Select(wins, b[0], a[0]), tirx.Select(wins, b[1], a[1]), a[2] + b[2]]

    largest, place, squares = fold([term, number, term * term], axes, join, [-math.inf, 0, 1])
    return tirx.Select(tirx.EQ(squares, squares), largest, squares), place
