"""The lines of the kinds whose options and shapes list several sources."""

from tvmdnn.descriptors.attribute_spelling import Options, join_dims, layout, number, require
from tvmdnn.descriptors.elementwise import Binary, Prelu
from tvmdnn.descriptors.joining import Concat, Joining, Sum
from tvmdnn.descriptors.memory import MemoryDesc
from tvmdnn.descriptors.tensor_spelling import DIRECTION_WORDS, Line, layouts, listed, types


def _pair_layouts(first: MemoryDesc, second: MemoryDesc, dst: MemoryDesc) -> Options:
    one, other, dtag, strides = layouts(one=(first, "abx"), other=(second, "any"), dtag=(dst, "any")).values()
    return {
        "stag": f"{one or 'abx'}:{other or 'any'}" if one or other else "",
        "dtag": dtag,
        "strides": strides,
    }


def _shape(*tensors: MemoryDesc) -> str:
    return ":".join(join_dims(own.dims) for own in tensors)


def binary(desc: Binary) -> Line:
    first = desc.src_0
    require(not desc.src_2 or desc.src_2 == MemoryDesc(first.dims, "s8", layout(first, "abx")[0] or "abx"))
    return {
        "sdt": f"{first.dtype}:{desc.src_1.dtype}",
        "ddt": desc.dst.dtype,
        **_pair_layouts(first, desc.src_1, desc.dst),
        "alg": desc.algorithm,
    }, _shape(first, desc.src_1)


def prelu(desc: Prelu) -> Line:
    tags = _pair_layouts(desc.src, desc.weights, desc.dst)
    require(not tags["dtag"] and desc.dst.dtype == desc.src.dtype)
    options = {"dir": DIRECTION_WORDS[desc.direction, False], "sdt": types(desc.src, desc.weights)}
    return options | tags, _shape(desc.src, desc.weights)


def _joining(desc: Joining, source_types: str, **own: str) -> Options:
    require(all(tensor.is_dense for tensor in (*desc.srcs, desc.dst)))
    tags = [layout(tensor, "abx")[0] for tensor in desc.srcs]
    stag = listed([tag or "abx" for tag in tags]) if any(tags) else ""
    return {
        "sdt": source_types,
        "ddt": desc.dst.dtype,
        "stag": stag,
        "dtag": layout(desc.dst, "any")[0],
        **own,
    }


def concat(desc: Concat) -> Line:
    return _joining(desc, desc.srcs[0].dtype, axis=str(desc.axis)), _shape(*desc.srcs)


def scaled_sum(desc: Sum) -> Line:
    scales = "" if set(desc.scales) == {1} else listed([number(own) for own in desc.scales])
    return _joining(desc, ":".join(own.dtype for own in desc.srcs), scales=scales), _shape(desc.dst)
