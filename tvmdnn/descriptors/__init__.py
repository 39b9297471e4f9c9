"""What to compute: data types, memory descriptors, attributes and primitives. Nothing here knows a device."""

from tvmdnn.descriptors import post_ops, serialization
from tvmdnn.descriptors.attributes import Attr, Dropout, Quantization
from tvmdnn.descriptors.convolution import Convolution, Deconvolution
from tvmdnn.descriptors.elementwise import Binary, Eltwise, Reorder
from tvmdnn.descriptors.matmul import InnerProduct, Matmul
from tvmdnn.descriptors.memory import MemoryDesc
from tvmdnn.descriptors.primitive import Primitive
from tvmdnn.errors import InvalidArgument

__all__ = [
    "Attr",
    "Binary",
    "Convolution",
    "Deconvolution",
    "Dropout",
    "Eltwise",
    "InnerProduct",
    "Matmul",
    "MemoryDesc",
    "Primitive",
    "Quantization",
    "Reorder",
    "deserialize",
    "post_ops",
]

KINDS: tuple[type[Primitive], ...] = (
    Binary,
    Convolution,
    Deconvolution,
    Eltwise,
    InnerProduct,
    Matmul,
    Reorder,
)
_PARTS = (Attr, Dropout, MemoryDesc, Quantization, *post_ops.KINDS)
_TYPES: dict[str, type] = {serialization.type_name(cls): cls for cls in (*KINDS, *_PARTS)}


def deserialize(data: bytes | str) -> Primitive:
    """The descriptor whose `serialize()` gave `data`."""
    descriptor = serialization.decode(data, _TYPES)
    if not isinstance(descriptor, Primitive):
        raise InvalidArgument(f"the serialized data holds a {type(descriptor).__name__}, not a primitive")
    return descriptor
