"""Callers' arrays: seeing any of them as NumPy, and describing their layout."""

import os
import sys
from typing import Any

import ml_dtypes  # noqa: F401 - It registers the narrow types' names with NumPy.
import numpy as np
from numpy.typing import NDArray

from tvmdnn.codegen.abi import ALIGNMENT
from tvmdnn.descriptors import MemoryDesc
from tvmdnn.descriptors.dtypes import DATA_TYPES
from tvmdnn.errors import InvalidArgument

Array = NDArray[Any]
MACHINE_BYTES = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def array_type(desc: MemoryDesc) -> np.dtype[Any]:
    return np.dtype(DATA_TYPES[desc.dtype].array_type)


def is_plain(desc: MemoryDesc) -> bool:
    """Whether a strided array can stand for the whole layout."""
    return not desc.blocks and desc.padded_dims == desc.dims


def is_torch(value: object) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def as_numpy(name: str, value: Any) -> Array:
    """A view of the same memory."""
    if isinstance(value, np.ndarray):
        return np.asarray(value)
    try:
        if is_torch(value):
            return (value.detach() if value.requires_grad else value).resolve_neg().numpy()  # type: ignore[no-any-return]
        return np.from_dlpack(value)
    except AttributeError:
        raise InvalidArgument(
            f"{name} must be an array or a tvmdnn.Memory, not a {type(value).__name__}"
        ) from None
    except (BufferError, RuntimeError, TypeError) as error:
        raise InvalidArgument(f"{name} cannot be read as an array on the CPU: {error}") from None


def address(array: Array) -> int:
    return int(array.__array_interface__["data"][0])


def layout_of(array: Array, dtype: str) -> MemoryDesc | None:
    """The array's own descriptor, unless its elements are misaligned, repeat or run backwards."""
    if not array.flags.aligned:
        return None
    try:
        return MemoryDesc(array.shape, dtype, strides=[stride // array.itemsize for stride in array.strides])
    except InvalidArgument:
        return None


def require_room(nbytes: int, purpose: str) -> None:
    if nbytes > MACHINE_BYTES:
        raise InvalidArgument(f"{purpose} needs {nbytes:,} bytes, and this machine has {MACHINE_BYTES:,}")


def aligned_bytes(nbytes: int, purpose: str) -> NDArray[np.uint8]:
    """Zeroed, and on a cache line."""
    require_room(nbytes, purpose)
    raw = np.zeros(nbytes + ALIGNMENT, np.uint8)
    gap = -address(raw) % ALIGNMENT
    return raw[gap : gap + nbytes]
