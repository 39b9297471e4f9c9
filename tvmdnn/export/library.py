"""Calling an export from Python as a C program would, to check and time it."""

import ctypes
import os
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from tvmdnn.descriptors import MemoryDesc, deserialize
from tvmdnn.errors import Error, InvalidArgument
from tvmdnn.export import manifest
from tvmdnn.export.manifest import Files, Manifest
from tvmdnn.runtime.arrays import Array, address, aligned_bytes, array_type
from tvmdnn.runtime.target import Target

#: As every byte of a float, it makes a NaN.
_UNWRITTEN = 0xFF


class Library:
    """The export in `directory`, once its files are found to be whole and to belong together."""

    def __init__(self, directory: str | os.PathLike[str]) -> None:
        folder = Path(directory)
        described = manifest.read(folder)
        self.name: str = described["name"]
        code = _verified_code(folder, described)
        self.target = Target.of(described["target"], described["threads"])
        self.target.require_runs_here()
        self._shared = _load(folder / Files.of(self.name).shared, code)
        self._strerror = self._shared[f"{self.name}_strerror"]
        self._strerror.restype = ctypes.c_char_p
        self.kernels = [ExportedKernel(self, *pair) for pair in enumerate(described["kernels"])]

    def caller(self, function: str, *arguments: object) -> Callable[[], None]:
        """A call of a C function, with the default context, that raises if it fails."""
        entry = self._shared[function]

        def call() -> None:
            if status := entry(None, *arguments):
                raise Error(f"{function} failed: {self._strerror(status).decode()}")

        return call


class ExportedKernel:
    """It takes and gives logical arrays, which the library's own functions convert."""

    def __init__(self, library: Library, number: int, described: Manifest) -> None:
        self.name: str = described["name"]
        self.desc = deserialize(described["descriptor"])
        self._library, self._number = library, number
        self._arguments: dict[str, Manifest] = {own["name"]: own for own in described["args"]}

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """The outputs. An element that the kernel does not write is NaN or, as an integer, all ones."""
        buffers = self._buffers(inputs)
        self._caller(buffers)()
        return {name: self._values(self._arguments[name], buffers[name]) for name in self.desc.outputs}

    def prepare(self, inputs: Mapping[str, Array]) -> Callable[[], object]:
        """A call of the kernel alone, on inputs that are already converted."""
        return self._caller(self._buffers(inputs))

    def _caller(self, buffers: Mapping[str, Array]) -> Callable[[], None]:
        table = np.array([address(buffer) for buffer in buffers.values()], np.uintp)
        pointer = _pointer(table)
        vars(pointer)["buffers"] = buffers  # They must live as long as their addresses.
        return self._library.caller(f"{self._library.name}_run", self._number, pointer)

    def _buffers(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        read = [*self.desc.inputs, *self.desc.updated]
        if set(inputs) != set(read):
            raise InvalidArgument(
                f"{self.name} reads {', '.join(read)}, not {', '.join(inputs) or 'nothing'}"
            )
        buffers = {name: _unwritten(own["bytes"], name) for name, own in self._arguments.items()}
        for name in read:
            self._fill(self._arguments[name], buffers[name], np.ascontiguousarray(inputs[name]))
        return buffers

    def _fill(self, argument: Manifest, buffer: Array, values: Array) -> None:
        plain = _plain(argument)
        if (values.shape, values.dtype) != (plain.dims, array_type(plain)):
            raise InvalidArgument(
                f"{argument['name']} must be {array_type(plain)} of shape {plain.dims}, "
                f"not {values.dtype} of shape {values.shape}"
            )
        if "from_plain" in argument:
            self._library.caller(argument["from_plain"], _pointer(values), _pointer(buffer))()
        else:
            buffer[:] = values.reshape(-1).view(np.uint8)

    def _values(self, argument: Manifest, buffer: Array) -> Array:
        plain, raw = _plain(argument), buffer
        if "to_plain" in argument:
            raw = _unwritten(plain.nbytes, argument["name"])
            self._library.caller(argument["to_plain"], _pointer(buffer), _pointer(raw))()
        return raw.view(array_type(plain)).reshape(plain.dims)


def _plain(argument: Manifest) -> MemoryDesc:
    return MemoryDesc(argument["dims"], argument["dtype"])


def _pointer(array: Array) -> ctypes.c_void_p:
    return array.ctypes.data_as(ctypes.c_void_p)


def _unwritten(nbytes: int, purpose: str) -> Array:
    buffer = aligned_bytes(nbytes, purpose)
    buffer.fill(_UNWRITTEN)
    return buffer


def _verified_code(folder: Path, described: Manifest) -> bytes:
    """The shared library's bytes. If it returns, the manifest is the one that was written with them."""
    path, files = folder / manifest.FILE, Files.of(described["name"])
    if described.get("version") != manifest.VERSION:
        raise InvalidArgument(
            f"{path} has version {described.get('version')!r}, and this tvmdnn reads {manifest.VERSION}"
        )
    found = {own: manifest.read_file(folder / own) for own in files}
    for own, content in found.items():
        if manifest.checksum(content) != described["files"].get(own):
            raise InvalidArgument(f"{folder / own} is damaged, or is not the file that {path} lists")
    if manifest.build_id(described).encode() not in found[files.shared]:
        raise InvalidArgument(f"{path} is damaged: it does not describe {files.shared}")
    return found[files.shared]


def _load(path: Path, code: bytes) -> ctypes.CDLL:
    """Load a copy: for a path that it has seen, the loader gives back the library that was there then."""
    try:
        with tempfile.NamedTemporaryFile(prefix=manifest.checksum(code), suffix=".so") as copy:
            copy.write(code)
            copy.flush()
            return ctypes.CDLL(copy.name)
    except OSError as error:
        raise InvalidArgument(f"cannot load {path}: {error}") from None
