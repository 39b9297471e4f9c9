"""tvmdnn's descriptors as oneDNN's. Only fields are read, so one that tvmdnn rejected can be offered too."""

import contextlib
import ctypes
from collections.abc import Callable, Sequence
from typing import Any

import attrs

from tvmdnn import descriptors as kinds
from tvmdnn.bench.onednn_arguments import attributes, dims_array, laid_out, memory_desc
from tvmdnn.bench.onednn_library import Declined, Handle, Library
from tvmdnn.descriptors import Attr, MemoryDesc, Primitive, windows
from tvmdnn.descriptors.algorithms import USES_DST
from tvmdnn.descriptors.convolution import Filtering
from tvmdnn.descriptors.joining import Joining
from tvmdnn.descriptors.matmul import Product
from tvmdnn.descriptors.normalization import Normalization
from tvmdnn.descriptors.primitive import Unary
from tvmdnn.descriptors.weighted import Weighted

#: In the order of their bits.
_FLAGS = ("use_global_stats", "use_scale", "use_shift", "fuse_relu", "fuse_add_relu", "rms")
_RENAMED = {
    "deconvolution_auto": "deconvolution_direct",
    "softmax_inf_as_zero": "softmax_accurate_inf_as_zero",
}


@attrs.frozen
class _Call:
    """The arguments of a kind's `..._primitive_desc_create` functions, which all follow one order:

    engine, direction, algorithm, `forward` or `backward`, `constants`, the forward hint, attributes.
    """

    forward: Sequence[object]
    backward: Sequence[object] = ()
    constants: Sequence[object] = ()
    version: str = ""


def _floats(*values: object) -> list[ctypes.c_float]:
    numbers = [own for own in values if isinstance(own, int | float)]
    if len(numbers) < len(values):
        raise Declined(f"{values} must be numbers")
    return list(map(ctypes.c_float, numbers))


def _window(desc: Filtering | kinds.Pooling, *between: str) -> list[object]:
    """The strides, the fields named `between`, the dilations and the paddings."""
    rank = windows.spatial_rank(desc.src)
    *steps, dilation = (
        windows.positive_per_dim(getattr(desc, name), name, rank) for name in ("stride", *between, "dilation")
    )
    padding = zip(*windows.padding_per_dim(desc.padding, rank), strict=True)
    return [dims_array(values) for values in (*steps, [step - 1 for step in dilation], *padding)]


def _weighted(library: Library, desc: Weighted) -> _Call:
    tensors = (desc.src, desc.weights, desc.bias, desc.dst)
    backward = (desc.src, desc.weights, desc.dst) if desc.direction == "backward_data" else tensors
    return _Call(tensors, backward, _window(desc) if isinstance(desc, Filtering) else ())


def _unary(desc: Unary, *constants: object, saved: str = "") -> _Call:
    """`saved` names the tensor of the forward pass that the backward one reads."""
    src = laid_out(desc.src, desc.dst)
    tensors = (src, desc.dst)
    return _Call(tensors, (*tensors, laid_out(getattr(desc, saved), src)) if saved else tensors, constants)


def _eltwise(library: Library, desc: kinds.Eltwise) -> _Call:
    saved = "dst" if desc.algorithm.endswith(USES_DST) else "src"
    return _unary(desc, *_floats(desc.alpha, desc.beta), saved=saved)


def _normalization(library: Library, desc: Normalization) -> _Call:
    flags = sum(getattr(desc, name, False) << bit for bit, name in enumerate(_FLAGS))
    groups = [ctypes.c_int64(desc.groups)] if isinstance(desc, kinds.GroupNormalization) else []
    call = _unary(desc, *groups, *_floats(desc.epsilon), flags, saved="src")
    if not isinstance(desc, kinds.LayerNormalization):
        if desc.scale_dtype != "f32":
            raise Declined(f"the scale and shift of oneDNN's {desc.kind} are f32")
        return call
    dtype = library.enum("dt", desc.scale_dtype)
    forward, backward = (*call.forward, desc.stats, dtype), (*call.backward, desc.stats, dtype, dtype)
    return _Call(forward, backward, call.constants, "_v2")


def _resampling(library: Library, desc: kinds.Resampling) -> _Call:
    factors_and_tensors = (None, *_unary(desc).forward)
    return _Call(factors_and_tensors, factors_and_tensors)


def _prelu(library: Library, desc: kinds.Prelu) -> _Call:
    inputs = (laid_out(desc.src, desc.dst), desc.weights)
    return _Call((*inputs, desc.dst), (*inputs, *inputs, desc.dst))


def _binary(library: Library, desc: kinds.Binary) -> _Call:
    first = laid_out(desc.src_0, desc.dst)
    return _Call((first, desc.src_1, laid_out(desc.src_2, first), desc.dst), version="_v2")


def _joining(desc: Joining, constant: object) -> _Call:
    sources = [laid_out(own, *desc.srcs, desc.dst) for own in desc.srcs]
    return _Call((desc.dst, len(sources), constant, sources))


def _sum(library: Library, desc: kinds.Sum) -> _Call:
    if len(desc.scales) != len(desc.srcs):
        raise Declined("each source needs a scale")
    return _joining(desc, (ctypes.c_float * len(desc.scales))(*_floats(*desc.scales)))


def _product(library: Library, desc: Product) -> _Call:
    """The C interface cannot ask for the sums of an operand."""
    return _Call((desc.src, desc.weights, desc.bias, desc.dst))


_CALLS: dict[str, Callable[[Library, Any], _Call]] = {
    **dict.fromkeys(("convolution", "deconvolution", "inner_product"), _weighted),
    **dict.fromkeys(("batch_normalization", "group_normalization", "layer_normalization"), _normalization),
    **dict.fromkeys(("gemm", "matmul"), _product),
    "binary": _binary,
    "concat": lambda _, desc: _joining(desc, desc.axis),
    "eltwise": _eltwise,
    "lrn": lambda _, desc: _unary(
        desc, ctypes.c_int64(desc.size), *_floats(desc.alpha, desc.beta, desc.k), saved="src"
    ),
    "pooling": lambda _, desc: _unary(desc, *_window(desc, "kernel")),
    "prelu": _prelu,
    "reduction": lambda _, desc: _Call((laid_out(desc.src), desc.dst, *_floats(desc.p, desc.epsilon))),
    "reorder": lambda library, desc: _Call((desc.src, library.engine, desc.dst, library.engine)),
    "resampling": _resampling,
    "shuffle": lambda _, desc: _unary(desc, desc.axis, ctypes.c_int64(desc.group_size)),
    "softmax": lambda _, desc: _unary(desc, desc.axis, saved="dst"),
    "sum": _sum,
}


def _create(library: Library, desc: Primitive, call: _Call, direction: str | None, attr: Attr) -> Handle:
    kind, algorithm = desc.kind.replace("gemm", "matmul"), getattr(desc, "algorithm", None)
    is_backward = direction is not None and direction.startswith("backward")
    arguments: list[object] = [] if kind == "reorder" else [library.engine]
    if direction and (not is_backward or isinstance(desc, Normalization)):
        arguments.append(library.enum("prop_kind", direction))
    if algorithm:
        name = f"{kind}_{algorithm}"
        arguments.append(library.enum("alg_kind", _RENAMED.get(name, name)))
    arguments += [*(call.backward if is_backward else call.forward), *call.constants]
    if is_backward:
        hint = None
        with contextlib.suppress(Declined):  # Some types exist only backward, and not every kind needs it.
            hint = _create(library, desc, call, "forward_training", Attr())
        arguments.append(hint)
    if direction:
        kind += f"_{direction if is_backward and isinstance(desc, Weighted) else direction.split('_')[0]}"
    converted = [_converted(library, own) for own in arguments]
    function = f"{kind}_primitive_desc_create{call.version}"
    return library.create("primitive_desc", function, *converted, attributes(library, desc, attr))


def _converted(library: Library, argument: object) -> object:
    if isinstance(argument, list):
        handles = [memory_desc(library, own) for own in argument]
        array = (Handle * len(handles))(*handles)
        vars(array)["handles"] = handles  # They must live as long as their addresses.
        return array
    return memory_desc(library, argument) if isinstance(argument, MemoryDesc) else argument


def primitive_desc(library: Library, desc: Primitive) -> Handle:
    """oneDNN's first choice of implementation. Raises `Declined` if it has none."""
    if desc.kind not in _CALLS or getattr(desc, "dst", None) is None:
        raise Declined(f"this {desc.kind} cannot be put to oneDNN")
    call = _CALLS[desc.kind](library, desc)
    return _create(library, desc, call, getattr(desc, "direction", None), desc.attr)
