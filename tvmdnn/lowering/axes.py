"""The loops of a stage."""

from collections.abc import Collection, Sequence
from typing import Any

import attrs
from tvm import ir, tirx

from tvmdnn.descriptors.tags import LETTERS
from tvmdnn.schedules.index import Expr, int64


@attrs.frozen
class Axis:
    """Axes whose names are equal cannot be told apart in tuning records, and are one to `Passes`."""

    iterator: Any

    @staticmethod
    def named(name: str, extent: int, summed: bool = False) -> Axis:
        kind = tirx.IterVar.CommReduce if summed else tirx.IterVar.DataPar
        return Axis(tirx.IterVar(ir.Range(int64(0), int64(extent)), tirx.Var(name, "int64"), kind))

    @property
    def var(self) -> Expr:
        return self.iterator.var

    @property
    def extent(self) -> int:
        return int(self.iterator.dom.extent)


def axes_of(dims: Sequence[int], names: Sequence[str] = LETTERS, summed: bool = False) -> list[Axis]:
    return [Axis.named(name, extent, summed) for name, extent in zip(names, dims, strict=False)]


def variables(axes: Sequence[Axis]) -> list[Expr]:
    return [own.var for own in axes]


def named_dims(dims: Collection[int]) -> dict[str, int]:
    """Some dims, by the names that a `Box` gives their axes."""
    return {LETTERS[dim]: dim for dim in dims}


@attrs.frozen
class Box:
    """Loops over a tensor's elements: the axes of the result, the summed ones, and the index of both."""

    axes: list[Axis]
    summed: list[Axis]
    index: list[Expr]

    @staticmethod
    def of(dims: Sequence[int], summed: Collection[int] = ()) -> Box:
        each = [Axis.named(LETTERS[dim], size, dim in summed) for dim, size in enumerate(dims)]
        return Box(
            [own for dim, own in enumerate(each) if dim not in summed],
            [own for dim, own in enumerate(each) if dim in summed],
            variables(each),
        )

    def grouped(self, dim: int, groups: int, summed: bool = False) -> tuple[Box, Expr, Expr]:
        """The same with a dim cut into groups, and the variables of the group and of the member.

        The groups' axis keeps the dim's name. `summed` says whether the members' axis is.
        """
        place = next(n for n, own in enumerate(self.axes) if own.var.same_as(self.index[dim]))
        group = Axis.named(LETTERS[dim], groups)
        member = Axis.named("member", self.axes[place].extent // max(groups, 1), summed)
        box = Box(
            [*self.axes[:place], group, *[member] * (not summed), *self.axes[place + 1 :]],
            [*[member] * summed, *self.summed],
            replaced(self.index, {dim: group.var * member.extent + member.var}),
        )
        return box, group.var, member.var


def replaced(index: Sequence[Expr], places: dict[int, Expr]) -> list[Expr]:
    return [places.get(dim, own) for dim, own in enumerate(index)]
