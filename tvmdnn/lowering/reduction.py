"""Reduction and softmax."""

import math

from tvm import tirx

from tvmdnn.descriptors import Reduction, Softmax
from tvmdnn.descriptors.reduction import NORMS
from tvmdnn.lowering import pointwise
from tvmdnn.lowering.axes import Box, named_dims
from tvmdnn.lowering.epilogue import result
from tvmdnn.lowering.folds import peak, reduced, total
from tvmdnn.lowering.layouts import cells_of
from tvmdnn.lowering.operands import Operands, real
from tvmdnn.schedules.index import Expr
from tvmdnn.schedules.stages import Passes, Stage


def reduction(desc: Reduction, operands: Operands) -> list[Stage]:
    box = Box.of(desc.src.dims, summed=[dim for dim, size in enumerate(desc.dst.dims) if size == 1])
    x = operands.element("src", box.index)
    if desc.algorithm in NORMS:
        value = total(pointwise.power(tirx.abs(x), desc.p), box.summed)
        value = (
            tirx.Max(real(desc.epsilon), value) if desc.algorithm.endswith("max") else value + desc.epsilon
        )
        value = value if "power_p" in desc.algorithm else pointwise.power(value, 1 / desc.p)
    elif desc.algorithm == "mean":
        value = total(x, box.summed) / max(math.prod(own.extent for own in box.summed), 1)
    else:
        value = reduced({"sum": "add"}.get(desc.algorithm, desc.algorithm), x, box.summed)
    return [operands.stage(box.axes, result(desc, operands, operands.collapsed("dst", box.index), value))]


def softmax(desc: Softmax, operands: Operands) -> list[Passes]:
    stages = (_softmax_forward if desc.is_forward else _softmax_backward)(desc, operands)
    return [Passes(tuple(stages), named_dims({*range(desc.src.rank)} - {desc.axis}))]


def _softmax_forward(desc: Softmax, operands: Operands) -> list[Stage]:
    rows, points = Box.of(desc.src.dims, [desc.axis]), Box.of(desc.src.dims)
    peaks, norms = (operands.temporary(cells_of(operands.descs["src"], [desc.axis])) for _ in range(2))

    def shifted(box: Box) -> Expr:
        return operands.element("src", box.index) - operands.broadcast(peaks, box.index)

    # A NaN that the maximum loses still reaches the sum.
    largest, grown = peak(operands.element("src", rows.index), rows.summed), tirx.exp(shifted(rows))
    sums, norm = total(grown, rows.summed), operands.broadcast(norms, points.index)
    kept = []
    if desc.algorithm == "log":
        row_norm, value = tirx.log(sums), shifted(points) - norm
    elif desc.updated:
        row_norm, value = 1 / sums, tirx.exp(shifted(points)) * norm
    else:  # dst holds the powers meanwhile, so that each is computed once.
        kept.append(operands.store("dst", rows.index, grown))
        row_norm, value = 1 / sums, operands.element("dst", points.index) * norm
    if desc.algorithm == "inf_as_zero":
        largest = tirx.Select(tirx.EQ(largest, real(-math.inf)), real(0), largest)
        row_norm = tirx.Select(tirx.EQ(sums, real(0)), real(0), row_norm)
    return [
        operands.stage(rows.axes, operands.store_cell(peaks, rows.index, largest)),
        operands.stage(rows.axes, operands.store_cell(norms, rows.index, row_norm), term_stores=tuple(kept)),
        operands.stage(points.axes, result(desc, operands, points.index, value)),
    ]


def _softmax_backward(desc: Softmax, operands: Operands) -> list[Stage]:
    rows, points = Box.of(desc.src.dims, [desc.axis]), Box.of(desc.src.dims)
    sums = operands.temporary(cells_of(operands.descs["dst"], [desc.axis]))
    row_y, row_gradient = (operands.element(name, rows.index) for name in desc.inputs)
    y, gradient, summed = (operands.broadcast(name, points.index) for name in (*desc.inputs, sums))
    if desc.algorithm == "log":
        term, value = row_gradient, gradient - tirx.exp(y) * summed
    else:
        term, value = row_gradient * row_y, y * (gradient - summed)
    return [
        operands.stage(rows.axes, operands.store_cell(sums, rows.index, total(term, rows.summed))),
        operands.stage(points.axes, result(desc, operands, points.index, value)),
    ]
