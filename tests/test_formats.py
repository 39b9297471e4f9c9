"""What one benchdnn line means."""

import re
import subprocess
import sys

import pytest

from tvmdnn.descriptors import (
    Attr,
    Binary,
    Convolution,
    Deconvolution,
    Dropout,
    Eltwise,
    InnerProduct,
    Matmul,
    MemoryDesc,
    Quantization,
    Reorder,
    post_ops,
)
from tvmdnn.errors import InvalidArgument, Unsupported
from tvmdnn.formats import Overrides, parse, read

CONV = "mb1ic6ih9oc10kh3"


def open_tensor(*dims, dtype="f32"):
    return MemoryDesc(dims, dtype, "any")


def only(line, **overrides):
    [problem] = read(line, Overrides(**overrides))
    assert (problem.descriptor is None) != (problem.error is None)
    return problem


def test_each_drivers_defaults():
    trained = {"bias": MemoryDesc([10]), "direction": "forward_training"}
    src, weights = open_tensor(2, 6, 9, 9), open_tensor(10, 6, 3, 3)
    assert parse("--conv ic6ih9oc10kh3") == Convolution(src, weights, **trained)
    assert parse("--deconv ic6ih9oc10kh3") == Deconvolution(src, weights, **trained)
    assert parse("--ip ic6ih9oc10") == InnerProduct(src, open_tensor(10, 6, 9, 9), **trained)
    assert parse("--matmul 3x5:5x7") == Matmul(open_tensor(3, 5), open_tensor(5, 7))
    plain = MemoryDesc((3, 5))
    assert parse("--eltwise 3x5") == Eltwise(plain, algorithm="relu", direction="forward_training")
    assert parse("--binary 3x5:3") == Binary(plain, open_tensor(3, 1), algorithm="add")
    assert parse("--reorder 3x5") == Reorder(plain, plain)


@pytest.mark.parametrize(
    ("line", "spatial", "padding", "dilation"),
    [
        ("--conv ic1oc1iw9kw3", (7,), ((0, 0),), (1,)),
        ("--conv ic1oc1iw9ow9kw3", (9,), ((1, 1),), (1,)),
        ("--conv ic1oc1iw9ow9kw4", (9,), ((1, 2),), (1,)),
        ("--conv ic1oc1iw9kw3dw1pw2", (9,), ((2, 2),), (2,)),
        ("--conv ic1oc1iw9ow4kw3pw0", (4,), ((0, -3),), (1,)),
        ("--conv ic1oc1iw9ow4kw3", (4,), ((-1, -2),), (1,)),
        ("--conv ic1oc1iw9kw3pw-1", (5,), ((-1, -1),), (1,)),
        ("--conv ic1oc1ih9iw6kh3kw1sh2", (4, 6), ((0, 0), (0, 0)), (1, 1)),
        ("--conv ic1oc1id4kd3pd1", (4, 4, 4), ((1, 1),) * 3, (1, 1, 1)),
        ("--deconv ic1oc1iw4kw3sw2pw1", (7,), ((1, 1),), (1,)),
        ("--deconv ic1oc1iw4ow8kw3sw2pw1", (8,), ((1, 0),), (1,)),
        ("--deconv ic1oc1iw4ow7kw3sw2", (7,), ((1, 1),), (1,)),
    ],
)
def test_window_geometry(line, spatial, padding, dilation):
    desc = parse(line)
    assert (desc.dst.dims[2:], desc.padding, desc.dilation) == (spatial, padding, dilation)


def test_groups_add_a_weights_dim_even_for_one_group():
    assert parse(f"--conv g2{CONV}").weights.dims == (2, 5, 3, 3, 3)
    assert parse(f"--conv g1{CONV}").weights.dims == (1, 10, 6, 3, 3)


@pytest.mark.parametrize(
    ("options", "direction", "bias"),
    [
        ("--dir=FWD_I", "forward_inference", None),
        ("--dir=FWD_I --bia-dt=f16", "forward_inference", "f16"),
        ("--dir=FWD_D", "forward_training", None),
        ("--dt=bf16", "forward_training", "bf16"),
        ("--dt=u8:s8:u8", "forward_training", "f32"),
        ("--dir=BWD_D --bia-dt=f32", "backward_data", None),
        ("--dir=BWD_W", "backward_weights", None),
        ("--dir=BWD_WB", "backward_weights", "f32"),
    ],
)
def test_direction_and_bias(options, direction, bias):
    desc = parse(f"--conv {options} {CONV}")
    assert (desc.direction, desc.bias and desc.bias.dtype) == (direction, bias)


def test_matmul_bias_mask_and_strides():
    desc = parse("--matmul --bia-dt=f32 --bia_mask=5 --strides=40x8x1::21x1x3 2x3x5:1x5x7")
    assert (desc.bias.dims, desc.src.strides, desc.dst.tag) == ((2, 1, 7), (40, 8, 1), "acb")
    assert desc.weights.is_any


def test_select_has_a_condition_like_its_first_source():
    desc = parse("--binary --alg=select --stag=axb:abx 2x3x4:1x3")
    assert desc.src_2 == MemoryDesc((2, 3, 4), "s8", "acb")


def test_post_ops():
    chain = "sum:0.5:3+elu+clip:-1e+3:6:2+mul:s8:per_oc+add:f32:13:axb+prelu:per_oc+select:f16.2:1"
    assert parse(f"--conv --attr-post-ops={chain} {CONV}").attr.post_ops == (
        post_ops.Sum(0.5, 3),
        post_ops.Eltwise("elu", 0, 0),  # benchdnn's constants are 0 whatever the algorithm.
        post_ops.Eltwise("clip", -1000, 6, 2),
        post_ops.Binary("mul", open_tensor(1, 10, 1, 1, dtype="s8")),
        post_ops.Binary("add", MemoryDesc((1, 1, 7, 7), tag="nhwc")),
        post_ops.Prelu(2),
        post_ops.Binary("select", open_tensor(1, 10, 1, 1, dtype="f16"), open_tensor(1, 1, 1, 1, dtype="s8")),
    )


@pytest.mark.parametrize(
    ("driver", "scales", "shape", "argument", "expected"),
    [
        ("conv", "wei:per_oc", CONV, "weights", Quantization(1)),
        ("conv", "wei:per_oc", f"g2{CONV}", "weights", Quantization(3)),
        ("conv", "dst:per_oc", CONV, "dst", Quantization(2)),
        ("ip", "src:host_scalar:3", "ic4oc4", "src", Quantization(mode="host_scalar")),
        ("matmul", "wei:per_oc", "2x3x4:2x4x5", "weights", Quantization(4)),
        ("matmul", "wei:per_ocic:bf16:2x1", "2x3x4:2x4x5", "weights", Quantization(6, (2, 1), "bf16")),
        ("matmul", "wei:0:4:f16", "3x4:4x5", "weights", Quantization(dtype="f16")),
        ("matmul", "dst:mx:e8m0:1x32", "3x4:4x64", "dst", Quantization(3, (1, 32), "e8m0", "dynamic_mx")),
        ("binary", "src:common:3", "4:4", "src_0", Quantization()),
        ("reorder", "src:per_tensor", "3x4x5", "src", Quantization(7)),
    ],
)
def test_policies_depend_on_driver_and_argument(driver, scales, shape, argument, expected):
    assert parse(f"--{driver} --attr-scales={scales} {shape}").attr == Attr(scales={argument: expected})


def test_modes():
    options = (
        "--attr-fpmath=bf16:true --attr-acc-mode=relaxed --attr-deterministic=true --attr-scratchpad=user "
        "--attr-rounding-mode=dst:stochastic --attr-dropout=0.1:7:undef:9"
    )
    assert parse(f"--matmul {options} 3x4:4x5").attr == Attr(
        fpmath="bf16",
        fpmath_apply_to_int=True,
        accumulation="relaxed",
        deterministic=True,
        scratchpad="user",
        stochastic_rounding=["dst"],
        dropout=Dropout(seed_dtype="s64", use_offset=True),
    )


@pytest.mark.parametrize(
    ("line", "same"),
    [
        ("--CONV --Dir=fwd_i --DT=BF16 --stag=NHWC MB1_IC6_IH9_OC10_KH3", "--dir=FWD_I --dt=bf16 --stag=axb"),
        (f"--conv --cfg=u8s8bf16 --bia_dt=f32 {CONV}", "--dt=u8:s8:bf16"),
        (f"--conv --alg=convolution_winograd {CONV}", "--alg=wino"),
        (f"--conv --attr-post-ops='sum;eltwise_tanh' {CONV}", "--attr-post-ops=sum+tanh"),
        (f"--conv --attr-scales=src:common:0.5* {CONV}", "--attr-scales=src:0"),
        (f"./benchdnn --mode=P -v3 --conv --skip-impl=ref,gemm --inplace=true,false {CONV}", ""),
        (f"--conv \\\n --dir=FWD_I \\\n {CONV}", "--dir=FWD_I"),
        (f"--conv --dt=f16 --dt= {CONV} # a comment", ""),
    ],
)
def test_other_spellings(line, same):
    assert parse(line) == parse(f"--conv {same} {CONV}")


@pytest.mark.parametrize(
    ("suffix", "name"), [("", ""), ("_nNet.fc_1", "Net.fc_1"), ('n"a b:#c*2"', "a b:#c*2")]
)
def test_names(suffix, name):
    for line in ("--ip ic3oc4", "--matmul 2x3:3x4"):
        assert parse(line + suffix).name == parse(str(parse(line + suffix))).name == name


@pytest.mark.parametrize(
    ("line", "reason", "offered"),
    [
        ("--matmul 3x4:5x6", "4 columns", True),
        ("--matmul 4:4", "at least 2", True),
        ("--matmul --stag=abc 3x4:4x6", "src: tag 'abc' is for 3 dims", False),
        ("--matmul --stag=ba --strides=8x1:: 3x4:4x6", "not both", False),
        ("--conv --alg=wino ic4oc4ih5kh1", "winograd", True),
        (f"--conv g4{CONV}", "g4 must divide", False),
        (f"--conv {CONV}sh0", "stride", False),
        ("--conv ic1oc1ih2kh5", "no output", False),
        (f"--conv --dir=BWD_DW {CONV}", "direction", False),
        (f"--conv --dir=BWD_D --attr-post-ops=relu {CONV}", "forward", True),
        (f"--conv --attr-post-ops=clip:2:1 {CONV}", "alpha <= beta", False),
        ("--binary 3x4:3x5", "do not broadcast", True),
        ("--reorder --dtag=any 3x4", "both layouts", True),
        ("--softmax --axis=2 3x4", "axis 2", True),
        ("--softmax --dir=BWD_W 3x4", "direction", False),
        ("--gnorm g3ic4ih2", "3 groups", True),
        ("--pool --alg=avg_np ic1iw4kw2pw2", "divide by 0", True),
        ("--concat --axis=2 3x4:3x4", "axis 2", False),
        ("--concat --stag=ab:ba:ab 3x4:3x4", "--stag has 3 values, but there are 2", False),
        ("--sum --scales=1:2:3 3x4", "--scales has 3 values, but there are 2", False),
        ("--concat --attr-scales=msrc2:common:2 3x4:3x4", "not for 'src_2'", True),
        ("--reorder 9999999999x9999999999", "63 bits", False),
    ],
)
def test_a_broken_rule_is_an_invalid_problem(line, reason, offered):
    problem = only(line)
    assert isinstance(problem.error, InvalidArgument)
    assert reason in str(problem.error)
    assert (problem.error.rejected is not None) == offered
    assert only(problem.text).text == problem.text
    with pytest.raises(InvalidArgument, match=re.escape(reason)):
        parse(line)


@pytest.mark.parametrize(
    ("line", "text"),
    [
        (
            "--rnn --alg=LBR_GRU --new=1 l1t2sic4",
            "--rnn --prop=FWD_I --cfg=f32 --alg=LBR_GRU --new=1 l1t2sic4",
        ),
        ("--matmul --runtime_dims_masks=1:0 3x4:4x5", "--matmul --dt=f32 --runtime_dims_masks=1:0 3x4:4x5"),
        ("--matmul --encoding=coo+0.5:: 3x4:4x5", "--matmul --dt=f32 --encoding=coo+0.5:: 3x4:4x5"),
        ("--reorder --oflag=zp_comp:3 4x4", "--reorder --sdt=f32 --ddt=f32 --oflag=zp_comp:3 4x4"),
        (
            f"--conv --attr-post-ops=dw:k3s2p1 {CONV}",
            f"--conv --dir=FWD_B --dt=f32 --attr-post-ops=dw:k3s2p1 {CONV}",
        ),
    ],
)
def test_what_no_descriptor_holds_is_unsupported(line, text):
    problem = only(line)
    assert (type(problem.error), problem.text, problem.where) == (Unsupported, text, "command line")


def test_unset_features_are_supported():
    assert parse("--matmul --runtime_dims_masks=0:0 --encoding=:: 3x4:4x5") == parse("--matmul 3x4:4x5")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"--conv --stags=abx {CONV}", "did you mean --stag?"),
        (f"--comv {CONV}", "did you mean '--conv'?"),
        (f"--conv --dt f32 {CONV}", "needs a value"),
        (f"--conv --dt=f33 {CONV}", "unknown data type 'f33'"),
        (f"--conv --dt=f32:f32 {CONV}", "1 or 3 values"),
        (f"--conv --stag=nhcc {CONV}", "unknown tag 'nhcc'"),
        (f"--conv --alg=fft {CONV}", "unknown algorithm 'fft'"),
        (f"--conv --mb=-1 {CONV}", "negative"),
        (f"--conv --attr-post-ops=rellu {CONV}", "did you mean 'relu'?"),
        (f"--conv --attr-post-ops=add {CONV}", "operand's type"),
        (f"--conv --attr-post-ops=relu:1:2:3:4 {CONV}", "too many"),
        (f"--conv --attr-scales=wei:per_channel {CONV}", "unknown policy"),
        (f"--conv --match=\\(a {CONV}", "regular expression"),
        ("--conv ic3oc4ih5", "does not state kh"),
        ("--conv ic3oc4", "spatial size"),
        ("--conv ic3oc4id5ih5kd1kh1", "both h and w"),
        ("--conv ic3oc4ih5kh1zz1", "'zz' is not one of its keys"),
        ("--matmul 3x4", "must look like"),
        ("--matmul 3x:4x5", "must look like"),
        ("--matmul --axis=2 3x4:4x5", "no option --axis"),
        ("--lnorm --flags=CR 3x4", "unknown flag 'R'"),
        ("--lnorm --eps=small 3x4", "'small' is not a number"),
        ("--pool --alg=avg ic1iw4kw2", "unknown algorithm 'avg'"),
        ("--pool ic1.5iw4kw2", "'1.5' is not an integer"),
        ("--resampling ic1ih4", "does not state oh"),
        ("--reduction 3x4", "must look like"),
        ('--matmul 3x4:4x5n"a', "not closed"),
        ("3x4:4x5", "pass --driver"),
        (f"--dt=f32 {CONV}", "pass --driver"),
    ],
)
def test_unreadable_text_raises(line, message):
    with pytest.raises(InvalidArgument, match=f"^command line: .*{re.escape(message)}"):
        list(read(line))


@pytest.mark.parametrize("line", ["--matmul", "--matmul --dt=f32,f16 3x4:4x5"])
def test_parse_wants_one_problem(line):
    with pytest.raises(InvalidArgument, match="one problem"):
        parse(line)


def test_overrides_beat_the_input():
    line = f"--mb=7 --reset --alg=direct --mb=3,4 {CONV}"
    desc = only(line, driver="conv", mb=5, alg="wino").descriptor
    assert (desc.src.dims[0], desc.algorithm) == (5, "winograd")
    assert only(f"--conv --mb=3 {CONV}", mb=0).descriptor.src.dims[0] == 3
    assert only("--eltwise --alg=tanh 4", driver="conv", alg="auto").descriptor.algorithm == "tanh"


@pytest.mark.parametrize(
    ("line", "batches"),
    [
        ("--eltwise 2x3", [5]),
        ("--reorder 2x3", [5]),
        ("--binary 2x3:2x1", [5, 5]),
        ("--binary 2x3:1x3", [5, 1]),
        ("--binary 1x3:1x3", [5, 5]),
        ("--binary 1x3x4:1x3", [5, 1]),
        ("--matmul 2x3:3x4", [5, 3]),
        ("--gemm 2x3:3x4:2x4", [5, 3]),
        ("--matmul 1x2x3:1x3x4", [5, 1]),
        ("--matmul 7x2x3:7x3x4", [5, 5]),
        ("--matmul 1x2x3:7x3x4", [1, 5]),
        ("--matmul 1x8x2x3:1x8x3x4", [5, 5]),
        ("--prelu 1x3:1x3", [5, 1]),
        ("--prelu 2x3:2x1", [5, 5]),
        ("--concat 1x3:1x4", [5, 5]),
        ("--sum 2x3", [5, 5]),
        ("--softmax 2x3", [5]),
        ("--shuffle 2x3", [5]),
        ("--lnorm --flags=GC 2x3", [5, 5, 5, 3]),
        ("--bnorm ic3", [5]),
        ("--gnorm ic3", [5]),
        ("--lrn ic3", [5]),
        ("--pool ic3iw4kw2", [5]),
        ("--resampling ic3iw4ow2", [5]),
    ],
)
def test_mb_sets_the_first_dim(line, batches):
    assert [own.dims[0] for own in only(line, mb=5).descriptor.inputs.values()] == batches


@pytest.mark.parametrize(("shape", "dst"), [("2x3:2x1", (5, 1)), ("2x3:1x3", (1, 3)), ("1x3:1x1", (5, 1))])
def test_mb_keeps_a_reductions_axes(shape, dst):
    desc = only(f"--reduction {shape}", mb=5).descriptor
    assert (desc.src.dims, desc.dst.dims) == ((5, 3), dst)


@pytest.mark.parametrize(
    "overrides",
    [{"mb": -1}, {"alg": "fft"}, {"layout": "nwhc"}, {"layout": "ab"}, {"driver": "x"}],
)
def test_an_override_that_cannot_apply_is_refused(overrides):
    with pytest.raises(InvalidArgument, match=f"--{next(iter(overrides))}"):
        only("--matmul 3x4:4x5", **overrides)


@pytest.mark.parametrize("axis", "whd")
@pytest.mark.parametrize(("layout", "tag"), [("nhwc", "axb"), ("nchw", "abx"), ("nChw16c", "aBx16b")])
def test_layout_fixes_open_activations_at_every_rank(axis, layout, tag):
    line = f"--conv --attr-post-ops=add:f32:per_tensor+mul:f32:per_oc ic20oc20i{axis}5k{axis}3"
    desc = only(line, layout=layout).descriptor
    for fixed in (desc.src, desc.dst, desc.inputs["post_op_0"]):
        assert fixed == fixed.with_tag(tag)
    assert desc.weights.is_any
    assert desc.inputs["post_op_1"].is_any


@pytest.mark.parametrize("line", ["--matmul 2x3x4:2x4x5", f"--conv --stag=abx --dtag=abx {CONV}"])
def test_layout_leaves_the_rest_alone(line):
    assert only(line, layout="nhwc").descriptor == parse(line)


def test_under_one_tag_option_dst_follows_src():
    desc = only("--pool --tag=any ic3ih4kh2", layout="nhwc").descriptor
    assert (desc.src.tag, desc.dst.tag) == ("acdb", "any")
    assert only("--concat 2x3x4:2x3x4", layout="nhwc").descriptor.dst.tag == "acb"


def test_the_readers_import_neither_numpy_nor_tvm():
    code = "import sys, tvmdnn.formats; sys.exit('numpy' in sys.modules or 'tvm' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
