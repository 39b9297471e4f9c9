"""Pooling."""

import math

import numpy as np

from tvmdnn.descriptors import Pooling
from tvmdnn.reference.estimates import Array, Arrays, Estimate
from tvmdnn.reference.inexact import Inexact
from tvmdnn.reference.steps import Steps
from tvmdnn.reference.taps import Windows


def maxima(desc: Pooling, src: Array) -> tuple[Array, Array]:
    """Each window's maximum, and the number of the first tap that has it."""
    largest = np.full(desc.dst.dims, -np.inf, src.dtype)
    chosen = np.full(desc.dst.dims, -1, np.int32)
    for tap, (windows, places) in enumerate(Windows.of(desc).taps()):
        values, best = src[places], largest[windows]
        np.copyto(chosen[windows], tap, where=(values > best) | (chosen[windows] < 0))
        np.maximum(best, values, out=best)
    largest[chosen < 0] = np.finfo(np.float32).min
    return largest, np.maximum(chosen, 0)


def _divisors(desc: Pooling) -> int | Array:
    if desc.algorithm == "avg_include_padding":
        return math.prod(desc.kernel)
    return Windows.of(desc).gather(np.ones(desc.src.dims[2:]))


def forward(desc: Pooling, inputs: Arrays, steps: Steps) -> dict[str, Estimate]:
    if desc.algorithm != "max":
        total = Inexact(inputs["src"]).summed(Windows.of(desc).gather, math.prod(desc.kernel))
        return {"dst": (total / _divisors(desc)).estimate()}
    largest, chosen = maxima(desc, inputs["src"])
    return {
        "dst": steps.admitted(Estimate.exactly(largest)),
        # No tap is the first maximum of a window that holds NaN.
        "workspace": Estimate.exactly(chosen.astype(np.float64)).undecided_at(np.isnan(largest)),
    }


def backward(desc: Pooling, inputs: Arrays, steps: Steps) -> dict[str, Estimate]:
    windows, diff_dst = Windows.of(desc), Inexact(inputs["diff_dst"])
    shares = diff_dst if desc.algorithm == "max" else diff_dst / _divisors(desc)
    overlaps = windows.scatter(np.ones(windows.counts))
    diff_src = shares.summed(lambda terms: windows.scatter(terms, inputs.get("workspace")), overlaps)
    return {"diff_src": diff_src.estimate()}
