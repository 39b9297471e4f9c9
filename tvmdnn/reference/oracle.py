"""From a descriptor and its inputs to its outputs: the kind's formula, then the post-ops."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tvmdnn.descriptors import Binary, Eltwise, MemoryDesc, Primitive, Reorder, post_ops
from tvmdnn.descriptors.attributes import PARAMETER_TYPES
from tvmdnn.errors import InvalidArgument, Unsupported
from tvmdnn.reference.contractions import CONTRACTIONS, contract
from tvmdnn.reference.estimates import Array, Estimate
from tvmdnn.reference.expected import Expected
from tvmdnn.reference.steps import Steps

_UNCOVERED_ATTRIBUTES = (*PARAMETER_TYPES, "dropout", "stochastic_rounding")


def _eltwise(desc: Eltwise, inputs: Mapping[str, Array], steps: Steps) -> Estimate:
    return steps.eltwise(Estimate.exactly(inputs["src"]), desc.algorithm, desc.alpha, desc.beta)


def _binary(desc: Binary, inputs: Mapping[str, Array], steps: Steps) -> Estimate:
    first = Estimate.exactly(np.broadcast_to(inputs["src_0"], desc.dst.dims))
    return steps.binary(first, desc.algorithm, inputs["src_1"], inputs.get("src_2"))


def _reorder(desc: Reorder, inputs: Mapping[str, Array], steps: Steps) -> Estimate:
    return Estimate.exactly(inputs["src"])


#: dst before the post-ops, for each kind.
_FORWARD: dict[str, Callable[[Any, Mapping[str, Array], Steps], Estimate]] = {
    **dict.fromkeys(CONTRACTIONS, lambda desc, inputs, steps: contract(desc, inputs)),
    "eltwise": _eltwise,
    "binary": _binary,
    "reorder": _reorder,
}


def arguments_read(desc: Primitive) -> dict[str, MemoryDesc]:
    """The inputs, and the outputs whose old values are read too."""
    return desc.inputs | {name: desc.outputs[name] for name in desc.updated}


def is_condition(argument: str) -> bool:
    return argument == "src_2" or argument.endswith("_condition")


def check_covered(desc: Primitive) -> None:
    """Raise `Unsupported` for a problem that the reference cannot compute."""
    gaps = [name.replace("_", " ") for name in _UNCOVERED_ATTRIBUTES if getattr(desc.attr, name)]
    if desc.kind not in _FORWARD or not desc.is_forward:
        gaps.append(desc.kind if desc.is_forward else f"backward {desc.kind}")
    types = {name: own.dtype for name, own in (desc.inputs | desc.outputs).items() if not is_condition(name)}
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
        dst = _FORWARD[desc.kind](desc, arrays, steps)
        for place, op in enumerate(desc.attr.post_ops):
            dst = steps.post_op(dst, op, f"post_op_{place}", arrays)
        return Expected({"dst": dst.value}, {"dst": dst.bound()})


def expect(desc: Primitive, inputs: Mapping[str, Array]) -> Expected:
    """The outputs for these logical arrays, with the bound that a kernel must meet at each element."""
    return expect_of(Steps(), desc, inputs)


def evaluate(desc: Primitive, inputs: Mapping[str, Array]) -> dict[str, Array]:
    """The outputs for these logical arrays, in float64. What overflows f32 is infinite."""
    return expect(desc, inputs).values
