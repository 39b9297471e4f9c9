"""What the kinds with trainable weights share. In each direction, two tensors make the third."""

from collections.abc import Mapping, Sequence

from tvm import tirx

from tvmdnn.descriptors.weighted import Weighted
from tvmdnn.lowering.axes import Axis, Box
from tvmdnn.lowering.folds import total
from tvmdnn.lowering.operands import Operands, real
from tvmdnn.schedules.index import Expr
from tvmdnn.schedules.stages import Stage


def role_of(argument: str) -> str:
    """The field that describes a tensor or its gradient."""
    return argument.removeprefix("diff_")


def contract(
    desc: Weighted, operands: Operands, indices: Mapping[str, Sequence[Expr]], summed: Sequence[Axis]
) -> Expr:
    """The sum of the products of the two inputs, with the bias. `indices` are by role."""
    names = list(desc.inputs)[:2]
    value = real(0)
    if all(desc.inputs[name].size for name in names):
        value = total(tirx.Mul(*(operands.element(name, indices[role_of(name)]) for name in names)), summed)
    return value + operands.element("bias", indices["dst"][1:2]) if "bias" in operands else value


def bias_gradient(desc: Weighted, operands: Operands) -> list[Stage]:
    if "diff_bias" not in operands:
        return []
    box = Box.of(desc.dst.dims, summed={*range(desc.dst.rank)} - {1})
    value = total(operands.element("diff_dst", box.index), box.summed)
    return [operands.stage(box.axes, operands.store("diff_bias", box.index[1:2], value))]
