"""Which valid descriptors have kernels."""

from tvmdnn.descriptors import post_ops
from tvmdnn.descriptors.attributes import Attr
from tvmdnn.descriptors.normalization import Lrn, Normalization
from tvmdnn.descriptors.primitive import Primitive
from tvmdnn.descriptors.spatial import Resampling
from tvmdnn.errors import Unsupported

#: These only permit less accurate arithmetic, so f32 always satisfies them.
_PERMISSIONS = ("fpmath", "fpmath_apply_to_int", "accumulation")


def require_support(desc: Primitive) -> None:
    """Raise `Unsupported`, with the reason, unless tvmdnn can compile the descriptor."""
    for field in Attr.__attrs_attrs__:
        if field.name not in ("post_ops", *_PERMISSIONS) and getattr(desc.attr, field.name) != field.default:
            raise Unsupported(f"there are no kernels with the attribute {field.name}")
    for name, own in (desc.inputs | desc.outputs).items():
        if own.dtype != "f32" and not holds_flags(desc, name):
            raise Unsupported(f"{name} is {own.dtype}, and there are kernels for f32 only")
    if any(isinstance(op, post_ops.Sum) and op.dtype not in (None, "f32") for op in desc.attr.post_ops):
        raise Unsupported("a sum post-op can read dst as f32 only")
    if getattr(desc, "algorithm", None) == "winograd":
        raise Unsupported("there are no Winograd kernels; 'auto' and 'direct' convolve directly")
    _require_meaning(desc)


def _require_meaning(desc: Primitive) -> None:
    """oneDNN takes these, so they are valid, but a kernel would only turn a slip into NaNs or garbage."""
    if isinstance(desc, Normalization) and desc.epsilon < 0:
        raise Unsupported(f"there are no kernels for a negative epsilon, such as {desc.epsilon}")
    if isinstance(desc, Lrn) and not desc.size:
        raise Unsupported("there are no kernels for an LRN of size 0, which divides by its size")
    if isinstance(desc, Resampling) and desc.dst.size and not desc.src.size:
        raise Unsupported(f"src {desc.src.dims} has nothing to resample into dst {desc.dst.dims}")


def holds_flags(desc: Primitive, name: str) -> bool:
    """Whether an argument is integer whatever the data's type: a condition or a workspace."""
    return name.endswith(("workspace", "_condition")) or (desc.kind, name) == ("binary", "src_2")
