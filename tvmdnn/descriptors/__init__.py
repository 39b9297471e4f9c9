"""What to compute: data types, memory descriptors, attributes and primitives. Nothing here knows a device."""

from tvmdnn.descriptors import post_ops, serialization
from tvmdnn.descriptors.attributes import Attr, Dropout, Quantization
from tvmdnn.descriptors.convolution import Convolution, Deconvolution
from tvmdnn.descriptors.elementwise import Binary, Eltwise, Prelu, Reorder, Shuffle
from tvmdnn.descriptors.joining import Concat, Sum
from tvmdnn.descriptors.matmul import Gemm, InnerProduct, Matmul
from tvmdnn.descriptors.memory import MemoryDesc
from tvmdnn.descriptors.normalization import (
    BatchNormalization,
    GroupNormalization,
    LayerNormalization,
    Lrn,
    Softmax,
)
from tvmdnn.descriptors.primitive import Primitive
from tvmdnn.descriptors.reduction import Reduction
from tvmdnn.descriptors.spatial import Pooling, Resampling
from tvmdnn.errors import InvalidArgument

__all__ = [
    "Attr",
    "BatchNormalization",
    "Binary",
    "Concat",
    "Convolution",
    "Deconvolution",
    "Dropout",
    "Eltwise",
    "Gemm",
    "GroupNormalization",
    "InnerProduct",
    "LayerNormalization",
    "Lrn",
    "Matmul",
    "MemoryDesc",
    "Pooling",
    "Prelu",
    "Primitive",
    "Quantization",
    "Reduction",
    "Reorder",
    "Resampling",
    "Shuffle",
    "Softmax",
    "Sum",
    "deserialize",
    "post_ops",
]

KINDS: tuple[type[Primitive], ...] = (
    BatchNormalization,
    Binary,
    Concat,
    Convolution,
    Deconvolution,
    Eltwise,
    Gemm,
    GroupNormalization,
    InnerProduct,
    LayerNormalization,
    Lrn,
    Matmul,
    Pooling,
    Prelu,
    Reduction,
    Reorder,
    Resampling,
    Shuffle,
    Softmax,
    Sum,
)
_PARTS = (Attr, Dropout, MemoryDesc, Quantization, *post_ops.KINDS)
_TYPES: dict[str, type] = {serialization.type_name(cls): cls for cls in (*KINDS, *_PARTS)}


def deserialize(data: bytes | str) -> Primitive:
    """The descriptor whose `serialize()` gave `data`."""
    descriptor = serialization.decode(data, _TYPES)
    if not isinstance(descriptor, Primitive):
        raise InvalidArgument(f"the serialized data holds a {type(descriptor).__name__}, not a primitive")
    return descriptor
