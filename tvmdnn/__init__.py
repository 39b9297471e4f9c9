"""A compiler for oneDNN's primitives, on Apache TVM."""

import importlib
from typing import TYPE_CHECKING, Any

from tvmdnn import descriptors
from tvmdnn.descriptors import *  # noqa: F403
from tvmdnn.errors import Error, InvalidArgument, Unsupported
from tvmdnn.export import export
from tvmdnn.formats import load, parse

if TYPE_CHECKING:
    from tvmdnn.compiler import compile
    from tvmdnn.runtime.kernel import Kernel
    from tvmdnn.runtime.memory import Memory
    from tvmdnn.tuning.session import tune

# These bring in NumPy and TVM, which reading descriptors and `tvmdnn --help` do without.
_LAZY = {
    "compile": "compiler",
    "Kernel": "runtime.kernel",
    "Memory": "runtime.memory",
    "tune": "tuning.session",
}

__all__ = [
    "Error",
    "InvalidArgument",
    "Kernel",
    "Memory",
    "Unsupported",
    "compile",
    "export",
    "load",
    "parse",
    "tune",
]
__all__ += descriptors.__all__


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'tvmdnn' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"tvmdnn.{_LAZY[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted(__all__)
