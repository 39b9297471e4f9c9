"""The summed axes, cut into boxes."""

import math
from collections.abc import Sequence

from tvmdnn.schedules.access import Access
from tvmdnn.schedules.contraction.schedule import Schedule
from tvmdnn.schedules.index import Index, Values, Variable, ceil_div, cut_box, unflatten


class Slabs:
    def __init__(self, schedule: Schedule, axes: Sequence[Variable], read_in_place: Sequence[Access]) -> None:
        problem = schedule.problem
        self.axes = axes
        #: The innermost axis is walked in units, which are unrolled, unless borders decide its range.
        self.unrolled = axes[-1] if axes else None
        if any(self.unrolled in index.variables for index, _ in problem.limits):
            self.unrolled = None
        #: A unit is a whole block of each operand, so that no division reaches the inner loop.
        self.unit = 1
        if self.unrolled:
            blocks = [block for own in read_in_place for block in own.blocks(self.unrolled)]
            terms = schedule.unroll * (problem.isa.lanes if schedule.feed == "dot" else 1)
            self.unit = math.lcm(*blocks) if blocks else terms
        units = [self.unit if own is self.unrolled else 1 for own in axes]
        extents = [ceil_div(own.extent, unit) for own, unit in zip(axes, units, strict=True)]
        sides = cut_box(extents, schedule.slabs)
        self.sides = {own: side * unit for own, side, unit in zip(axes, sides, units, strict=True)}
        self.counts = {own: ceil_div(own.extent, side) for own, side in self.sides.items()}
        self.count = math.prod(self.counts.values())

    def place(self, number: Index) -> Values:
        """A slab's number along each axis."""
        return dict(zip(self.axes, unflatten(number, list(self.counts.values())), strict=True))
