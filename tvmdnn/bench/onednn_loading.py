"""Loading conda-forge's oneDNN beside a libstdc++ older than GCC 14's.

That build brings its own libstdc++, but NumPy has loaded the system's by then, and a process cannot use
two. The build needs one function of the newer library, which only ends the program after an exception
that must not be thrown. So a copy of oneDNN in memory asks for an older function that ends it too.
"""

import ctypes
import os
import struct
from pathlib import Path

_NEW_FUNCTION, _NEW_VERSION = "__cxa_call_terminate", "CXXABI_1.3.15"
_OLD_FUNCTION, _OLD_VERSION = "__cxa_pure_virtual", "CXXABI_1.3"
#: The ELF hashes of the two versions, which the loader compares as well as their names.
_NEW_HASH, _OLD_HASH = 0x0AFD17F5, 0x056BAFD3
_OPENMP_RUNTIMES = ("libgomp.so.1", "libomp.so", "libiomp5.so")


def load(path: str) -> ctypes.CDLL:
    """Raises `OSError` if the library cannot be loaded."""
    try:
        return ctypes.CDLL(path)
    except OSError as error:
        if _NEW_VERSION not in str(error) or not Path(path).is_file():
            raise
    file = Path(path).resolve()
    image = file.read_bytes()
    for name in _OPENMP_RUNTIMES:  # The copy has no directory in which to find the one beside it.
        if _table_entry(name) in image and file.with_name(name).exists():
            ctypes.CDLL(str(file.with_name(name)))
    # The tables come before the code and the data, so the first match is the right one.
    for new, old in ((_NEW_FUNCTION, _OLD_FUNCTION), (_NEW_VERSION, _OLD_VERSION)):
        image = image.replace(_table_entry(new), _table_entry(old.ljust(len(new), "\0")), 1)
    image = image.replace(struct.pack("=IH", _NEW_HASH, 0), struct.pack("=IH", _OLD_HASH, 0), 1)
    # It stays open: the loader remembers the path, and would take another file there for this one.
    copy = Path(f"/proc/self/fd/{os.memfd_create(file.name)}")
    copy.write_bytes(image)
    try:
        return ctypes.CDLL(str(copy))
    except OSError as error:
        raise OSError(f"{error}; try LD_PRELOAD={file.with_name('libstdc++.so.6')}") from None


def _table_entry(name: str) -> bytes:
    return f"\0{name}\0".encode()
