"""One element of the product of a driver's lists, with one shape: all that a builder needs."""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from tvmdnn.descriptors import MemoryDesc
from tvmdnn.errors import InvalidArgument
from tvmdnn.formats.shapes import Shape


@attrs.frozen
class Case:
    options: Mapping[str, Any]
    shape: Shape
    name: str
    #: The rank-free tag for activations whose tag is `any`.
    layout: str

    def __getitem__(self, option: str) -> Any:
        return self.options[option]

    def activation(self, tensor: MemoryDesc) -> MemoryDesc:
        """`tensor` in the caller's layout, if its own is open and it has channels and spatial dims."""
        return tensor.with_tag(self.layout) if tensor.is_any and 3 <= tensor.rank <= 5 else tensor


def tensor(name: str, dims: Sequence[int], dtype: str, tag: str, strides: Sequence[int] = ()) -> MemoryDesc:
    """A memory descriptor whose faults are reported under `name`."""
    try:
        if strides and tag.lower() not in ("any", "abx"):
            raise InvalidArgument(f"it takes a tag or strides, not both {tag!r} and {tuple(strides)}")
        return MemoryDesc(dims, dtype, "abx" if strides else tag, strides=strides)
    except InvalidArgument as error:
        raise InvalidArgument(f"{name}: {error}") from None
