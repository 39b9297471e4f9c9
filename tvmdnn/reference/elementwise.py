"""The kinds that make each element of those at the same place, or move elements about."""

import numpy as np

from tvmdnn.descriptors import Binary, Concat, Eltwise, Prelu, Reorder, Shuffle, Sum
from tvmdnn.reference.derivatives import DERIVATIVES
from tvmdnn.reference.estimates import Arrays, Estimate, as_f32, sum_error
from tvmdnn.reference.inexact import Inexact
from tvmdnn.reference.reduction import reduced_axes
from tvmdnn.reference.steps import Steps


def eltwise(desc: Eltwise, inputs: Arrays, steps: Steps) -> dict[str, Estimate]:
    return {"dst": steps.eltwise(Estimate.exactly(inputs["src"]), desc.algorithm, desc.alpha, desc.beta)}


def eltwise_backward(desc: Eltwise, inputs: Arrays, steps: Steps) -> dict[str, Estimate]:
    saved = inputs["src" if "src" in inputs else "dst"]
    slope = DERIVATIVES[desc.algorithm](steps, saved, as_f32(desc.alpha), as_f32(desc.beta))
    return {"diff_src": steps.admitted((Inexact(inputs["diff_dst"]) * slope).estimate(), saved)}


def binary(desc: Binary, inputs: Arrays, steps: Steps) -> dict[str, Estimate]:
    first = Estimate.exactly(np.broadcast_to(inputs["src_0"], desc.dst.dims))
    return {"dst": steps.binary(first, desc.algorithm, inputs["src_1"], inputs.get("src_2"))}


def prelu(desc: Prelu, inputs: Arrays, steps: Steps) -> dict[str, Estimate]:
    return {"dst": steps.prelu(Estimate.exactly(inputs["src"]), inputs["weights"])}


def prelu_backward(desc: Prelu, inputs: Arrays, steps: Steps) -> dict[str, Estimate]:
    src, diff_dst = inputs["src"], Inexact(inputs["diff_dst"])
    leaking = ~(src > 0)
    return {
        "diff_src": (diff_dst * inputs["weights"]).where(leaking, diff_dst).estimate(),
        "diff_weights": (diff_dst * src).where(leaking, 0).sum(reduced_axes(desc.weights)).estimate(),
    }


def weighted_sum(desc: Sum, inputs: Arrays, steps: Steps) -> dict[str, Estimate]:
    total, magnitude = np.zeros(desc.dst.dims), np.zeros(desc.dst.dims)
    for place, scale in enumerate(desc.scales):
        term = as_f32(scale) * inputs[f"src_{place}"]
        total += term
        magnitude += np.abs(term)
    return {"dst": Estimate.around(total, sum_error(len(desc.scales), magnitude, total))}


def reorder(desc: Reorder, inputs: Arrays, steps: Steps) -> dict[str, Estimate]:
    return {"dst": Estimate.exactly(inputs["src"])}


def concat(desc: Concat, inputs: Arrays, steps: Steps) -> dict[str, Estimate]:
    parts = [inputs[f"src_{place}"] for place in range(len(desc.srcs))]
    return {"dst": Estimate.exactly(np.concatenate(parts, desc.axis))}


def shuffle(desc: Shuffle, inputs: Arrays, steps: Steps) -> dict[str, Estimate]:
    """In either direction."""
    order = np.arange(desc.src.dims[desc.axis]).reshape(-1, desc.group_size).T.ravel()
    if desc.is_forward:
        return {"dst": Estimate.exactly(inputs["src"].take(order, desc.axis))}
    return {"diff_src": Estimate.exactly(inputs["diff_dst"].take(order.argsort(), desc.axis))}
