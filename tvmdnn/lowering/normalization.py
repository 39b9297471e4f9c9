"""Batch, layer and group normalization. They differ in which elements share their statistics.

A cell is what is left of src when the summed dims are gone. A group's cells are its channels, each with a
copy of the group's statistics, so that the passes over the data never divide a channel's number.
"""

import math
from collections.abc import Callable, Sequence

from tvm import tirx

from tvmdnn.descriptors import BatchNormalization, GroupNormalization, LayerNormalization, MemoryDesc
from tvmdnn.descriptors.normalization import Normalization
from tvmdnn.lowering.axes import Box, named_dims
from tvmdnn.lowering.epilogue import result
from tvmdnn.lowering.folds import totals
from tvmdnn.lowering.layouts import cells_of
from tvmdnn.lowering.operands import Operands, Store, real
from tvmdnn.schedules.index import Expr, ceil_div, cut_box, int64
from tvmdnn.schedules.isa import LINE
from tvmdnn.schedules.stages import Passes, Stage

type Place = Sequence[Expr]

#: The rough mean is that of about one in this many values.
SAMPLE = 8


def normalization(desc: Normalization, operands: Operands) -> list[Stage | Passes]:
    normalizer = Normalizer(desc, operands)
    return normalizer.forward() if desc.is_forward else normalizer.backward()


class Normalizer:
    def __init__(self, desc: Normalization, operands: Operands) -> None:
        self.desc, self.operands, src = desc, operands, operands.descs["src"]
        self.is_by_row = isinstance(desc, LayerNormalization)
        self.has_mean = not getattr(desc, "rms", False)
        self.groups = desc.groups if isinstance(desc, GroupNormalization) else 0
        self.members = max(src.dims[1] // self.groups, 1) if self.groups else 1
        self.summed = [src.rank - 1] if self.is_by_row else [*[0] * (not self.groups), *range(2, src.rank)]
        self.cells = cells_of(src, self.summed)
        self.count = max(src.size // max(self.cells.size, 1) * self.members, 1)
        #: Whether a group is one piece of memory. Otherwise the lanes run across groups.
        self.keeps_groups = bool(self.groups) and all(
            len(own.digits[1]) == 1 and own.strides[1] >= max(own.strides[2:], default=2)
            for own in operands.descs.values()
            if own.dims == src.dims
        )
        #: For each cell, the mean, and what the deviations are multiplied by.
        self.centre, self.factor = self._temporary(), self._temporary()

    def forward(self) -> list[Stage | Passes]:
        desc, operands, box = self.desc, self.operands, self._box()
        value = self._deviation(box.index) * operands.broadcast(self.factor, box.index)
        value = value * self._row_scale(box.index)
        if desc.use_shift:
            value += operands.element("shift", [box.index[desc.channel_axis]])
        if "src_1" in operands:
            value += operands.element("src_1", box.index)
        flags = []
        if "workspace" in operands:
            flags.append(operands.store("workspace", box.index, tirx.Select(value > 0, real(1), real(0))))
        if isinstance(desc, BatchNormalization) and (desc.fuse_relu or desc.fuse_add_relu):
            value = tirx.Max(real(0), value)
        scaling = operands.stage(box.axes, result(desc, operands, box.index, value), *flags)
        if desc.use_global_stats:
            return [self._given_statistics(), scaling]
        return [self._passes(*self._measured_statistics(), scaling)]

    def backward(self) -> list[Stage | Passes]:
        desc, operands, box = self.desc, self.operands, self._box()
        offset, slope = self._temporary(), self._temporary()

        def corrections(index: Place, sums: Sequence[Expr]) -> list[Store]:
            factor = operands.broadcast(self.factor, index)
            return [
                operands.store_cell(slope, index, sums[0] * factor * factor / self.count),
                operands.store_cell(offset, index, sums[1] / self.count),
            ]

        summing, partials = self._sum(
            lambda index: self._gradient_terms(index, self._row_scale(index)), corrections, self._cell_scale
        )
        gradient = self._gradient(box.index)
        value = gradient * self._row_scale(box.index) * self._cell_scale(box.index)
        if not desc.use_global_stats:
            value -= self._deviation(box.index) * operands.broadcast(slope, box.index)
            value -= operands.broadcast(offset, box.index) if self.has_mean else 0
        stores = [result(desc, operands, box.index, value * operands.broadcast(self.factor, box.index))]
        if "diff_src_1" in operands:
            stores.append(operands.store("diff_src_1", box.index, gradient))
        parameters = self._parameter_gradients(partials)
        needs_sums = not desc.use_global_stats or (parameters and not self.is_by_row)
        passes = self._passes(*summing * bool(needs_sums), operands.stage(box.axes, *stores))
        # In place, diff_src replaces diff_dst, which a layer's parameters need.
        early, late = (parameters, []) if self.is_by_row else ([], parameters)
        return [self._given_statistics(), *early, passes, *late]

    def _measured_statistics(self) -> list[Stage]:
        """One pass sums about a rough mean, and then both statistics are corrected by what that was off.

        The mean of a `k`th of the values is within `sqrt(k)` deviations of that of all, so little can cancel.
        """
        operands = self.operands

        def terms(index: Place) -> list[Expr]:
            deviation = self._deviation(index)
            return [deviation * deviation, *[deviation] * self.has_mean]

        def finish(index: Place, sums: Sequence[Expr]) -> list[Store]:
            values = {"variance": sums[0] / self.count}
            if self.has_mean:
                error = sums[1] / self.count
                values["mean"] = operands.broadcast(self.centre, index) + error
                values["variance"] = tirx.Max(real(0), values["variance"] - error * error)
            saved = [
                operands.store(name, self._statistic(index), own)
                for name, own in values.items()
                if name in operands
            ]
            return [*self._cell_stores(index, values), *saved]

        return [*(self._rough_mean() if self.has_mean else ()), *self._sum(terms, finish)[0]]

    def _rough_mean(self) -> list[Stage]:
        operands, src = self.operands, self.operands.descs["src"]
        summed, sample = sorted(self.summed, key=lambda dim: -src.strides[dim]), list(src.dims)
        sides = cut_box([max(src.dims[dim], 1) for dim in summed], SAMPLE)
        for dim, side in zip(summed, sides, strict=True):
            unit = LINE // 4 if src.digits[dim][-1][1] == 1 else 1
            sample[dim] = min(src.dims[dim], ceil_div(side, unit) * unit)
        count = max(math.prod(sample[dim] for dim in summed) * self.members, 1)

        def finish(index: Place, sums: Sequence[Expr]) -> list[Store]:
            finite = tirx.Select(tirx.abs(sums[0]) < real(math.inf), sums[0] / count, real(0))
            return [operands.store_cell(self.centre, index, finite)]

        return self._sum(lambda index: [operands.element("src", index)], finish, dims=sample)[0]

    def _given_statistics(self) -> Stage:
        box, names = self._cell_box(), [name for name in ("mean", "variance") if name in self.operands]
        values = {name: self.operands.element(name, self._statistic(box.index)) for name in names}
        return self.operands.stage(box.axes, *self._cell_stores(box.index, values))

    def _cell_stores(self, index: Place, statistics: dict[str, Expr]) -> list[Store]:
        scale = self._cell_scale(index) if self.desc.is_forward else real(1)
        values = {self.factor: scale / tirx.sqrt(statistics["variance"] + self.desc.epsilon)}
        values |= {self.centre: statistics["mean"]} if self.has_mean else {}
        return [self.operands.store_cell(name, index, value) for name, value in values.items()]

    def _sum(
        self,
        terms: Callable[[Place], list[Expr]],
        finish: Callable[[Place, Sequence[Expr]], list[Store]],
        weight: Callable[[Place], Expr] = lambda index: real(1),
        dims: Sequence[int] = (),
    ) -> tuple[list[Stage], list[str]]:
        """Stages that hand `finish` the weighted sums over all that shares a cell's statistics.

        Also returns the tensors that hold each cell's own sums. `dims` narrows them to a corner of src.
        """
        operands, box = self.operands, self._box(self.summed, dims)
        sums = totals(terms(box.index), box.summed)
        partials = [self._temporary() for _ in sums]
        kept = [operands.store_cell(name, box.index, own) for name, own in zip(partials, sums, strict=True)]
        if self.members == 1:
            return [
                operands.stage(box.axes, *finish(box.index, [own * weight(box.index) for own in sums]), *kept)
            ], partials
        members, group, _ = Box.of(self.cells.dims).grouped(1, self.groups, summed=True)
        cells = self._cell_box()
        sums = totals(
            [operands.element(name, members.index) * weight(members.index) for name in partials],
            members.summed,
        )
        whole = [operands.temporary(MemoryDesc((self.cells.dims[0], self.groups))) for _ in sums]
        joined = [
            operands.store(name, [members.index[0], group], own)
            for name, own in zip(whole, sums, strict=True)
        ]
        spread = finish(cells.index, [operands.element(name, self._statistic(cells.index)) for name in whole])
        return [
            operands.stage(box.axes, *kept),
            operands.stage(members.axes, *joined),
            operands.stage(cells.axes, *spread),
        ], partials

    def _parameter_gradients(self, partials: Sequence[str]) -> list[Stage]:
        operands, channel = self.operands, self.desc.channel_axis
        whole = self.desc.src if self.is_by_row else self.cells
        box = Box.of(whole.dims, {*range(whole.rank)} - {channel})
        terms = (
            self._gradient_terms(box.index, real(1))
            if self.is_by_row
            else [operands.element(name, box.index) for name in partials]
        )
        wanted = {"diff_scale": terms[0] * operands.broadcast(self.factor, box.index), "diff_shift": terms[1]}
        wanted = {name: term for name, term in wanted.items() if name in operands}
        if not wanted:
            return []
        sums = zip(wanted, totals(list(wanted.values()), box.summed), strict=True)
        return [
            operands.stage(box.axes, *(operands.store(name, [box.index[channel]], own) for name, own in sums))
        ]

    def _gradient_terms(self, index: Place, scale: Expr) -> list[Expr]:
        gradient = self._gradient(index) * scale
        return [gradient * self._deviation(index), gradient]

    def _gradient(self, index: Place) -> Expr:
        gradient = self.operands.element("diff_dst", index)
        if "workspace" not in self.operands:
            return gradient
        return tirx.Select(self.operands.element("workspace", index) > 0, gradient, real(0))

    def _deviation(self, index: Place) -> Expr:
        value = self.operands.element("src", index)
        return value - self.operands.broadcast(self.centre, index) if self.has_mean else value

    def _scale(self, index: Place) -> Expr:
        return (
            self.operands.element("scale", [index[self.desc.channel_axis]])
            if self.desc.use_scale
            else real(1)
        )

    def _row_scale(self, index: Place) -> Expr:
        """The scale, where it varies within a cell."""
        return self._scale(index) if self.is_by_row else real(1)

    def _cell_scale(self, index: Place) -> Expr:
        return real(1) if self.is_by_row else self._scale(index)

    def _statistic(self, index: Place) -> Place:
        if self.is_by_row:
            return index[:-1] or [int64(0)]
        return [index[0], index[1] // self.members] if self.groups else index[1:2]

    def _box(self, summed: Sequence[int] = (), dims: Sequence[int] = ()) -> Box:
        box = Box.of(dims or self.desc.src.dims, summed)
        return box.grouped(1, self.groups)[0] if self.keeps_groups else box

    def _cell_box(self) -> Box:
        box = Box.of(self.cells.dims)
        return box.grouped(1, self.groups)[0] if self.groups else box

    def _passes(self, *stages: Stage) -> Passes:
        crossed = [1] * (self.members > 1 and not self.keeps_groups)
        return Passes(stages, named_dims({*range(self.cells.rank)} - {*self.summed, *crossed}))

    def _temporary(self) -> str:
        return self.operands.temporary(self.cells)
