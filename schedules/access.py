"""One operand of a stage, as arithmetic on the stage's axes."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from functools import cached_property

import attrs

from tvmdnn.schedules.index import Index, Values, Variable, axis, ceil_div
from tvmdnn.schedules.stages import Digits, Packing, View

#: An index and a size: the element exists where `0 <= index < size`.
Limit = tuple[Index, int]


@attrs.frozen(cache_hash=True)
class Access:
    buffer: str
    dtype: str
    #: In elements from the start of the buffer.
    offset: Index
    limits: tuple[Limit, ...] = ()

    @staticmethod
    def of(view: View, index: Sequence[Index], packing: Packing | None = None) -> Access:
        """The element of `view` at a logical index. `packing` gives the layout if the view leaves it open."""
        digits = view.digits or packed_digits(view.dims, packing or Packing(tuple(range(len(index)))))
        offset = Index.of(view.offset)
        for place, own in zip(index, digits, strict=True):
            for size, stride in reversed(own[1:]):
                place, digit = divmod(place, size)
                offset += digit * stride
            offset += place * own[0][1]
        limits = list(zip(index, view.dims, strict=True)) if view.bounded else []
        return Access(view.buffer, view.dtype, offset, _unproven(limits))

    @cached_property
    def variables(self) -> frozenset[Variable]:
        return self.offset.variables.union(*(index.variables for index, _ in self.limits))

    def substitute(self, values: Values) -> Access:
        limits = _unproven([(index.substitute(values), size) for index, size in self.limits])
        return Access(self.buffer, self.dtype, self.offset.substitute(values), limits)

    @functools.lru_cache(maxsize=1024)  # noqa: B019 - The cache is bounded, and accesses are small.
    def run(self, along: Variable, most: int) -> tuple[int, int]:
        """(length, stride): the longest runs along an axis, halving from `most`, whose stride is constant."""
        length = max(most, 2)
        while length > 1:
            lane, runs = axis("lane", min(length, along.extent)), axis("run", ceil_div(along.extent, length))
            start = runs.index * length if runs.extent > 1 else Index()
            stride = self.offset.substitute({along: start + lane.index}).stride(lane)
            if stride is not None:
                return length, stride
            length //= 2
        return 1, max(map(abs, self.offset.terms.values()), default=0)

    def distance(self, along: Variable) -> int:
        """How many elements apart neighbours along the axis usually lie."""
        return abs(self.run(along, 2)[1])

    def is_contiguous(self, along: Variable) -> bool:
        """Whether neighbours along the axis are neighbours in memory, at least within a block."""
        return self.run(along, 2) == (2, 1) and along.extent > 1

    def blocks(self, along: Variable) -> list[int]:
        """The sizes, largest first, of the blocks into which the layout cuts the axis."""
        cuts = (term for term in self.offset.derived() if term.op in ("Div", "Mod"))
        return sorted({term.b.constant for term in cuts if term.a.terms.get(along) == 1}, reverse=True)


def _unproven(limits: Sequence[Limit]) -> tuple[Limit, ...]:
    return tuple((index, size) for index, size in limits if index.low < 0 or index.high >= size)


def packed_digits(dims: Sequence[int], packing: Packing) -> tuple[Digits, ...]:
    digits: list[Digits] = [() for _ in dims]
    outer = [
        (dim, ceil_div(dims[dim], math.prod(size for own, size in packing.blocks if own == dim)))
        for dim in packing.order
    ]
    stride = 1
    for dim, size in reversed([*outer, *packing.blocks]):
        digits[dim] = ((size, stride), *digits[dim])
        stride *= size
    return tuple(digits)


def merge_axes(
    axes: Sequence[Variable], accesses: Sequence[Access]
) -> tuple[list[Variable], dict[Variable, Index]]:
    """Join axes that every access steps through as if they were one.

    Returns the new axes, each in the place of its innermost part, and what to put for the old ones.
    """
    bounded = {variable for access in accesses for index, _ in access.limits for variable in index.variables}
    strides = {own: [access.offset.stride(own) for access in accesses] for own in axes if own not in bounded}
    steps = {own: [n or 0 for n in each] for own, each in strides.items() if None not in each and any(each)}
    merged = {own: own for own in axes}
    values: dict[Variable, Index] = {}
    for inner in sorted(steps, key=lambda own: sum(map(abs, steps[own]))):
        while inner in merged:
            joined = merged[inner]
            beyond = [n * joined.extent for n in steps[inner]]
            outer = next((own for own in merged if own is not inner and steps.get(own) == beyond), None)
            if outer is None:
                break
            merged[inner] = axis(inner.name, joined.extent * merged.pop(outer).extent)
            # The inner axis runs on past its own end, which gives the same offsets.
            values |= {outer: Index(), inner: merged[inner].index}
    return list(merged.values()), values
