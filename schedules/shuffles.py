"""Moving values between lanes, by the two-register shuffles that every ISA does in one instruction."""

import functools
from collections.abc import Callable, Sequence

from tvmdnn.schedules.code import Value
from tvmdnn.schedules.isa import GROUP

#: The vectors that one partial result of a reduction consists of.
State = list[Value]


@functools.cache
def _rounds(lanes: int) -> list[tuple[list[int], list[int]]]:
    """For each round of a transpose, the two shuffles that it applies to a pair of registers."""
    groups = range(0, lanes, GROUP)

    def in_groups(*picks: int) -> list[int]:
        return [group + pick for group in groups for pick in picks]

    def whole_groups(first: int) -> list[int]:
        return [start + lane for start in range(first, 2 * lanes, 2 * GROUP) for lane in range(GROUP)]

    return [
        (in_groups(0, lanes, 1, lanes + 1), in_groups(2, lanes + 2, 3, lanes + 3)),
        (in_groups(0, 1, lanes, lanes + 1), in_groups(2, 3, lanes + 2, lanes + 3)),
        *[(whole_groups(0), whole_groups(GROUP))] * (len(groups).bit_length() - 1),
    ]


def transpose(rows: Sequence[Value]) -> list[Value]:
    """Lane i of result j is lane j of `rows[i]`. Lanes past the number of rows hold anything."""
    lanes = rows[0].lanes
    # Each register is kept with the column that each of its lanes came from.
    held: list[tuple[Value, list[int]] | None] = [(row, list(range(lanes))) for row in rows]
    held += [None] * (lanes - len(rows))
    for level, shuffles in enumerate(_rounds(lanes)):
        for low in range(lanes):
            high = low | 1 << level
            if low != high and (a := held[low]):
                b = held[high] or a
                held[low], held[high] = (
                    (a[0].shuffle(picks, b[0]), [(a[1] + b[1])[pick] for pick in picks]) for picks in shuffles
                )
    return [value for value, _ in sorted(filter(None, held), key=lambda pair: pair[1][0])]


def fold_each(states: Sequence[State], join: Callable[[State, State], State]) -> State:
    """Lane i of the result joins all the lanes of `states[i]`."""
    for shuffles in _rounds(states[0][0].lanes):
        pairs = [(states[i], states[min(i + 1, len(states) - 1)]) for i in range(0, len(states), 2)]
        states = [
            join(*([a.shuffle(picks, b) for a, b in zip(*pair, strict=True)] for picks in shuffles))
            for pair in pairs
        ]
    return states[0]


def resize(vector: Value, lanes: int) -> Value:
    """The first `lanes` lanes; those that are new hold anything."""
    return vector if lanes == vector.lanes else vector.shuffle([i % vector.lanes for i in range(lanes)])


def join(vectors: Sequence[Value]) -> Value:
    """One value for several registers. LLVM then does each operation on all of them before the next."""
    first, *rest = vectors
    return first.shuffle(range(first.lanes * len(vectors)), *rest) if rest else first


def split(value: Value, lanes: int) -> list[Value]:
    if value.lanes == lanes:
        return [value]
    return [value.shuffle(range(first, first + lanes)) for first in range(0, value.lanes, lanes)]
