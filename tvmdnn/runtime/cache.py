"""The object cache. Its files are disposable: checksummed, written atomically, private and bounded."""

import contextlib
import functools
import hashlib
import importlib.util
import json
import logging
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

import attrs
import platformdirs

from tvmdnn.codegen.artifact import Artifact
from tvmdnn.descriptors import MemoryDesc

MAX_BYTES = 512 * 2**20
#: The packages whose source decides what code a descriptor compiles to.
_COMPILER = ("codegen", "descriptors", "lowering", "schedules")

log = logging.getLogger("tvmdnn")


def cache_dir() -> Path:
    """Where records and objects are kept."""
    return Path(os.environ.get("TVMDNN_CACHE_DIR") or platformdirs.user_cache_dir("tvmdnn")).expanduser()


@functools.cache
def compiler_version() -> str:
    """Changes with tvmdnn's compiler and with TVM, neither of which it has to import."""
    digest = hashlib.sha256()
    for package in _COMPILER:
        spec = importlib.util.find_spec(f"tvmdnn.{package}")
        for path in sorted(Path(str(spec and spec.origin)).parent.rglob("*.py")):
            digest.update(path.read_bytes())
    tvm = importlib.util.find_spec("tvm")
    digest.update(Path(str(tvm and tvm.origin)).with_name("_version.py").read_bytes())
    return digest.hexdigest()


def cached(identity: object, build: Callable[[], Artifact]) -> Artifact:
    """The artifact stored under `identity`, which JSON can hold. A miss builds and stores it."""
    key = hashlib.sha256(json.dumps([compiler_version(), identity], sort_keys=True).encode()).hexdigest()
    path = cache_dir() / "objects" / f"{key}.bin"
    if artifact := _read(path):
        return artifact
    artifact = build()
    try:
        _write(path, artifact)
    except OSError as error:
        log.warning("cannot cache objects in %s: %s", path.parent, error.strerror)
    return artifact


def _checksum(path: Path, content: bytes) -> bytes:
    """It covers the name too, so a file copied over another is caught."""
    return hashlib.sha256(path.name.encode() + content).hexdigest().encode()


def _read(path: Path) -> Artifact | None:
    try:
        with path.open("rb") as file:
            owner = os.fstat(file.fileno()).st_uid
            checksum, _, content = file.read().partition(b"\n")
    except OSError:
        return None
    if owner != os.geteuid() or checksum != _checksum(path, content):
        fault = "is damaged" if owner == os.geteuid() else "belongs to another user"
        log.warning("the cached object %s %s; rebuilding it", path, fault)
        return None
    with contextlib.suppress(OSError):
        path.touch()
    header, _, code = content.partition(b"\n")
    fields = json.loads(header)
    arguments = {name: MemoryDesc(**own) for name, own in fields["arguments"].items()}
    return Artifact(code, arguments, fields["scratchpad_bytes"], fields["knobs"], tuple(fields["repacked"]))


def _write(path: Path, artifact: Artifact) -> None:
    content = (
        json.dumps(attrs.asdict(artifact, filter=lambda field, _: field.name != "code")).encode()
        + b"\n"
        + artifact.code
    )
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, suffix=".tmp", delete=False) as file:
        file.write(_checksum(path, content) + b"\n" + content)
    Path(file.name).replace(path)
    if path.name.startswith("0"):  # Listing the folder after one write in sixteen is enough.
        _evict(path.parent)


def _evict(folder: Path) -> None:
    """Drop the files used longest ago until the rest fit."""
    with contextlib.suppress(FileNotFoundError):  # Another process is doing the same.
        files = [(path.stat(), path) for path in folder.iterdir() if path.suffix in (".bin", ".tmp")]
        room = MAX_BYTES
        for status, path in sorted(files, key=lambda pair: -pair[0].st_mtime):
            room -= status.st_size
            if room < 0:
                path.unlink()
