"""A contraction stage, and the ways in which it can be laid over vector lanes."""

from __future__ import annotations

import math
from functools import cached_property

import attrs

from tvmdnn.schedules.access import Access, Limit, merge_axes
from tvmdnn.schedules.formula import Formula, Reader, Reducer, reduction_of
from tvmdnn.schedules.index import Expr, Index, Variable
from tvmdnn.schedules.isa import Isa
from tvmdnn.schedules.nest import Nest
from tvmdnn.schedules.stages import COORDINATES, Packing, Stage
from tvmdnn.schedules.tile import Tiling, within


class Contraction:
    def __init__(self, stage: Stage, isa: Isa) -> None:
        self.isa = isa
        reader = Reader(stage)
        nest = Nest.of(stage, reader)
        total: Expr = reduction_of(stage)
        self.reducer = Reducer(total.combiner)
        depth = reader.axes(total.axis)
        self.in_order = stage.in_order
        #: What is summed, as a formula of the operands, and then what is stored with each term.
        self.term = Formula.of(*total.source, *(value for _, value in stage.term_stores))
        #: How many operands are read. The others are written.
        self.reads = len(self.term.leaves)
        self._elements = [
            reader.element(own) for own in (*self.term.leaves, *(own for own, _ in stage.term_stores))
        ]
        #: Which operands have their layout left open.
        self.open = [view.digits is None for view, _ in self._elements]
        operands = [Access.of(*element) for element in self._elements]
        placed = [own for own, is_open in zip(operands, self.open, strict=True) if not is_open]

        unplaced = {axis for own in operands if own not in placed for axis in own.variables}
        axes, self._merged = merge_axes(
            [own for own in nest.axes if own not in unplaced], [*nest.accesses, *placed]
        )
        #: The epilogue, and the axes that index the result.
        self.nest = nest.rewritten([*axes, *(own for own in nest.axes if own in unplaced)], self._merged)
        #: The operands; open ones as if they were row-major.
        self.operands = [own.substitute(self._merged) for own in operands]
        self.limits: list[Limit] = [limit for own in self.operands for limit in own.limits]
        if placed and not self.limits and not self.in_order:
            depth.sort(key=lambda own: -placed[0].distance(own))
        #: The summed axes, outermost loop first.
        self.depth = depth

    @cached_property
    def steps(self) -> int:
        """The number of terms in one sum."""
        return math.prod(own.extent for own in self.depth)

    @property
    def is_multiply_add(self) -> bool:
        return self.term.is_product and self.reducer.is_sum and self.reads == len(self.operands)

    @cached_property
    def row_axes(self) -> list[Variable]:
        """The axes that a tile may extend along: those whose borders move with no other axis."""
        axes = set(self.nest.axes)

        def moves_alone(own: Variable, index: Index) -> bool:
            return own not in index.variables or (axes & index.variables == {own} and bool(index.stride(own)))

        return [own for own in self.nest.axes if all(moves_alone(own, index) for index, _ in self.limits)]

    @cached_property
    def vector_axes(self) -> list[Variable]:
        guarded = {
            own for access in self.nest.accesses for index, _ in access.limits for own in index.variables
        }
        return [own for own in self.row_axes if own not in guarded]

    def has_fixed_masks(self, along: Variable, columns: int) -> bool:
        """Whether every tile that meets a border along the lanes gets code, and so masks, of its own."""
        safe = within(along, self.limits)
        shared = (own for own in Tiling.of(along, columns, limits=self.limits).segments if own.count > 1)
        return all(
            safe.start <= own.start and own.start + own.size * own.count <= safe.stop for own in shared
        )

    def streamed(self, along: Variable) -> int:
        """Which operand supplies the vectors: its panel is what a column of tiles shares."""
        places = [place for place, own in enumerate(self.operands[: self.reads]) if own.buffer != COORDINATES]
        # Of several that could, the one with the most axes: statistics and weights of taps are small.
        sizes = [0 if self.is_multiply_add else len(own.variables) for own in self.operands]
        return max(places, key=lambda place: (along in self.operands[place].variables, sizes[place], place))

    def is_lanewise(self, along: Variable) -> bool:
        """Whether no operand is broadcast across the lanes, as in a depthwise convolution."""
        return all(along in own.variables for own in self.operands if own.buffer != COORDINATES)

    def feeds(self, along: Variable) -> list[str]:
        """How the streamed operand can reach the lanes.

        `direct` loads it where it lies. `pack` copies each panel into the scratchpad first. `dot` puts
        the summed axis in the lanes instead, and adds the lanes up at the end.
        """
        streamed = self.operands[self.streamed(along)]
        windowed = any(along in index.variables for index, _ in self.limits)
        packs = along in streamed.variables and not windowed and not self.open[self.streamed(along)]
        packs = (
            packs
            and streamed.dtype == "float32"
            and not any(any(index.derived()) for index, _ in self.limits)
        )
        dots = (
            self.depth
            and not self.in_order
            and not any(index.variables & {along, self.depth[-1]} for index, _ in self.limits)
            and all(
                is_open or self.depth[-1] not in own.variables or own.is_contiguous(self.depth[-1])
                for own, is_open in zip(self.operands, self.open, strict=True)
            )
        )
        return ["direct", *["pack"] * packs, *["dot"] * bool(dots)]

    def packings(self, along: Variable, columns: int) -> dict[str, Packing]:
        """Open operands lie in the order in which they are read: panel by panel, then down the sum."""
        packings = {}
        for (view, index), is_open in zip(self._elements, self.open, strict=True):
            ranks = [
                max(
                    (
                        self.depth.index(own) + 2 if own in self.depth else own is along
                        for own in place.variables
                    ),
                    default=0,
                )
                for place in index
            ]
            blocks = tuple(
                (dim, columns) for dim, place in enumerate(index) if along in place.variables and columns > 1
            )
            if is_open:
                packings[view.buffer] = Packing(
                    tuple(sorted(range(len(index)), key=ranks.__getitem__)), blocks
                )
        return packings

    def laid_out(self, packings: dict[str, Packing]) -> list[Access]:
        return [
            Access.of(view, index, packings.get(view.buffer)).substitute(self._merged)
            for view, index in self._elements
        ]


@attrs.frozen
class Roles:
    """The axes of the result that lie outside a tile, by which operands they index. Outermost first."""

    #: The streamed operand and another.
    batch: list[Variable]
    #: Not the streamed operand.
    rows: list[Variable]
    #: The streamed operand alone.
    columns: list[Variable]

    @staticmethod
    def of(problem: Contraction, rows: Variable, along: Variable) -> Roles:
        roles = Roles([], [], [])
        streamed = problem.operands[problem.streamed(along)]
        shared = {axis for own in problem.operands if own is not streamed for axis in own.variables}
        for own in sorted(problem.nest.axes, key=lambda own: -problem.nest.targets[0].distance(own)):
            if own not in (rows, along):
                (
                    roles.rows
                    if own not in streamed.variables
                    else roles.batch
                    if own in shared
                    else roles.columns
                ).append(own)
        return roles
