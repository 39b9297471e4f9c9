"""What the lines of the drivers without weights mean, and where a normalization's epsilon comes from."""

import attrs
import pytest

import tvmdnn as dnn
from tvmdnn.formats import Overrides, read

TRAINING = {"direction": "forward_training"}
NORMALIZING = TRAINING | {"epsilon": 1 / 16}


def md(*dims, dtype="f32", tag="abx"):
    return dnn.MemoryDesc(dims, dtype, tag)


MATRIX, IMAGE = md(3, 4), md(2, 6, 5, 5)
OPEN = md(3, 4, tag="any"), md(4, 5, tag="any")

MEANINGS = {
    "--softmax 2x6x5x5": dnn.Softmax(IMAGE, axis=1, **TRAINING),
    "--shuffle 2x6x5x5": dnn.Shuffle(IMAGE, axis=1, group_size=1, **TRAINING),
    "--bnorm ic6ih5": dnn.BatchNormalization(IMAGE, **NORMALIZING),
    "--gnorm ic6ih5": dnn.GroupNormalization(IMAGE, groups=1, **NORMALIZING),
    "--lnorm 3x4": dnn.LayerNormalization(MATRIX, **NORMALIZING),
    "--lrn ic6ih5": dnn.Lrn(IMAGE, size=5, alpha=2**-13, beta=0.75, k=1, **TRAINING),
    "--pool ic6ih5kh2": dnn.Pooling(IMAGE, kernel=2, **TRAINING),
    "--resampling ic6ih5oh9": dnn.Resampling(
        IMAGE, md(2, 6, 9, 9, tag="any"), algorithm="nearest", **TRAINING
    ),
    "--reduction 3x4:3": dnn.Reduction(MATRIX, md(3, 1, tag="any"), algorithm="sum"),
    "--prelu 3x4:1x4": dnn.Prelu(MATRIX, md(1, 4, tag="any"), **TRAINING),
    "--concat 3x4:3x0:3x2": dnn.Concat([MATRIX, md(3, 0), md(3, 2)], axis=1),
    "--sum 3x4": dnn.Sum([MATRIX, MATRIX]),
    "--gemm --sum_ab=a_row 3x4:4x5": dnn.Gemm(*OPEN, sum_ab="a_row"),
    "--matmul --reduce=wei 3x4:4x5": dnn.Matmul(*OPEN, reduce="weights"),
    "--softmax --dir=BWD_D --alg=softmax_accurate_inf_as_zero --axis=0 --dtag=ba 3x4": dnn.Softmax(
        MATRIX, MATRIX.with_tag("ba"), axis=0, algorithm="inf_as_zero", direction="backward_data"
    ),
    "--bnorm --dir=BWD_DW --flags=gcA mb3ic4_eps1e-3": dnn.BatchNormalization(
        MATRIX, direction="backward", epsilon=1e-3, use_global_stats=True, use_scale=True, fuse_add_relu=True
    ),
    "--lnorm --dir=FWD_I --dt=f32:s8 --flags=MH --ss_dt=f16 --stat_tag=axb --eps=1e-5 3x4": (
        dnn.LayerNormalization(
            MATRIX, md(3, 4, dtype="s8", tag="any"), rms=True, use_shift=True, scale_dtype="f16", stats=md(3)
        )
    ),
    "--lrn --dir=FWD_I --alg=WITHIN ic6ih5_ls3_alpha.5_beta1.0_k14.2": dnn.Lrn(
        IMAGE, algorithm="within_channel", size=3, alpha=0.5, beta=1, k=14.2
    ),
    "--pool --dir=FWD_I --cfg=f32 --alg=avg_p ic6ih5oh4kh2sh2ph1dh1": dnn.Pooling(
        IMAGE, algorithm="avg_include_padding", kernel=2, stride=2, dilation=2, padding=[(1, 3)] * 2
    ),
    "--reduction --alg=norm_lp_max --eps=0.5 3x4:1x4": dnn.Reduction(
        MATRIX, md(1, 4, tag="any"), algorithm="norm_lp_max", p=1, epsilon=0.5
    ),
    "--sum --sdt=f32:s8 --stag=ba --dtag=ab --scales=0.25:2 3x4": dnn.Sum(
        [md(3, 4, tag="ba"), md(3, 4, dtype="s8", tag="ba")], MATRIX, scales=(0.25, 2)
    ),
    "--concat --axis=0 --dtag=undef --attr-scales=msrc1:common:2 3x4:3x4": dnn.Concat(
        [MATRIX, MATRIX], axis=0, attr=dnn.Attr(scales={"src_1": 0})
    ),
}


@pytest.mark.parametrize("line", MEANINGS)
def test_meaning(line):
    assert dnn.parse(line) == MEANINGS[line]


@pytest.mark.parametrize("shape", ["ic6", "ic6_nfirst", "ic6ih5_beta1.5", "ic6alpha1e-05"])
def test_a_bare_shape_is_not_taken_for_a_path(shape):
    [problem] = read(shape, Overrides("lrn"))
    assert problem.descriptor.src.dims[:2] == (2, 6)


@pytest.mark.parametrize(
    ("line", "supplied", "epsilon", "assumed"),
    [
        ("--bnorm ic4", {}, 1 / 16, {"eps": 1 / 16}),
        ("--bnorm ic4eps0.0625", {}, 1 / 16, {}),
        ("--lnorm 3x4", {"eps": "1e-5"}, 1e-5, {}),
        ("--lnorm --eps=0 3x4", {"eps": 1}, 0, {}),
        ("--gnorm --eps=2 ic4eps3", {"eps": 1}, 3, {}),
        ("--reduction --alg=norm_lp_sum 3x4:3x1", {"eps": 1}, 0, {}),
    ],
)
def test_epsilon_is_stated_or_else_supplied_or_else_assumed(line, supplied, epsilon, assumed):
    [problem] = read(line, Overrides(supplied=supplied))
    assert (problem.descriptor.epsilon, problem.assumed) == (epsilon, assumed)


def test_parse_and_load_warn_once_of_what_they_assume(tmp_path, caplog):
    path = tmp_path / "batch"
    path.write_text("--lnorm\n3x4 3x5\n")
    supplied = dnn.load(path, eps=1e-6)
    assert (dnn.parse("--lnorm 3x4", eps=1e-6), caplog.messages) == (supplied[0], [])
    assert dnn.load(path) == [attrs.evolve(own, epsilon=1 / 16) for own in supplied]
    [message] = caplog.messages
    assert "batch:2: assumed eps=0.0625" in message
