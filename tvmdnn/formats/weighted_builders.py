"""The builders of the drivers with a src, weights and a bias: convolutions and products."""

from collections.abc import Sequence
from typing import Any

from tvmdnn.descriptors import Convolution, Deconvolution, Gemm, InnerProduct, Matmul, MemoryDesc, Primitive
from tvmdnn.descriptors import benchdnn_terms as terms
from tvmdnn.errors import InvalidArgument
from tvmdnn.formats.builders import batched, image_dims, joined, make, window
from tvmdnn.formats.case import Case, tensor
from tvmdnn.formats.post_ops import broadcast_dims


def _operands(case: Case, *dims: Sequence[int]) -> list[MemoryDesc]:
    """src, weights and dst."""
    tags = case["stag"], case["wtag"], case["dtag"]
    strides = case.options.get("strides", [()] * 3)
    return [
        tensor(*own) for own in zip(("src", "weights", "dst"), dims, case["dt"], tags, strides, strict=True)
    ]


def _weighted(
    cls: type[Primitive], case: Case, weights_dims: Sequence[int], outputs: Sequence[int], **fields: Any
) -> Primitive:
    src, weights, dst = _operands(case, image_dims(case), weights_dims, image_dims(case, "oc", outputs))
    bias_type = case["bia-dt"] or (case["dir"][1] and terms.implied_bias_type(weights.dtype))
    bias = tensor("bias", dst.dims[1:2], bias_type, "a") if bias_type else None
    tensors = {"src": case.activation(src), "weights": weights, "dst": case.activation(dst), "bias": bias}
    return make(cls, case, tensors, **fields)


def _filtering(cls: type[Primitive], case: Case) -> Primitive:
    sizes, axes = case.shape.sizes, case.shape.axes
    channels = [sizes["oc"], sizes["ic"]]
    if (groups := sizes.get("g")) is not None:
        if not groups or any(size % groups for size in channels):
            raise InvalidArgument(f"g{groups} must divide both ic{sizes['ic']} and oc{sizes['oc']}")
        channels = [groups, *(size // groups for size in channels)]
    outputs, geometry = window(case, transposed=cls is Deconvolution)
    weights = [*channels, *(axis["k"] for axis in axes)]
    return _weighted(cls, case, weights, outputs, **geometry, algorithm=case["alg"])


def convolution(case: Case) -> Primitive:
    return _filtering(Convolution, case)


def deconvolution(case: Case) -> Primitive:
    return _filtering(Deconvolution, case)


def inner_product(case: Case) -> Primitive:
    return _weighted(InnerProduct, case, (case.shape.sizes["oc"], *image_dims(case)[1:]), ())


def _product(cls: type[Primitive], case: Case, **fields: Any) -> Primitive:
    left, right, *stated = case.shape.dims
    # The batch is the rows of a matrix, or the first dim of a stack. One matrix of weights serves any batch.
    is_stack = len(right) > 2 and set(right[:-2]) != {1}
    left, right = (
        batched(case, left, not is_stack or left[0] != 1 or right[0] == 1),
        batched(case, right, is_stack and (right[0] != 1 or left[0] == 1)),
    )
    product = batched(case, stated[0]) if stated else joined(left[:-2], right[:-2]) + left[-2:-1] + right[-1:]
    src, weights, dst = _operands(case, left, right, product)
    bias = None
    if case["bia-dt"]:
        bias = tensor("bias", broadcast_dims(dst, case["bia-mask"]), case["bia-dt"], "abx")
    return make(cls, case, {"src": src, "weights": weights, "dst": dst, "bias": bias}, **fields)


def matmul(case: Case) -> Primitive:
    return _product(Matmul, case, reduce=case["reduce"])


def gemm(case: Case) -> Primitive:
    return _product(Gemm, case, sum_ab=case["sum-ab"])
