"""The bound admits every right f32 evaluation and no planted fault."""

import math

import attrs
import numpy as np
import pytest
from test_reference import ELTWISE_CASES, binary, eltwise, fused, matmul

import tvmdnn as dnn
from tvmdnn import MemoryDesc, post_ops
from tvmdnn.descriptors.algorithms import USES_DST
from tvmdnn.reference import expect, make_inputs

#: Each keeps an f32 argument in f32.
F32_ELTWISE = {
    "abs": lambda x, a, b: np.abs(x),
    "clip": np.clip,
    "clip_v2": np.clip,
    "elu": lambda x, a, b: np.where(x > 0, x, a * np.expm1(x)),
    "exp": lambda x, a, b: np.exp(x),
    "gelu_erf": lambda x, a, b: x / 2 * (1 + np.vectorize(math.erf, "f")(x * 0.5**0.5)),
    "gelu_tanh": lambda x, a, b: x / 2 * (1 + np.tanh((2 / math.pi) ** 0.5 * (x + 0.044715 * x * x * x))),
    "hardsigmoid": lambda x, a, b: np.clip(a * x + b, 0, 1),
    "hardswish": lambda x, a, b: x * np.clip(a * x + b, 0, 1),
    "linear": lambda x, a, b: a * x + b,
    "log": lambda x, a, b: np.log(x),
    "logistic": lambda x, a, b: 1 / (1 + np.exp(-x)),
    "mish": lambda x, a, b: x * np.tanh(np.log1p(np.exp(x))),
    "pow": lambda x, a, b: a * x**b,
    "relu": lambda x, a, b: np.where(x > 0, x, a * x),
    "round": lambda x, a, b: np.rint(x),
    "soft_relu": lambda x, a, b: np.logaddexp(a * x, 0) / a,
    "sqrt": lambda x, a, b: np.sqrt(x),
    "square": lambda x, a, b: x * x,
    "swish": lambda x, a, b: x / (1 + np.exp(-a * x)),
    "tanh": lambda x, a, b: np.tanh(x),
}


def in_f32(op, x):
    with np.errstate(all="ignore"):
        y = F32_ELTWISE[op.algorithm.removesuffix(USES_DST)](x, op.alpha, op.beta)
    assert y.dtype == np.float32
    return y


@pytest.mark.parametrize(("algorithm", "alpha", "beta"), [*ELTWISE_CASES, ("swish", 1.702, 0)])
def test_f32_eltwise_passes_and_a_wrong_scale_fails(algorithm, alpha, beta):
    desc = eltwise(20000, algorithm, alpha, beta)
    for reach in (1, 15):
        src = make_inputs(desc)["src"] * reach
        expected, got = expect(desc, {"src": src}), in_f32(desc, src)
        assert expected.mismatch({"dst": got}) is None
        assert expected.mismatch({"dst": got.astype(float) * 1.00001})


@pytest.mark.parametrize(("algorithm", "alpha", "beta"), ELTWISE_CASES)
def test_f32_post_ops_pass_and_a_wrong_scale_fails(algorithm, alpha, beta):
    op = post_ops.Eltwise(algorithm, alpha, beta)
    desc = matmul(64, 300, 64, post_ops.Sum(0.3), op)
    inputs = make_inputs(desc)
    expected, product = expect(desc, inputs), inputs["src"] @ inputs["weights"]
    assert expected.mismatch({"dst": in_f32(op, product + 0.3 * inputs["dst"])}) is None
    assert expected.mismatch({"dst": in_f32(op, product + 0.31 * inputs["dst"])})


@pytest.mark.parametrize("length", [1, 2, 3, 8, 100, 4608, 10**6])
@pytest.mark.parametrize("signed", [True, False])
def test_sums_pass_in_any_order(length, signed):
    desc = matmul(max(2, 200_000 // length), length, 1)
    inputs = {name: values if signed else np.abs(values) for name, values in make_inputs(desc).items()}
    expected, terms = expect(desc, inputs), inputs["src"] * inputs["weights"].T
    sums = [terms.cumsum(1)[:, -1], terms[:, ::-1].cumsum(1)[:, -1], terms.sum(1)]
    sums.append(sum(terms[:, lane::8].cumsum(1)[:, -1] for lane in range(min(8, length))))
    for got in sums:
        assert expected.mismatch({"dst": got[:, None]}, slack=0.5) is None


@pytest.mark.parametrize("algorithm", ["direct", "auto"])
def test_the_smallest_tap_of_a_long_sum_is_missed_at_one_element(algorithm):
    desc = dnn.Convolution(MemoryDesc((1, 512, 5, 5)), MemoryDesc((8, 512, 3, 3)), algorithm=algorithm)
    inputs = make_inputs(desc)
    expected = expect(desc, inputs)
    got = expected.values["dst"].astype(np.float32)
    assert expected.mismatch({"dst": got}) is None
    got[0, 7, 2, 2] -= np.abs(inputs["src"][0, :, 2:, 2:] * inputs["weights"][7]).min()
    assert "dst: 1 of 72 elements differ; the worst, at (0, 7, 2, 2)" in expected.mismatch({"dst": got})


@pytest.mark.parametrize("tail", [np.nan, np.inf, 0])
def test_an_unwritten_tail_fails(tail):
    desc = matmul(3, 5, 17)
    inputs = make_inputs(desc)
    got = inputs["src"] @ inputs["weights"]
    got[2, 16] = tail
    assert f"at (2, 16), is {tail} instead of" in expect(desc, inputs).mismatch({"dst": got})


def test_copies_and_comparisons_are_exact():
    reorder = dnn.Reorder(MemoryDesc((3, 5)), MemoryDesc((3, 5), tag="aB4b"))
    for desc in (reorder, binary("le"), binary("max"), binary("select"), eltwise(9, "clip", -0.1, 0.1)):
        assert not expect(desc, make_inputs(desc)).bounds["dst"].any()


def test_nan_and_infinities_must_match():
    expected = expect(eltwise(3, "log"), {"src": np.array([-1, 0, np.inf], np.float32)})
    right = np.array([np.nan, -np.inf, np.inf], np.float32)
    assert expected.mismatch({"dst": right}) is None
    for wrong in ([0, -np.inf, np.inf], [np.nan, np.inf, np.inf], [np.nan, -np.inf, 3e38], [np.nan] * 3):
        assert expected.mismatch({"dst": np.array(wrong, np.float32)})
    assert expected.mismatch({}) == "dst is missing"
    assert "shape" in expected.mismatch({"dst": right[None]})


@pytest.mark.parametrize(
    ("op", "total", "right", "wrong"),
    [
        (post_ops.Eltwise("round"), 0.5, [0, 1], [2]),
        (post_ops.Binary("gt", MemoryDesc((1, 1))), 0.25, [0, 1], [2]),
        (post_ops.Binary("eq", MemoryDesc((1, 1))), 0.25 + 2**-22, [0, 1], [np.nan]),
        (post_ops.Binary("gt", MemoryDesc((1, 1))), 0.26, [1], [0]),
        (post_ops.Eltwise("log"), 2**-22, [np.nan, -np.inf, -15], []),
        (post_ops.Eltwise("pow", 1, -1), 2**-22, [-1e7, np.inf], []),
    ],
)
def test_rounding_may_decide_a_step_only_near_its_edge(op, total, right, wrong):
    inputs = {
        "src": np.array([[1 + total, -1]]),
        "weights": np.ones((2, 1)),
        "post_op_0": np.full((1, 1), 0.25),
    }
    expected = expect(matmul(1, 2, 1, op), inputs)
    for got in right + wrong:
        assert (expected.mismatch({"dst": np.full((1, 1), got)}) is None) == (got in right)


def test_a_relu_keeps_the_sqrt_after_it_decided():
    desc = attrs.evolve(matmul(8, 8, 8), attr=fused(post_ops.Eltwise("relu"), post_ops.Eltwise("sqrt")))
    assert np.isfinite(expect(desc, make_inputs(desc)).bounds["dst"]).all()
