"""oneDNN's shared library: finding it, calling it and freeing what it makes.

A process has one libstdc++, the first to be loaded. oneDNN may bring a newer one than the system's, which
NumPy loads. So this module imports no NumPy, and programs call `library` before they do.
"""

import ctypes
import ctypes.util
import os
import threading
import weakref
from functools import cache
from pathlib import Path

from tvmdnn.errors import Error, InvalidArgument

_HOW_TO_INSTALL = (
    "install it with `micromamba create -p DIR -c conda-forge 'onednn=3.13.4=omp*'` "
    "and set TVMDNN_ONEDNN=DIR/lib/libdnnl.so"
)
# The first is in no header: oneDNN exports it for benchdnn, and it takes tags that the enum lacks.
_REQUIRED_FUNCTIONS = ("dnnl_memory_desc_create_with_string_tag", "dnnl_post_ops_append_binary_v2")
_INVALID_ARGUMENTS, _UNIMPLEMENTED = 2, 3
_CPU = 1
#: The sequential, OpenMP and TBB runtimes, on which an execution has ended when its call returns.
_SYNCHRONOUS_RUNTIMES = (1, 2, 4)
#: Covers every enum that is looked up by name. The algorithms are scattered; internal ones start at 0x1000.
_ENUM_VALUES = (*range(0x1010), *range(0x1FFF0, 0x20000), *range(0x2FFF0, 0x30010))


class Declined(Error):
    """oneDNN calls the request invalid, does not implement it, or has no way to say it."""


class _Version(ctypes.Structure):
    _fields_ = (
        ("numbers", ctypes.c_int * 3),
        ("hash", ctypes.c_char_p),
        ("cpu_runtime", ctypes.c_uint),
    )


class Handle(ctypes.c_void_p):
    """An object of the library. One from `Library.create` is destroyed when the last reference goes."""


class Library:
    def __init__(self, path: str) -> None:
        try:
            self.functions = ctypes.CDLL(path)
        except OSError as error:
            raise InvalidArgument(
                f"cannot load oneDNN from {path} ({error}); {_remedy(path, error)}"
            ) from None
        if not all(hasattr(self.functions, name) for name in _REQUIRED_FUNCTIONS):
            raise InvalidArgument(f"{path} is not oneDNN, or is too old a release; {_HOW_TO_INSTALL}")
        self.functions.dnnl_version.restype = ctypes.POINTER(_Version)
        self.functions.dnnl_primitive_desc_query_md.restype = Handle
        self.functions.dnnl_memory_desc_get_size.restype = ctypes.c_size_t
        version = self.functions.dnnl_version().contents
        self.version = ".".join(map(str, version.numbers))
        self.is_synchronous = version.cpu_runtime in _SYNCHRONOUS_RUNTIMES
        self._enums: dict[str, dict[str, int]] = {}
        #: OpenMP keeps a thread count for each calling thread; `count` is the one last set.
        self.threads = _ThreadCount()
        self.engine = self.create("engine", "engine_create", _CPU, ctypes.c_size_t(0))

    def call(self, name: str, *arguments: object) -> None:
        """Call `dnnl_<name>`, which returns a status."""
        function = getattr(self.functions, f"dnnl_{name}", None)
        if function is None:
            raise Declined(f"oneDNN {self.version} has no dnnl_{name}")
        self.check(name, function(*arguments))

    def check(self, name: str, status: int) -> None:
        if status:
            kind = Declined if status in (_INVALID_ARGUMENTS, _UNIMPLEMENTED) else Error
            raise kind(f"oneDNN's dnnl_{name} failed: {self._spell('status', status)}")

    def create(self, kind: str, name: str, *arguments: object) -> Handle:
        """The object of type `dnnl_<kind>_t` that `dnnl_<name>` makes."""
        handle = Handle()
        self.call(name, ctypes.byref(handle), *arguments)
        destroy = getattr(self.functions, f"dnnl_{kind}_destroy")
        # At exit the library's own state may be gone first.
        weakref.finalize(handle, destroy, ctypes.c_void_p(handle.value)).atexit = False
        return handle

    def enum(self, kind: str, name: str) -> int:
        """The value that `dnnl_<kind>2str` spells as `name`."""
        if kind not in self._enums:
            self._enums[kind] = {self._spell(kind, value): value for value in _ENUM_VALUES}
        if name not in self._enums[kind]:
            raise Declined(f"oneDNN {self.version} has no {name}")
        return self._enums[kind][name]

    def set_threads(self, count: int) -> None:
        # A look-up through the library reaches the OpenMP runtime that it links, not another in the process.
        if hasattr(self.functions, "omp_set_num_threads"):
            self.functions.omp_set_num_threads(count)
        self.threads.count = count

    def _spell(self, kind: str, value: int) -> str:
        function = getattr(self.functions, f"dnnl_{kind}2str")
        function.restype = ctypes.c_char_p
        return str(function(value).decode())


def _remedy(path: str, error: OSError) -> str:
    if "libstdc++" in str(error) and (own := Path(path).with_name("libstdc++.so.6")).exists():
        return f"an older libstdc++ was loaded first, so start the program with LD_PRELOAD={own}"
    return _HOW_TO_INSTALL


class _ThreadCount(threading.local):
    count = 0


_find = cache(ctypes.util.find_library)
_load = cache(Library)


def library() -> Library:
    path = os.environ.get("TVMDNN_ONEDNN") or _find("dnnl")
    if not path:
        raise InvalidArgument(f"oneDNN was not found; {_HOW_TO_INSTALL}")
    return _load(path)
