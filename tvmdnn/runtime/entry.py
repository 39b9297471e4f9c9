"""A loaded entry function: it runs on arguments that already have its layouts, and refuses any others."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from tvmdnn.codegen.abi import Parameter, Signature
from tvmdnn.codegen.artifact import Artifact
from tvmdnn.descriptors import MemoryDesc, Primitive
from tvmdnn.runtime import native
from tvmdnn.runtime.arrays import address, aligned_bytes, array_type, is_plain

#: (size, address, buffer) of the scratchpads that no call is using. All kernels share them.
_spare_scratchpads: list[tuple[int, int, Any]] = []


class Entry:
    def __init__(self, desc: Primitive, artifact: Artifact) -> None:
        self._module = native.load(artifact.code)
        self._run, pool = native.native().run, native.native().pool
        self._scratchpad_bytes = artifact.scratchpad_bytes
        self._checked = np.zeros(Signature.PARAMETERS + Parameter.WORDS * len(artifact.arguments), np.int64)
        self._checked[: Signature.PARAMETERS] = self._module["entry"](), pool
        parameters = self._checked[Signature.PARAMETERS :].reshape(-1, Parameter.WORDS)
        for words, own in zip(parameters, artifact.arguments.values(), strict=True):
            _describe(words, own)
        self._trusting = self._checked.copy()
        names, layouts = list(artifact.arguments), artifact.arguments
        for name in desc.outputs:
            twins = [
                own
                for own, output in desc.in_place
                if output == name and own in layouts and same_layout(layouts[own], layouts[name])
            ]
            parameters[names.index(name), [Parameter.WRITTEN, Parameter.EXCLUSIVE]] = 1
            parameters[names.index(name), Parameter.TWIN] = names.index(twins[0]) if twins else -1
        #: Each takes every argument as its first element's address or `-id(ndarray)`. It gives 0 if it ran.
        self.run = self._caller(address(self._checked))
        self.run_overlapping = self._caller(address(self._trusting))

    def _caller(self, signature: int) -> Any:
        if not self._scratchpad_bytes:
            return functools.partial(self._run, signature, 0)
        return functools.partial(_run_with_scratchpad, self._run, signature, self._scratchpad_bytes)


def _run_with_scratchpad(run: Any, signature: int, nbytes: int, *arguments: Any) -> Any:
    try:
        scratchpad = _spare_scratchpads.pop()
    except IndexError:
        scratchpad = (0, 0, None)
    if scratchpad[0] < nbytes:
        buffer = aligned_bytes(nbytes, "the scratchpad")
        scratchpad = nbytes, address(buffer), buffer
    try:
        return run(signature, scratchpad[1], *arguments)
    finally:
        _spare_scratchpads.append(scratchpad)


def _describe(words: Any, desc: MemoryDesc) -> None:
    dtype = array_type(desc)
    words[Parameter.DTYPE] = id(dtype) if is_plain(desc) else 0  # NumPy keeps one object for each type.
    words[Parameter.RANK] = desc.rank
    words[Parameter.ELEMENT] = dtype.itemsize
    words[Parameter.OFFSET] = desc.offset * dtype.itemsize
    words[Parameter.SPAN] = desc.nbytes - desc.offset * dtype.itemsize
    words[Parameter.DIMS : Parameter.DIMS + 2 * desc.rank] = [
        n
        for size, stride in zip(desc.dims, desc.strides, strict=True)
        for n in (size, stride * dtype.itemsize)
    ]


def same_layout(a: MemoryDesc, b: MemoryDesc) -> bool:
    """Whether the elements lie alike, counting from the first."""
    return a is b or _placement(a) == _placement(b)


def _placement(desc: MemoryDesc) -> Sequence[object]:
    return desc.dims, desc.dtype, desc.tag, desc.strides, desc.padded_dims
