"""Convolution and deconvolution as one contraction. They differ only in how a tap joins input to output."""

import math
from collections.abc import Callable

import attrs

from tvmdnn.descriptors import Convolution, Deconvolution
from tvmdnn.descriptors.convolution import Filtering
from tvmdnn.lowering.epilogue import finish
from tvmdnn.lowering.operands import Axis, Operands, axes_of, total, variables
from tvmdnn.schedules.index import Expr
from tvmdnn.schedules.stages import Stage


@attrs.frozen
class Dim:
    """One spatial dim of the problem."""

    name: str
    outputs: int
    taps: int
    stride: int
    dilation: int
    padding: int


@attrs.frozen
class Walk:
    """The loops along one spatial dim, and the output, input and tap that they reach."""

    axes: list[Axis]
    summed: Axis
    output: Expr
    input: Expr
    tap: Expr


def gather(dim: Dim) -> Walk:
    """Each output reads the inputs under its window."""
    output, tap = Axis.named("o" + dim.name, dim.outputs), Axis.named("k" + dim.name, dim.taps, summed=True)
    return Walk(
        [output], tap, output.var, output.var * dim.stride + tap.var * dim.dilation - dim.padding, tap.var
    )


def gather_by_phase(dim: Dim) -> Walk:
    """The transpose, where `output + padding = input * stride + tap * dilation`, with no products of zeros.

    Taps a `period` apart reach the same outputs: those of one phase, which lie a stride apart. Where stride
    and dilation share a factor, the outputs in the gaps get a tap beyond the filter, and so an empty sum.
    """
    shared = math.gcd(dim.stride, dim.dilation)
    period, reach = dim.stride // shared, dim.dilation // shared
    first = -(((period - 1) * dim.dilation + shared - 1 - dim.padding) // dim.stride)
    last = (dim.outputs - 1 + dim.padding) // dim.stride
    axes = axes_of(
        (last - first + 1, period, shared), [prefix + dim.name for prefix in ("o", "phase_", "gap_")]
    )
    turn = Axis.named("k" + dim.name, -(-dim.taps // period), summed=True)
    place, phase, gap = variables(axes)
    return Walk(
        axes,
        turn,
        output=(place + first) * dim.stride + phase * dim.dilation + gap - dim.padding,
        input=place + first - turn.var * reach,
        tap=phase + turn.var * period + gap * dim.taps,
    )


def convolution(desc: Convolution, operands: Operands) -> list[Stage]:
    return _filter(desc, operands, gather)


def deconvolution(desc: Deconvolution, operands: Operands) -> list[Stage]:
    return _filter(desc, operands, gather_by_phase)


def _filter(desc: Filtering, operands: Operands, walk: Callable[[Dim], Walk]) -> list[Stage]:
    rank = len(desc.kernel)
    before = [pair[0] for pair in desc.padding]
    geometry = zip(
        "dhw"[-rank:], desc.dst.dims[2:], desc.kernel, desc.stride, desc.dilation, before, strict=True
    )
    walks = [walk(Dim(*own)) for own in geometry]
    filters, channels = desc.weights.dims[-rank - 2 : -rank]
    outer = axes_of((desc.dst.dims[0], desc.groups, filters), ("mb", "g", "oc"))
    image, group, column = variables(outer)
    depth = Axis.named("ic", channels, summed=True)

    src = operands.element("src", [image, group * channels + depth.var, *(own.input for own in walks)])
    tap = [*[group] * desc.is_grouped, column, depth.var, *(own.tap for own in walks)]
    summed = [*(own.summed for own in walks), depth]
    value = total(
        src * operands.element("weights", tap), summed if desc.src.size else [Axis.named("none", 0)]
    )
    index = [image, group * filters + column, *(own.output for own in walks)]
    if desc.bias:
        value += operands.element("bias", index[1:2])
    axes = [*outer, *(axis for own in walks for axis in own.axes)]
    dst = operands.descs["dst"]
    if walk is gather or desc.stride[-1] == 1 or dst.digits[1][-1][1] == 1:
        return [finish(desc, operands, axes, index, value)]
    # A phase's outputs lie apart along the rows, and here along the channels too. Storing them one by one
    # would cost more than computing them, so they go channels-last first, and are transposed whole.
    sums = operands.temporary("sums", dst.with_tag("axb"))
    points = axes_of(dst.dims)
    return [
        operands.stage(axes, (operands.element(sums, index), value)),
        finish(desc, operands, points, variables(points), operands.element(sums, variables(points))),
    ]
