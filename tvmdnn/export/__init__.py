"""C libraries that need neither TVM nor Python. Importing this package loads nothing heavy."""

import os
from collections.abc import Iterable
from pathlib import Path

from tvmdnn.descriptors import Primitive

__all__ = ["export"]


def export(
    descriptors: Primitive | Iterable[Primitive],
    directory: str | os.PathLike[str],
    name: str | None = None,
    *,
    target: str | None = None,
    threads: int | None = None,
) -> Path:
    """Write `N.h`, `libN.so`, `libN.a` and `manifest.json` into `directory`, and return it.

    `N` is `name`, or else the folder's name made into a C identifier. Each distinct descriptor becomes a
    kernel, with the best knobs on record. A failure leaves an earlier export in the folder whole.
    """
    from tvmdnn.export.writer import write
    from tvmdnn.runtime.target import Target

    return write(descriptors, directory, name, Target.of(target, threads))
