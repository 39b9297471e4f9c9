"""The primitives that sum products of two tensors, in each direction."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import attrs
import numpy as np

from tvmdnn.descriptors import Deconvolution, InnerProduct
from tvmdnn.descriptors.convolution import Filtering
from tvmdnn.descriptors.matmul import Product
from tvmdnn.descriptors.weighted import Weighted
from tvmdnn.reference.estimates import Array, Arrays, Estimate, sum_error
from tvmdnn.reference.inexact import Inexact
from tvmdnn.reference.steps import Steps
from tvmdnn.reference.taps import Index, Windows

#: What algorithms that trade products for sums, such as Winograd's, may add: a part of the largest output.
_FAST_ALGORITHM_ERROR = 1e-5


@attrs.frozen
class Contraction:
    #: The result without any bias, from the descriptor and its first two inputs.
    product: Callable[[Any, Array, Array], Array]
    #: The most products that one element of the result sums.
    length: Callable[[Any], int]


def _flat(values: Array, kept: int = 1) -> Array:
    return values.reshape(*values.shape[:kept], math.prod(values.shape[kept:]))


def _weights_per_channel(desc: InnerProduct | Filtering) -> int:
    return math.prod(desc.weights.dims[1 - desc.src.rank :])


def _filter_taps(desc: Filtering) -> Iterator[tuple[Index, Index]]:
    """For each tap, the parts of src and of dst that it joins."""
    for windows, places in Windows.of(desc).taps():
        yield (windows, places) if isinstance(desc, Deconvolution) else (places, windows)


def _in_groups(desc: Filtering, values: Array) -> Array:
    return values.reshape(len(values), desc.groups, values.shape[1] // desc.groups, *values.shape[2:])


def _filter(desc: Filtering, values: Array, weights: Array, backward: bool = False) -> Array:
    """One matrix product a tap, from src to dst or, backward, from dst to src."""
    result = np.zeros((desc.src if backward else desc.dst).dims)
    source, sums = _in_groups(desc, values), _in_groups(desc, result)
    matrices = np.moveaxis(_flat(weights if desc.is_grouped else weights[None], 3), -1, 0)
    multiply = np.multiply if source.shape[2] == 1 else np.matmul  # BLAS is slow at sums of one term.
    for matrix, (in_src, in_dst) in zip(matrices, _filter_taps(desc), strict=True):
        patch, target = (source[in_dst], sums[in_src]) if backward else (source[in_src], sums[in_dst])
        factor = np.ascontiguousarray(matrix.mT if backward else matrix)
        target += multiply(factor, _flat(patch, 3)).reshape(target.shape)
    return result


def _filter_gradient(desc: Filtering, src: Array, diff_dst: Array) -> Array:
    """One matrix product a tap. The batch joins the pixels, so that no sample's own gradient is stored."""
    src, diff_dst = (np.moveaxis(_in_groups(desc, values), 0, 2) for values in (src, diff_dst))
    taps = [_flat(diff_dst[in_dst], 2) @ _flat(src[in_src], 2).mT for in_src, in_dst in _filter_taps(desc)]
    return np.stack(taps, -1).reshape(desc.weights.dims)


_MATMUL = Contraction(lambda desc, src, weights: src @ weights, lambda desc: int(desc.src.dims[-1]))
_FILTERS = ("convolution", "deconvolution")

#: The forward direction of each kind.
CONTRACTIONS = {
    "matmul": _MATMUL,
    "gemm": _MATMUL,
    "inner_product": Contraction(
        lambda desc, src, weights: _flat(src) @ _flat(weights).T, _weights_per_channel
    ),
    **dict.fromkeys(_FILTERS, Contraction(_filter, _weights_per_channel)),
}
_BACKWARD_DATA = {
    "inner_product": Contraction(
        lambda desc, diff_dst, weights: (diff_dst @ _flat(weights)).reshape(desc.src.dims),
        lambda desc: int(desc.dst.dims[1]),
    ),
    **dict.fromkeys(
        _FILTERS,
        Contraction(
            partial(_filter, backward=True),
            lambda desc: int(desc.dst.dims[1] // desc.groups * math.prod(desc.kernel)),
        ),
    ),
}
_BACKWARD_WEIGHTS = {
    "inner_product": Contraction(
        lambda desc, src, diff_dst: (diff_dst.T @ _flat(src)).reshape(desc.weights.dims),
        lambda desc: int(desc.src.dims[0]),
    ),
    **dict.fromkeys(
        _FILTERS,
        Contraction(
            _filter_gradient, lambda desc: int(desc.src.dims[0] * math.prod(Windows.of(desc).counts))
        ),
    ),
}


def _contract(
    row: Contraction, desc: Product | Weighted, first: Array, second: Array, bias: Array | None = None
) -> Estimate:
    total, magnitude = row.product(desc, first, second), row.product(desc, np.abs(first), np.abs(second))
    if bias is not None:
        if bias.ndim == 1:
            bias = bias.reshape(len(bias), *[1] * (total.ndim - 2))
        total += bias
        magnitude += np.abs(bias)
    error = sum_error(row.length(desc), magnitude, total)
    if getattr(desc, "algorithm", "direct") != "direct" or desc.attr.accumulation in ("relaxed", "any"):
        error += _FAST_ALGORITHM_ERROR * np.abs(total).max(initial=0, where=np.isfinite(total))
    return Estimate.around(total, error)


def forward(desc: Product | Weighted, inputs: Arrays, steps: Steps) -> dict[str, Estimate]:
    row = CONTRACTIONS[desc.kind]
    outputs = {"dst": _contract(row, desc, inputs["src"], inputs["weights"], inputs.get("bias"))}
    if isinstance(desc, Product) and (name := desc.summed_operand):
        outputs["reduce"] = Inexact(inputs[name]).sum((-1 if name == "src" else -2,)).estimate()
    return outputs


def backward(desc: Weighted, inputs: Arrays, steps: Steps) -> dict[str, Estimate]:
    diff_dst = inputs["diff_dst"]
    if desc.direction == "backward_data":
        return {"diff_src": _contract(_BACKWARD_DATA[desc.kind], desc, diff_dst, inputs["weights"])}
    outputs = {"diff_weights": _contract(_BACKWARD_WEIGHTS[desc.kind], desc, inputs["src"], diff_dst)}
    if desc.bias:
        outputs["diff_bias"] = Inexact(diff_dst).sum((0, *range(2, diff_dst.ndim))).estimate(desc.bias.dims)
    return outputs
