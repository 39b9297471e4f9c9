"""Seeded inputs on which a wrong kernel gives a wrong result."""

import math

import numpy as np

from tvmdnn.descriptors import Binary, Eltwise, Primitive, post_ops
from tvmdnn.descriptors.dtypes import DATA_TYPES
from tvmdnn.reference.contractions import CONTRACTIONS
from tvmdnn.reference.eltwise import needs_positive
from tvmdnn.reference.estimates import Array
from tvmdnn.reference.oracle import arguments_read, check_covered, is_condition
from tvmdnn.reference.steps import COMPARISONS

#: The share of negative values where they lie outside an algorithm's domain.
_FEW = 1 / 16


def make_inputs(desc: Primitive, seed: int = 0) -> dict[str, Array]:
    """A logical array for each input, and for each output whose old values are read."""
    check_covered(desc)
    rng = np.random.default_rng(seed)
    chain = (desc, *desc.attr.post_ops)
    first = next((op for op in chain if isinstance(op, Eltwise | post_ops.Eltwise)), None)
    positive = first is not None and needs_positive(first.algorithm, first.beta)
    compares = any(isinstance(op, Binary | post_ops.Binary) and op.algorithm in COMPARISONS for op in chain)
    inputs = {}
    for name, own in arguments_read(desc).items():
        if is_condition(name):
            values = _conditions(rng, own.size)
        else:
            spread = isinstance(desc, Eltwise) and name == "src"
            values = _spread(rng, own.size) if spread else _near_one(rng, own.size)
            if compares:
                values[_some(rng, own.size, 1 / 2)] = 1
            values *= 1 - 2 * _some(rng, own.size, _FEW if positive else 1 / 2).view(np.int8)
            if compares or positive:
                values[:1] = 1 if compares else np.abs(values[:1])  # It may be the only element.
            if name == "weights":
                # Sums stay near 1, where no activation saturates.
                length = max(1, CONTRACTIONS[desc.kind].length(desc))
                values /= length if positive else math.sqrt(length)
        inputs[name] = values.astype(DATA_TYPES[own.dtype].array_type, copy=False).reshape(own.dims)
    return inputs


def _some(rng: np.random.Generator, size: int, share: float) -> Array:
    return rng.integers(256, size=size, dtype=np.uint8) < 256 * share


def _near_one(rng: np.random.Generator, size: int) -> Array:
    """No term of a sum is too small to be missed, and no divisor is near zero."""
    return rng.random(size, np.float32) + np.float32(0.5)


def _spread(rng: np.random.Generator, size: int) -> Array:
    """From tiny to 8, short of any subnormal result, which would distort timings. Some lie on the halves,
    where algorithms have their ties and corners."""
    values = 8 * rng.random(size, np.float32) ** 3
    return np.where(_some(rng, size, 1 / 8), np.rint(2 * values) / 2, values)


def _conditions(rng: np.random.Generator, size: int) -> Array:
    """Half are false, and the true ones are not all 1. None is negative: oneDNN may read that as false."""
    return rng.permutation(np.resize(np.array([0, 1, 0, 2], np.int8), size))
