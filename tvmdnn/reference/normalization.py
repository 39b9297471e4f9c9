"""Batch, layer and group normalization, as one formula over four dims."""

import math

import attrs
import numpy as np

from tvmdnn.descriptors import BatchNormalization, GroupNormalization
from tvmdnn.descriptors.normalization import Normalization
from tvmdnn.reference.estimates import Array, Arrays, Estimate, as_f32, ulps
from tvmdnn.reference.inexact import Inexact
from tvmdnn.reference.steps import Steps

#: The dims of a `Grouping` along which scale and shift stay the same.
_PER_CHANNEL = (0, 3)


@attrs.frozen
class Grouping:
    #: src as (samples, groups, channels in a group, pixels).
    dims: tuple[int, int, int, int]
    #: The dims that one mean spans.
    axes: tuple[int, ...]

    @classmethod
    def of(cls, desc: Normalization) -> Grouping:
        dims, axis = desc.src.dims, desc.channel_axis
        samples, channels, pixels = math.prod(dims[:axis]), dims[axis], math.prod(dims[axis + 1 :])
        if isinstance(desc, BatchNormalization):
            return cls((samples, channels, 1, pixels), (0, 2, 3))
        groups = desc.groups if isinstance(desc, GroupNormalization) else 1
        return cls((samples, groups, channels // groups, pixels), (2, 3))

    def spanning(self, axes: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(1 if axis in axes else size for axis, size in enumerate(self.dims))

    def arranged(self, inputs: Arrays) -> dict[str, Array]:
        """The primitive's own inputs, in shapes that broadcast to `dims`."""
        spans = {"mean": self.axes, "variance": self.axes, "scale": _PER_CHANNEL, "shift": _PER_CHANNEL}
        return {
            name: values.reshape(self.spanning(spans.get(name, ())))
            for name, values in inputs.items()
            if not name.startswith("post_op_")
        }


def _centred(src: Array, mean: Inexact | None) -> Inexact:
    if mean is None:
        return Inexact(src)
    # A kernel may fold the mean into the shift, and so round at the size of the mean.
    return Inexact(src) - mean.widened(ulps(2, mean.value))


def _inverse_deviation(desc: Normalization, variance: Inexact, steps: Steps) -> Inexact:
    return 1 / steps.call("sqrt", variance + as_f32(desc.epsilon))


def _given_mean(own: Arrays) -> Inexact | None:
    return Inexact(own["mean"]) if "mean" in own else None


def forward(desc: Normalization, inputs: Arrays, steps: Steps) -> dict[str, Estimate]:
    grouping = Grouping.of(desc)
    own, computes = grouping.arranged(inputs), not desc.use_global_stats
    has_mean = not getattr(desc, "rms", False)
    mean = Inexact(own["src"]).mean(grouping.axes) if computes and has_mean else _given_mean(own)
    result = _centred(own["src"], mean)
    variance = (result * result).mean(grouping.axes) if computes else Inexact(own["variance"])
    result *= _inverse_deviation(desc, variance, steps) * own.get("scale", 1)
    for name in ("shift", "src_1"):
        if name in own:
            result += Inexact(own[name], ulps(1, own[name]))  # The sums may come in any order.
    outputs = {"dst": result.estimate(desc.dst.dims)}
    for name, statistic in (("mean", mean), ("variance", variance)):
        if statistic and name in desc.outputs:
            outputs[name] = statistic.estimate(desc.outputs[name].dims)
    if "workspace" in desc.outputs:
        outputs["workspace"] = steps.binary(outputs["dst"], "gt", np.zeros(()))
    if isinstance(desc, BatchNormalization) and (desc.fuse_relu or desc.fuse_add_relu):
        outputs["dst"] = steps.eltwise(outputs["dst"], "relu", 0, 0)
    return outputs


def backward(desc: Normalization, inputs: Arrays, steps: Steps) -> dict[str, Estimate]:
    grouping = Grouping.of(desc)
    own = grouping.arranged(inputs)
    diff_dst = Inexact(
        np.where(own["workspace"], own["diff_dst"], 0) if "workspace" in own else own["diff_dst"]
    )
    inverse = _inverse_deviation(desc, Inexact(own["variance"]), steps)
    normalized = _centred(own["src"], _given_mean(own)) * inverse
    outputs = {"diff_src_1": diff_dst, "diff_shift": diff_dst.sum(_PER_CHANNEL)}
    if "diff_scale" in desc.outputs:
        outputs["diff_scale"] = (diff_dst * normalized).sum(_PER_CHANNEL)
    gradient = diff_dst * own.get("scale", 1)
    if not desc.use_global_stats:  # The statistics move with src.
        through_mean = gradient.mean(grouping.axes) if "mean" in own else 0
        gradient -= normalized * (gradient * normalized).mean(grouping.axes) + through_mean
    outputs["diff_src"] = gradient * inverse
    return {name: outputs[name].estimate(output.dims) for name, output in desc.outputs.items()}
