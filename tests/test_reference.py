"""The reference's values, against the definitions written as scalar loops."""

import math
import operator

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import tvmdnn as dnn
from tvmdnn import MemoryDesc, post_ops
from tvmdnn.descriptors import algorithms
from tvmdnn.reference import evaluate, expect, make_inputs
from tvmdnn.reference.erf import erf

#: Every algorithm with its default constants, then the constants of benchdnn's CI set.
ELTWISE_CASES = [
    *((name, None, None) for name in algorithms.ELTWISE),
    *((name, -2, 0) for name in ("elu", "relu", "swish")),
    *(("soft_relu", alpha, 0) for alpha in (-1, 2)),
    *((name + algorithms.USES_DST, 2, 0) for name in ("elu", "relu")),
    *((name, -2, 3) for name in ("clip", "clip_v2", "linear", "hardsigmoid", "hardswish")),
    ("clip_v2_use_dst_for_bwd", -2, 3),
    *(("pow", 1, beta) for beta in (-1, 0.5, 1.5, 2, 3)),
]
SCALAR_ELTWISE = {
    "abs": lambda x, a, b: abs(x),
    "clip": lambda x, a, b: min(max(x, a), b),
    "clip_v2": lambda x, a, b: min(max(x, a), b),
    "elu": lambda x, a, b: x if x > 0 else a * (math.exp(x) - 1),
    "exp": lambda x, a, b: math.exp(x),
    "gelu_erf": lambda x, a, b: x * math.erfc(-x / 2**0.5) / 2,
    "gelu_tanh": lambda x, a, b: x / 2 * (1 + math.tanh((2 / math.pi) ** 0.5 * (x + 0.044715 * x**3))),
    "hardsigmoid": lambda x, a, b: min(max(a * x + b, 0), 1),
    "hardswish": lambda x, a, b: x * min(max(a * x + b, 0), 1),
    "linear": lambda x, a, b: a * x + b,
    "log": lambda x, a, b: math.log(x),
    "logistic": lambda x, a, b: 1 / (1 + math.exp(-x)),
    "mish": lambda x, a, b: x * math.tanh(math.log(1 + math.exp(x))),
    "pow": lambda x, a, b: a * math.pow(x, b),
    "relu": lambda x, a, b: x if x > 0 else a * x,
    "round": lambda x, a, b: round(x),
    "soft_relu": lambda x, a, b: math.log(1 + math.exp(a * x)) / a,
    "sqrt": lambda x, a, b: math.sqrt(x),
    "square": lambda x, a, b: x * x,
    "swish": lambda x, a, b: x / (1 + math.exp(-a * x)),
    "tanh": lambda x, a, b: math.tanh(x),
}


def fused(*chain):
    return dnn.Attr(post_ops=chain)


def eltwise(size, algorithm, alpha=None, beta=None, **options):
    return dnn.Eltwise(MemoryDesc((size,)), algorithm=algorithm, alpha=alpha, beta=beta, **options)


def binary(algorithm, first=(4, 5, 6), second=(4, 1, 6)):
    condition = MemoryDesc(first, "s8") if algorithm == "select" else None
    return dnn.Binary(MemoryDesc(first), MemoryDesc(second), src_2=condition, algorithm=algorithm)


def matmul(m, k, n, *chain, **options):
    return dnn.Matmul(MemoryDesc((m, k)), MemoryDesc((k, n)), attr=fused(*chain), **options)


def dst_of(desc, **inputs):
    return evaluate(desc, {name: np.array(values, np.float32) for name, values in inputs.items()})["dst"]


@st.composite
def filters(draw, tag="abx", least=0):
    def per_dim(low, high):
        return [draw(st.integers(low, high)) for _ in range(rank)]

    rank, groups = draw(st.integers(1, 3)), draw(st.sampled_from([(), (1,), (3,)]))
    batch, channels, outputs = (draw(st.sampled_from([2, 1, 3, least])) for _ in range(3))
    count = math.prod(groups)
    try:
        return draw(st.sampled_from([dnn.Convolution, dnn.Deconvolution]))(
            MemoryDesc((batch, count * channels, *per_dim(1, 7 - rank)), "f32", tag),
            MemoryDesc((*groups, outputs, channels, *per_dim(1, 3)), "f32", tag),
            bias=draw(st.sampled_from([None, MemoryDesc((count * outputs,))])),
            stride=per_dim(1, 3),
            dilation=per_dim(1, 2),
            padding=list(zip(per_dim(least - 1, 2), per_dim(-1, 2), strict=True)),
        )
    except dnn.InvalidArgument:
        assume(False)


@settings(max_examples=150)
@given(filters())
def test_filters_follow_the_definition(desc):
    inputs = make_inputs(desc)
    src, wanted = inputs["src"].astype(float), np.zeros(desc.dst.dims)
    weights = inputs["weights"] if desc.is_grouped else inputs["weights"][None]
    transposed = isinstance(desc, dnn.Deconvolution)
    windowed, tapped = (src, wanted) if transposed else (wanted, src)
    for group, out, channel, *tap in np.ndindex(weights.shape):
        for window in np.ndindex(windowed.shape[2:]):
            geometry = zip(window, tap, desc.stride, desc.dilation, desc.padding, strict=True)
            place = [w * stride + t * step - before for w, t, stride, step, (before, _) in geometry]
            if all(0 <= index < size for index, size in zip(place, tapped.shape[2:], strict=True)):
                read, written = (window, place) if transposed else (place, window)
                term = src[:, group * weights.shape[2] + channel, *read] * weights[group, out, channel, *tap]
                wanted[:, group * weights.shape[1] + out, *written] += term
    for out, bias in enumerate(inputs.get("bias", ())):
        wanted[:, out] += bias
    np.testing.assert_allclose(evaluate(desc, inputs)["dst"], wanted, atol=1e-13)


def test_matmul_broadcasts_batches_and_bias():
    desc = dnn.Matmul(MemoryDesc((2, 1, 3, 4)), MemoryDesc((1, 3, 4, 5)), bias=MemoryDesc((2, 1, 1, 5)))
    inputs = make_inputs(desc)
    src, weights, bias = (values.astype(float) for values in inputs.values())
    for (a, b, m, n), got in np.ndenumerate(evaluate(desc, inputs)["dst"]):
        products = (src[a, 0, m, k] * weights[0, b, k, n] for k in range(4))
        assert got == pytest.approx(sum(products) + bias[a, 0, 0, n], abs=1e-13)


def test_inner_product_sums_over_spatial_dims():
    desc = dnn.InnerProduct(MemoryDesc((2, 3, 4), tag="nwc"), MemoryDesc((5, 3, 4)), bias=MemoryDesc((5,)))
    inputs = make_inputs(desc)
    src, weights, bias = (values.astype(float) for values in inputs.values())
    for (n, o), got in np.ndenumerate(evaluate(desc, inputs)["dst"]):
        products = (src[n, c, w] * weights[o, c, w] for c, w in np.ndindex(3, 4))
        assert got == pytest.approx(sum(products) + bias[o], abs=1e-13)


def test_an_empty_sum_is_zero_and_an_empty_output_passes():
    for desc, wanted in ((matmul(2, 0, 3), np.zeros((2, 3))), (matmul(0, 2, 3), np.zeros((0, 3)))):
        assert expect(desc, make_inputs(desc)).mismatch({"dst": wanted}) is None


@pytest.mark.parametrize(("algorithm", "alpha", "beta"), ELTWISE_CASES)
def test_eltwise_follows_the_definition(algorithm, alpha, beta):
    desc = eltwise(200, algorithm, alpha, beta)
    inputs = make_inputs(desc)
    got, scalar = evaluate(desc, inputs)["dst"], SCALAR_ELTWISE[algorithm.removesuffix(algorithms.USES_DST)]
    assert np.isfinite(got).mean() > 0.8
    for x, y in zip(inputs["src"].tolist(), got, strict=True):
        try:
            wanted = scalar(x, float(np.float32(desc.alpha)), desc.beta)
        except ValueError:
            assert math.isinf(y) if x == 0 else math.isnan(y)
        else:
            assert y == pytest.approx(wanted, rel=1e-12, abs=1e-14)


def test_erf_has_float64_accuracy():
    x = np.concatenate([np.linspace(-7, 7, 20001), np.geomspace(1e-40, 1, 500), [np.inf, -np.inf, np.nan]])
    np.testing.assert_allclose(erf(x), [math.erf(value) for value in x], rtol=2e-15)


@pytest.mark.parametrize("algorithm", algorithms.BINARY)
def test_binary_follows_the_definition(algorithm):
    desc = binary(algorithm)
    inputs = make_inputs(desc)
    got = evaluate(desc, inputs)["dst"]
    assert len(np.unique(got)) > 1
    for (i, j, k), y in np.ndenumerate(got):
        x, other = float(inputs["src_0"][i, j, k]), float(inputs["src_1"][i, 0, k])
        if algorithm == "select":
            assert y == (x if inputs["src_2"][i, j, k] else other)
        else:
            special = {"div": operator.truediv, "max": max, "min": min}
            assert y == (special.get(algorithm) or getattr(operator, algorithm))(x, other)


def test_post_ops_run_in_order():
    chain = (
        post_ops.Sum(2, zero_point=1),
        post_ops.Prelu(mask=2),
        post_ops.Eltwise("linear", 1, 1, scale=3),
        post_ops.Binary("select", MemoryDesc((1, 1)), MemoryDesc((1, 3), "s8")),
    )
    operands = {"post_op_1": [[0.5, 9, 9]], "post_op_3": [[42]], "post_op_3_condition": [[1, -1, 0]]}
    got = dst_of(matmul(1, 1, 3, *chain), src=[[2]], weights=[[1, -2, 3]], dst=[[-5, 7, 1]], **operands)
    assert got.tolist() == [[-12, 27, 42]]


def test_special_values():
    for algorithm in algorithms.ELTWISE:
        assert np.isnan(dst_of(eltwise(1, algorithm), src=[np.nan])), algorithm
    for algorithm in ("max", "min"):
        assert np.isnan(dst_of(binary(algorithm, (2,), (2,)), src_0=[np.nan, 1], src_1=[1, np.nan])).all()
    assert dst_of(eltwise(2, "relu"), src=[-np.inf, np.inf]).tolist() == [0, np.inf]
    assert dst_of(eltwise(2, "exp"), src=[-np.inf, 89]).tolist() == [0, np.inf]
    assert dst_of(eltwise(1, "soft_relu"), src=[1000]) == 1000
    assert dst_of(eltwise(2, "pow", 3, 0), src=[0, -2]).tolist() == [3, 3]
    shrunk = fused(post_ops.Eltwise("linear", 1e-30))
    assert dst_of(eltwise(1, "square", attr=shrunk), src=[1e20]) == np.inf


def test_inputs_are_seeded_signed_and_typed():
    select = post_ops.Binary("select", MemoryDesc((1, 9)), MemoryDesc((8, 9), "u8"))
    desc = matmul(8, 4000, 9, post_ops.Sum(), post_ops.Eltwise("tanh"), select)
    inputs = make_inputs(desc, seed=3)
    assert list(inputs) == [*desc.inputs, "dst"]
    assert all(np.array_equal(values, inputs[name]) for name, values in make_inputs(desc, seed=3).items())
    assert not np.array_equal(make_inputs(desc)["src"], inputs["src"])
    assert all(values.flags.c_contiguous for values in inputs.values())
    assert inputs["post_op_2_condition"].dtype == np.uint8
    assert inputs["weights"].dtype == np.float32
    assert inputs["src"].min() < 0 < inputs["src"].max()
    assert np.median(np.abs(evaluate(desc, inputs)["dst"])) < 0.99


def test_inputs_suit_domains_and_comparisons():
    desc = matmul(16, 64, 16, post_ops.Eltwise("log"))
    assert np.isfinite(evaluate(desc, make_inputs(desc))["dst"]).mean() > 0.9
    tied = make_inputs(binary("ge", second=(1, 1, 1)))
    assert (tied["src_0"] == tied["src_1"]).any()


@pytest.mark.parametrize(
    ("desc", "gap"),
    [
        (dnn.Reorder(MemoryDesc((2,)), MemoryDesc((2,), "s8")), "s8 dst"),
        (eltwise(2, "relu", attr=dnn.Attr(scales={"src": 0})), "scales"),
        (eltwise(2, "relu", attr=dnn.Attr(zero_points={"src": 0})), "zero points"),
        (eltwise(2, "relu", attr=dnn.Attr(dropout=dnn.Dropout())), "dropout"),
        (matmul(2, 2, 2, post_ops.Sum(dtype="s32")), "s32 post_op_0"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_covered_is_refused(desc, gap):
    for call in (make_inputs, lambda desc: evaluate(desc, {})):
        with pytest.raises(dnn.Unsupported, match=gap):
            call(desc)


def test_a_missing_or_misshapen_input_is_named():
    with pytest.raises(dnn.InvalidArgument, match=r"weights .* is missing"):
        dst_of(matmul(1, 1, 1), src=[[1]])
    with pytest.raises(dnn.InvalidArgument, match=r"src .* has shape \(1,\)"):
        dst_of(matmul(1, 1, 1), src=[1], weights=[[1]])
