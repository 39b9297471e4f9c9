"""A buffer in any layout."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tvmdnn.descriptors import MemoryDesc
from tvmdnn.descriptors.dtypes import DATA_TYPES
from tvmdnn.descriptors.fields import instance
from tvmdnn.errors import InvalidArgument, Unsupported
from tvmdnn.runtime.arrays import Array, address, aligned_bytes, array_type, as_numpy, is_torch


class Memory:
    """A buffer in `desc`'s layout and type: zeros, or the logical `values`. `np.asarray` reads them back."""

    #: If a kernel wrote this as its workspace, the `workspace_owner` of its descriptor. None if the caller
    #: wrote it, and empty if nobody has.
    owner: str | None = ""

    def __init__(self, desc: MemoryDesc, values: Any = None) -> None:
        if instance(desc, "desc", MemoryDesc).is_any:
            raise InvalidArgument(
                f"{desc!r} has no layout; take the resolved one from a kernel's inputs or outputs"
            )
        if DATA_TYPES[desc.dtype].bits < 8:
            raise Unsupported(f"Memory cannot hold {desc.dtype}, which packs two values in a byte")
        #: The whole buffer, flat and in physical order, padding included.
        self.raw: Array = aligned_bytes(desc.nbytes, repr(desc)).view(array_type(desc))
        self._describe(desc)
        if values is not None:
            self.write(values)

    def _describe(self, desc: MemoryDesc) -> None:
        self.desc = desc
        #: Of the first element.
        self.address = address(self.raw) + desc.offset * self.raw.itemsize

    def __repr__(self) -> str:
        return f"Memory({self.desc!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy needs a buffer, and so an address, of its own."""
        return Memory, (self.desc, np.asarray(self)), {"owner": self.owner}

    @property
    def shape(self) -> tuple[int, ...]:
        return self.desc.dims

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.raw.dtype

    @property
    def elements(self) -> Array:
        """A view of the elements and their padding, with an axis for each digit of the layout."""
        digits = [digit for dim in self.desc.digits for digit in dim]
        shape, strides = [size for size, _ in digits], [stride * self.raw.itemsize for _, stride in digits]
        return np.ndarray(
            shape, self.dtype, self.raw.view(np.uint8), self.desc.offset * self.raw.itemsize, strides
        )

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False and self.desc.blocks:
            raise ValueError(f"the values of {self!r} cannot be read without a copy")
        values = self.elements.reshape(self.desc.padded_dims)[tuple(map(slice, self.shape))]
        return np.array(values, dtype, copy=copy)

    def write(self, values: Any) -> None:
        """Replace the logical values, and zero the padding. Integers round to nearest even, and saturate."""
        owner = values.owner if isinstance(values, Memory) else None
        try:
            values = as_numpy("values", values) if is_torch(values) else np.asarray(values)
        except ValueError as error:
            raise InvalidArgument(f"values are not an array: {error}") from None
        if values.shape != self.shape:
            raise InvalidArgument(f"values have shape {values.shape}, but {self!r} needs {self.shape}")
        if values.dtype.kind in "OSUc":
            raise InvalidArgument(f"values must be real numbers, not {values.dtype}")
        if DATA_TYPES[self.desc.dtype].is_integer and self.dtype.kind != "b" and values.dtype != self.dtype:
            values = _saturated(values, self.dtype)
        if self.desc.padded_dims != self.shape:
            values = np.pad(
                values,
                [(0, padded - size) for padded, size in zip(self.desc.padded_dims, self.shape, strict=True)],
            )
        elements = self.elements
        elements[...] = values.reshape(elements.shape)
        self.owner = owner

    def permute(self, axes: Sequence[int]) -> Memory:
        return self._view(self.desc.permute(axes))

    def reshape(self, dims: Sequence[int]) -> Memory:
        return self._view(self.desc.reshape(dims))

    def submemory(self, dims: Sequence[int], offsets: Sequence[int]) -> Memory:
        return self._view(self.desc.submemory(dims, offsets))

    def _view(self, desc: MemoryDesc) -> Memory:
        view = object.__new__(Memory)
        view.raw, view.owner = self.raw, self.owner
        view._describe(desc)
        return view


def _saturated(values: Array, dtype: np.dtype[Any]) -> Array:
    limits = np.iinfo(dtype)
    if values.dtype.kind not in "iu":
        values = np.rint(np.nan_to_num(values.astype(np.float64)))
    low, high = values <= limits.min, values >= limits.max
    result = np.where(low | high, 0, values).astype(dtype)
    result[low], result[high] = limits.min, limits.max
    return result
