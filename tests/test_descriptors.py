"""What the primitives infer, and the rules that they check."""

import re

import attrs
import pytest

from tvmdnn.descriptors import (
    Attr,
    Binary,
    Convolution,
    Deconvolution,
    Eltwise,
    InnerProduct,
    Matmul,
    MemoryDesc,
    Quantization,
    Reorder,
    post_ops,
)
from tvmdnn.errors import InvalidArgument


def md(*dims, dtype="f32"):
    return MemoryDesc(dims, dtype)


IMAGE, FILTERS, MATRIX = md(2, 4, 8, 8), md(6, 4, 3, 3), md(4, 4)


def fused(**fields):
    return Matmul(MATRIX, MATRIX, attr=Attr(**fields))


@pytest.mark.parametrize(
    ("desc", "dims"),
    [
        (Convolution(IMAGE, FILTERS, padding=1, stride=2), (2, 6, 4, 4)),
        (Convolution(IMAGE, md(2, 3, 2, 3, 3), dilation=(2, 1), padding=[0, (-1, 2)]), (2, 6, 4, 7)),
        (Deconvolution(IMAGE, FILTERS, stride=2, padding=[(1, 0), 1]), (2, 6, 16, 15)),
        (InnerProduct(IMAGE, md(5, 4, 8, 8)), (2, 5)),
        (Matmul(md(3, 1, 2, 4), md(1, 5, 4, 6)), (3, 5, 2, 6)),
        (Matmul(md(2, 0), md(0, 3)), (2, 3)),
        (Binary(md(3, 1), md(1, 0), algorithm="add"), (3, 0)),
    ],
    ids=lambda value: getattr(value, "kind", ""),
)
def test_dst_is_inferred_with_an_open_layout(desc, dims):
    assert desc.dst == MemoryDesc(dims, "f32", "any")
    assert attrs.evolve(desc) == desc


def test_arguments_come_in_order():
    attr = Attr(
        post_ops=[post_ops.Sum(), post_ops.Prelu(2), post_ops.Binary("add", md(1, 6, 1, 1))],
        scales={"weights": 1},
        zero_points={"src": 0},
    )
    conv = Convolution(IMAGE, FILTERS, bias=md(6), attr=attr)
    assert " ".join(conv.inputs) == "src weights bias weights_scales src_zero_points post_op_1 post_op_2"
    assert (conv.inputs["weights_scales"], conv.updated) == (md(6), ("dst",))
    backward = Convolution(IMAGE, FILTERS, bias=md(6), direction="backward_weights")
    assert [*backward.inputs, *backward.outputs] == ["src", "diff_dst", "diff_weights", "diff_bias"]


def test_dynamic_scales_are_an_output():
    desc = fused(scales={"dst": Quantization(3, (1, 2), "e8m0", "dynamic_mx")})
    assert desc.outputs["dst_scales"] == md(4, 2, dtype="e8m0")


def test_32_post_ops_are_the_limit():
    assert len(fused(post_ops=[post_ops.Sum()] * 32).attr.post_ops) == 32
    with pytest.raises(InvalidArgument, match="limit of 32"):
        fused(post_ops=[post_ops.Sum()] * 33)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Convolution(IMAGE, md(6, 5, 3, 3)), "has 4 channels, but weights (6, 5, 3, 3) take 5"),
        (lambda: Convolution(MATRIX, MATRIX), "1 to 3 spatial dims"),
        (lambda: Convolution(IMAGE, md(6, 4, 9, 9)), "leaves no output"),
        (lambda: Convolution(IMAGE, FILTERS, md(2, 6, 8, 8)), "needs (2, 6, 6, 6)"),
        (lambda: Convolution(IMAGE, FILTERS, bias=md(5)), "bias has dims (5,)"),
        (lambda: Convolution(IMAGE, FILTERS, dilation=0), "dilation must be at least 1"),
        (lambda: Convolution(IMAGE, FILTERS, stride=(1, 1, 1)), "each of 2 spatial dims"),
        (lambda: Convolution(IMAGE, FILTERS, stride=2, algorithm="winograd"), "winograd needs"),
        (lambda: Convolution((2, 4, 8, 8), FILTERS), "src must be a tvmdnn.MemoryDesc"),
        (lambda: InnerProduct(IMAGE, FILTERS), "must agree"),
        (lambda: Matmul(md(2, 3), md(4, 5)), "has 3 columns"),
        (lambda: Matmul(md(2, 4, 4), md(3, 4, 4)), "do not broadcast"),
        (lambda: Matmul(MATRIX, MATRIX, bias=md(4)), "bias has dims (4,)"),
        (lambda: Eltwise(MATRIX, algorithm="rellu"), "did you mean 'relu'?"),
        (lambda: Eltwise(MATRIX, algorithm="relu", alpha=float("nan")), "alpha must be a number"),
        (lambda: Eltwise(MATRIX, algorithm="relu", alpha=1e39), "range of f32"),
        (lambda: Eltwise(MATRIX, algorithm="round", direction="backward_data"), "no gradient"),
        (lambda: Binary(MATRIX, MATRIX, algorithm="select"), "takes src_2"),
        (lambda: Reorder(MATRIX, md(2, 8)), "dst has dims (2, 8)"),
        (lambda: fused(post_ops=["relu"]), "tvmdnn.post_ops"),
        (lambda: fused(post_ops=[post_ops.Sum(dtype="s8")]), "sizes differ"),
        (lambda: fused(post_ops=[post_ops.Binary("add", md(3, 4))]), "post_op_0 has dims (3, 4)"),
        (lambda: fused(scales={"src": 4}), "mask 4"),
        (lambda: fused(scales={"src_7": 0}), "not for 'src_7'"),
        (lambda: fused(scales={"src": Quantization(3, (1, 1, 1))}), "groups are two"),
        (lambda: fused(scales={"src": Quantization(3, (3, 1))}), "must divide"),
        (lambda: fused(zero_points={"src": Quantization(dtype="f32")}), "src's zero_points"),
    ],
)
def test_faults_are_named(make, message):
    with pytest.raises(InvalidArgument, match=re.escape(message)):
        make()
