"""Local response normalization."""

import math

from tvmdnn.descriptors import Lrn
from tvmdnn.reference.estimates import Array, Arrays, Estimate, as_f32
from tvmdnn.reference.inexact import Inexact
from tvmdnn.reference.steps import Steps
from tvmdnn.reference.taps import Windows


def _window_mean(desc: Lrn, terms: Inexact) -> Inexact:
    """Times alpha. The window is symmetric, so this is its own transpose."""
    dims = desc.src.dims
    reach = [(desc.size - 1) // 2 if axis in desc.window_dims else 0 for axis in range(len(dims))]
    reach = [min(own, size) for own, size in zip(reach, dims, strict=True)]
    kernel, ones = [2 * own + 1 for own in reach], [1] * len(dims)
    total = terms.summed(Windows(dims, dims, kernel, ones, ones, reach).gather, math.prod(kernel))
    return total * as_f32(desc.alpha) / math.pow(desc.size, len(desc.window_dims))


def _base(desc: Lrn, src: Array) -> Inexact:
    return _window_mean(desc, Inexact(src) * src) + as_f32(desc.k)


def forward(desc: Lrn, inputs: Arrays, steps: Steps) -> dict[str, Estimate]:
    src = inputs["src"]
    return {"dst": (steps.call("pow", _base(desc, src), 1, -desc.beta) * src).estimate()}


def backward(desc: Lrn, inputs: Arrays, steps: Steps) -> dict[str, Estimate]:
    src = inputs["src"]
    base = _base(desc, src)
    direct = steps.call("pow", base, 1, -desc.beta) * inputs["diff_dst"]
    through_base = _window_mean(desc, direct * src / base) * src * (2 * as_f32(desc.beta))
    return {"diff_src": (direct - through_base).estimate()}
