"""`manifest.json`: what an export holds, and the checksums that tie its files together."""

from __future__ import annotations

import hashlib
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from tvmdnn.errors import InvalidArgument
from tvmdnn.export.names import is_identifier

if TYPE_CHECKING:
    from tvmdnn.export.contents import Argument, Contents, Kernel

FILE = "manifest.json"
VERSION = 1
GENERATOR = "tvmdnn"

Manifest = dict[str, Any]


class Files(NamedTuple):
    """The names of an export's files, besides the manifest."""

    header: str
    shared: str
    static: str

    @staticmethod
    def of(name: str) -> Files:
        return Files(f"{name}.h", f"lib{name}.so", f"lib{name}.a")


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def build_id(manifest: Manifest) -> str:
    """A hash of what the manifest says of the library, which the library holds too."""
    described = {field: value for field, value in manifest.items() if field != "files"}
    return checksum(json.dumps(described, sort_keys=True).encode())


def describe(contents: Contents) -> Manifest:
    return {
        "generator": GENERATOR,
        "version": VERSION,
        "name": contents.name,
        "target": contents.target.isa.name,
        "threads": contents.target.threads,
        "kernels": [_kernel(kernel, f"{contents.name}_{kernel.name}") for kernel in contents.kernels],
    }


def _kernel(kernel: Kernel, function: str) -> Manifest:
    desc = kernel.routine.desc
    return {
        "name": kernel.name,
        "function": function,
        "labels": list(kernel.labels),
        "problem": str(desc),
        "key": desc.key,
        "descriptor": desc.serialize().decode(),
        "knobs": kernel.routine.artifact.knobs,
        "origin": "tuned" if kernel.routine.tuned else "default",
        "scratchpad_bytes": kernel.scratchpad_bytes,
        "args": [_argument(argument, function) for argument in kernel.arguments],
    }


def _argument(argument: Argument, function: str) -> Manifest:
    layout = argument.layout
    return {
        "name": argument.name,
        "direction": "output" if argument.is_output else "input",
        "dims": layout.dims,
        "dtype": layout.dtype,
        "layout": layout.tag,
        "bytes": argument.nbytes,
        "strides": layout.strides,
        "padded_dims": layout.padded_dims,
        "offset": layout.offset,
        "stamp_bytes": len(argument.stamp),
        **({"in_place": argument.twin} if argument.twin else {}),
        **{way: f"{function}_{argument.name}_{way}" for way in argument.conversions},
    }


def write(manifest: Manifest, folder: Path) -> None:
    """Put it beside the library's files, with their checksums."""
    files = {own: checksum((folder / own).read_bytes()) for own in Files.of(manifest["name"])}
    (folder / FILE).write_text(json.dumps({**manifest, "files": files}, indent=2) + "\n")


def read_file(path: Path) -> bytes:
    try:
        if path.exists() and not path.is_file():  # Reading a pipe would wait for ever.
            raise InvalidArgument(f"cannot read {path}: it is not a regular file")
        return path.read_bytes()
    except OSError as error:
        raise InvalidArgument(f"cannot read {path}: {error.strerror}") from None


def read(folder: Path) -> Manifest:
    """A manifest of any version. Only its `name`, and the type of its `files`, have been checked."""
    path = folder / FILE
    content = read_file(path)
    try:
        manifest = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InvalidArgument(f"{path} is not valid JSON: {error}") from None
    if not isinstance(manifest, dict) or manifest.get("generator") != GENERATOR:
        raise InvalidArgument(f"{path} is not the manifest of a tvmdnn export")
    if not is_identifier(manifest.get("name")) or not isinstance(manifest.get("files"), dict):
        raise InvalidArgument(f"{path} is damaged: it does not name a library and its files")
    return manifest
