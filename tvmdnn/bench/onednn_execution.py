"""A oneDNN primitive with its arguments in place, ready to be timed."""

import ctypes
from collections.abc import Mapping
from functools import partial

import attrs
import ml_dtypes  # noqa: F401  # It gives NumPy the names of the narrow types.
import numpy as np

from tvmdnn.bench.onednn_arguments import argument_numbers, is_expressible, memory_desc
from tvmdnn.bench.onednn_library import Handle, Library
from tvmdnn.descriptors import MemoryDesc, Primitive
from tvmdnn.descriptors.dtypes import DATA_TYPES
from tvmdnn.descriptors.normalization import Normalization
from tvmdnn.errors import Error, InvalidArgument
from tvmdnn.reference.estimates import Array

_ALIGNMENT = 64
_IN_ORDER = 1
_QUERY_IMPLEMENTATION, _QUERY_ARGUMENT = 8, 255
_FROM, _TO = 1, 17
#: oneDNN alone knows whether a primitive has these, and what they hold.
_OPAQUE = ("scratchpad", "workspace")


class _Argument(ctypes.Structure):
    _fields_ = (("number", ctypes.c_int), ("memory", ctypes.c_void_p))


class _Memory:
    """A oneDNN memory object on an aligned buffer of zeros."""

    def __init__(self, library: Library, layout: Handle | None) -> None:
        size = library.functions.dnnl_memory_desc_get_size(layout)
        spacious = np.zeros(size + _ALIGNMENT, np.uint8)
        start = -spacious.ctypes.data % _ALIGNMENT
        self.layout, self.bytes = layout, spacious[start : start + size]
        address = ctypes.c_void_p(spacious.ctypes.data + start)
        self.handle = library.create("memory", "memory_create", layout, library.engine, address)


def _argument_list(memories: Mapping[int, _Memory]) -> tuple[int, object]:
    pairs = [_Argument(number, memory.handle.value) for number, memory in memories.items()]
    return len(pairs), (_Argument * len(pairs))(*pairs)


def _unwanted(desc: Primitive) -> dict[str, MemoryDesc]:
    """A normalization wants room for the gradients of scale and shift, even in `backward_data`."""
    if isinstance(desc, Normalization) and not desc.is_forward:
        return attrs.evolve(desc, direction="backward").outputs
    return {}


class Prepared:
    """Holds the inputs in the layouts that oneDNN chose, and frees everything when it dies."""

    #: oneDNN's name for the kernel, such as `brg_conv_fwd:avx2`.
    implementation: str
    #: The arguments whose layout oneDNN cannot express, so that they are row-major here, or that it lacks.
    #: With any, the values still compare, but the time is another problem's.
    substituted: tuple[str, ...]

    def __init__(
        self, library: Library, choice: Handle, desc: Primitive, inputs: Mapping[str, Array], threads: int
    ) -> None:
        self._library, self._choice, self._desc, self._threads = library, choice, desc, threads
        self._stream = library.create("stream", "stream_create", library.engine, _IN_ORDER)
        self._primitive = library.create("primitive", "primitive_create", choice)
        text = ctypes.c_char_p()
        library.call("primitive_desc_query", choice, _QUERY_IMPLEMENTATION, 0, ctypes.byref(text))
        self.implementation = (text.value or b"").decode()

        tensors, numbers = desc.inputs | desc.outputs, argument_numbers(desc)
        self.substituted = tuple(
            name for name, own in tensors.items() if name not in numbers or not is_expressible(own)
        )
        self._shared = {name: own for name, own in tensors.items() if name in numbers and name not in _OPAQUE}
        self._memories = {
            name: _Memory(library, self._layout(numbers[name], own))
            for name, own in (_unwanted(desc) | self._shared | dict.fromkeys(_OPAQUE)).items()
        }
        for name in (*desc.inputs, *desc.updated):
            if name in _OPAQUE:
                continue
            if name not in inputs or np.shape(inputs[name]) != tensors[name].dims:
                raise InvalidArgument(f"{name} must be given, with shape {tensors[name].dims}")
            plain, values = self._plain(tensors[name])
            values[...] = inputs[name]
            self._reorder(plain, self._memories[name])
        self._old = {name: self._memories[name].bytes.copy() for name in desc.updated}
        unused = {name for name in _OPAQUE if name not in tensors and not self._memories[name].bytes.size}
        used = {name: own for name, own in self._memories.items() if name not in unused}
        arguments = _argument_list({numbers[name]: memory for name, memory in used.items()})
        self._execute = partial(
            library.functions.dnnl_primitive_execute, self._primitive, self._stream, *arguments
        )

    @property
    def has_workspace(self) -> bool:
        return bool(self._memories["workspace"].bytes.size)

    def take_workspace(self, forward: Prepared) -> None:
        """Run the forward pass, and keep what it leaves for this backward one."""
        written, read = (own._memories["workspace"] for own in (forward, self))
        if not self._library.functions.dnnl_memory_desc_equal(written.layout, read.layout):
            raise Error(f"oneDNN's {self.implementation} cannot read {forward.implementation}'s workspace")
        forward.run()
        read.bytes[:] = written.bytes

    def run(self) -> None:
        """Execute once, and wait for the end."""
        library = self._library
        if library.threads.count != self._threads:
            library.set_threads(self._threads)
        if status := self._execute():
            library.check("primitive_execute", status)
        if not library.is_synchronous:
            library.call("stream_wait", self._stream)

    def outputs(self) -> dict[str, Array]:
        """The logical outputs of one run on the inputs as they were given, without the workspace."""
        for name, old in self._old.items():
            self._memories[name].bytes[:] = old
        self.run()
        outputs = {}
        for name, own in self._shared.items():
            if name in self._desc.outputs:
                plain, outputs[name] = self._plain(own)
                self._reorder(self._memories[name], plain)
        return outputs

    def _layout(self, number: int, stated: MemoryDesc | None) -> Handle | None:
        if stated and not stated.is_any:
            return memory_desc(self._library, stated)
        query = self._library.functions.dnnl_primitive_desc_query_md
        chosen: Handle = query(self._choice, _QUERY_ARGUMENT, number)  # It lives as long as `_choice`.
        return chosen

    def _plain(self, desc: MemoryDesc) -> tuple[_Memory, Array]:
        memory = _Memory(self._library, memory_desc(self._library, desc.with_tag("abx")))
        return memory, memory.bytes.view(DATA_TYPES[desc.dtype].array_type).reshape(desc.dims)

    def _reorder(self, source: _Memory, target: _Memory) -> None:
        library, engine = self._library, self._library.engine
        if library.functions.dnnl_memory_desc_equal(source.layout, target.layout):
            target.bytes[:] = source.bytes
        elif source.bytes.size:
            ends = (source.layout, engine, target.layout, engine)
            choice = library.create("primitive_desc", "reorder_primitive_desc_create", *ends, None)
            primitive = library.create("primitive", "primitive_create", choice)
            library.call(
                "primitive_execute", primitive, self._stream, *_argument_list({_FROM: source, _TO: target})
            )
            library.call("stream_wait", self._stream)
