"""What `any` means for everything but weights. It depends on the descriptor alone, never on tuning."""

from tvmdnn.descriptors import InnerProduct, Matmul, MemoryDesc, Primitive
from tvmdnn.descriptors.convolution import Filtering
from tvmdnn.descriptors.tags import format_tag, parse_tag


def resolve_activations(desc: Primitive) -> dict[str, MemoryDesc]:
    """Every argument, inputs first. Only `weights` may still be `any`."""
    arguments = desc.inputs | desc.outputs
    dst = arguments["dst"]
    if isinstance(desc, Matmul):
        tag = "abx"
    elif isinstance(desc, InnerProduct):
        tag = "axb" if desc.weights.is_any else _order_of(desc.weights)
    elif isinstance(desc, Filtering):
        # A tensor of one channel, or of one pixel, says nothing of where channels should go.
        telling = [
            own for own in (desc.src, dst) if not own.is_any and (own.blocks or own.tag != _either(own))
        ]
        tag = telling[0].tag if telling else "axb"
    else:
        stated = [own for own in arguments.values() if not own.is_any]
        tag = next((own.tag for own in stated if own.dims == dst.dims), stated[0].tag if stated else "abx")

    def resolved(name: str, own: MemoryDesc) -> MemoryDesc:
        if not own.is_any or (name == "weights" and own.size):
            return own
        if name == "weights" or (isinstance(desc, InnerProduct) and own.rank == 2):
            return own.with_tag("abx")
        like = own.with_tag(dst.tag if name.startswith("post_op") and not dst.is_any else tag)
        # A broadcast operand gains nothing from blocks but padding.
        return like if own.dims == dst.dims or name == "src" else own.with_tag(_order_of(like))

    return {name: resolved(name, own) for name, own in arguments.items()}


def _order_of(desc: MemoryDesc) -> str:
    """The plain tag with the same order of dims."""
    return format_tag(parse_tag(desc.tag, desc.rank)[0], ())


def _either(desc: MemoryDesc) -> str | None:
    """The tag of a tensor for which channels-first and channels-last are one layout."""
    first, last = desc.with_tag("abx"), desc.with_tag("axb")
    return first.tag if first == last else None
