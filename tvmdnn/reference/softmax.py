"""Softmax and its logarithm."""

import numpy as np

from tvmdnn.descriptors import Softmax
from tvmdnn.reference.estimates import EPS, SMALLEST_NORMAL, Arrays, Estimate, ulps
from tvmdnn.reference.inexact import Inexact
from tvmdnn.reference.steps import Steps

#: Terms under this part of the largest one are a tail, which a running sum may lose whole.
_TAIL = 2.0**-6
#: The exponential, and the quotient, may underflow to 0.
_UNDERFLOW = np.array(SMALLEST_NORMAL)


def forward(desc: Softmax, inputs: Arrays, steps: Steps) -> dict[str, Estimate]:
    src, axes = inputs["src"], (desc.axis,)
    largest = src.max(axes, keepdims=True, initial=-np.inf)
    shifted = Inexact(src) - largest
    terms = steps.call("exp", shifted)
    total = terms.sum(axes)
    # Terms too small to move the sum all round the same way, which is no random walk.
    lost = terms.value < np.minimum(EPS * total.value, _TAIL)
    total = total.widened(terms.value.sum(axes, keepdims=True, where=lost))
    if desc.algorithm == "log":
        # A kernel may add the maximum to the logarithm first.
        return {"dst": (shifted - steps.call("log", total).widened(ulps(1, largest))).estimate()}
    dst = (terms / total).widened(_UNDERFLOW)
    return {"dst": (dst.where(largest != -np.inf, 0) if desc.algorithm == "inf_as_zero" else dst).estimate()}


def backward(desc: Softmax, inputs: Arrays, steps: Steps) -> dict[str, Estimate]:
    dst, diff_dst, axes = inputs["dst"], Inexact(inputs["diff_dst"]), (desc.axis,)
    if desc.algorithm == "log":
        diff_src = diff_dst - steps.call("exp", dst).widened(_UNDERFLOW) * diff_dst.sum(axes)
    else:
        weighted = diff_dst * dst
        diff_src = weighted - dst * weighted.sum(axes)
    return {"diff_src": diff_src.estimate()}
