"""Resampling. Positions are whole multiples of `1 / (2 * outputs)`, so no rounding picks a neighbour."""

from collections.abc import Sequence

import attrs
from tvm import tirx

from tvmdnn.descriptors import Resampling
from tvmdnn.lowering.axes import Axis, Box
from tvmdnn.lowering.epilogue import result, result_name
from tvmdnn.lowering.folds import total
from tvmdnn.lowering.operands import Operands, real
from tvmdnn.lowering.staging import gains_from_channels_last, via_channels_last
from tvmdnn.schedules.index import Expr, ceil_div, int64
from tvmdnn.schedules.stages import Passes, Stage


@attrs.frozen
class Scale:
    """One spatial dim."""

    inputs: int
    outputs: int
    is_linear: bool

    @property
    def unit(self) -> int:
        return 2 * self.outputs

    def position(self, output: Expr) -> Expr:
        """Where an output samples, in units. Rounding down gives its nearest, or its first, input."""
        centre = (2 * output + 1) * self.inputs
        if not self.is_linear:
            return centre
        return tirx.Min(tirx.Max(centre - self.outputs, int64(0)), int64((self.inputs - 1) * self.unit))

    def readers(self, input: Expr) -> tuple[Expr, Expr]:
        """The start and the stop of the outputs that take something from an input."""
        reach = self.outputs * self.is_linear
        first, last = input * self.unit - reach + self.is_linear, (input + 1) * self.unit + reach
        start, stop = ((own + self.inputs - 1) // (2 * self.inputs) for own in (first, last))
        return tirx.Max(start, int64(0)), tirx.Min(stop, int64(self.outputs))

    @property
    def most_readers(self) -> int:
        return min(ceil_div(self.outputs * (1 + self.is_linear), self.inputs), self.outputs)


def resampling(desc: Resampling, operands: Operands) -> Sequence[Stage | Passes]:
    made = operands.descs[result_name(desc)]
    sizes = list(zip(desc.src.dims[2:], desc.dst.dims[2:], strict=True))
    if sizes[-1][0] != sizes[-1][1] and gains_from_channels_last(made):
        return via_channels_last(resampling, desc, operands, (0, 1))
    scales = [Scale(*pair, desc.algorithm == "linear" and pair[0] != pair[1]) for pair in sizes]
    box = Box.of(made.dims)
    value = (
        (_sample if desc.is_forward else _gradient)(operands, scales, box.index) if desc.dst.size else real(0)
    )
    return [operands.stage(box.axes, result(desc, operands, box.index, value))]


def _sample(operands: Operands, scales: Sequence[Scale], index: Sequence[Expr]) -> Expr:
    def fraction(scale: Scale) -> str:
        return operands.table(
            [scale.outputs], lambda own: operands.coordinate(scale.position(own) % scale.unit) / scale.unit
        )

    fractions = {
        dim: operands.element(fraction(own), [index[dim]])
        for dim, own in enumerate(scales, 2)
        if own.is_linear
    }

    def blend(chosen: list[Expr]) -> Expr:
        """The value where the outer dims are at these inputs."""
        if (dim := len(chosen)) == len(index):
            return operands.element("src", chosen)
        scale = scales[dim - 2]
        first = scale.position(index[dim]) // scale.unit
        if not scale.is_linear:
            return blend([*chosen, first])
        second = tirx.Min(first + 1, int64(scale.inputs - 1))
        return blend([*chosen, first]) * (1 - fractions[dim]) + blend([*chosen, second]) * fractions[dim]

    return blend(list(index[:2]))


def _gradient(operands: Operands, scales: Sequence[Scale], index: Sequence[Expr]) -> Expr:
    def weights(scale: Scale) -> str:
        def entry(input: Expr, turn: Expr) -> Expr:
            distance = scale.position(scale.readers(input)[0] + turn) - input * scale.unit
            return operands.coordinate(scale.unit - tirx.Max(distance, -distance)) / scale.unit

        return operands.table([scale.inputs, scale.most_readers], entry)

    turns = [Axis.named(f"k{dim}", own.most_readers, summed=True) for dim, own in enumerate(scales)]
    weight, outputs, left = real(1), [], []
    for scale, place, turn in zip(scales, index[2:], turns, strict=True):
        start, stop = scale.readers(place)
        outputs.append(start + turn.var)
        left.append(stop - 1 - outputs[-1])
        if scale.is_linear:
            weight *= operands.element(weights(scale), [place, turn.var])
    term = operands.element("diff_dst", [*index[:2], *outputs]) * weight
    return total(operands.within([own.outputs for own in scales], left, term), turns)
