"""The folder that an export goes to: replacing all of its files or none, and sparing everyone else's."""

import contextlib
import fcntl
import itertools
import os
import shutil
import signal
import tempfile
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

from tvmdnn.errors import InvalidArgument
from tvmdnn.export import manifest
from tvmdnn.export.manifest import Files
from tvmdnn.export.names import library_name

_ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


def check_destination(directory: str | os.PathLike[str], name: str | None = None) -> None:
    """Raise `InvalidArgument` if this export could not be written there. It changes nothing."""
    if not isinstance(directory, str | os.PathLike) or not os.fspath(directory) or "\0" in str(directory):
        raise InvalidArgument(f"the directory must be a path, not {directory!r}")
    folder, name = Path(directory), library_name(directory, name)
    with _reporting(folder):
        nearest = next(own for own in (folder, *folder.parents) if os.path.lexists(own))
        if not nearest.is_dir():
            raise InvalidArgument(f"cannot export to {folder}: {nearest} is not a folder")
        if not os.access(nearest, os.W_OK | os.X_OK):
            raise InvalidArgument(f"cannot export to {folder}: {nearest} is not writable")
        earlier = _earlier_files(folder)
        for own in Files.of(name):
            if os.path.lexists(folder / own) and (own not in earlier or (folder / own).is_dir()):
                raise InvalidArgument(
                    f"{folder / own} is in the way, and no export wrote it; "
                    "move it, or choose another folder or name"
                )


@contextlib.contextmanager
def staging(folder: Path, name: str) -> Iterator[Path]:
    """An empty folder in which to build the export, which is published if the block succeeds."""
    missing = list(itertools.takewhile(lambda own: not os.path.lexists(own), (folder, *folder.parents)))
    try:
        with _reporting(folder):
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".tvmdnn-", dir=folder) as built:
                yield Path(built)
                with _locked(folder), _signals_held():
                    _publish(Path(built), folder, name)
                    shutil.rmtree(built)  # A signal that was held may end the process at once.
    except BaseException:
        for own in missing:
            with contextlib.suppress(OSError):
                own.rmdir()
        raise


def _earlier_files(folder: Path) -> dict[str, object]:
    """The previous export's files, with their checksums. Its manifest can claim no other kind of name."""
    if not os.path.lexists(folder / manifest.FILE):
        return {}
    try:
        earlier = manifest.read(folder)
    except InvalidArgument as error:
        raise InvalidArgument(f"{error}; move it and its files, or choose another folder") from None
    return {own: earlier["files"][own] for own in Files.of(earlier["name"]) if own in earlier["files"]}


def _publish(built: Path, folder: Path, name: str) -> None:
    check_destination(folder, name)  # Compiling took a while.
    earlier, files = _earlier_files(folder), Files.of(name)
    _replace_all(built, folder, [*files, manifest.FILE])
    for own, checksum in earlier.items():
        with contextlib.suppress(OSError, InvalidArgument):
            if own not in files and manifest.checksum(manifest.read_file(folder / own)) == checksum:
                (folder / own).unlink()


def _replace_all(built: Path, folder: Path, files: Sequence[str]) -> None:
    backups = built / "previous"
    backups.mkdir()
    for own in files:
        with (built / own).open("rb") as file:
            os.fsync(file.fileno())
        if os.path.lexists(folder / own):
            shutil.copy2(folder / own, backups / own, follow_symlinks=False)
    try:
        for own in files:
            (built / own).replace(folder / own)
    except BaseException:
        for own in (own for own in files if not (built / own).exists()):
            if os.path.lexists(backups / own):
                (backups / own).replace(folder / own)
            else:
                (folder / own).unlink()
        raise


@contextlib.contextmanager
def _reporting(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InvalidArgument(f"cannot export to {folder}: {error.strerror or error}") from None


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Two exports to one folder publish in turn, where the file system has locks."""
    handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        with contextlib.suppress(OSError):
            fcntl.flock(handle, fcntl.LOCK_EX)
        yield
    finally:
        os.close(handle)


@contextlib.contextmanager
def _signals_held() -> Iterator[None]:
    """Deliver them afterwards. A mask would not do: it covers one thread, and any may take the signal."""
    arrived: list[int] = []
    may_handle = threading.current_thread() is threading.main_thread()
    previous = {
        number: signal.signal(number, lambda number, _: arrived.append(number))
        for number in _ENDING_SIGNALS
        if may_handle and signal.getsignal(number) is not None
    }
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
        for own in arrived:
            signal.raise_signal(own)
