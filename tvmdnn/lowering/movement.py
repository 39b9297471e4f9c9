"""The kinds that only move elements: shuffle and concat."""

from collections.abc import Sequence

from tvmdnn.descriptors import Concat, Shuffle
from tvmdnn.lowering.axes import Box, named_dims, replaced
from tvmdnn.lowering.epilogue import result
from tvmdnn.lowering.operands import Operands
from tvmdnn.lowering.staging import via_channels_last
from tvmdnn.schedules.stages import Passes, Stage


def shuffle(desc: Shuffle, operands: Operands) -> Sequence[Stage | Passes]:
    source = next(iter(desc.inputs))
    # Groups that cut through blocks leave no two neighbours together.
    if desc.axis == 1 and any(len(operands.descs[name].digits[1]) > 1 for name in (source, *desc.outputs)):
        return via_channels_last(shuffle, desc, operands, {*range(desc.src.rank)} - {1})
    size = desc.src.dims[desc.axis]
    groups = desc.group_size if desc.is_forward else size // desc.group_size
    box, group, member = Box.of(desc.src.dims).grouped(desc.axis, groups)
    value = operands.element(source, replaced(box.index, {desc.axis: member * groups + group}))
    return [operands.stage(box.axes, result(desc, operands, box.index, value))]


def concat(desc: Concat, operands: Operands) -> list[Passes]:
    stages, start = [], 0
    for place, own in enumerate(desc.srcs):
        box = Box.of(own.dims)
        index = replaced(box.index, {desc.axis: box.index[desc.axis] + start})
        stages.append(
            operands.stage(
                box.axes, result(desc, operands, index, operands.element(f"src_{place}", box.index))
            )
        )
        start += own.dims[desc.axis]
    # Taking turns along the outer dims writes dst in order, and starts the threads once.
    strides = operands.descs["dst"].strides
    outer = [dim for dim, stride in enumerate(strides) if stride > strides[desc.axis]]
    return [Passes(tuple(stages), named_dims(outer))]
