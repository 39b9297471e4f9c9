"""Seeded inputs on which a wrong kernel gives a wrong result."""

import math

import attrs
import numpy as np

from tvmdnn.descriptors import Binary, Eltwise, Primitive, post_ops
from tvmdnn.descriptors.dtypes import DATA_TYPES
from tvmdnn.descriptors.support import holds_flags
from tvmdnn.reference import distributions
from tvmdnn.reference.contractions import CONTRACTIONS
from tvmdnn.reference.distributions import near_one, some, with_signs
from tvmdnn.reference.eltwise import needs_positive
from tvmdnn.reference.estimates import Array
from tvmdnn.reference.oracle import arguments_read, check_covered, evaluate
from tvmdnn.reference.steps import COMPARISONS

#: The share of negative values where they lie outside an algorithm's domain.
_FEW = 1 / 16


def make_inputs(desc: Primitive, seed: int = 0) -> dict[str, Array]:
    """A logical array for each input, and for each output whose old values are read.

    A backward direction gets what `forward_pass` read and wrote, and a random `diff_dst`.
    """
    check_covered(desc)
    arguments = arguments_read(desc)
    if desc.is_forward:
        rng = np.random.default_rng(seed)
        inputs = {name: _drawn(rng, desc, name, own.size) for name, own in arguments.items()}
    else:
        forward, inputs = forward_pass(desc, seed)
        if arguments.keys() & forward.outputs.keys():
            inputs |= evaluate(forward, inputs)
        rng = np.random.default_rng([seed, 1])
        inputs["diff_dst"] = with_signs(rng, near_one(rng, arguments["diff_dst"].size))
    return {
        name: inputs[name].astype(DATA_TYPES[own.dtype].array_type, copy=False).reshape(own.dims)
        for name, own in arguments.items()
    }


def forward_pass(desc: Primitive, seed: int = 0) -> tuple[Primitive, dict[str, Array]]:
    """The `forward_training` twin of a backward descriptor, and the inputs behind those of `make_inputs`."""
    forward = attrs.evolve(desc, direction="forward_training")  # type: ignore[call-arg]
    return forward, make_inputs(forward, seed)


def _drawn(rng: np.random.Generator, desc: Primitive, name: str, size: int) -> Array:
    if holds_flags(desc, name):
        return distributions.conditions(rng, size)
    if name == "variance":
        return near_one(rng, size)
    if name == "src" and desc.kind in distributions.SOURCES:
        return distributions.SOURCES[desc.kind](rng, desc, with_signs(rng, near_one(rng, size)))
    chain = (desc, *desc.attr.post_ops)
    first = next((op for op in chain if isinstance(op, Eltwise | post_ops.Eltwise)), None)
    positive = first is not None and needs_positive(first.algorithm, first.beta)
    compares = any(isinstance(op, Binary | post_ops.Binary) and op.algorithm in COMPARISONS for op in chain)
    spread = isinstance(desc, Eltwise) and name == "src"
    values = distributions.spread(rng, size) if spread else near_one(rng, size)
    if compares:
        values[some(rng, size, 1 / 2)] = 1
    values = with_signs(rng, values, _FEW if positive else 1 / 2)
    if compares or positive:
        values[:1] = 1 if compares else np.abs(values[:1])  # It may be the only element.
    if name == "weights" and desc.kind in CONTRACTIONS:
        # Sums stay near 1, where no activation saturates.
        length = max(1, CONTRACTIONS[desc.kind].length(desc))
        values /= length if positive else math.sqrt(length)
    return values
