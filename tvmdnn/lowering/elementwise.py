"""The kinds that compute each element from the elements at the same place."""

from collections.abc import Callable, Sequence

from tvm import tirx

from tvmdnn.descriptors import Binary, Eltwise, Prelu, Primitive, Reorder, Sum
from tvmdnn.lowering import pointwise
from tvmdnn.lowering.axes import Box
from tvmdnn.lowering.epilogue import result, result_name
from tvmdnn.lowering.folds import total
from tvmdnn.lowering.operands import Operands, real
from tvmdnn.schedules.index import Expr
from tvmdnn.schedules.stages import Stage


def _map(desc: Primitive, operands: Operands, formula: Callable[..., Expr]) -> list[Stage]:
    """`formula` takes the kind's own inputs, in order."""
    box = Box.of(desc.outputs[result_name(desc)].dims)
    values = [operands.broadcast(name, box.index) for name in desc.inputs if not name.startswith("post_op")]
    return [operands.stage(box.axes, result(desc, operands, box.index, formula(*values)))]


def eltwise(desc: Eltwise, operands: Operands) -> list[Stage]:
    formula: Callable[..., Expr] = pointwise.eltwise if desc.is_forward else pointwise.gradient
    return _map(desc, operands, lambda *values: formula(desc.algorithm, *values, desc.alpha, desc.beta))


def binary(desc: Binary, operands: Operands) -> list[Stage]:
    return _map(desc, operands, pointwise.BINARY[desc.algorithm])


def reorder(desc: Reorder, operands: Operands) -> list[Stage]:
    return _map(desc, operands, lambda value: value)


def scaled_sum(desc: Sum, operands: Operands) -> list[Stage]:
    return _map(
        desc,
        operands,
        lambda *values: _pairwise(list(map(pointwise.times, values, desc.scales, strict=True))),
    )


def _pairwise(values: Sequence[Expr]) -> Expr:
    half = len(values) // 2
    return tirx.Add(_pairwise(values[:half]), _pairwise(values[half:])) if half else values[0]


def prelu(desc: Prelu, operands: Operands) -> list[Stage]:
    if desc.is_forward:
        return _map(desc, operands, lambda x, weight: pointwise.leaky(x, x * weight))
    box = Box.of(desc.src.dims, summed=[dim for dim, size in enumerate(desc.weights.dims) if size == 1])
    x, weight, gradient = (operands.broadcast(name, box.index) for name in desc.inputs)
    passed = operands.store("diff_src", box.index, tirx.Select(x > 0, gradient, gradient * weight))
    term = tirx.Select(x > 0, real(0), gradient * x)
    if desc.src.dims == desc.weights.dims:
        whole = [*box.axes, *box.summed]
        return [operands.stage(whole, passed, operands.store("diff_weights", box.index, term))]
    sums = operands.store_cell("diff_weights", box.index, total(term, box.summed))
    return [operands.stage(box.axes, sums, term_stores=(passed,))]
