"""From a descriptor to a program of stages. Nothing here knows a device."""

from collections.abc import Callable, Mapping
from typing import Any

from tvmdnn import descriptors
from tvmdnn.descriptors import MemoryDesc, Primitive
from tvmdnn.lowering import convolution, elementwise, matmul
from tvmdnn.lowering.operands import Operands, zero_padding
from tvmdnn.schedules.stages import Program, Stage

_LOWERINGS: dict[type[Primitive], Callable[[Any, Operands], list[Stage]]] = {
    descriptors.Binary: elementwise.binary,
    descriptors.Convolution: convolution.convolution,
    descriptors.Deconvolution: convolution.deconvolution,
    descriptors.Eltwise: elementwise.eltwise,
    descriptors.InnerProduct: matmul.inner_product,
    descriptors.Matmul: matmul.matmul,
    descriptors.Reorder: elementwise.reorder,
}


def lower(desc: Primitive, arguments: Mapping[str, MemoryDesc]) -> Program:
    """`arguments` gives each argument's layout. A problem with nothing to write has no stages."""
    if not any(own.size for own in desc.outputs.values()):
        return Program(())
    operands = Operands(arguments)
    stages = _LOWERINGS[type(desc)](desc, operands)
    padding = [stage for name in desc.outputs for stage in zero_padding(name, arguments[name])]
    return Program((*stages, *padding), operands.temporary_bytes)
