"""Eltwise, binary and reorder as maps."""

from tvmdnn.descriptors import Binary, Eltwise, Reorder
from tvmdnn.lowering import pointwise
from tvmdnn.lowering.epilogue import finish
from tvmdnn.lowering.operands import Operands, axes_of, variables
from tvmdnn.schedules.stages import Stage


def eltwise(desc: Eltwise, operands: Operands) -> list[Stage]:
    axes = axes_of(desc.dst.dims)
    index = variables(axes)
    value = pointwise.eltwise(desc.algorithm, operands.element("src", index), desc.alpha, desc.beta)
    return [finish(desc, operands, axes, index, value)]


def binary(desc: Binary, operands: Operands) -> list[Stage]:
    axes = axes_of(desc.dst.dims)
    index = variables(axes)
    sources = [operands.broadcast(name, index) for name in ("src_0", "src_1", "src_2") if name in operands]
    return [finish(desc, operands, axes, index, pointwise.BINARY[desc.algorithm](*sources))]


def reorder(desc: Reorder, operands: Operands) -> list[Stage]:
    axes = axes_of(desc.dst.dims)
    index = variables(axes)
    return [finish(desc, operands, axes, index, operands.element("src", index))]
