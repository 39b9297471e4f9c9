"""A primitive's arguments as tensors that formulas index logically, and the stages that are made of them."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs
from tvm import te, tirx

from tvmdnn.descriptors import MemoryDesc
from tvmdnn.lowering.axes import Axis, Box, replaced
from tvmdnn.schedules.index import Expr, ceil_div, int64
from tvmdnn.schedules.isa import LINE
from tvmdnn.schedules.stages import COORDINATES, SCRATCHPAD, Stage, View

#: The types that kernels read, and how they are stored.
STORAGE = {"f32": "float32", "s32": "int32", "s8": "int8", "u8": "uint8", "boolean": "uint8"}

#: An element, and the value to put there.
Store = tuple[Expr, Expr]


def real(value: float) -> Expr:
    return tirx.FloatImm("float32", value)


class Operands:
    def __init__(self, descs: Mapping[str, MemoryDesc]) -> None:
        """An argument whose layout is `any` is left to the template."""
        self.descs: dict[str, MemoryDesc] = {}
        #: The stages that fill the tables. They run before all others.
        self.preparation: list[Stage] = []
        self._temporaries: list[int] = []
        self._views: dict[str, View] = {}
        self._tensors: dict[str, Any] = {}
        for name, desc in descs.items():
            self._add(name, desc, name, desc.offset)

    @property
    def temporary_bytes(self) -> int:
        return sum(self._temporaries)

    def temporary(self, desc: MemoryDesc, private: bool = False) -> str:
        """Name an f32 tensor that passes between stages. `Passes` find the room for a private one."""
        name = self._add(f"temporary_{len(self._views)}", desc, SCRATCHPAD, self.temporary_bytes // 4)
        self._temporaries.append(0 if private else ceil_div(desc.nbytes, LINE) * LINE)
        return name

    def table(self, dims: Sequence[int], entry: Callable[..., Expr]) -> str:
        """Name a small tensor whose entries follow from their index."""
        name, box = self.temporary(MemoryDesc(dims)), Box.of(dims)
        self.preparation.append(self.stage(box.axes, self.store(name, box.index, entry(*box.index))))
        return name

    def standing_in(self, others: Mapping[str, str]) -> Operands:
        """These operands, with other tensors under some of the names."""
        renamed = copy.copy(self)
        renamed.descs = self.descs | {name: self.descs[other] for name, other in others.items()}
        renamed._tensors = self._tensors | {name: self._tensors[other] for name, other in others.items()}
        return renamed

    def _add(self, name: str, desc: MemoryDesc, buffer: str, offset: int) -> str:
        self.descs[name] = desc
        self._views[name] = View(
            buffer, desc.dims, STORAGE[desc.dtype], None if desc.is_any else desc.digits, offset
        )
        self._tensors[name] = te.placeholder([int64(size) for size in desc.dims], STORAGE[desc.dtype], name)
        return name

    def __contains__(self, name: str) -> bool:
        return name in self.descs

    def element(self, name: str, index: Sequence[Expr]) -> Expr:
        """The value at `index`, as f32."""
        return self._tensors[name](*index).astype("float32")

    def broadcast(self, name: str, index: Sequence[Expr]) -> Expr:
        """The same for a tensor whose dims of 1 stand for any size."""
        return self.element(name, self.collapsed(name, index))

    def collapsed(self, name: str, index: Sequence[Expr]) -> list[Expr]:
        return replaced(index, {dim: int64(0) for dim, size in enumerate(self.descs[name].dims) if size == 1})

    def number(self, dims: Sequence[int], index: Sequence[Expr]) -> Expr:
        """The row-major number of a place in a box, as f32. Like a tensor, the box has nothing outside it."""
        return self.element(self._add(f"box_{len(self._views)}", MemoryDesc(dims), COORDINATES, 0), index)

    def coordinate(self, place: Expr) -> Expr:
        """An expression of the axes, as f32."""
        name = self._add(f"line_{len(self._views)}", MemoryDesc((2,)), COORDINATES, 0)
        self._views[name] = attrs.evolve(self._views[name], bounded=False)
        return self.element(name, [place])

    def within(self, dims: Sequence[int], index: Sequence[Expr], term: Expr) -> Expr:
        """A term that is left out unless the index lies in the box."""
        return tirx.call_pure_extern("float32", "within", term, self.number(dims, index))

    def store(self, name: str, index: Sequence[Expr], value: Expr) -> Store:
        return self._tensors[name](*index), value.astype(STORAGE[self.descs[name].dtype])

    def store_cell(self, name: str, index: Sequence[Expr], value: Expr) -> Store:
        """A store into a tensor whose dims of 1 are the summed ones."""
        return self.store(name, self.collapsed(name, index), value)

    def stage(self, axes: Sequence[Axis], *stores: Store, **options: Any) -> Stage:
        return Stage(tuple(own.iterator for own in axes), stores, self._views, **options)


def zero_padding(name: str, desc: MemoryDesc) -> list[Stage]:
    """Stages that clear what a layout holds beyond its dims."""
    if not desc.size:
        return []
    whole = MemoryDesc(desc.padded_dims, desc.dtype, desc.tag, strides=desc.strides, offset=desc.offset)
    operands, stages = Operands({name: whole}), []
    for dim, (size, padded) in enumerate(zip(desc.dims, desc.padded_dims, strict=True)):
        if size < padded:
            box = Box.of([*desc.dims[:dim], padded - size, *desc.padded_dims[dim + 1 :]])
            index = replaced(box.index, {dim: box.index[dim] + size})
            stages.append(operands.stage(box.axes, operands.store(name, index, real(0))))
    return stages
