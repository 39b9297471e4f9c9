"""Matmul and inner product as contractions."""

from tvmdnn.descriptors import InnerProduct, Matmul
from tvmdnn.lowering.epilogue import finish
from tvmdnn.lowering.operands import Axis, Operands, axes_of, total, variables
from tvmdnn.schedules.stages import Stage


def matmul(desc: Matmul, operands: Operands) -> list[Stage]:
    axes = [*axes_of(desc.dst.dims[:-2]), *axes_of(desc.dst.dims[-2:], "mn")]
    depth = Axis.named("depth", desc.src.dims[-1], summed=True)
    *batch, m, n = index = variables(axes)
    term = operands.broadcast("src", [*batch, m, depth.var]) * operands.broadcast(
        "weights", [*batch, depth.var, n]
    )
    value = total(term, [depth])
    if desc.bias:
        value += operands.broadcast("bias", index)
    return [finish(desc, operands, axes, index, value)]


def inner_product(desc: InnerProduct, operands: Operands) -> list[Stage]:
    axes = axes_of(desc.dst.dims, ("mb", "oc"))
    depth = axes_of(desc.src.dims[1:], ("ic", "id", "ih", "iw"), summed=True)
    row, column = index = variables(axes)
    inputs = variables(depth)
    value = total(
        operands.element("src", [row, *inputs]) * operands.element("weights", [column, *inputs]), depth
    )
    if desc.bias:
        value += operands.element("bias", [column])
    return [finish(desc, operands, axes, index, value)]
