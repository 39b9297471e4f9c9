"""Packing a slab of the streamed operand's panel into the scratchpad."""

from tvmdnn.schedules.access import Access
from tvmdnn.schedules.contraction.schedule import Schedule
from tvmdnn.schedules.contraction.slabs import Slabs
from tvmdnn.schedules.index import ZERO, Index, Values, axis
from tvmdnn.schedules.map import emit_nest
from tvmdnn.schedules.nest import COPY, Nest
from tvmdnn.schedules.stages import SCRATCHPAD
from tvmdnn.schedules.step import Step
from tvmdnn.schedules.tile import Span, Tiling, each_span


class Panel:
    def __init__(self, schedule: Schedule, step: Step, source: Access, slabs: Slabs) -> None:
        """The copy keeps the source's order of the summed axes, so that it can join them."""
        self.schedule, self.step, self.source, self.slabs = schedule, step, source, slabs
        self.axes = sorted((own for own in slabs.axes if own in source.variables), key=source.distance)
        self.strides, size = [1], schedule.panel_width
        for own in self.axes:
            self.strides.append(size)
            size *= min(own.extent, slabs.sides[own])
        self.start = step.private(size)

    def pack(self, position: Values, columns: Span, slab: Index) -> Access:
        """Returns the operand as it then lies."""
        source, place = self.source.substitute(position), self.slabs.place(slab)
        tilings = [Tiling.of(own, self.slabs.sides[own]) for own in self.axes]
        for parts in each_span(self.step, tilings, [place[own] for own in self.axes]):
            spans = [columns, *parts]
            axes = [axis(span.axis.name, span.size) for span in spans]
            steps = [own.index if own.extent > 1 else ZERO for own in axes]
            read = source.substitute(
                {span.axis: span.start + own for span, own in zip(spans, steps, strict=True)}
            )
            copy = Nest(tuple(own for own in axes if own.extent > 1), COPY, (read,), (self._packed(steps),))
            for piece in copy.along_blocks():
                emit_nest(self.step, piece, self.step.loops, self.schedule.width)
        inside = [own.index - place[own] * self.slabs.sides[own] for own in self.axes]
        packed = self._packed([columns.axis.index - columns.start, *inside])
        return Access(packed.buffer, packed.dtype, packed.offset, source.limits)

    def _packed(self, index: list[Index]) -> Access:
        offset = sum((own * stride for own, stride in zip(index, self.strides, strict=True)), self.start)
        return Access(SCRATCHPAD, self.source.dtype, offset)
