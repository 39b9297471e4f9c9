"""Local response normalization: a sum over a window, and for the gradient a second one."""

from collections.abc import Callable, Sequence

from tvm import tirx

from tvmdnn.descriptors import Lrn
from tvmdnn.descriptors.tags import LETTERS
from tvmdnn.lowering import pointwise
from tvmdnn.lowering.axes import Axis, Box, named_dims, replaced
from tvmdnn.lowering.epilogue import result
from tvmdnn.lowering.folds import total
from tvmdnn.lowering.layouts import cells_of
from tvmdnn.lowering.operands import Operands
from tvmdnn.lowering.staging import via_channels_last
from tvmdnn.schedules.index import Expr
from tvmdnn.schedules.stages import Passes, Stage


def lrn(desc: Lrn, operands: Operands) -> Sequence[Stage | Passes]:
    src, box = operands.descs["src"], Box.of(desc.src.dims)
    others = {*range(src.rank)} - {*desc.window_dims}
    if 1 in desc.window_dims and len(src.digits[1]) > 1:  # A window of channels straddles their blocks.
        return via_channels_last(lrn, desc, operands, others)
    weight = desc.alpha / desc.size ** len(desc.window_dims)

    def window_sum(name: str, term: Callable[[Expr], Expr]) -> Expr:
        reaches = {dim: min((desc.size - 1) // 2, max(src.dims[dim] - 1, 0)) for dim in desc.window_dims}
        taps = {
            dim: Axis.named("k" + LETTERS[dim], 2 * reach + 1, summed=True) for dim, reach in reaches.items()
        }
        index = replaced(
            box.index, {dim: box.index[dim] + tap.var - reaches[dim] for dim, tap in taps.items()}
        )
        return total(term(operands.element(name, index)), list(taps.values()))

    x = operands.element("src", box.index)
    base = pointwise.times(window_sum("src", lambda own: own * own), weight) + desc.k
    root = tirx.sqrt(base)
    factor = 1 / (root * tirx.sqrt(root)) if desc.beta == 0.75 else pointwise.power(base, -desc.beta)
    if desc.is_forward:
        return [operands.stage(box.axes, result(desc, operands, box.index, x * factor))]
    direct, shared = (operands.temporary(cells_of(src, ()), private=True) for _ in range(2))
    scaled = operands.element("diff_dst", box.index) * factor
    stores = operands.store(direct, box.index, scaled), operands.store(shared, box.index, scaled * x / base)
    through_sums = pointwise.times(x * window_sum(shared, lambda own: own), 2 * weight * desc.beta)
    gradient = result(desc, operands, box.index, operands.element(direct, box.index) - through_sums)
    return [
        Passes(
            (operands.stage(box.axes, *stores), operands.stage(box.axes, gradient)),
            named_dims(others),
            (direct, shared),
        )
    ]
