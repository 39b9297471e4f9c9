"""The arguments and the rules of the kinds beyond convolutions and plain products."""

import itertools
import re

import attrs
import pytest

import tvmdnn as dnn
from tvmdnn.descriptors import KINDS, windows
from tvmdnn.descriptors.support import require_support


def md(*dims, dtype="f32"):
    return dnn.MemoryDesc(dims, dtype)


IMAGE, MATRIX = md(2, 6, 8, 8), md(4, 4)


def test_every_kind_is_public():
    assert all(getattr(dnn, kind.__name__) is kind and kind.__name__ in dnn.__all__ for kind in KINDS)


@pytest.mark.parametrize(
    ("line", "arguments"),
    [
        ("--softmax --dir=BWD_D 3x4", "dst diff_dst > diff_src"),
        ("--eltwise --dir=BWD_D --alg=exp_dst 3x4", "dst diff_dst > diff_src"),
        ("--lrn --dir=BWD_D ic4", "src diff_dst > diff_src"),
        ("--shuffle --dir=BWD_D 3x4", "diff_dst > diff_src"),
        ("--prelu --dir=BWD_DW 3x4:1x4", "src weights diff_dst > diff_src diff_weights"),
        ("--bnorm --dir=FWD_I --flags=CHR ic4", "src scale shift > dst"),
        ("--bnorm --dir=FWD_D --flags=R ic4", "src > dst mean variance workspace"),
        ("--bnorm --dir=FWD_D --flags=GA ic4", "src src_1 mean variance > dst workspace"),
        ("--bnorm --dir=BWD_D --flags=A ic4", "src diff_dst mean variance workspace > diff_src diff_src_1"),
        ("--gnorm --dir=BWD_D --flags=CH ic4", "src diff_dst mean variance scale > diff_src"),
        (
            "--lnorm --dir=BWD_DW --flags=CHM 3x4",
            "src diff_dst variance scale > diff_src diff_scale diff_shift",
        ),
        ("--pool --dir=FWD_I ic1iw4kw2", "src > dst"),
        ("--pool --dir=FWD_D ic1iw4kw2", "src > dst workspace"),
        ("--pool --dir=BWD_D ic1iw4kw2", "diff_dst workspace > diff_src"),
        ("--pool --dir=BWD_D --alg=avg_p ic1iw4kw2", "diff_dst > diff_src"),
        ("--concat 3x4:3x4:3x4", "src_0 src_1 src_2 > dst"),
        ("--gemm --sum_ab=a_row 3x4:4x5", "src weights > dst reduce"),
    ],
)
def test_arguments(line, arguments):
    desc = dnn.parse(line, eps=1e-5)
    assert " ".join([*desc.inputs, ">", *desc.outputs]) == arguments


@pytest.mark.parametrize(
    ("desc", "output", "dims"),
    [
        (dnn.Pooling(IMAGE, kernel=(3, 2), stride=2, dilation=(1, 3), padding=1), "dst", (2, 6, 4, 4)),
        (dnn.Pooling(md(0, 6, 8), kernel=2), "dst", (0, 6, 7)),
        (dnn.Concat([md(2, 3), md(2, 0), md(2, 4)], axis=-1), "dst", (2, 7)),
        (dnn.BatchNormalization(IMAGE, direction="forward_training"), "mean", (6,)),
        (dnn.GroupNormalization(IMAGE, groups=3, direction="forward_training"), "mean", (2, 3)),
        (dnn.LayerNormalization(IMAGE, direction="forward_training"), "mean", (2, 6, 8)),
        (dnn.LayerNormalization(md(5), direction="forward_training"), "mean", (1,)),
        (dnn.Matmul(md(2, 3, 4), md(1, 4, 5), reduce="src"), "reduce", (2, 3, 1)),
        (dnn.Gemm(md(2, 3, 4), md(1, 4, 5), sum_ab="b_col"), "reduce", (1, 1, 5)),
    ],
    ids=lambda value: getattr(value, "kind", ""),
)
def test_outputs_are_inferred(desc, output, dims):
    assert desc.outputs[output].dims == dims
    assert attrs.evolve(desc) == desc


def test_a_workspace_belongs_to_one_problem_in_any_direction_and_layout():
    forward = dnn.Pooling(IMAGE, kernel=2, direction="forward_training")
    backward = dnn.Pooling(IMAGE.with_tag("nhwc"), kernel=2, direction="backward_data")
    other = dnn.Pooling(IMAGE, kernel=4, padding=1, direction="backward_data")
    assert other.inputs["workspace"] == forward.outputs["workspace"]
    assert forward.workspace_owner == backward.workspace_owner != other.workspace_owner


def test_empty_windows_are_found_without_visiting_them():
    small = range(1, 5)
    for size, count, taps, stride, dilation, before in itertools.product(*[small] * 5, range(-1, 6)):
        starts = [place * stride - before for place in range(count)]
        empty = any(all(not 0 <= start + tap * dilation < size for tap in range(taps)) for start in starts)
        assert windows.misses(size, count, taps, stride, dilation, (before, 0)) == empty


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: dnn.Softmax(MATRIX, axis=2), "axis 2 is not one of the dims of (4, 4)"),
        (lambda: dnn.Softmax(MATRIX, md(4, 5)), "dst has dims (4, 5), but this softmax needs (4, 4)"),
        (lambda: dnn.Softmax(MATRIX, direction="backward"), "unknown direction 'backward'"),
        (lambda: dnn.BatchNormalization(md(4)), "(N, C, ...), not (4,)"),
        (
            lambda: dnn.BatchNormalization(IMAGE, fuse_relu=True, fuse_add_relu=True),
            "fuse_relu must be False",
        ),
        (
            lambda: dnn.BatchNormalization(IMAGE, use_scale="yes"),
            "use_scale must be True or False, not 'yes'",
        ),
        (lambda: dnn.LayerNormalization(IMAGE, stats=md(2, 6)), "stats has dims (2, 6)"),
        (lambda: dnn.LayerNormalization(MATRIX, stats=md(4, dtype="f16")), "f32, not f16"),
        (lambda: dnn.LayerNormalization(MATRIX, epsilon=None), "epsilon must be a number, not None"),
        (lambda: dnn.GroupNormalization(IMAGE, groups=4), "4 groups do not divide the 6 channels"),
        (lambda: dnn.GroupNormalization(IMAGE, groups=0), "0 groups"),
        (lambda: dnn.Lrn(md(4)), "not (4,)"),
        (lambda: dnn.Lrn(IMAGE, size=-1), "size must not be negative, but is -1"),
        (lambda: dnn.Pooling(MATRIX, kernel=2), "spatial dims, not (4, 4)"),
        (lambda: dnn.Pooling(IMAGE, kernel=9), "spans (9, 9)"),
        (lambda: dnn.Pooling(IMAGE, kernel=(2, 0)), "kernel must be at least 1, not (2, 0)"),
        (lambda: dnn.Pooling(IMAGE, IMAGE, kernel=2), "needs (2, 6, 7, 7)"),
        (lambda: dnn.Pooling(IMAGE, kernel=2, padding=2, algorithm="avg_exclude_padding"), "padding ((2, 2)"),
        (lambda: dnn.Resampling(IMAGE, md(2, 5, 4, 4), algorithm="linear"), "dst (2, 5, 4, 4) must agree"),
        (lambda: dnn.Resampling(IMAGE, None, algorithm="linear"), "dst must be a tvmdnn.MemoryDesc"),
        (lambda: dnn.Reduction(MATRIX, md(4, 2), algorithm="sum"), "dst has dims (4, 2)"),
        (lambda: dnn.Reduction(MATRIX, md(4, 1), algorithm="norm_lp_max", p=0.5), "at least 1, not 0.5"),
        (lambda: dnn.Prelu(IMAGE, md(6)), "weights has dims (6,)"),
        (lambda: dnn.Shuffle(IMAGE, group_size=4), "group_size 4 does not divide dim 1 of (2, 6, 8, 8)"),
        (lambda: dnn.Concat([MATRIX, md(3, 4)], axis=1), "src_1 (3, 4) may differ only along axis 1"),
        (lambda: dnn.Concat([MATRIX, md(4)], axis=1), "src_1 (4,)"),
        (lambda: dnn.Concat([MATRIX, md(4, 4, dtype="s8")], axis=1), "src_1 is s8"),
        (lambda: dnn.Concat([], axis=0), "1 to 256 tensors, not 0"),
        (lambda: dnn.Sum(MATRIX), "srcs must be a sequence"),
        (lambda: dnn.Sum([MATRIX, md(4, 1)]), "src_1 (4, 1) must have equal dims"),
        (lambda: dnn.Sum([MATRIX, MATRIX], scales=[2]), "2 tensors need as many scales, not (2.0,)"),
        (lambda: dnn.Gemm(MATRIX, MATRIX, sum_ab="a_col"), "unknown sum_ab 'a_col'"),
        (lambda: dnn.Matmul(MATRIX, MATRIX, reduce="dst"), "unknown reduce 'dst'"),
    ],
)
def test_faults_are_named(make, message):
    with pytest.raises(dnn.InvalidArgument, match=re.escape(message)):
        make()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--bnorm ic4eps-0.5", "negative epsilon, such as -0.5"),
        ("--lrn ic4ls0", "size 0"),
        ("--resampling ic1iw0ow3", "nothing to resample"),
    ],
)
def test_what_onednn_takes_but_has_no_meaning_is_valid_and_has_no_kernel(line, message):
    desc = dnn.parse(line)
    with pytest.raises(dnn.Unsupported, match=message):
        require_support(desc)
