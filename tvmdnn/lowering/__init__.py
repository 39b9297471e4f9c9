"""From a descriptor to a program of stages. Nothing here knows a device."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import attrs

from tvmdnn.descriptors import MemoryDesc, Primitive
from tvmdnn.lowering import (
    convolution,
    elementwise,
    lrn,
    matmul,
    movement,
    normalization,
    pooling,
    reduction,
    resampling,
)
from tvmdnn.lowering.operands import Operands, zero_padding
from tvmdnn.lowering.staging import Lowering
from tvmdnn.schedules.formula import size_of
from tvmdnn.schedules.stages import Passes, Program, Stage

_LOWERINGS: dict[str, Lowering[Any]] = {
    "batch_normalization": normalization.normalization,
    "binary": elementwise.binary,
    "concat": movement.concat,
    "convolution": convolution.filtering,
    "deconvolution": convolution.filtering,
    "eltwise": elementwise.eltwise,
    "gemm": matmul.product,
    "group_normalization": normalization.normalization,
    "inner_product": matmul.inner_product,
    "layer_normalization": normalization.normalization,
    "lrn": lrn.lrn,
    "matmul": matmul.product,
    "pooling": pooling.pooling,
    "prelu": elementwise.prelu,
    "reduction": reduction.reduction,
    "reorder": elementwise.reorder,
    "resampling": resampling.resampling,
    "shuffle": movement.shuffle,
    "softmax": reduction.softmax,
    "sum": elementwise.scaled_sum,
}


def lower(desc: Primitive, arguments: Mapping[str, MemoryDesc]) -> Program:
    """`arguments` gives each argument's layout. A problem with nothing to write has no stages."""
    if not any(own.size for own in desc.outputs.values()):
        return Program(())
    operands = Operands(arguments)
    stages = _LOWERINGS[desc.kind](desc, operands)
    padding = [stage for name in desc.outputs for stage in zero_padding(name, arguments[name])]
    return Program(tuple(_with_work([*operands.preparation, *stages, *padding])), operands.temporary_bytes)


def _with_work(stages: Iterable[Stage | Passes]) -> Iterator[Stage | Passes]:
    for own in filter(size_of, stages):
        if isinstance(own, Stage):
            yield own
        elif len(left := tuple(filter(size_of, own.stages))) > 1 or own.private:
            yield attrs.evolve(own, stages=left)
        else:
            yield from left
