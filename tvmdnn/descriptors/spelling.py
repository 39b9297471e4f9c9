"""A descriptor's benchdnn line. It always states driver, direction and types, and omits other defaults."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from tvmdnn.descriptors import benchdnn_terms as terms
from tvmdnn.descriptors import windows
from tvmdnn.descriptors.attribute_spelling import (
    Options,
    Unspellable,
    attribute_options,
    join_dims,
    layout,
    number,
    require,
    varying_mask,
)
from tvmdnn.descriptors.convolution import Convolution, Deconvolution, Filtering
from tvmdnn.descriptors.elementwise import Binary, Eltwise, Reorder
from tvmdnn.descriptors.matmul import InnerProduct, Matmul
from tvmdnn.descriptors.memory import MemoryDesc
from tvmdnn.descriptors.primitive import Primitive
from tvmdnn.descriptors.weighted import Weighted

_DIRECTION_WORDS = {meaning: word for word, meaning in terms.DIRECTIONS.items()}


def spell(desc: Primitive) -> str:
    """The line that reads back as `desc`, or its `repr` where benchdnn's syntax cannot say it."""
    try:
        require(type(desc) in _DRIVERS)
        driver, speller = _DRIVERS[type(desc)]
        options, shape = speller(desc)
        options |= attribute_options(desc)
    except Unspellable:
        return repr(desc)
    stated = (f"--{name}={value}" for name, value in options.items() if value)
    return " ".join([f"--{driver}", *stated, shape + _name(desc.name)])


def _name(name: str) -> str:
    if re.fullmatch(r"[\w.:/+-]*", name):
        return name and f"_n{name}"
    return '_n"' + "".join(c if c.isprintable() and c != '"' else " " for c in name) + '"'


def _types(*tensors: MemoryDesc) -> str:
    types = [tensor.dtype for tensor in tensors]
    return types[0] if len(set(types)) == 1 else ":".join(types)


def _layouts(default: str, **tensors: MemoryDesc) -> Options:
    """Each tensor's tag option, and `--strides` for those that no tag describes."""
    tags, strides = zip(*(layout(tensor, default) for tensor in tensors.values()), strict=True)
    return dict(zip(tensors, tags, strict=True)) | {"strides": ":".join(strides) if any(strides) else ""}


def _weighted(desc: Weighted) -> Options:
    bias = desc.bias
    require(not bias or bias == bias.with_tag("a"))
    implied = bias is not None and bias.dtype == terms.implied_bias_type(desc.weights.dtype)
    implied = implied and (desc.direction, True) in _DIRECTION_WORDS
    options = {
        "dir": _DIRECTION_WORDS[desc.direction, implied],
        "dt": _types(desc.src, desc.weights, desc.dst),
        "bia-dt": bias.dtype if bias and not implied else "",
        **_layouts("any", stag=desc.src, wtag=desc.weights, dtag=desc.dst),
    }
    require(isinstance(desc, Convolution) or not options["strides"])
    # In a keyed shape, 0 means that the size is left out.
    require(all(desc.src.dims[1:] + desc.dst.dims[1:]))
    return options


def _spatial(**values: Sequence[int | None]) -> dict[str, str]:
    """For each key letter, `ih5iw7` and the like. A square or a cube states its first axis only."""
    axes = list(zip(*values.values(), strict=True))
    letters = "dhw"[3 - len(axes) :][: 1 if len(set(axes)) == 1 else 3]
    return {
        key: "".join(f"{key}{axis}{n}" for axis, n in zip(letters, own, strict=False) if n is not None)
        for key, own in values.items()
    }


def _stated_padding(desc: Filtering) -> list[int | None]:
    """benchdnn takes no negative number, but it may derive one for a padding that is left out."""
    sizes, counts = desc.src.dims[2:], desc.dst.dims[2:]
    if isinstance(desc, Deconvolution):
        sizes, counts = counts, sizes
    spans = windows.extents(desc.kernel, desc.dilation)
    for (before, _), *axis in zip(desc.padding, sizes, counts, spans, desc.stride, strict=True):
        require(before >= 0 or before == terms.implied_padding(*axis))
    return [before if before >= 0 else None for before, _ in desc.padding]


def _filtering(desc: Filtering) -> tuple[Options, str]:
    options = _weighted(desc)
    options["alg"] = "" if desc.algorithm == "direct" else terms.CONVOLUTION_ALGORITHMS[desc.algorithm]
    src, dst = desc.src.dims, desc.dst.dims
    keys = _spatial(
        i=src[2:],
        o=dst[2:],
        k=desc.kernel,
        s=[None if step == 1 else step for step in desc.stride],
        p=_stated_padding(desc),
        d=[step - 1 or None for step in desc.dilation],
    )
    groups = f"g{desc.groups}" if desc.is_grouped else ""
    return options, f"{groups}mb{src[0]}ic{src[1]}{keys.pop('i')}oc{dst[1]}{''.join(keys.values())}"


def _inner_product(desc: InnerProduct) -> tuple[Options, str]:
    batch, channels, *spatial = desc.src.dims
    return _weighted(desc), f"mb{batch}ic{channels}{_spatial(i=spatial)['i']}oc{desc.dst.dims[1]}"


def _matmul(desc: Matmul) -> tuple[Options, str]:
    options = {"dt": _types(desc.src, desc.weights, desc.dst)}
    if desc.bias:
        require(desc.bias == desc.bias.with_tag("abx"))
        mask = varying_mask(desc.bias)
        options |= {"bia-dt": desc.bias.dtype, "bia_mask": "" if mask == 2 else str(mask)}
    options |= _layouts("any", stag=desc.src, wtag=desc.weights, dtag=desc.dst)
    return options, f"{join_dims(desc.src.dims)}:{join_dims(desc.weights.dims)}"


def _eltwise(desc: Eltwise) -> tuple[Options, str]:
    tag, strides = layout(desc.src, "abx")
    require(not strides and desc.dst == desc.src.with_tag("any"))
    return {
        "dir": _DIRECTION_WORDS[desc.direction, False],
        "dt": desc.src.dtype,
        "tag": tag,
        "alg": terms.ELTWISE_ALGORITHMS[desc.algorithm],
        "alpha": number(desc.alpha) if desc.alpha else "",
        "beta": number(desc.beta) if desc.beta else "",
    }, join_dims(desc.src.dims)


def _binary(desc: Binary) -> tuple[Options, str]:
    tensors = (layout(desc.src_0, "abx"), layout(desc.src_1, "any"), layout(desc.dst, "any"))
    (first, second, dst), strides = zip(*tensors, strict=True)
    require(not desc.src_2 or desc.src_2 == MemoryDesc(desc.src_0.dims, "s8", first or "abx"))
    return {
        "sdt": f"{desc.src_0.dtype}:{desc.src_1.dtype}",
        "ddt": desc.dst.dtype,
        "stag": f"{first or 'abx'}:{second or 'any'}" if first or second else "",
        "dtag": dst,
        "strides": ":".join(strides) if any(strides) else "",
        "alg": desc.algorithm,
    }, f"{join_dims(desc.src_0.dims)}:{join_dims(desc.src_1.dims)}"


def _reorder(desc: Reorder) -> tuple[Options, str]:
    options = {"sdt": desc.src.dtype, "ddt": desc.dst.dtype, **_layouts("abx", stag=desc.src, dtag=desc.dst)}
    return options, join_dims(desc.src.dims)


#: Each kind's driver, and the function that gives its own options and its shape.
_DRIVERS: dict[type[Primitive], tuple[str, Callable[[Any], tuple[Options, str]]]] = {
    Binary: ("binary", _binary),
    Convolution: ("conv", _filtering),
    Deconvolution: ("deconv", _filtering),
    Eltwise: ("eltwise", _eltwise),
    InnerProduct: ("ip", _inner_product),
    Matmul: ("matmul", _matmul),
    Reorder: ("reorder", _reorder),
}
