"""Reshaping without a copy: dealing the digits of a layout out to new dims."""

import itertools
import math
from collections.abc import Sequence

#: The (size, stride) of each mixed-radix digit of one dim's index, outermost first.
Digits = tuple[tuple[int, int], ...]


def regroup(dims: Sequence[int], digits: Sequence[Digits], new_dims: Sequence[int]) -> list[Digits] | None:
    """The digits of each of `new_dims`, or None where no digits can say it."""
    if tuple(dims) == tuple(new_dims):
        return list(digits)
    # A padded dim cannot be split or joined, so it stays one piece, with no stride of its own.
    pieces: list[tuple[int, int | None, Digits]] = []
    for size, own in zip(dims, digits, strict=True):
        if size != math.prod(n for n, _ in own):
            pieces.append((size, None, own))
            continue
        for n, stride in own:
            if pieces and pieces[-1][1] == n * stride:
                pieces[-1] = (pieces[-1][0] * n, stride, ())
            elif n > 1:
                pieces.append((n, stride, ()))

    result: list[Digits] = []
    for wanted in reversed(new_dims):
        if pieces and pieces[-1][:2] == (wanted, None):
            result.append(pieces.pop()[2])
            continue
        taken: Digits = ()
        while wanted > 1:
            size, step, _ = pieces.pop()
            part = min(size, wanted)
            if step is None or size % part or wanted % part:
                return None
            if part < size:
                pieces.append((size // part, step * part, ()))
            taken, wanted = ((part, step), *taken), wanted // part
        result.append(taken or ((1, 1),))
    if pieces:
        return None
    return _as_blocked(result[::-1])


def _as_blocked(digits: list[Digits]) -> list[Digits] | None:
    """Only a dim's first digit may have a free stride; all others must form one dense inner block."""
    deepest = max((stride for own in digits for _, stride in own[1:]), default=0)
    digits = [((1, 1), *own) if own[0][0] > 1 and own[0][1] < deepest else own for own in digits]
    # A tag lists one dim's blocks from the most significant to the least.
    if any(outer[1] < inner[1] for own in digits for outer, inner in itertools.pairwise(own[1:])):
        return None
    expected = 1
    for stride, size in sorted((stride, size) for own in digits for size, stride in own[1:]):
        if stride != expected:
            return None
        expected *= size
    return digits
