"""One choice of the contraction template's knobs, and the geometry that follows from it."""

from __future__ import annotations

import math
from functools import cached_property

import attrs

from tvmdnn.schedules.contraction.problem import Contraction, Roles
from tvmdnn.schedules.index import ZERO, Index, Variable, ceil_div
from tvmdnn.schedules.stages import Packing
from tvmdnn.schedules.step import lanes_for
from tvmdnn.schedules.tile import Tiling


@attrs.frozen(eq=False, slots=False)
class Schedule:
    problem: Contraction
    #: The axes along which a register tile extends, and its size.
    row_axis: Variable
    vector_axis: Variable
    rows: int
    columns: int
    #: One of `Contraction.feeds`.
    feed: str
    #: Terms of the sum in one pass of the innermost loop.
    unroll: int = 1
    #: A task takes one of this many blocks of rows against this many panels of columns at a time.
    row_blocks: int = 1
    panels: int = 1
    #: The sum is cut into about this many slabs, so that a slab of a panel stays in cache.
    slabs: int = 1
    #: The slabs are dealt into this many parts, which different tasks may sum. A second step joins them.
    splits: int = 1
    #: What of the streamed operand to fetch early: `none`, the next `panel`, or what lies just `ahead`.
    prefetch: str = "none"
    #: Whether to fetch the lines of the epilogue's operands while summing.
    prefetch_result: int = 0
    tasks: int = 1

    @cached_property
    def roles(self) -> Roles:
        return Roles.of(self.problem, self.row_axis, self.vector_axis)

    @cached_property
    def row_tiling(self) -> Tiling:
        guards = [limit for access in self.problem.nest.accesses for limit in access.limits]
        return Tiling.of(self.row_axis, self.rows, balanced=True, limits=[*self.problem.limits, *guards])

    @cached_property
    def column_tiling(self) -> Tiling:
        return Tiling.of(self.vector_axis, self.columns, limits=self.problem.limits)

    @cached_property
    def row_extents(self) -> list[int]:
        return [*(own.extent for own in self.roles.rows), ceil_div(self.row_axis.extent, self.rows)]

    @cached_property
    def column_axes(self) -> list[Variable]:
        """The loops over panels, in the order of the result's memory. Along a blocked dim, they leap."""
        target, along = self.problem.nest.targets[0], self.vector_axis
        origin = dict.fromkeys(target.variables, ZERO)
        block = Index.of(max(target.blocks(along), default=0))
        leap = (target.offset.substitute(origin | {along: block}) - target.offset.substitute(origin)).constant
        outer = [own for own in self.roles.columns if target.distance(own) >= leap]
        return [*outer, along, *(own for own in self.roles.columns if own not in outer)]

    @cached_property
    def column_extents(self) -> list[int]:
        return [
            ceil_div(own.extent, self.columns if own is self.vector_axis else 1) for own in self.column_axes
        ]

    @property
    def row_tiles(self) -> int:
        return math.prod(self.row_extents)

    @property
    def column_tiles(self) -> int:
        return math.prod(self.column_extents)

    @property
    def batches(self) -> int:
        return math.prod(own.extent for own in self.roles.batch)

    @property
    def panel_groups(self) -> int:
        return ceil_div(self.column_tiles, self.panels)

    @property
    def streamed(self) -> int:
        return self.problem.streamed(self.vector_axis)

    @property
    def width(self) -> int:
        """Registers that one row of the tile keeps its sums in."""
        return self.columns if self.feed == "dot" else ceil_div(self.columns, self.problem.isa.lanes)

    @property
    def panel_width(self) -> int:
        """Elements that a packed panel holds for each term: the columns, in whole registers."""
        lanes = lanes_for(self.columns, self.problem.isa)
        return ceil_div(self.columns, lanes) * lanes

    @property
    def is_streaming(self) -> bool:
        """Whether each load serves few operations, unlike in a matrix product."""
        problem = self.problem
        is_product = problem.is_multiply_add and len({own.variables for own in problem.operands}) > 1
        return not is_product or problem.is_lanewise(self.vector_axis)

    @property
    def panel_bytes(self) -> int:
        """What a column of tiles shares."""
        problem = self.problem
        shared = sum(self.vector_axis in own.variables for own in problem.operands[: problem.reads])
        return problem.steps * self.panel_width * 4 * max(shared, 1)

    @property
    def sums(self) -> int:
        """Registers that hold the tile's running results."""
        return self.rows * self.width * len(self.problem.reducer.identity)

    @property
    def ways(self) -> int:
        """Separate sums for each element. A small tile needs several to keep the multiply-adds busy."""
        isa = self.problem.isa
        return 1 if self.problem.in_order else max(1, min(self.unroll, isa.ports * isa.latency // self.sums))

    @property
    def registers(self) -> int:
        """The sums, the shorter side's operands, and one in passing."""
        operands = min(self.rows, self.width) + (min(self.rows, self.width) > 1)
        spare = (
            self.problem.isa.spare_registers
            if self.problem.is_multiply_add
            else len(self.problem.operands) + 1
        )
        return self.sums + operands + spare

    def packings(self) -> dict[str, Packing]:
        return self.problem.packings(self.vector_axis, 1 if self.feed == "dot" else self.panel_width)
