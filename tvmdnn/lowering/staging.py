"""Computing on channels-last copies, for formulas whose own layouts would give no vector code."""

from collections.abc import Callable, Collection, Sequence

import attrs

from tvmdnn.descriptors import Attr, MemoryDesc, Primitive
from tvmdnn.lowering.axes import Box, named_dims
from tvmdnn.lowering.epilogue import result, result_name
from tvmdnn.lowering.operands import Operands
from tvmdnn.schedules.isa import GROUP
from tvmdnn.schedules.stages import Passes, Stage

type Lowering[D] = Callable[[D, Operands], Sequence[Stage | Passes]]


def has_channels_inside(desc: MemoryDesc) -> bool:
    """Whether neighbouring channels lie side by side, at least within a block."""
    return desc.dims[1] > 1 and desc.digits[1][-1][1] == 1


def gains_from_channels_last(desc: MemoryDesc) -> bool:
    return not has_channels_inside(desc) and desc.dims[1] >= GROUP


def via_channels_last[D: Primitive](
    lowering: Lowering[D], desc: D, operands: Operands, shared: Collection[int]
) -> list[Stage | Passes]:
    """Lower on copies of the tensors, made for a few places along the `shared` dims at a time."""
    bare = attrs.evolve(desc, attr=Attr())
    copies = {
        name: operands.temporary(MemoryDesc(own.dims, "f32", "axb"), private=True)
        for name, own in (bare.inputs | bare.outputs).items()
    }

    def copy(name: str) -> Stage:
        box = Box.of(operands.descs[name].dims)
        source, target = (name, copies[name]) if name in bare.inputs else (copies[name], name)
        value = operands.element(source, box.index)
        if name == result_name(desc):
            return operands.stage(box.axes, result(desc, operands, box.index, value))
        return operands.stage(box.axes, operands.store(target, box.index, value))

    stages, private = list(map(copy, bare.inputs)), list(copies.values())
    for inner in lowering(bare, operands.standing_in(copies)):
        stages += inner.stages if isinstance(inner, Passes) else [inner]
        private += inner.private if isinstance(inner, Passes) else ()
    stages += map(copy, reversed(bare.outputs))
    return [Passes(tuple(stages), named_dims(shared), tuple(private))]
