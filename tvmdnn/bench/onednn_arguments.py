"""Tensors, attributes and argument names in oneDNN's terms."""

import ctypes
from collections.abc import Sequence

from tvmdnn.bench.onednn_library import Declined, Handle, Library
from tvmdnn.descriptors import Attr, MemoryDesc, Primitive, post_ops
from tvmdnn.descriptors.joining import Joining
from tvmdnn.descriptors.tags import MAX_RANK

_ARGUMENTS = {
    "src": 1,
    "src_0": 1,
    "src_1": 2,
    "src_2": 3,
    "dst": 17,
    "weights": 33,
    "bias": 41,
    "mean": 49,
    "variance": 50,
    "scale": 51,
    "shift": 52,
    "workspace": 64,
    "scratchpad": 80,
    "diff_src": 129,
    "diff_src_1": 130,
    "diff_dst": 145,
    "diff_weights": 161,
    "diff_bias": 169,
    "diff_scale": 255,
    "diff_shift": 256,
}
_MULTIPLE_SOURCES = 1024
_PARAMETER_FLAGS = {"precomputed_reductions": 512, "scales": 4096, "zero_points": 8192}
_POST_OP_BASE = 32768
_USER_SCRATCHPAD = _STOCHASTIC_ROUNDING = 1
_QUANTIZATION_MODES = {"dynamic_mx": 2, "dynamic_fp": 3}
_STATIC_QUANTIZATION = 1


def dims_array(values: Sequence[int]) -> object:
    return (ctypes.c_int64 * MAX_RANK)(*values)


def is_expressible(desc: MemoryDesc) -> bool:
    """The C API takes blocks or strides, not both. A view's offset only moves its buffer's start."""
    return not desc.blocks or desc.strides == desc.with_tag(desc.tag).strides


def memory_desc(library: Library, desc: MemoryDesc | None) -> Handle | None:
    """The same layout, or the row-major one for a layout that is not expressible."""
    if desc is None:
        return None
    shape = (desc.rank, dims_array(desc.dims), library.enum("dt", desc.dtype))
    layout: object
    if desc.is_any:
        form, layout = "tag", library.enum("fmt_tag", "any")
    elif desc.blocks and is_expressible(desc):
        form, layout = "string_tag", desc.tag.encode()
    else:
        form, layout = "strides", None if desc.blocks else dims_array(desc.strides)
    return library.create("memory_desc", f"memory_desc_create_with_{form}", *shape, layout)


def laid_out(desc: MemoryDesc | None, *models: MemoryDesc | None) -> MemoryDesc | None:
    """For a tensor whose layout oneDNN does not choose: that of the first model with one, or row-major."""
    if desc is None or not desc.is_any:
        return desc
    tags = (own.tag for own in models if own and not own.is_any and own.rank == desc.rank)
    return desc.with_tag(next(tags, "abx"))


def _steps(attr: Attr) -> list[tuple[int, post_ops.PostOp]]:
    """(place in the chain, post-op). oneDNN's eltwise has no scale, so a linear step follows it."""
    steps: list[tuple[int, post_ops.PostOp]] = []
    for place, op in enumerate(attr.post_ops):
        steps.append((place, op))
        if isinstance(op, post_ops.Eltwise) and op.scale != 1:
            steps.append((place, post_ops.Eltwise("linear", op.scale, 0)))
    return steps


def _own_numbers(desc: Primitive) -> dict[str, int]:
    count = len(desc.srcs) if isinstance(desc, Joining) else 0
    return _ARGUMENTS | {f"src_{place}": _MULTIPLE_SOURCES + place for place in range(count)}


def argument_numbers(desc: Primitive) -> dict[str, int]:
    """The `DNNL_ARG_*` value for each name that one of the descriptor's arguments may have."""
    numbers, attr = _own_numbers(desc), desc.attr
    for kind, flag in _PARAMETER_FLAGS.items():
        numbers |= {f"{name}_{kind}": flag | numbers[name] for name, _ in getattr(attr, kind)}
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
                operands = memory_desc(library, op.src_1), memory_desc(library, laid_out(op.condition))
                library.call("post_ops_append_binary_v2", chain, algorithm, *operands)
            case post_ops.Prelu():
                library.call("post_ops_append_prelu", chain, op.mask)
            case _:
                raise Declined(f"oneDNN has no {type(op).__name__} post-op")
    return chain


def attributes(library: Library, desc: Primitive, attr: Attr) -> Handle:
    """`attr`, for the arguments of `desc`."""
    handle, numbers = library.create("primitive_attr", "primitive_attr_create"), _own_numbers(desc)

    def put(name: str, *values: object) -> None:
        library.call(f"primitive_attr_set_{name}", handle, *values)

    put("post_ops", _post_ops(library, attr))
    put("scratchpad_mode", _USER_SCRATCHPAD)  # So that no timed run allocates.
    put("fpmath_mode_v2", library.enum("fpmath_mode", attr.fpmath), attr.fpmath_apply_to_int)
    put("accumulation_mode", library.enum("accumulation_mode", attr.accumulation))
    put("deterministic", attr.deterministic)
    for name in attr.stochastic_rounding:
        put("rounding", numbers[name], _STOCHASTIC_ROUNDING)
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
            if name not in numbers:
                raise Declined(f"oneDNN has no argument {name!r}")
            dtype, on_host = library.enum("dt", entry.dtype), entry.mode == "host_scalar"
            shape = (numbers[name], entry.mask, len(entry.groups), dims_array(entry.groups), dtype)
            if kind == "scales":
                put("scales_v3", *shape, on_host, _QUANTIZATION_MODES.get(entry.mode, _STATIC_QUANTIZATION))
            elif kind == "zero_points":
                put("zero_points_v2", *shape, on_host)
            else:
                put(kind, *shape)
    return handle
