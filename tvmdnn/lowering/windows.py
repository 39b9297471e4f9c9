"""How a sliding window joins the wide tensor under it, the narrow one that it makes, and its taps."""

import math

import attrs

from tvmdnn.descriptors import MemoryDesc, Pooling
from tvmdnn.descriptors.convolution import Filtering
from tvmdnn.lowering.axes import Axis, axes_of, variables
from tvmdnn.schedules.index import Expr, int64


@attrs.frozen
class Dim:
    """One spatial dim, where `wide + padding = narrow * stride + tap * dilation`."""

    name: str
    wide: int
    narrow: int
    taps: int
    stride: int
    dilation: int
    padding: int

    def under(self, narrow: Expr, tap: Expr) -> Expr:
        return narrow * self.stride + tap * self.dilation - self.padding


def spatial_dims(desc: Filtering | Pooling, wide: MemoryDesc, narrow: MemoryDesc) -> list[Dim]:
    before = [pair[0] for pair in desc.padding]
    sizes = wide.dims[2:], narrow.dims[2:], desc.kernel
    return [
        Dim(*own)
        for own in zip("dhw"[-len(before) :], *sizes, desc.stride, desc.dilation, before, strict=True)
    ]


@attrs.frozen
class Walk:
    """The loops along one spatial dim, and the places that they reach."""

    axes: list[Axis]
    summed: Axis
    wide: Expr
    narrow: Expr
    tap: Expr


def to_narrow(dim: Dim) -> Walk:
    """Each window sums what lies under it."""
    place, tap = Axis.named("o" + dim.name, dim.narrow), Axis.named("k" + dim.name, dim.taps, summed=True)
    return Walk([place], tap, dim.under(place.var, tap.var), place.var, tap.var)


def to_taps(dim: Dim) -> Walk:
    """Each tap sums over all windows."""
    place, tap = Axis.named("o" + dim.name, dim.narrow, summed=True), Axis.named("k" + dim.name, dim.taps)
    return Walk([tap], place, dim.under(place.var, tap.var), place.var, tap.var)


def to_wide(dim: Dim) -> Walk:
    """Each wide place sums over the windows that reach it, with no products of zeros.

    Taps a `period` apart reach the same places: those of one phase, which lie a stride apart. Where stride
    and dilation share a factor, the places in the gaps get a tap beyond the filter, and so an empty sum.
    """
    if dim.narrow == 1 and dim.dilation == 1:
        only = Axis.named("o" + dim.name, dim.wide)
        return Walk(
            [only], Axis.named("k" + dim.name, 1, summed=True), only.var, int64(0), only.var + dim.padding
        )
    stride = dim.stride if dim.narrow > 1 else 1
    shared = math.gcd(stride, dim.dilation)
    period, reach = stride // shared, dim.dilation // shared
    first = -(((period - 1) * dim.dilation + shared - 1 - dim.padding) // stride)
    last = (dim.wide - 1 + dim.padding) // stride
    axes = axes_of(
        (last - first + 1, period, shared), [prefix + dim.name for prefix in ("o", "phase_", "gap_")]
    )
    turn = Axis.named("k" + dim.name, -(-dim.taps // period), summed=True)
    place, phase, gap = variables(axes)
    return Walk(
        axes,
        turn,
        wide=(place + first) * stride + phase * dim.dilation + gap - dim.padding,
        narrow=place + first - turn.var * reach,
        tap=phase + turn.var * period + gap * dim.taps,
    )
