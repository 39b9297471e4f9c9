"""The vector functions, over the whole range of f32 and on every row that runs here."""

import math

import numpy as np
import pytest
from drawing import RUNNABLE

import tvmdnn as dnn
from tvmdnn import reference
from tvmdnn.descriptors.algorithms import ELTWISE, USES_DST

EDGES = [0, -0.0, 1, -1, 0.5, 1.5, 2.5, 88.72, 88.73, -87.4, -103.9, -104.1, 1e-45, 1e-38, 3.4e38, -3.4e38]
VALUES = np.concatenate(
    [
        np.arange(0, 2**32, 16381, dtype=np.uint64).astype(np.uint32).view(np.float32),
        np.linspace(-12, 12, 100_001, dtype=np.float32),
        np.array([*EDGES, np.inf, -np.inf, np.nan], np.float32),
    ]
)
on_each_row = pytest.mark.parametrize("isa", [isa.name for isa in RUNNABLE])
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def apply(isa, algorithm, alpha=None, beta=None, values=VALUES):
    desc = dnn.Eltwise(dnn.MemoryDesc(values.shape), algorithm=algorithm, alpha=alpha, beta=beta)
    return desc, dnn.compile(desc, isa)(src=values)


@on_each_row
@pytest.mark.parametrize(
    ("algorithm", "beta", "exact"),
    [
        ("exp", 0, np.exp),
        ("log", 0, np.log),
        ("tanh", 0, np.tanh),
        ("elu", 0, lambda x: np.where(x > 0, x, np.expm1(x))),
        ("round", 0, np.rint),
        *(("pow", beta, lambda x, beta=beta: np.power(x, beta)) for beta in (2.25, -0.75, 5, -2)),
    ],
)
def test_within_four_ulp(isa, algorithm, beta, exact):
    got, wanted = apply(isa, algorithm, 1, beta)[1], exact(VALUES.astype(np.float64))
    rounded = wanted.astype(np.float32)
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(got[~finite], rounded[~finite])
    assert np.max(abs(got - wanted)[finite] / np.spacing(np.minimum(abs(rounded[finite]), 3e38))) <= 4


@on_each_row
def test_erf_inside_gelu_is_within_four_ulp(isa):
    x = np.linspace(-9, 9, 20_000, dtype=np.float32)
    erf = apply(isa, "gelu_erf", values=x)[1] / (0.5 * x.astype(np.float64)) - 1
    assert np.max(abs(erf - [math.erf(own / math.sqrt(2)) for own in x.tolist()])) <= 4 * 2**-24 + 2**-23


@on_each_row
@pytest.mark.parametrize("algorithm", [name for name in ELTWISE if not name.endswith(USES_DST)])
def test_every_algorithm_everywhere(isa, algorithm):
    desc, got = apply(isa, algorithm, *((-2, 3) if algorithm.startswith("clip") else (None, None)))
    assert reference.expect(desc, {"src": VALUES}).mismatch({"dst": got}) is None
    assert np.isnan(got[np.isnan(VALUES)]).all()


@pytest.mark.parametrize(
    ("algorithm", "wanted"), [("max", np.nan), ("min", np.nan), ("ne", 1), ("ge", 0), ("eq", 0)]
)
def test_binary_with_nan_on_either_side(algorithm, wanted):
    desc = dnn.MemoryDesc((3,))
    left, right = np.array([[np.nan, 1, np.nan], [1, np.nan, np.nan]], np.float32)
    got = dnn.compile(dnn.Binary(desc, desc, algorithm=algorithm))(src_0=left, src_1=right)
    np.testing.assert_array_equal(got, [wanted] * 3)
