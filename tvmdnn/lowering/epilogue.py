"""From a primitive's raw result to the value that is stored: the post-op chain, for every kind."""

from collections.abc import Sequence

from tvm import tirx

from tvmdnn.descriptors import Primitive, post_ops
from tvmdnn.lowering import pointwise
from tvmdnn.lowering.operands import Operands, Store
from tvmdnn.schedules.index import Expr


def result_name(desc: Primitive) -> str:
    """dst or, backward, the first gradient."""
    return next(iter(desc.outputs))


def result(desc: Primitive, operands: Operands, index: Sequence[Expr], value: Expr) -> Store:
    """The store of `value`, after the post-ops, in the result at `index`."""
    for place, op in enumerate(desc.attr.post_ops):
        names = [f"post_op_{place}{suffix}" for suffix in op.operands(desc.outputs["dst"])]
        others = [operands.broadcast(name, index) for name in names]
        match op:
            case post_ops.Eltwise():
                value = pointwise.times(pointwise.eltwise(op.algorithm, value, op.alpha, op.beta), op.scale)
            case post_ops.Sum():
                value = value + pointwise.times(operands.element("dst", index) - op.zero_point, op.scale)
            case post_ops.Binary():
                value = pointwise.BINARY[op.algorithm](value, *others)
            case post_ops.Prelu():
                value = pointwise.leaky(value, tirx.Mul(value, *others))
    return operands.store(result_name(desc), index, value)
