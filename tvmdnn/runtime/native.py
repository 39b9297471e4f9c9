"""Loading object code into this process, and the one thread pool that all of its kernels share."""

import atexit
import ctypes
import functools
import os
import threading
from collections.abc import Callable
from typing import Any

import attrs
import tvm_ffi_orcjit

from tvmdnn.codegen.abi import ALIGNMENT, POOL_WORDS, Pool
from tvmdnn.codegen.artifact import Artifact
from tvmdnn.runtime.cache import cached
from tvmdnn.runtime.target import host_isa, usable_cores

#: A fork waits for it, so that no child inherits a half-finished load.
_LOCK = threading.RLock()
os.register_at_fork(before=_LOCK.acquire, after_in_parent=_LOCK.release, after_in_child=_LOCK.release)


@attrs.frozen
class Native:
    """The functions of `codegen.dispatch`."""

    run: Callable[..., int]
    alignment_gap: Callable[..., int]
    pool: int


@functools.cache
def _session() -> Any:
    # Kernels are plain C functions, which need none of the C++ runtime that the default session sets up.
    return tvm_ffi_orcjit.ExecutionSession(orc_rt=None)


def load(code: bytes, forever: bool = False) -> Any:
    """A module whose code lives as long as it does."""
    with _LOCK:
        return _session().load_module(code, keep_module_alive=forever)


def native() -> Native:
    with _LOCK:
        return _start()


@functools.cache
def _start() -> Native:
    def build() -> Artifact:
        from tvmdnn.codegen import dispatch

        return Artifact(dispatch.object_code(host_isa()))

    module = load(cached(["dispatch", host_isa().name], build).code, forever=True)
    # Never freed: a daemon thread may still be inside a kernel when the interpreter ends.
    allocate = ctypes.CDLL(None).aligned_alloc
    allocate.restype, allocate.argtypes = ctypes.c_void_p, (ctypes.c_size_t, ctypes.c_size_t)
    pool = allocate(2 * ALIGNMENT, 8 * POOL_WORDS)

    def reset() -> None:
        ctypes.memset(pool, 0, 8 * POOL_WORDS)
        ctypes.c_int64.from_address(pool + 8 * Pool.LIMIT).value = usable_cores()

    reset()
    os.register_at_fork(after_in_child=reset)
    atexit.register(module["stop"], pool)
    return Native(module["run"], module["alignment_gap"], pool)
