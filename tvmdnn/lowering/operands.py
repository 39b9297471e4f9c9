"""A primitive's arguments as tensors that formulas index logically, and the stages that are made of them."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
from tvm import ir, te, tirx

from tvmdnn.descriptors import MemoryDesc
from tvmdnn.descriptors.tags import LETTERS
from tvmdnn.schedules.index import Expr, ceil_div, int64
from tvmdnn.schedules.isa import LINE
from tvmdnn.schedules.stages import SCRATCHPAD, Stage, View

#: The types that kernels read, and how they are stored.
STORAGE = {"f32": "float32", "s8": "int8", "u8": "uint8", "boolean": "uint8"}


@attrs.frozen
class Axis:
    """A loop of a stage. Axes whose names are equal cannot be told apart in tuning records."""

    iterator: Any

    @staticmethod
    def named(name: str, extent: int, summed: bool = False) -> Axis:
        kind = tirx.IterVar.CommReduce if summed else tirx.IterVar.DataPar
        return Axis(tirx.IterVar(ir.Range(int64(0), int64(extent)), tirx.Var(name, "int64"), kind))

    @property
    def var(self) -> Expr:
        return self.iterator.var


def axes_of(dims: Sequence[int], names: Sequence[str] = LETTERS, summed: bool = False) -> list[Axis]:
    return [Axis.named(name, extent, summed) for name, extent in zip(names, dims, strict=False)]


def variables(axes: Sequence[Axis]) -> list[Expr]:
    return [own.var for own in axes]


def total(term: Expr, axes: Sequence[Axis]) -> Expr:
    """The sum of `term` over the axes. An empty sum is 0."""
    if not math.prod(int(own.iterator.dom.extent) for own in axes):
        return real(0)
    return te.sum(term, axis=[own.iterator for own in axes])


def real(value: float) -> Expr:
    return tirx.FloatImm("float32", value)


class Operands:
    def __init__(self, descs: Mapping[str, MemoryDesc]) -> None:
        """An argument whose layout is `any` is left to the template."""
        self.descs: dict[str, MemoryDesc] = {}
        self.temporary_bytes = 0
        self._views: dict[str, View] = {}
        self._tensors: dict[str, Any] = {}
        for name, desc in descs.items():
            self._add(name, desc, name, desc.offset)

    def temporary(self, name: str, desc: MemoryDesc) -> str:
        """Make room in the scratchpad for an f32 tensor that passes between stages. Returns its name."""
        self._add(name, desc, SCRATCHPAD, self.temporary_bytes // 4)
        self.temporary_bytes += ceil_div(desc.nbytes, LINE) * LINE
        return name

    def _add(self, name: str, desc: MemoryDesc, buffer: str, offset: int) -> None:
        self.descs[name] = desc
        self._views[name] = View(
            buffer, desc.dims, STORAGE[desc.dtype], None if desc.is_any else desc.digits, offset
        )
        self._tensors[name] = te.placeholder([int64(size) for size in desc.dims], STORAGE[desc.dtype], name)

    def __contains__(self, name: str) -> bool:
        return name in self.descs

    def element(self, name: str, index: Sequence[Expr]) -> Expr:
        return self._tensors[name](*index)

    def broadcast(self, name: str, index: Sequence[Expr]) -> Expr:
        """The value at `index` of a tensor whose dims of 1 stand for any size."""
        dims = self.descs[name].dims
        own = self.element(
            name, [int64(0) if size == 1 else place for size, place in zip(dims, index, strict=True)]
        )
        return own.astype("float32")

    def stage(self, axes: Sequence[Axis], *stores: tuple[Expr, Expr]) -> Stage:
        return Stage(tuple(own.iterator for own in axes), stores, self._views)


def zero_padding(name: str, desc: MemoryDesc) -> list[Stage]:
    """Stages that clear what a layout holds beyond its dims."""
    if not desc.size:
        return []
    whole = MemoryDesc(desc.padded_dims, desc.dtype, desc.tag, strides=desc.strides, offset=desc.offset)
    operands, stages = Operands({name: whole}), []
    for dim, (size, padded) in enumerate(zip(desc.dims, desc.padded_dims, strict=True)):
        if size < padded:
            axes = axes_of([*desc.dims[:dim], padded - size, *desc.padded_dims[dim + 1 :]])
            index = [own.var + size if place == dim else own.var for place, own in enumerate(axes)]
            stages.append(operands.stage(axes, (operands.element(name, index), real(0))))
    return stages
