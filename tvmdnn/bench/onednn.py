"""The real oneDNN as a peer, for values and for times."""

from collections.abc import Mapping

import attrs
import numpy as np

from tvmdnn.bench.onednn_descriptors import primitive_desc
from tvmdnn.bench.onednn_execution import Prepared
from tvmdnn.bench.onednn_library import Declined, library
from tvmdnn.bench.onednn_workspace import forward_pass
from tvmdnn.descriptors import LayerNormalization, Prelu, Primitive, Reduction
from tvmdnn.descriptors.dtypes import DATA_TYPES
from tvmdnn.descriptors.primitive import Unary
from tvmdnn.errors import InvalidArgument, Unsupported
from tvmdnn.reference import Expected
from tvmdnn.reference.eltwise import ErrorBound, formula
from tvmdnn.reference.estimates import Array, Estimate
from tvmdnn.reference.inexact import Inexact
from tvmdnn.reference.oracle import expect_of
from tvmdnn.reference.steps import Steps
from tvmdnn.runtime.trial import seconds_a_call

__all__ = ["Prepared", "accepts", "disagreement", "prepare", "require", "version"]

#: The layouts of activations for which oneDNN has kernels of their own.
_LAYOUTS = ("abx", "axb", "aBx8b", "aBx16b")
_TRIAL_SECONDS = 0.02
# benchdnn's thresholds for f32 eltwise. They are relative, but absolute for a result below _SMALL.
_THRESHOLD, _LOOSER_THRESHOLD = 4e-6, 4e-5
_LOOSER = ("elu", "gelu_tanh", "log", "mish", "soft_relu", "swish", "tanh")
_SMALL = 1e-5
#: Their formulas cancel near a result of 0. There benchdnn takes the threshold as absolute, or, for log,
#: keeps its inputs away.
_CANCELLING = ("elu", "gelu_erf", "gelu_tanh", "log", "mish", "soft_relu")


def require() -> None:
    """Load the library, or raise `InvalidArgument` saying how to install it."""
    library()


def version() -> str:
    return library().version


def prepare(desc: Primitive, inputs: Mapping[str, Array], threads: int) -> Prepared | None:
    """oneDNN's primitive on a copy of these logical arrays, or None if it has no implementation.

    Where the layout is open and oneDNN does not choose it, this takes the one on which it is fastest.
    """
    found = [own for variant in _variants(desc) if (own := _prepare(variant, inputs, threads))]
    if len(found) < 2:
        return found[0] if found else None
    return min(found, key=lambda own: seconds_a_call(own.run, _TRIAL_SECONDS))


def _variants(desc: Primitive) -> list[Primitive]:
    if not isinstance(desc, Unary | Prelu | Reduction) or desc.src.rank < 3:
        return [desc]
    if not (desc.src.is_any and desc.dst.is_any):
        return [desc]
    return [attrs.evolve(desc, src=desc.src.with_tag(tag)) for tag in _LAYOUTS]


def _prepare(desc: Primitive, inputs: Mapping[str, Array], threads: int) -> Prepared | None:
    peer, attr = library(), desc.attr
    if threads < 1:
        raise InvalidArgument(f"threads must be at least 1, not {threads}")
    peer.set_threads(threads)  # Implementations plan for the count that they see when they are chosen.
    try:
        choice = primitive_desc(peer, desc)
    except Declined:
        return None
    packed = any(DATA_TYPES[own.dtype].bits < 8 for own in (desc.inputs | desc.outputs).values())
    on_host = any(entry.mode == "host_scalar" for _, entry in attr.scales + attr.zero_points)
    if packed or on_host or attr.dropout or attr.stochastic_rounding:
        raise Unsupported("4-bit tensors, host scalars and random seeds cannot be passed to oneDNN")
    prepared = Prepared(peer, choice, desc, inputs, threads)
    if prepared.has_workspace and not desc.is_forward:
        forward = _prepare(*forward_pass(desc, inputs), threads)
        if forward is None:
            return None
        prepared.take_workspace(forward)
    return prepared


def accepts(rejected: object) -> bool:
    """Whether oneDNN has a primitive for `InvalidArgument.rejected`, which tvmdnn called invalid."""
    peer = library()
    if not isinstance(rejected, Primitive):
        return False
    try:
        peer.create("primitive", "primitive_create", primitive_desc(peer, rejected))
    except Declined, InvalidArgument:
        return False
    return True


def disagreement(
    desc: Primitive, inputs: Mapping[str, Array], ours: Mapping[str, Array], expected: Expected, threads: int
) -> tuple[bool, str | None]:
    """(whether oneDNN could run the problem, how `ours` differ from its outputs if they do)."""
    prepared = _prepare(_comparable(desc), inputs, threads)
    if prepared is None:
        return False, None
    theirs = {
        name: values.astype(np.float64) for name, values in prepared.outputs().items() if name in desc.outputs
    }
    if Expected(theirs, expected.bounds).mismatch(ours, slack=2) is None:
        return True, None
    # Its relu, clip, max, min and comparisons use whatever the CPU's instruction makes of NaN.
    looser = expect_of(Steps(_eltwise_error, defines_non_finite=False), desc, inputs)
    bounds = {name: bound + looser.bounds[name] for name, bound in expected.bounds.items()}
    if term := _stray_mean_gradient(desc, inputs):
        theirs["diff_src"] += term.value
        bounds["diff_src"] += term.bound()
    reason = Expected(theirs, bounds).mismatch(ours)
    return True, reason and f"against oneDNN's {prepared.implementation}, {reason}"


def _comparable(desc: Primitive) -> Primitive:
    """The problem to put to oneDNN for the values of this one's outputs."""
    # It has no kernel that omits the gradients of a layer norm's scale and shift.
    if isinstance(desc, LayerNormalization) and not desc.is_forward and (desc.use_scale or desc.use_shift):
        desc = attrs.evolve(desc, direction="backward")
    # The bounds are for f32 arithmetic, which another fpmath mode would let oneDNN leave.
    return attrs.evolve(desc, attr=attrs.evolve(desc.attr, fpmath="strict"))


def _stray_mean_gradient(desc: Primitive, inputs: Mapping[str, Array]) -> Estimate | None:
    """oneDNN 3.13 takes the gradient through the mean off an RMS norm's diff_src, though there is no mean."""
    if not (isinstance(desc, LayerNormalization) and desc.rms) or desc.is_forward or desc.use_global_stats:
        return None
    with np.errstate(all="ignore"):
        variance = Inexact.of(inputs["variance"].reshape(*desc.src.dims[:-1], 1))
        gradient = (Inexact.of(inputs["diff_dst"]) * inputs.get("scale", 1)).mean((-1,))
        return (gradient / Steps().call("sqrt", variance + desc.epsilon)).estimate()


def _eltwise_error(algorithm: str) -> ErrorBound:
    threshold, own = _LOOSER_THRESHOLD if algorithm in _LOOSER else _THRESHOLD, formula(algorithm).error

    def error(x: Array, y: Array, alpha: float, beta: float) -> Array:
        size = np.abs(y)
        scale = np.maximum(size, 1) if algorithm in _CANCELLING else np.where(size > _SMALL, size, 1)
        return np.asarray(threshold * scale + (own(x, y, alpha, beta) if own else 0))

    return error
