"""Each driver's step from a case to a descriptor."""

from collections.abc import Mapping, Sequence
from typing import Any

from tvmdnn.descriptors import (
    Binary,
    Convolution,
    Deconvolution,
    Eltwise,
    InnerProduct,
    Matmul,
    MemoryDesc,
    Primitive,
    Reorder,
    windows,
)
from tvmdnn.descriptors import benchdnn_terms as terms
from tvmdnn.errors import InvalidArgument
from tvmdnn.formats import attributes
from tvmdnn.formats.case import Case, tensor
from tvmdnn.formats.post_ops import broadcast_dims

DEFAULT_BATCH = 2


def _make(
    cls: type[Primitive], case: Case, tensors: Mapping[str, MemoryDesc | None], **fields: Any
) -> Primitive:
    if "dir" in case.options:
        fields["direction"] = case["dir"][0]
    return cls(**tensors, **fields, attr=attributes.build(case, cls.kind, tensors), name=case.name)


def _operands(case: Case, *dims: Sequence[int]) -> list[MemoryDesc]:
    """src, weights and dst."""
    tags = case["stag"], case["wtag"], case["dtag"]
    strides = case.options.get("strides", [()] * 3)
    return [
        tensor(*own) for own in zip(("src", "weights", "dst"), dims, case["dt"], tags, strides, strict=True)
    ]


def _weighted(
    cls: type[Primitive],
    case: Case,
    src_spatial: Sequence[int],
    weights_dims: Sequence[int],
    dst_spatial: Sequence[int],
    **fields: Any,
) -> Primitive:
    sizes = case.shape.sizes
    batch = case["mb"] or sizes.get("mb", DEFAULT_BATCH)
    src, weights, dst = _operands(
        case, (batch, sizes["ic"], *src_spatial), weights_dims, (batch, sizes["oc"], *dst_spatial)
    )
    bias_type = case["bia-dt"] or (case["dir"][1] and terms.implied_bias_type(weights.dtype))
    bias = tensor("bias", [sizes["oc"]], bias_type, "a") if bias_type else None
    tensors = {"src": case.activation(src), "weights": weights, "dst": case.activation(dst), "bias": bias}
    return _make(cls, case, tensors, **fields)


def _output_and_padding(axis: Mapping[str, int], transposed: bool) -> tuple[int, tuple[int, int]]:
    size, output, step, before = axis["i"], axis.get("o", 0), axis.get("s", 1), axis.get("p")
    [span] = windows.extents([axis["k"]], [axis.get("d", 0) + 1])
    if step < 1:
        raise InvalidArgument("stride must be at least 1, not 0")
    if not output:
        before = before or 0
        if transposed:
            output = (size - 1) * step + span - 2 * before
        else:
            output = terms.divide_toward_zero(size + 2 * before - span, step) + 1
        if output < 1:
            raise InvalidArgument(
                f"a filter that spans {span}, with padding {before}, leaves no output of {size}"
            )
    slid_over, count = (output, size) if transposed else (size, output)
    if before is None:
        before = terms.implied_padding(slid_over, count, span, step)
    return output, windows.fitted_padding([slid_over], [count], [span], [step], [before])[0]


def _filtering(cls: type[Primitive], case: Case) -> Primitive:
    sizes, axes = case.shape.sizes, case.shape.axes
    channels = [sizes["oc"], sizes["ic"]]
    if (groups := sizes.get("g")) is not None:
        if not groups or any(size % groups for size in channels):
            raise InvalidArgument(f"g{groups} must divide both ic{sizes['ic']} and oc{sizes['oc']}")
        channels = [groups, *(size // groups for size in channels)]
    outputs, padding = zip(*(_output_and_padding(axis, cls is Deconvolution) for axis in axes), strict=True)
    return _weighted(
        cls,
        case,
        [axis["i"] for axis in axes],
        [*channels, *(axis["k"] for axis in axes)],
        outputs,
        stride=[axis.get("s", 1) for axis in axes],
        dilation=[axis.get("d", 0) + 1 for axis in axes],
        padding=padding,
        algorithm=case["alg"],
    )


def convolution(case: Case) -> Primitive:
    return _filtering(Convolution, case)


def deconvolution(case: Case) -> Primitive:
    return _filtering(Deconvolution, case)


def inner_product(case: Case) -> Primitive:
    sizes, spatial = case.shape.sizes, [axis["i"] for axis in case.shape.axes]
    return _weighted(InnerProduct, case, spatial, (sizes["oc"], sizes["ic"], *spatial), ())


def _joined(first: Sequence[int], second: Sequence[int]) -> tuple[int, ...]:
    """The dims to which both broadcast, if they do. The descriptor says so if they do not."""
    return tuple(other if own == 1 else own for own, other in zip(first, second, strict=False))


def matmul(case: Case) -> Primitive:
    left, right, *stated = case.shape.dims
    product = stated[0] if stated else _joined(left[:-2], right[:-2]) + left[-2:-1] + right[-1:]
    src, weights, dst = _operands(case, left, right, product)
    bias = None
    if case["bia-dt"]:
        bias = tensor("bias", broadcast_dims(dst, case["bia-mask"]), case["bia-dt"], "abx")
    return _make(Matmul, case, {"src": src, "weights": weights, "dst": dst, "bias": bias})


def _batched(case: Case) -> list[tuple[int, ...]]:
    """Each tensor's dims, at one rank, with `--mb` as the first dim of those that the batch runs along."""
    rank = max(map(len, case.shape.dims))
    tensors = [dims + (1,) * (rank - len(dims)) for dims in case.shape.dims]
    batched = [dims[0] != 1 for dims in tensors]
    if not any(batched):  # A batch of 1 does not show which tensors are broadcast along it.
        batched = [dims == tensors[0] for dims in tensors]
    return [
        (case["mb"], *dims[1:]) if own and case["mb"] else dims
        for dims, own in zip(tensors, batched, strict=True)
    ]


def eltwise(case: Case) -> Primitive:
    src = case.activation(tensor("src", _batched(case)[0], case["dt"], case["tag"]))
    tensors = {"src": src, "dst": src.with_tag("any")}
    return _make(Eltwise, case, tensors, algorithm=case["alg"], alpha=case["alpha"], beta=case["beta"])


def binary(case: Case) -> Primitive:
    dims, types, tags, strides = _batched(case), case["sdt"], case["stag"], case["strides"]
    tensors = {
        "src_0": tensor("src_0", dims[0], types[0], tags[0], strides[0]),
        "src_1": tensor("src_1", dims[1], types[1], tags[1], strides[1]),
        "dst": tensor("dst", _joined(dims[0], dims[1]), case["ddt"], case["dtag"], strides[2]),
    }
    if case["alg"] == "select" or len(dims) > 2:
        # The condition mirrors src_0 in whatever the line does not give it a third value for.
        tensors["src_2"] = tensor("src_2", [*dims, dims[0]][2], [*types, "s8"][2], [*tags, tags[0]][2])
    whole = tensors["dst"].dims
    tensors = {name: case.activation(own) if own.dims == whole else own for name, own in tensors.items()}
    return _make(Binary, case, tensors, algorithm=case["alg"])


def reorder(case: Case) -> Primitive:
    [dims], strides = _batched(case), case["strides"]
    src = tensor("src", dims, case["sdt"], case["stag"], strides[0])
    dst = tensor("dst", dims, case["ddt"], case["dtag"], strides[1])
    return _make(Reorder, case, {"src": case.activation(src), "dst": case.activation(dst)})
