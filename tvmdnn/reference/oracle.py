"""From a descriptor and its inputs to its outputs: the kind's formula, then the post-ops."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tvmdnn.descriptors import MemoryDesc, Primitive, post_ops
from tvmdnn.descriptors.attributes import PARAMETER_TYPES
from tvmdnn.descriptors.support import holds_flags
from tvmdnn.errors import InvalidArgument, Unsupported
from tvmdnn.reference import contractions, elementwise, lrn, normalization, pooling, softmax
from tvmdnn.reference.estimates import Array, Arrays, Estimate
from tvmdnn.reference.expected import Expected
from tvmdnn.reference.reduction import reduction
from tvmdnn.reference.resampling import resampling
from tvmdnn.reference.steps import Steps

_UNCOVERED_ATTRIBUTES = (*PARAMETER_TYPES, "dropout", "stochastic_rounding")

#: The outputs before the post-ops, from (descriptor, inputs, steps).
Formula = Callable[[Any, Arrays, Steps], dict[str, Estimate]]

#: Each kind's forward formula and, if it has one, its backward formula.
_FORMULAS: dict[str, tuple[Formula, ...]] = {
    "batch_normalization": (normalization.forward, normalization.backward),
    "binary": (elementwise.binary,),
    "concat": (elementwise.concat,),
    "convolution": (contractions.forward, contractions.backward),
    "deconvolution": (contractions.forward, contractions.backward),
    "eltwise": (elementwise.eltwise, elementwise.eltwise_backward),
    "gemm": (contractions.forward,),
    "group_normalization": (normalization.forward, normalization.backward),
    "inner_product": (contractions.forward, contractions.backward),
    "layer_normalization": (normalization.forward, normalization.backward),
    "lrn": (lrn.forward, lrn.backward),
    "matmul": (contractions.forward,),
    "pooling": (pooling.forward, pooling.backward),
    "prelu": (elementwise.prelu, elementwise.prelu_backward),
    "reduction": (reduction,),
    "reorder": (elementwise.reorder,),
    "resampling": (resampling, resampling),
    "shuffle": (elementwise.shuffle, elementwise.shuffle),
    "softmax": (softmax.forward, softmax.backward),
    "sum": (elementwise.weighted_sum,),
}


def arguments_read(desc: Primitive) -> dict[str, MemoryDesc]:
    """The inputs, and the outputs whose old values are read too."""
    return desc.inputs | {name: desc.outputs[name] for name in desc.updated}


def check_covered(desc: Primitive) -> None:
    """Raise `Unsupported` for a problem that the reference cannot compute."""
    gaps = [name.replace("_", " ") for name in _UNCOVERED_ATTRIBUTES if getattr(desc.attr, name)]
    if desc.kind not in _FORMULAS:
        gaps.append(desc.kind)
    types = {
        name: own.dtype for name, own in (desc.inputs | desc.outputs).items() if not holds_flags(desc, name)
    }
    for place, op in enumerate(desc.attr.post_ops):
        if isinstance(op, post_ops.Sum) and op.dtype:
            types[f"post_op_{place}"] = op.dtype
    gaps += [f"{dtype} {name}" for name, dtype in types.items() if dtype != "f32"]
    if gaps:
        raise Unsupported(f"the reference does not cover {', '.join(gaps)}")


def expect_of(steps: Steps, desc: Primitive, inputs: Mapping[str, Array]) -> Expected:
    """What an implementation with the accuracy of `steps` must give."""
    check_covered(desc)
    arrays = {}
    for name, own in arguments_read(desc).items():
        if name not in inputs or np.shape(inputs[name]) != own.dims:
            found = f"has shape {np.shape(inputs[name])}" if name in inputs else "is missing"
            raise InvalidArgument(f"{name} must have shape {own.dims}, but {found}")
        arrays[name] = np.array(inputs[name], np.float64, order="C")
    with np.errstate(all="ignore"):
        outputs = _FORMULAS[desc.kind][0 if desc.is_forward else 1](desc, arrays, steps)
        for place, op in enumerate(desc.attr.post_ops):
            outputs["dst"] = steps.post_op(outputs["dst"], op, f"post_op_{place}", arrays)
        return Expected(
            {name: outputs[name].value for name in desc.outputs},
            {name: outputs[name].bound() for name in desc.outputs},
        )


def expect(desc: Primitive, inputs: Mapping[str, Array]) -> Expected:
    """The outputs for these logical arrays, with the bound that a kernel must meet at each element."""
    return expect_of(Steps(), desc, inputs)


def evaluate(desc: Primitive, inputs: Mapping[str, Array]) -> dict[str, Array]:
    """The outputs for these logical arrays, in float64. What overflows f32 is infinite."""
    return expect(desc, inputs).values
