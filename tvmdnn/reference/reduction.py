"""Reduction."""

import math

import numpy as np

from tvmdnn.descriptors import MemoryDesc, Reduction
from tvmdnn.reference.estimates import Arrays, Estimate, as_f32, ulps
from tvmdnn.reference.inexact import Inexact
from tvmdnn.reference.steps import Steps


def reduced_axes(result: MemoryDesc) -> tuple[int, ...]:
    return tuple(axis for axis, size in enumerate(result.dims) if size == 1)


def reduction_length(desc: Reduction) -> int:
    return math.prod(desc.src.dims[axis] for axis in reduced_axes(desc.dst))


def reduction(desc: Reduction, inputs: Arrays, steps: Steps) -> dict[str, Estimate]:
    src, axes = inputs["src"], reduced_axes(desc.dst)
    match desc.algorithm:
        case "sum":
            dst = Inexact(src).sum(axes).estimate()
        case "mean":
            dst = Inexact(src).mean(axes).estimate()
        case "mul":
            # Here it is the relative errors that add up as a random walk.
            product = src.prod(axes, keepdims=True)
            dst = Estimate.around(product, ulps(2 * math.sqrt(reduction_length(desc)), product))
        case "max" | "min":
            extreme, start = (np.max, -np.inf) if desc.algorithm == "max" else (np.min, np.inf)
            dst = steps.admitted(Estimate.exactly(extreme(src, axes, keepdims=True, initial=start)))
        case _:
            total = steps.call("pow", np.abs(src), 1, desc.p).sum(axes).estimate()
            join = "max" if desc.algorithm.endswith("max") else "add"
            dst = steps.binary(total, join, np.array(as_f32(desc.epsilon)))
            if "power_p" not in desc.algorithm:
                dst = steps.eltwise(dst, "pow", 1, 1 / desc.p)
    return {"dst": dst}
