"""tvmdnn's descriptors as oneDNN's. Only fields are read, so one that tvmdnn rejected can be offered too."""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

from tvmdnn.bench.onednn_library import Declined, Handle, Library
from tvmdnn.descriptors import (
    Attr,
    Binary,
    Eltwise,
    Matmul,
    MemoryDesc,
    Primitive,
    Reorder,
    post_ops,
    windows,
)
from tvmdnn.descriptors.algorithms import USES_DST
from tvmdnn.descriptors.convolution import Filtering
from tvmdnn.descriptors.tags import MAX_RANK
from tvmdnn.descriptors.weighted import Weighted

_ARGUMENTS = {
    "src": 1,
    "src_0": 1,
    "src_1": 2,
    "src_2": 3,
    "dst": 17,
    "weights": 33,
    "bias": 41,
    "scratchpad": 80,
    "diff_src": 129,
    "diff_dst": 145,
    "diff_weights": 161,
    "diff_bias": 169,
}
_PARAMETER_FLAGS = {"precomputed_reductions": 512, "scales": 4096, "zero_points": 8192}
_POST_OP_BASE = 32768
_USER_SCRATCHPAD = _STOCHASTIC_ROUNDING = 1
_QUANTIZATION_MODES = {"dynamic_mx": 2, "dynamic_fp": 3}
_STATIC_QUANTIZATION = 1


def _dims(values: Sequence[int]) -> object:
    return (ctypes.c_int64 * MAX_RANK)(*values)


def is_expressible(desc: MemoryDesc) -> bool:
    """The C API takes blocks or strides, not both. A view's offset only moves its buffer's start."""
    return not desc.blocks or desc.strides == desc.with_tag(desc.tag).strides


def memory_desc(library: Library, desc: MemoryDesc | None) -> Handle | None:
    """The same layout, or the row-major one for a layout that is not expressible."""
    if desc is None:
        return None
    shape = (desc.rank, _dims(desc.dims), library.enum("dt", desc.dtype))
    layout: object
    if desc.is_any:
        form, layout = "tag", library.enum("fmt_tag", "any")
    elif desc.blocks and is_expressible(desc):
        form, layout = "string_tag", desc.tag.encode()
    else:
        form, layout = "strides", None if desc.blocks else _dims(desc.strides)
    return library.create("memory_desc", f"memory_desc_create_with_{form}", *shape, layout)


def _steps(attr: Attr) -> list[tuple[int, post_ops.PostOp]]:
    """(place in the chain, post-op). oneDNN's eltwise has no scale, so a linear step follows it."""
    steps: list[tuple[int, post_ops.PostOp]] = []
    for place, op in enumerate(attr.post_ops):
        steps.append((place, op))
        if isinstance(op, post_ops.Eltwise) and op.scale != 1:
            steps.append((place, post_ops.Eltwise("linear", op.scale, 0)))
    return steps


def argument_numbers(attr: Attr) -> dict[str, int]:
    """The `DNNL_ARG_*` value for each name that an argument may have under these attributes."""
    numbers = dict(_ARGUMENTS)
    for kind, flag in _PARAMETER_FLAGS.items():
        numbers |= {f"{name}_{kind}": flag | _ARGUMENTS[name] for name, _ in getattr(attr, kind)}
    for index, (place, op) in enumerate(_steps(attr), 1):
        operand = "weights" if isinstance(op, post_ops.Prelu) else "src_1"
        numbers[f"post_op_{place}"] = _POST_OP_BASE * index | _ARGUMENTS[operand]
        numbers[f"post_op_{place}_condition"] = _POST_OP_BASE * index | _ARGUMENTS["src_2"]
    return numbers


def _post_ops(library: Library, attr: Attr) -> Handle:
    chain = library.create("post_ops", "post_ops_create")
    for _, op in _steps(attr):
        match op:
            case post_ops.Eltwise():
                algorithm = library.enum("alg_kind", f"eltwise_{op.algorithm}")
                constants = ctypes.c_float(op.alpha), ctypes.c_float(op.beta)
                library.call("post_ops_append_eltwise", chain, algorithm, *constants)
            case post_ops.Sum():
                dtype = library.enum("dt", op.dtype or "undef")
                library.call("post_ops_append_sum", chain, ctypes.c_float(op.scale), op.zero_point, dtype)
            case post_ops.Binary():
                algorithm = library.enum("alg_kind", f"binary_{op.algorithm}")
                operands = memory_desc(library, op.src_1), memory_desc(library, _laid_out(op.condition))
                library.call("post_ops_append_binary_v2", chain, algorithm, *operands)
            case post_ops.Prelu():
                library.call("post_ops_append_prelu", chain, op.mask)
            case _:
                raise Declined(f"oneDNN has no {type(op).__name__} post-op")
    return chain


def _attributes(library: Library, attr: Attr) -> Handle:
    handle = library.create("primitive_attr", "primitive_attr_create")

    def put(name: str, *values: object) -> None:
        library.call(f"primitive_attr_set_{name}", handle, *values)

    put("post_ops", _post_ops(library, attr))
    put("scratchpad_mode", _USER_SCRATCHPAD)  # So that no timed run allocates.
    put("fpmath_mode_v2", library.enum("fpmath_mode", attr.fpmath), attr.fpmath_apply_to_int)
    put("accumulation_mode", library.enum("accumulation_mode", attr.accumulation))
    put("deterministic", attr.deterministic)
    for name in attr.stochastic_rounding:
        put("rounding", _ARGUMENTS[name], _STOCHASTIC_ROUNDING)
    if dropout := attr.dropout:
        mask = memory_desc(library, dropout.mask) or library.create(
            "memory_desc", "memory_desc_create_with_strides", 0, None, 0, None
        )
        put(
            "dropout_v2",
            mask,
            library.enum("dt", dropout.seed_dtype),
            dropout.use_offset,
            dropout.host_scalars,
        )
    for kind in _PARAMETER_FLAGS:
        for name, entry in getattr(attr, kind):
            if name not in _ARGUMENTS:
                raise Declined(f"oneDNN has no argument {name!r}")
            dtype, on_host = library.enum("dt", entry.dtype), entry.mode == "host_scalar"
            shape = (_ARGUMENTS[name], entry.mask, len(entry.groups), _dims(entry.groups), dtype)
            if kind == "scales":
                put("scales_v3", *shape, on_host, _QUANTIZATION_MODES.get(entry.mode, _STATIC_QUANTIZATION))
            elif kind == "zero_points":
                put("zero_points_v2", *shape, on_host)
            else:
                put(kind, *shape)
    return handle


def _laid_out(desc: MemoryDesc | None) -> MemoryDesc | None:
    """For the tensors whose layout oneDNN does not choose."""
    return desc.with_tag("abx") if desc and desc.is_any else desc


def _create(library: Library, name: str, attr: Attr, *arguments: object) -> Handle:
    converted = [memory_desc(library, own) if isinstance(own, MemoryDesc) else own for own in arguments]
    return library.create(
        "primitive_desc", f"{name}_primitive_desc_create", *converted, _attributes(library, attr)
    )


def _weighted(
    library: Library, desc: Weighted, algorithm: Sequence[int] = (), window: Sequence[object] = ()
) -> Handle:
    def forward(direction: str, attr: Attr) -> Handle:
        tensors = (desc.src, desc.weights, desc.bias, desc.dst)
        head = (library.engine, library.enum("prop_kind", direction), *algorithm)
        return _create(library, f"{desc.kind}_forward", attr, *head, *tensors, *window)

    if desc.is_forward:
        return forward(desc.direction, desc.attr)
    try:
        hint = forward("forward_training", Attr())
    except Declined:
        hint = None  # Some types exist only backward, and no CPU implementation of these kinds needs it.
    bias = [desc.bias] if desc.direction == "backward_weights" else []
    arguments = (library.engine, *algorithm, desc.src, desc.weights, *bias, desc.dst, *window, hint)
    return _create(library, f"{desc.kind}_{desc.direction}", desc.attr, *arguments)


def _filtering(library: Library, desc: Filtering) -> Handle:
    rank = desc.src.rank - 2
    if not 1 <= rank <= 3:
        raise Declined(f"oneDNN has no {desc.kind} in {rank} dims")
    stride = windows.positive_per_dim(desc.stride, "stride", rank)
    gaps = [step - 1 for step in windows.positive_per_dim(desc.dilation, "dilation", rank)]
    before, after = zip(*windows.padding_per_dim(desc.padding, rank), strict=True)
    name = f"{desc.kind}_{desc.algorithm}".replace("deconvolution_auto", "deconvolution_direct")
    window = [_dims(values) for values in (stride, gaps, before, after)]
    return _weighted(library, desc, [library.enum("alg_kind", name)], window)


def _matmul(library: Library, desc: Matmul) -> Handle:
    return _create(library, "matmul", desc.attr, library.engine, desc.src, desc.weights, desc.bias, desc.dst)


def _eltwise(library: Library, desc: Eltwise) -> Handle:
    if not all(isinstance(constant, int | float) for constant in (desc.alpha, desc.beta)):
        raise Declined("alpha and beta must be numbers")
    algorithm, src = library.enum("alg_kind", f"eltwise_{desc.algorithm}"), _laid_out(desc.src)
    constants = ctypes.c_float(desc.alpha), ctypes.c_float(desc.beta)

    def forward(direction: str, attr: Attr) -> Handle:
        head = (library.engine, library.enum("prop_kind", direction), algorithm)
        return _create(library, "eltwise_forward", attr, *head, src, desc.dst, *constants)

    if desc.is_forward:
        return forward(desc.direction, desc.attr)
    data = _laid_out(desc.dst) if desc.algorithm.endswith(USES_DST) else src
    arguments = (algorithm, src, desc.dst, data, *constants, forward("forward_training", Attr()))
    return _create(library, "eltwise_backward", desc.attr, library.engine, *arguments)


def _binary(library: Library, desc: Binary) -> Handle:
    sources = (_laid_out(desc.src_0), desc.src_1, _laid_out(desc.src_2), desc.dst)
    return library.create(
        "primitive_desc",
        "binary_primitive_desc_create_v2",
        library.engine,
        library.enum("alg_kind", f"binary_{desc.algorithm}"),
        *(memory_desc(library, own) for own in sources),
        _attributes(library, desc.attr),
    )


def _reorder(library: Library, desc: Reorder) -> Handle:
    return _create(library, "reorder", desc.attr, desc.src, library.engine, desc.dst, library.engine)


_KINDS: dict[str, Callable[[Library, Any], Handle]] = {
    "binary": _binary,
    "convolution": _filtering,
    "deconvolution": _filtering,
    "eltwise": _eltwise,
    "inner_product": _weighted,
    "matmul": _matmul,
    "reorder": _reorder,
}


def primitive_desc(library: Library, desc: Primitive) -> Handle:
    """oneDNN's first choice of implementation. Raises `Declined` if it has none."""
    if desc.kind not in _KINDS or getattr(desc, "dst", None) is None:
        raise Declined(f"this {desc.kind} cannot be put to oneDNN")
    return _KINDS[desc.kind](library, desc)
