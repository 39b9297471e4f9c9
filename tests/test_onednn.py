"""The peer, and through it the reference against the real library."""

import gc
import os
import weakref

import attrs
import numpy as np
import pytest
from hypothesis import given, settings
from test_reference import ELTWISE_CASES, binary, eltwise, filters, fused, matmul

import tvmdnn as dnn
from tvmdnn import MemoryDesc, post_ops
from tvmdnn.bench import onednn, timing
from tvmdnn.descriptors import algorithms
from tvmdnn.reference import expect, make_inputs

needs_onednn = pytest.mark.skipif(not os.environ.get("TVMDNN_ONEDNN"), reason="TVMDNN_ONEDNN is not set")


def every_kind(tag):
    """Each kind with its flags and algorithms, in each direction, on tensors with this tag."""
    x, small = MemoryDesc((2, 12, 5, 6), tag=tag), MemoryDesc((2, 12, 3, 9), tag=tag)
    channels, bias = MemoryDesc((1, 12, 1, 1), tag="any"), MemoryDesc((7,))
    affine = {"use_scale": True, "use_shift": True}
    window = {"kernel": (3, 2), "stride": (2, 1), "dilation": (1, 2), "padding": [(1, 1), (1, 0)]}
    weights = MemoryDesc((7, 12, 3, 3), tag="any")
    data, both, all_gradients = ["backward_data"], ["backward_data", "backward_weights"], ["backward"]
    trainable = [
        (dnn.Convolution(x, weights, bias=bias, stride=2, padding=1), both),
        (dnn.Deconvolution(x, weights, bias=bias, stride=2), both),
        (dnn.InnerProduct(x, MemoryDesc((7, 12, 5, 6), tag="any"), bias=bias), both),
        (dnn.Eltwise(x, algorithm="tanh_use_dst_for_bwd"), data),
        (dnn.Softmax(x, axis=1), data),
        (dnn.Softmax(x, algorithm="log"), data),
        (dnn.BatchNormalization(x, fuse_relu=True, **affine), data + all_gradients),
        (dnn.BatchNormalization(x, use_global_stats=True, use_shift=True), all_gradients),
        (dnn.LayerNormalization(x, **affine), all_gradients),
        (dnn.LayerNormalization(x, rms=True, use_scale=True), data),
        (dnn.GroupNormalization(x, groups=3, **affine), all_gradients),
        (dnn.Pooling(x, **window), data),
        (dnn.Pooling(x, algorithm="avg_exclude_padding", **window), data),
        (dnn.Lrn(x, alpha=0.5), data),
        (dnn.Lrn(x, algorithm="within_channel", size=3, alpha=0.5, k=2), data),
        (dnn.Resampling(x, small, algorithm="linear"), data),
        (dnn.Resampling(x, small, algorithm="nearest"), data),
        (dnn.Prelu(x, channels), all_gradients),
        (dnn.Shuffle(x, group_size=3), data),
    ]
    return [
        *(
            attrs.evolve(desc, direction=direction)
            for desc, backward in trainable
            for direction in ("forward_training", *backward)
        ),
        dnn.Softmax(x, algorithm="inf_as_zero"),
        dnn.Reduction(x, channels, algorithm="norm_lp_sum", p=3, epsilon=0.5),
        dnn.Concat([x, MemoryDesc((2, 3, 5, 6)), x], axis=1),
        dnn.Sum([x, x.with_tag("abx"), x], scales=(0.5, 2, -1)),
        dnn.Gemm(MemoryDesc((3, 4)), MemoryDesc((4, 5)), sum_ab="a_row"),
    ]


def compare(desc, scale=1, scaled=None):
    """Offers the reference's outputs, with one of them, or else the first, times `scale`."""
    inputs = make_inputs(desc)
    expected = expect(desc, inputs)
    ours = {name: values.astype(np.float32) for name, values in expected.values.items()}
    ours[scaled or next(iter(desc.outputs))] *= scale
    return onednn.disagreement(desc, inputs, ours, expected, threads=1)


def assert_agrees(desc):
    assert compare(desc) == (True, None)
    for name in desc.outputs.keys() - {"workspace", "reduce"}:
        assert f", {name}: " in compare(desc, 1.01, name)[1]


def rejected(kind, *tensors, **options):
    with pytest.raises(dnn.InvalidArgument) as caught:
        kind(*(MemoryDesc(dims) for dims in tensors), **options)
    return caught.value.rejected


@pytest.mark.parametrize(
    "path", ["missing/libdnnl.so", np._core._multiarray_umath.__file__], ids=["none", "other"]
)
def test_without_the_library_the_error_says_how_to_install_it(path, monkeypatch):
    monkeypatch.setenv("TVMDNN_ONEDNN", path)
    with pytest.raises(dnn.InvalidArgument, match="conda-forge"):
        onednn.require()


@needs_onednn
class TestValues:
    @pytest.mark.parametrize(("algorithm", "alpha", "beta"), ELTWISE_CASES)
    def test_eltwise(self, algorithm, alpha, beta):
        assert_agrees(eltwise(20001, algorithm, alpha, beta))
        assert_agrees(matmul(33, 40, 35, post_ops.Eltwise(algorithm, alpha, beta)))
        if algorithm != "round":
            assert compare(eltwise(20001, algorithm, alpha, beta, direction="backward_data")) == (True, None)

    @pytest.mark.parametrize("desc", every_kind("any") + every_kind("nChw8c"), ids=str)
    def test_every_kind(self, desc):
        assert_agrees(desc)

    @pytest.mark.parametrize("direction", ["FWD_D", "BWD_D"])
    @pytest.mark.parametrize("line", ["--pool {} mb0ic2ih4kh2", "--bnorm {} --flags=CHR mb0ic2ih3"])
    def test_an_empty_workspace(self, line, direction):
        assert compare(dnn.parse(line.format(f"--dir={direction}"))) == (True, None)

    @pytest.mark.parametrize("tag", ["nchw", "nhwc", "nChw16c"])
    @pytest.mark.parametrize(
        "window",
        [
            {"kernel": 3, "padding": 1},
            {"kernel": 2, "stride": 3, "padding": [(0, -1), (1, 0)]},
            {"kernel": 17},
        ],
    )
    def test_its_forward_pass_picks_our_maxima(self, tag, window):
        assert_agrees(dnn.Pooling(MemoryDesc((2, 3, 20, 20), tag=tag), direction="backward_data", **window))

    @pytest.mark.parametrize("dims", [(1, 7), (4, 6), (3, 2, 40)])
    @pytest.mark.parametrize("direction", ["backward_data", "backward"])
    @pytest.mark.parametrize("flag", ["use_scale", "use_shift", "use_global_stats"])
    def test_the_true_gradient_of_an_rms_norm_agrees(self, dims, direction, flag):
        assert_agrees(dnn.LayerNormalization(MemoryDesc(dims), rms=True, direction=direction, **{flag: True}))

    def test_the_most_sources(self):
        sources = [MemoryDesc((2, 3))] * 256
        assert_agrees(dnn.Concat(sources, axis=1))
        assert compare(dnn.Sum(sources)) == (True, None)

    @pytest.mark.parametrize("algorithm", algorithms.BINARY)
    def test_binary(self, algorithm):
        assert_agrees(binary(algorithm))
        condition = MemoryDesc((9, 7), "s8") if algorithm == "select" else None
        op = post_ops.Binary(algorithm, MemoryDesc((1, 7), tag="any"), condition)
        assert compare(matmul(9, 5, 7, op)) == (True, None)

    @settings(max_examples=60)
    @given(filters(tag="any", least=1))
    def test_filters(self, desc):
        assert compare(desc)[1] is None

    @pytest.mark.parametrize("tag", ["any", "nchw", "nhwc", "nChw8c"])
    def test_a_chain_of_post_ops(self, tag):
        chain = (
            post_ops.Sum(0.5),
            post_ops.Eltwise("gelu_erf", scale=2),
            post_ops.Binary("mul", MemoryDesc((1, 20, 1, 1))),
            post_ops.Prelu(mask=6),
        )
        src, dst = MemoryDesc((2, 11, 6, 6), tag=tag), MemoryDesc((2, 20, 4, 4), tag=tag)
        weights = MemoryDesc((20, 11, 3, 3), tag="any")
        assert_agrees(dnn.Convolution(src, weights, dst, MemoryDesc((20,)), attr=fused(*chain)))

    def test_products(self):
        assert_agrees(dnn.InnerProduct(MemoryDesc((3, 5, 2)), MemoryDesc((7, 5, 2)), bias=MemoryDesc((7,))))
        assert_agrees(dnn.Matmul(MemoryDesc((2, 1, 3, 4), tag="abdc"), MemoryDesc((1, 3, 4, 5))))
        assert_agrees(matmul(2, 200_000, 3))
        assert compare(matmul(0, 2, 3)) == compare(matmul(2, 0, 3)) == (True, None)

    @pytest.mark.parametrize(
        ("layout", "substituted"),
        [
            (MemoryDesc((5, 7, 3), tag="cBA3a5b2a"), ()),
            (MemoryDesc((5, 7, 3), strides=(100, 2, 20)), ()),
            (MemoryDesc((9, 9, 9)).submemory((5, 7, 3), (1, 2, 3)), ()),
            (MemoryDesc((5, 7, 9), tag="aBc4b").submemory((5, 7, 3), (0, 0, 3)), ("dst",)),
        ],
    )
    def test_any_layout(self, layout, substituted):
        desc = dnn.Reorder(MemoryDesc((5, 7, 3), tag="acb"), layout)
        assert_agrees(desc)
        assert onednn.prepare(desc, make_inputs(desc), 1).substituted == substituted

    @pytest.mark.parametrize("algorithm", ["max", "min", "ge", "gt"])
    def test_its_own_treatment_of_nan_is_no_disagreement(self, algorithm):
        assert_agrees(eltwise(999, "log", attr=fused(post_ops.Binary(algorithm, MemoryDesc((1,))))))
        assert_agrees(matmul(30, 2, 30, post_ops.Eltwise("sqrt"), post_ops.Eltwise("relu")))

    def test_without_an_implementation_nothing_is_compared(self):
        assert compare(eltwise(4, "relu", attr=fused(post_ops.Sum()))) == (False, None)
        assert compare(dnn.BatchNormalization(MemoryDesc((2, 3)), fuse_add_relu=True)) == (False, None)


@needs_onednn
class TestPrepared:
    def test_outputs_start_from_the_old_dst_after_any_runs(self):
        desc = matmul(2, 3, 2, post_ops.Sum())
        inputs = {"src": np.ones((2, 3)), "weights": np.ones((3, 2)), "dst": np.full((2, 2), 10)}
        prepared = onednn.prepare(desc, inputs, threads=2)
        prepared.run()
        assert (prepared.outputs()["dst"] == 13).all()
        assert (inputs["dst"] == 10).all()
        assert prepared.implementation
        assert onednn.version().startswith("3.")

    def test_an_open_layout_is_the_fastest_that_it_has(self, monkeypatch):
        desc = dnn.Pooling(MemoryDesc((2, 16, 6, 6), tag="any"), kernel=2)
        inputs, chosen = make_inputs(desc), set()
        for times in ([1, 2, 3, 4], [2, 1, 3, 4]):
            monkeypatch.setattr(onednn, "seconds_a_call", lambda *_, times=times: times.pop(0))
            chosen.add(onednn.prepare(desc, inputs, 1)._desc.src.tag)
        assert chosen == {"abcd", "acdb"}

    def test_a_product_without_its_sums_is_another_problem(self):
        desc = attrs.evolve(matmul(2, 3, 4), reduce="src")
        assert onednn.prepare(desc, make_inputs(desc), 1).substituted == ("reduce",)

    def test_it_is_freed_without_the_collector(self):
        prepared = onednn.prepare(matmul(2, 2, 2), make_inputs(matmul(2, 2, 2)), 1)
        primitive = weakref.ref(prepared._primitive)
        gc.disable()
        try:
            del prepared
            assert primitive() is None
        finally:
            gc.enable()


@needs_onednn
class TestAccepts:
    @pytest.mark.parametrize("direction", ["forward_training", "backward_data", "backward_weights"])
    def test_every_direction_is_expressed(self, direction):
        tensors = MemoryDesc((2, 4, 3, 3), tag="any"), MemoryDesc((5, 4, 3, 3), tag="any")
        for kind in (dnn.Convolution, dnn.Deconvolution, dnn.InnerProduct):
            assert onednn.accepts(kind(*tensors, bias=MemoryDesc((5,)), direction=direction))

    def test_gradients_and_attributes_are_expressed(self):
        assert onednn.accepts(eltwise(4, "tanh_use_dst_for_bwd", direction="backward_data"))
        assert onednn.accepts(attrs.evolve(matmul(4, 4, 4), attr=dnn.Attr(dropout=dnn.Dropout())))
        attr = dnn.Attr(scales={"weights": 2}, zero_points={"src": 0})
        desc = dnn.Matmul(MemoryDesc((2, 4), "u8"), MemoryDesc((4, 3), "s8"), attr=attr)
        assert onednn.accepts(desc)
        assert not onednn.accepts(attrs.evolve(desc, attr=dnn.Attr(zero_points={"dst": 1})))

    def test_what_tvmdnn_rejects_onednn_rejects(self):
        image = ((1, 4, 5, 5), (4, 4, 1, 1), (1, 4, 5, 5))
        for desc in (
            None,
            rejected(dnn.Matmul, (2, 3), (4, 5)),
            rejected(dnn.Matmul, (2, 3), (4, 5), (2, 5)),
            rejected(dnn.Convolution, *image, algorithm="winograd"),
            rejected(dnn.Convolution, *image, stride=0),
            rejected(dnn.Convolution, *image, padding="same"),
            rejected(dnn.Convolution, *image, padding=1),
            rejected(dnn.Convolution, *image, attr=dnn.Attr(scales={"mean": 0})),
            rejected(dnn.Convolution, *image, direction="backward_data", attr=fused(post_ops.Sum())),
            rejected(dnn.Deconvolution, (1, 4, 5, 5), (4, 3, 1, 1), (1, 4, 5, 5)),
            rejected(dnn.Convolution, (1, 4), (4, 4), (1, 4)),
            rejected(dnn.Eltwise, (4,), algorithm="clip", alpha=2, beta=1),
            rejected(dnn.Eltwise, (4,), (4,), algorithm="relu", alpha="steep"),
            rejected(dnn.Eltwise, (4,), algorithm="round", direction="backward_data"),
            rejected(dnn.Binary, (4,), (4,), algorithm="select"),
            rejected(dnn.Binary, (4,), (3,), (4,), algorithm="add"),
            rejected(dnn.Reorder, (4,), (3,)),
            rejected(dnn.Softmax, (4,), (4,), axis=1),
            rejected(dnn.GroupNormalization, (2, 4), (2, 4), groups=3),
            rejected(dnn.GroupNormalization, (2, 4), (2, 4), groups=0),
            rejected(dnn.Shuffle, (2, 4), (2, 4), group_size=0),
            rejected(dnn.Pooling, (1, 4, 5), (1, 4, 5), kernel=2),
            rejected(dnn.Pooling, (1, 4), (1, 4), kernel=1),
            rejected(dnn.Resampling, (1, 4, 5), (1, 3, 5), algorithm="linear"),
            rejected(dnn.Reduction, (4, 4), (4, 2), algorithm="sum"),
            rejected(dnn.Prelu, (4, 4), (4, 2), (4, 4)),
        ):
            assert not onednn.accepts(desc), repr(desc)


def test_operations_are_the_same_in_every_direction():
    counts = {(desc.kind, timing.operations(desc)) for desc in every_kind("any")}
    assert {own for own in counts if own[1]} == {
        ("convolution", 2 * (2 * 7 * 3 * 3) * (12 * 9)),
        ("deconvolution", 2 * (2 * 12 * 5 * 6) * (7 * 9)),
        ("inner_product", 2 * (2 * 7) * (12 * 5 * 6)),
        ("gemm", 2 * 3 * 4 * 5),
    }


def test_with_an_older_libstdcxx_loaded_the_error_says_what_to_preload(tmp_path, monkeypatch):
    def refuse(path):
        raise OSError("libstdc++.so.6: version `CXXABI_1.3.15' not found")

    (tmp_path / "libstdc++.so.6").touch()
    monkeypatch.setattr("ctypes.CDLL", refuse)
    monkeypatch.setenv("TVMDNN_ONEDNN", str(tmp_path / "libdnnl.so"))
    with pytest.raises(dnn.InvalidArgument, match=f"LD_PRELOAD={tmp_path}"):
        onednn.require()
