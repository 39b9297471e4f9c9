"""A compiled primitive, and calling it with whatever arrays the caller has."""

from __future__ import annotations

import collections
import copy
import functools
import sys
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import attrs
import numpy as np

from tvmdnn.codegen.abi import ALIGNMENT
from tvmdnn.codegen.artifact import Artifact
from tvmdnn.descriptors import MemoryDesc, Primitive, Reorder
from tvmdnn.descriptors.matmul import Product
from tvmdnn.descriptors.support import require_support
from tvmdnn.descriptors.weighted import Weighted
from tvmdnn.errors import InvalidArgument
from tvmdnn.runtime import arrays as layouts
from tvmdnn.runtime.arguments import Buffer, check_argument, check_overlap, describe
from tvmdnn.runtime.arrays import as_numpy, is_torch
from tvmdnn.runtime.cache import cached
from tvmdnn.runtime.entry import Entry, same_layout
from tvmdnn.runtime.memory import Memory
from tvmdnn.runtime.native import native
from tvmdnn.runtime.target import Target
from tvmdnn.schedules.versions import Knobs

#: From this many elements on, a compiled reorder repays its compilation.
COMPILED_COPY = 1 << 15


def build(desc: Primitive, target: Target, knobs: Knobs | None = None) -> Kernel:
    """The kernel with these knobs, or with the default ones, from the cache if it is there."""
    require_support(desc)
    target.require_runs_here()

    def compile_now() -> Artifact:
        from tvmdnn.codegen.plan import Plan

        return Plan(desc, target.isa, target.threads).build(knobs)

    return Kernel(desc, target, cached([desc.key, target.isa.name, target.threads, knobs], compile_now))


class Kernel:
    """Call it with arrays by name. It returns its output, or a named tuple of several.

    It allocates the outputs that are not passed.
    """

    def __init__(self, desc: Primitive, target: Target, artifact: Artifact) -> None:
        self.desc, self.target, self.knobs = desc, target, artifact.knobs
        #: Where the knobs came from: `default`, or the file of the tuning record.
        self.origin = "default"
        self.scratchpad_bytes = artifact.scratchpad_bytes
        self._layouts, self._repacked = artifact.arguments, artifact.repacked
        self._entry = Entry(desc, artifact)
        self._bound: dict[str, Memory] = {}
        self._places = {name: place for place, name in enumerate(self._layouts)}
        self._preset: list[Any] = [None] * len(self._layouts)
        #: (name, place, what allocates it) of each output.
        self._outputs = [
            (name, self._places[name], _allocator(name, self._layouts[name], name in desc.updated))
            for name in desc.outputs
        ]
        self._results = _results_type(tuple(desc.outputs)) if len(desc.outputs) > 1 else None
        self._owner: str | None = (
            getattr(desc, "workspace_owner", None) if "workspace" in self._layouts else None
        )

    def __repr__(self) -> str:
        return f"<Kernel {self.desc} for {self.target.isa.name}, threads={self.target.threads}>"

    @property
    def inputs(self) -> Mapping[str, MemoryDesc]:
        """The layout of each input that a call needs. Bound ones are left out."""
        return MappingProxyType(
            {name: self._layouts[name] for name in self.desc.inputs if name in self._places}
        )

    @property
    def outputs(self) -> Mapping[str, MemoryDesc]:
        return MappingProxyType({name: self._layouts[name] for name in self.desc.outputs})

    def bind(self, **arrays: Any) -> Kernel:
        """A kernel that holds a snapshot of these inputs, packed as it reads them fastest."""
        self._check_names(arrays, self.inputs, "bind")
        self._check_workspace(arrays)
        values = {name: check_argument(name, own, self._layouts[name]) for name, own in arrays.items()}
        if "weights" in values and "weights" in self._repacked and isinstance(self.desc, Product | Weighted):
            return self._with_open_weights().bind(**self._bound, **values)
        bound = copy.copy(self)
        bound._bound = self._bound | {
            name: self._converted(own, self._layouts[name]) for name, own in values.items()
        }
        bound._places = {name: place for name, place in self._places.items() if name not in values}
        bound._preset = [
            bound._bound[name].address if name in bound._bound else None for name in self._layouts
        ]
        return bound

    def _with_open_weights(self) -> Kernel:
        """Nobody sees a snapshot's layout, so the packing that each call would do can be done once."""
        fields: dict[str, Any] = {
            name.removeprefix("diff_"): own
            for name, own in self._layouts.items()
            if name.endswith(("src", "dst"))
        }
        fields["weights"] = self._layouts["weights"].with_tag("any")
        desc = attrs.evolve(self.desc, **fields)
        try:
            kernel = build(desc, self.target, None if self.origin == "default" else self.knobs)
            kernel.origin = self.origin
        except InvalidArgument:  # The tuned knobs name an axis that only the stated layout has.
            kernel = build(desc, self.target)
        kernel.desc = self.desc
        return kernel

    def __deepcopy__(self, memo: object) -> Kernel:
        """A kernel never changes, so a copy of a model that holds one can share it."""
        return self

    def __call__(self, **arrays: Any) -> Any:
        arguments, places, from_torch = self._preset.copy(), self._places, False
        views = []  # The entry is given only their ids, which do not keep them alive.
        for name, value in arrays.items():
            if name not in places:
                self._check_names(arrays, places, "take")
            if type(value) is np.ndarray:
                arguments[places[name]] = -id(value)
            elif type(value) is Memory:
                if same_layout(value.desc, self._layouts[name]):
                    arguments[places[name]] = value.address
            else:
                views.append(as_numpy(name, value))
                arguments[places[name]] = -id(views[-1])
                from_torch = from_torch or is_torch(value)
        if self._owner:
            self._check_workspace(arrays)
        results = []
        for name, place, allocate in self._outputs:
            if name in arrays:
                result = arrays[name]
                if from_torch and is_torch(result):
                    _mark_written(name, result)
            else:
                result = arrays[name] = allocate()
                if type(result) is Memory:
                    arguments[place] = result.address
                else:
                    arguments[place] = -id(result)
                    result = sys.modules["torch"].from_numpy(result) if from_torch else result
            results.append(result)
        if self._entry.run(*arguments):
            self._run_converting(arrays)
        if not self._results:
            return results[0]
        if "workspace" in self.desc.outputs and type(arrays["workspace"]) is Memory:
            arrays["workspace"].owner = self._owner
        return self._results(*results)

    def _check_workspace(self, arrays: Mapping[str, Any]) -> None:
        """Only a Memory can say which kernel wrote it."""
        if "workspace" not in arrays:
            return
        workspace = arrays["workspace"]
        if type(workspace) is not Memory:
            raise InvalidArgument(f"workspace must be a tvmdnn.Memory, not a {type(workspace).__name__}")
        if "workspace" in self.desc.inputs and workspace.owner not in (None, self._owner):
            fault = "was written for another problem" if workspace.owner else "was never written"
            raise InvalidArgument(f"workspace {fault}; pass that of the forward_training call of {self.desc}")

    def _run_converting(self, arrays: dict[str, Any]) -> None:
        """Say what is wrong with the arguments or, if only their layouts are, go through copies."""
        if missing := [name for name in self._places if name not in arrays]:
            raise InvalidArgument(f"this {self.desc.kind} also needs {', '.join(missing)}")
        outputs = self.desc.outputs
        given = {
            name: check_argument(name, own, self._layouts[name], name in outputs)
            for name, own in arrays.items()
        }
        for name in outputs:
            check_overlap(given, name, self.desc.in_place)
        used: dict[str, Buffer] = dict(self._bound)
        for name, value in given.items():
            layout, own = self._layouts[name], describe(value, self._layouts[name].dtype)
            if own and same_layout(own, layout):
                used[name] = value
            else:
                is_read = name not in outputs or name in self.desc.updated
                used[name] = self._converted(value, layout) if is_read else Memory(layout)
        self._entry.run_overlapping(*(_address(used[name]) for name in self._layouts))
        for name in outputs:
            if used[name] is not given[name]:
                _copy(used[name], given[name], self._layouts[name].dtype, self.target)

    def _converted(self, value: Buffer, layout: MemoryDesc) -> Memory:
        memory = Memory(layout)
        _copy(value, memory, layout.dtype, self.target)
        return memory

    def _check_names(self, arrays: Mapping[str, Any], known: Mapping[str, Any], verb: str) -> None:
        for name in arrays:
            if name not in known:
                cause = (
                    "it is already bound" if name in self._bound else f"the choices are {', '.join(known)}"
                )
                raise InvalidArgument(f"this {self.desc.kind} cannot {verb} {name!r}: {cause}")


def _address(value: Buffer) -> int:
    return value.address if isinstance(value, Memory) else layouts.address(value)


def _mark_written(name: str, tensor: Any) -> None:
    if tensor.requires_grad or tensor.is_neg():
        raise InvalidArgument(f"{name} is written in place, so it must not require grad or be a negated view")
    sys.modules["torch"].autograd.graph.increment_version(tensor)


def _allocator(name: str, desc: MemoryDesc, must_be_passed: bool) -> Any:
    dtype, gap = layouts.array_type(desc), native().alignment_gap
    strides = tuple(stride * dtype.itemsize for stride in desc.strides)
    nbytes = desc.nbytes - desc.offset * dtype.itemsize

    def refuse() -> None:
        layouts.require_room(nbytes, name)
        raise InvalidArgument(f"{name} must be passed: the sum post-op reads its old values")

    def allocate() -> Any:
        raw = np.empty(nbytes + ALIGNMENT, np.uint8)
        return np.ndarray(desc.dims, dtype, raw, gap(id(raw)), strides)

    if must_be_passed or nbytes > layouts.MACHINE_BYTES:
        return refuse
    return allocate if layouts.is_plain(desc) and name != "workspace" else functools.partial(Memory, desc)


@functools.cache
def _results_type(names: tuple[str, ...]) -> Any:
    return collections.namedtuple("Outputs", names)


@functools.lru_cache(maxsize=64)
def _reorder(source: MemoryDesc, destination: MemoryDesc, target: Target) -> Kernel:
    return build(Reorder(src=source, dst=destination), target)


def _copy(source: Buffer, destination: Buffer, dtype: str, target: Target) -> None:
    ends = [describe(own, dtype) for own in (source, destination)]
    if (
        ends[0]
        and ends[1]
        and dtype == "f32"
        and ends[0].size >= COMPILED_COPY
        and not same_layout(ends[0], ends[1])
    ):
        _reorder(ends[0], ends[1], target)._entry.run_overlapping(_address(source), _address(destination))
    elif isinstance(destination, Memory):
        destination.write(source)
    else:
        destination[...] = np.asarray(source)
