"""Matmul, gemm and inner product as contractions."""

from tvmdnn.descriptors import InnerProduct
from tvmdnn.descriptors.matmul import Product
from tvmdnn.lowering.axes import Axis, Box, axes_of, variables
from tvmdnn.lowering.epilogue import result, result_name
from tvmdnn.lowering.folds import total
from tvmdnn.lowering.operands import Operands
from tvmdnn.lowering.weighted import bias_gradient, contract, role_of
from tvmdnn.schedules.stages import Stage


def product(desc: Product, operands: Operands) -> list[Stage]:
    axes = [*axes_of(desc.dst.dims[:-2]), *axes_of(desc.dst.dims[-2:], "mn")]
    depth = Axis.named("depth", desc.src.dims[-1], summed=True)
    *batch, m, n = index = variables(axes)
    term = operands.broadcast("src", [*batch, m, depth.var]) * operands.broadcast(
        "weights", [*batch, depth.var, n]
    )
    value = total(term, [depth])
    if desc.bias:
        value += operands.broadcast("bias", index)
    stages = [operands.stage(axes, result(desc, operands, index, value))]
    if name := desc.summed_operand:
        box = Box.of(desc.inputs[name].dims, summed=[len(batch) + (name == "src")])
        sums = total(operands.element(name, box.index), box.summed)
        stages.append(operands.stage(box.axes, operands.store_cell("reduce", box.index, sums)))
    return stages


def inner_product(desc: InnerProduct, operands: Operands) -> list[Stage]:
    made = role_of(result_name(desc))
    # The sum runs over the axes that the result lacks.
    loops = {
        "weights": axes_of(desc.dst.dims[:1], ["mb"], made == "weights"),
        "src": axes_of(desc.dst.dims[1:], ["oc"], made == "src"),
        "dst": axes_of(desc.src.dims[1:], ("ic", "id", "ih", "iw"), made == "dst"),
    }
    axes = {role: [axis for other, own in loops.items() if other != role for axis in own] for role in loops}
    indices = {role: variables(own) for role, own in axes.items()}
    store = result(desc, operands, indices[made], contract(desc, operands, indices, loops[made]))
    return [operands.stage(axes[made], store), *bias_gradient(desc, operands)]
