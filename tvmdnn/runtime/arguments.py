"""Checking a call's arguments, with messages that name the one at fault."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tvmdnn.descriptors import MemoryDesc
from tvmdnn.errors import InvalidArgument
from tvmdnn.runtime.arrays import Array, address, array_type, as_numpy, layout_of
from tvmdnn.runtime.memory import Memory

Buffer = Array | Memory
#: Telling whether two strided arrays share an element is NP-hard. Past this effort, they count as sharing.
OVERLAP_EFFORT = 100_000


def check_argument(name: str, value: Any, desc: MemoryDesc, written: bool = False) -> Buffer:
    buffer = value if isinstance(value, Memory) else as_numpy(name, value)
    if buffer.shape != desc.dims:
        raise InvalidArgument(f"{name} has shape {buffer.shape}, but must have {desc.dims}")
    if buffer.dtype != array_type(desc):
        raise InvalidArgument(
            f"{name} has type {buffer.dtype}, but must have {array_type(desc)} ({desc.dtype})"
        )
    if written and isinstance(buffer, np.ndarray):
        if not buffer.flags.writeable:
            raise InvalidArgument(f"{name} is an output, but the array is read-only")
        if buffer.size and _overlaps_itself(buffer):
            raise InvalidArgument(
                f"{name} is an output, but with strides {buffer.strides} its elements overlap"
            )
    return buffer


def _overlaps_itself(array: Array) -> bool:
    reach = array.itemsize
    for stride, size in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if size > 1 and stride < reach:
            return True
        reach += stride * (size - 1)
    return False


def describe(buffer: Buffer, dtype: str) -> MemoryDesc | None:
    return buffer.desc if isinstance(buffer, Memory) else layout_of(buffer, dtype)


def check_overlap(given: Mapping[str, Buffer], output: str, in_place: Sequence[tuple[str, str]]) -> None:
    views = {name: own.elements if isinstance(own, Memory) else own for name, own in given.items()}
    for name, view in views.items():
        if name == output or not _share_memory(view, views[output]):
            continue
        if (name, output) not in in_place:
            raise InvalidArgument(f"{output} overlaps {name}; pass a separate array for the output")
        if _placement(view) != _placement(views[output]):
            raise InvalidArgument(
                f"{output} overlaps {name} in part; to work in place they must be the same array"
            )


def _placement(view: Array) -> object:
    return (
        address(view),
        view.shape,
        [stride for size, stride in zip(view.shape, view.strides, strict=True) if size > 1],
    )


def _share_memory(a: Array, b: Array) -> bool:
    try:
        return bool(np.shares_memory(a, b, max_work=OVERLAP_EFFORT))
    except np.exceptions.TooHardError:
        return True
