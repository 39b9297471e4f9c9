"""The builders of the drivers whose options and shapes list several sources."""

from collections.abc import Sequence
from typing import Any

from tvmdnn.descriptors import Binary, Concat, MemoryDesc, Prelu, Primitive, Sum
from tvmdnn.descriptors.primitive import checked_axis
from tvmdnn.errors import InvalidArgument
from tvmdnn.formats.builders import at_one_rank, batched, joined, make
from tvmdnn.formats.case import Case, tensor


def binary(case: Case) -> Primitive:
    stated, types, tags, strides = at_one_rank(case), case["sdt"], case["stag"], case["strides"]
    # A batch of 1 does not show which tensors are broadcast along it.
    is_single = all(own[0] == 1 for own in stated)
    dims = [batched(case, own, own == stated[0] if is_single else own[0] != 1) for own in stated]
    tensors = {
        "src_0": tensor("src_0", dims[0], types[0], tags[0], strides[0]),
        "src_1": tensor("src_1", dims[1], types[1], tags[1], strides[1]),
        "dst": tensor("dst", joined(dims[0], dims[1]), case["ddt"], case["dtag"], strides[2]),
    }
    if case["alg"] == "select" or len(dims) > 2:
        # The condition mirrors src_0 in whatever the line does not give it a third value for.
        tensors["src_2"] = tensor("src_2", [*dims, dims[0]][2], [*types, "s8"][2], [*tags, tags[0]][2])
    whole = tensors["dst"].dims
    tensors = {name: case.activation(own) if own.dims == whole else own for name, own in tensors.items()}
    return make(Binary, case, tensors, algorithm=case["alg"])


def prelu(case: Case) -> Primitive:
    (data, slopes), types, tags, strides = at_one_rank(case), case["sdt"], case["stag"], case["strides"]
    data, slopes = batched(case, data), batched(case, slopes, slopes[0] != 1)
    tensors = {
        "src": case.activation(tensor("src", data, types[0], tags[0], strides[0])),
        "weights": tensor("weights", slopes, types[1], tags[1], strides[1]),
        "dst": tensor("dst", data, types[0], "any", strides[2]),
    }
    return make(Prelu, case, tensors)


def _for_each_source(case: Case, option: str, count: int) -> tuple[Any, ...]:
    given: tuple[Any, ...] = case[option]
    if len(given) not in (1, count):
        raise InvalidArgument(f"--{option} has {len(given)} values, but there are {count} sources")
    return given * (count // len(given))


def _joining(
    cls: type[Primitive],
    case: Case,
    dims: Sequence[Sequence[int]],
    types: Sequence[str],
    dst_dims: Sequence[int],
    **fields: Any,
) -> Primitive:
    names = [f"src_{place}" for place in range(len(dims))]
    tags = _for_each_source(case, "stag", len(dims))
    srcs = [case.activation(tensor(*own)) for own in zip(names, dims, types, tags, strict=True)]
    dst = case.activation(tensor("dst", dst_dims, case["ddt"], case["dtag"]))
    return make(cls, case, dict(zip(names, srcs, strict=True), dst=dst), srcs=srcs, **fields)


def concat(case: Case) -> Primitive:
    dims = [batched(case, own) for own in at_one_rank(case)]
    axis = checked_axis(case["axis"], MemoryDesc(dims[0]))  # dst's dims depend on it.
    whole = [sum(sizes) if dim == axis else sizes[0] for dim, sizes in enumerate(zip(*dims, strict=True))]
    return _joining(Concat, case, dims, [case["sdt"]] * len(dims), whole, axis=axis)


def scaled_sum(case: Case) -> Primitive:
    dims, types = batched(case, case.shape.dims[0]), case["sdt"]
    scales = _for_each_source(case, "scales", len(types))
    return _joining(Sum, case, [dims] * len(types), types, dims, scales=scales)
