"""Each gradient of the reference agrees with finite differences of its forward direction."""

import itertools

import attrs
import numpy as np
import pytest
from test_reference import ELTWISE_CASES, eltwise

import tvmdnn as dnn
from tvmdnn import MemoryDesc
from tvmdnn.reference import evaluate, forward_pass, make_inputs

STEP = 1e-6


def flag_sets(*names):
    return [
        dict(zip(names, flags, strict=True)) for flags in itertools.product((False, True), repeat=len(names))
    ]


def weighted():
    geometries = [
        ((2, 3, 7), (2, 3, 3), {"stride": 2, "padding": [(2, -1)]}),
        ((2, 4, 5, 4), (2, 3, 2, 2, 3), {"stride": (3, 1), "dilation": (2, 1), "padding": 1}),
        ((1, 3, 3, 4, 3), (3, 1, 1, 2, 1, 2), {"stride": (1, 2, 2), "padding": [(1, 0), 0, (0, 1)]}),
    ]
    for direction in ("backward_data", "backward_weights"):
        for kind, (src, weights, window) in itertools.product(
            (dnn.Convolution, dnn.Deconvolution), geometries
        ):
            desc = kind(MemoryDesc(src), MemoryDesc(weights), **window)
            yield attrs.evolve(desc, bias=MemoryDesc(desc.dst.dims[1:2]), direction=direction)
        for tail in ((5,), (3, 2, 2)):
            yield dnn.InnerProduct(
                MemoryDesc((3, *tail)), MemoryDesc((4, *tail)), bias=MemoryDesc((4,)), direction=direction
            )


def normalizations():
    src = MemoryDesc((3, 6, 5))
    for flags in flag_sets("use_global_stats", "use_scale", "use_shift"):
        for direction in ("backward", "backward_data"):
            options = {"epsilon": 1 / 16, "direction": direction, **flags}
            for relu in ({}, {"fuse_relu": True}, {"fuse_add_relu": True}):
                yield dnn.BatchNormalization(src, **options, **relu)
            for rms in (False, True):
                yield dnn.LayerNormalization(src, rms=rms, **options)
            yield dnn.GroupNormalization(src, groups=2, **options)


def unary():
    image, back = MemoryDesc((2, 6, 5, 4)), {"direction": "backward_data"}
    for algorithm, axis in itertools.product(("accurate", "log", "inf_as_zero"), (0, 1, 3)):
        yield dnn.Softmax(image, algorithm=algorithm, axis=axis, **back)
    windows = [
        {"kernel": 3, "stride": 2, "padding": 1},
        {"kernel": (2, 3), "dilation": (2, 1), "padding": [(1, 0), (2, 2)]},
    ]
    for algorithm, window in itertools.product(
        ("max", "avg_include_padding", "avg_exclude_padding"), windows
    ):
        yield dnn.Pooling(image, algorithm=algorithm, **window, **back)
    for algorithm, size in itertools.product(("across_channels", "within_channel"), (1, 4, 5)):
        yield dnn.Lrn(image, algorithm=algorithm, size=size, alpha=0.5, beta=0.6, k=2, **back)
    sizes = [((5,), (12,)), ((7, 3), (3, 3)), ((2, 1, 9), (4, 3, 2))]
    for algorithm, (src, dst) in itertools.product(("nearest", "linear"), sizes):
        yield dnn.Resampling(MemoryDesc((2, 2, *src)), MemoryDesc((2, 2, *dst)), algorithm=algorithm, **back)
    for axis in (1, 3):
        yield dnn.Shuffle(image, axis=axis, group_size=2, **back)
    for weights in (image.dims, (1, 6, 1, 1), (2, 1, 5, 1), (1, 1, 1, 1)):
        yield dnn.Prelu(image, MemoryDesc(weights), direction="backward")
    for algorithm, alpha, beta in [*ELTWISE_CASES, ("pow", 2, 0)]:
        if algorithm != "round":
            yield eltwise(60, algorithm, alpha, beta, **back)


BACKWARD = [*weighted(), *normalizations(), *unary()]


@pytest.mark.parametrize("desc", BACKWARD, ids=lambda desc: desc.kind)
def test_gradients_agree_with_finite_differences(desc):
    rng = np.random.default_rng(0)
    forward, inputs = forward_pass(desc)
    # The generated values lie on ties and corners on purpose, where there is no derivative.
    inputs = {name: values + rng.uniform(0.01, 0.02, values.shape) for name, values in inputs.items()}
    if desc.kind == "eltwise" and desc.algorithm.startswith(("log", "sqrt", "pow")):
        inputs["src"] = np.abs(inputs["src"]) + 0.1
    diff_dst = make_inputs(desc)["diff_dst"]
    gradients = evaluate(desc, inputs | evaluate(forward, inputs) | {"diff_dst": diff_dst})
    assert list(gradients) == list(desc.outputs)
    for (output, gradient), _ in itertools.product(gradients.items(), range(3)):
        name = output.removeprefix("diff_")
        move = rng.standard_normal(gradient.shape)
        ahead, behind = (
            evaluate(forward, inputs | {name: inputs[name] + step * move}) for step in (STEP, -STEP)
        )
        slope = np.vdot(ahead["dst"] - behind["dst"], diff_dst) / (2 * STEP)
        assert np.vdot(gradient, move) == pytest.approx(slope, rel=1e-6, abs=1e-6), output


@pytest.mark.parametrize("desc", BACKWARD, ids=lambda desc: desc.kind)
def test_generated_inputs_come_from_a_forward_pass(desc):
    forward, read = forward_pass(desc, seed=5)
    inputs, known = make_inputs(desc, seed=5), read | evaluate(forward, read)
    assert list(inputs) == list(desc.inputs)
    assert inputs.pop("diff_dst").shape == desc.dst.dims
    for name, values in inputs.items():
        assert values.dtype == (np.uint8 if name == "workspace" else np.float32)
        np.testing.assert_array_equal(values, known[name].astype(values.dtype))


@pytest.mark.parametrize(
    ("algorithm", "slopes"),
    [
        ("relu", [0.5, 1, 1]),
        ("abs", [0, 1, 1]),
        ("clip", [0, 0, 1]),
        ("clip_v2", [0, 0, 0]),
        ("hardsigmoid", [0, 0, 0]),
    ],
)
def test_corners_take_onednns_side(algorithm, slopes):
    desc = eltwise(
        3,
        algorithm,
        0.5 if algorithm == "relu" else 1,
        0 if algorithm == "hardsigmoid" else 2,
        direction="backward_data",
    )
    got = evaluate(desc, {"src": np.array([0, 1, 2]), "diff_dst": np.ones(3)})["diff_src"]
    assert got.tolist() == slopes
