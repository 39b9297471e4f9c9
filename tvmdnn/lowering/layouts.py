"""What `any` means for everything but packed weights. It depends on the descriptor alone, never on tuning."""

from collections.abc import Collection

from tvmdnn.descriptors import InnerProduct, Lrn, MemoryDesc, Pooling, Primitive, Resampling
from tvmdnn.descriptors.convolution import Filtering
from tvmdnn.descriptors.matmul import Product
from tvmdnn.descriptors.normalization import Normalization
from tvmdnn.descriptors.tags import format_tag, parse_tag
from tvmdnn.descriptors.weighted import Weighted


def resolve_activations(desc: Primitive) -> dict[str, MemoryDesc]:
    """Every argument, inputs first. Only the `weights` of a product or a filter may still be `any`."""
    arguments = desc.inputs | desc.outputs
    src, dst = (getattr(desc, name, None) or arguments["src_0"] for name in ("src", "dst"))
    if isinstance(desc, Product):
        tag = "abx"
    elif isinstance(desc, InnerProduct):
        tag = "axb" if desc.weights.is_any else _order_of(desc.weights)
    elif isinstance(desc, Filtering | Pooling | Resampling | Lrn):
        # A tensor of one channel, or of one pixel, says nothing of where channels should go.
        telling = [own for own in (src, dst) if not own.is_any and (own.blocks or own.tag != _either(own))]
        tag = telling[0].tag if telling else "axb"
    else:
        stated = [own for own in (*arguments.values(), src, dst) if not own.is_any and own.rank == dst.rank]
        by_default = "axb" if isinstance(desc, Normalization) and desc.channel_axis == 1 else "abx"
        tag = next(
            (own.tag for own in stated if own.dims == dst.dims), stated[0].tag if stated else by_default
        )

    def resolved(name: str, own: MemoryDesc) -> MemoryDesc:
        if not own.is_any:
            return own
        if name == "weights" and isinstance(desc, Product | Weighted):
            return own if own.size else own.with_tag("abx")
        if name == "diff_weights" and isinstance(desc, Filtering):
            return own.with_tag(_filter_gradient_tag(desc))
        if isinstance(desc, InnerProduct) and name == "diff_weights" and not src.is_any:
            return own.with_tag(_order_of(src) if src.tag[0] == "a" else "abx")
        if name in ("mean", "variance") or (isinstance(desc, InnerProduct) and own.rank == 2):
            return own.with_tag("abx")
        like = own.with_tag(dst.tag if name.startswith(("post_op", "workspace")) and not dst.is_any else tag)
        # A broadcast operand gains nothing from blocks but padding.
        return like if own.dims == dst.dims or name in ("src", "diff_src") else own.with_tag(_order_of(like))

    return {name: resolved(name, own) for name, own in arguments.items()}


def cells_of(desc: MemoryDesc, summed: Collection[int]) -> MemoryDesc:
    """A plain f32 tensor with one element along the summed dims. Its dims are in the order of their lanes."""
    order = sorted(range(desc.rank), key=lambda dim: -desc.digits[dim][-1][1])
    dims = [1 if dim in summed else size for dim, size in enumerate(desc.dims)]
    return MemoryDesc(dims, "f32", format_tag(order, ()))


def _filter_gradient_tag(desc: Filtering) -> str:
    """Taps outermost, and innermost what channels-last gradients have side by side: `hwio` or `hwigo`."""
    first = int(desc.is_grouped)
    return format_tag((*range(first + 2, desc.weights.rank), first + 1, *range(first + 1)), ())


def _order_of(desc: MemoryDesc) -> str:
    """The plain tag with the same order of dims."""
    return format_tag(parse_tag(desc.tag, desc.rank)[0], ())


def _either(desc: MemoryDesc) -> str | None:
    """The tag of a tensor for which channels-first and channels-last are one layout."""
    first, last = desc.with_tag("abx"), desc.with_tag("axb")
    return first.tag if first == last else None
