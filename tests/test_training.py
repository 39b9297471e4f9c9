"""Several outputs, workspaces, in-place calls, and the edges of the kinds that reduce."""

import attrs
import numpy as np
import pytest
from drawing import assert_right

import tvmdnn as dnn
from tvmdnn import reference

POOL = dnn.Pooling(dnn.MemoryDesc((1, 1, 4)), kernel=2, stride=2, direction="forward_training")


def f32(values):
    return np.array(values, np.float32)


def backward(desc):
    return dnn.compile(attrs.evolve(desc, direction="backward_data"))


def test_a_workspace_routes_the_gradient_to_the_first_maximum():
    dst, workspace = outputs = dnn.compile(POOL)(src=f32([[[1, 5, 2, 2]]]))
    assert outputs._fields == ("dst", "workspace")
    assert dst.tolist() == [[[5, 2]]]
    assert backward(POOL)(diff_dst=f32([[[10, 20]]]), workspace=workspace).tolist() == [[[0, 10, 20, 0]]]


@pytest.mark.parametrize(
    "other", [attrs.evolve(POOL, kernel=3, stride=1), attrs.evolve(POOL, dilation=2, stride=1)], ids=str
)
def test_another_problems_workspace_is_refused(other):
    workspace = dnn.compile(other)(src=f32([[[1, 5, 2, 2]]])).workspace
    assert workspace.desc.dims == POOL.dst.dims
    with pytest.raises(dnn.InvalidArgument, match="workspace was written for another problem"):
        backward(POOL)(diff_dst=f32([[[10, 20]]]), workspace=workspace)
    with pytest.raises(dnn.InvalidArgument, match="workspace was written for another problem"):
        backward(POOL).bind(workspace=workspace)
    with pytest.raises(dnn.InvalidArgument, match="workspace was written for another problem"):
        backward(POOL).bind(workspace=dnn.Memory(workspace.desc, workspace))
    with pytest.raises(dnn.InvalidArgument, match="workspace was never written"):
        backward(POOL).bind(workspace=dnn.Memory(workspace.desc))
    with pytest.raises(dnn.InvalidArgument, match=r"must be a tvmdnn\.Memory"):
        backward(POOL)(diff_dst=f32([[[10, 20]]]), workspace=np.asarray(workspace))


def test_a_workspace_crosses_layouts():
    forward = dnn.parse("--pool --dir=FWD_D --tag=aBx8b --alg=max mb2ic11ih6kh3sh2ph1")
    plain = dnn.parse("--pool --dir=BWD_D --tag=abx --alg=max mb2ic11ih6kh3sh2ph1")
    src = np.random.default_rng(0).standard_normal(forward.src.dims, np.float32)
    dst, workspace = dnn.compile(forward)(src=src)
    gradient = dnn.compile(plain)(diff_dst=np.ones(plain.dst.dims, np.float32), workspace=workspace)
    assert (gradient * src).sum() == pytest.approx(np.asarray(dst).sum(), rel=1e-5)


@pytest.mark.parametrize("tag", ["abx", "axb", "aBx16b"])
@pytest.mark.parametrize(
    "line",
    [
        "--eltwise --dir=BWD_D --alg=gelu_tanh 3x19x37",
        "--softmax --dir=FWD_I --axis=1 3x19x37",
        "--softmax --dir=FWD_I --axis=2 --alg=LOGSOFTMAX 3x19x37",
        "--softmax --dir=BWD_D --axis=2 3x19x37",
        "--bnorm --dir=FWD_D --flags=CHR mb3ic19iw37",
        "--bnorm --dir=BWD_DW --flags=CHA mb3ic19iw37",
        "--lnorm --dir=FWD_D --flags=CH 3x19x37",
        "--lnorm --dir=BWD_DW --flags=CH 3x19x37",
        "--gnorm --dir=FWD_D --flags=CH g4mb3ic20iw37",
        "--gnorm --dir=BWD_DW --flags=CH g4mb3ic20iw37",
    ],
)
def test_in_place(line, tag):
    driver, rest = line.split(" ", 1)
    tags = f"--stag={tag} --dtag={tag}" if driver == "--softmax" else f"--tag={tag}"
    desc = dnn.parse(f"{driver} {tags} {rest}")
    kernel, inputs = dnn.compile(desc), reference.make_inputs(desc, 0)
    source, target = ("src", "dst") if desc.is_forward else ("diff_dst", "diff_src")
    memories = {name: dnn.Memory(kernel.inputs[name], own) for name, own in inputs.items()}
    results = kernel(**memories, **{target: memories[source]})
    outputs = results._asdict() if len(desc.outputs) > 1 else {target: results}
    assert outputs[target] is memories[source]
    assert reference.expect(desc, inputs).mismatch({k: np.asarray(v) for k, v in outputs.items()}) is None


@pytest.mark.parametrize(
    "line",
    [
        "--softmax --axis=1 3x0",
        "--softmax --dir=BWD_D --axis=1 0x3",
        "--bnorm --dir=FWD_D --flags=CHR mb0ic3ih4",
        "--bnorm --dir=BWD_DW --flags=CH mb0ic3ih4",
        "--lnorm --dir=FWD_D --flags=CH 3x0",
        "--lnorm --dir=BWD_DW --flags=CH 0x5",
        "--gnorm --dir=BWD_DW --flags=CH g2mb0ic4ih3",
        "--lrn --dir=BWD_D mb0ic4ih3",
        "--pool --dir=FWD_D --alg=max mb0ic4ih4kh2",
        "--pool --dir=BWD_D --tag=abx --alg=avg_np mb0ic4ih4kh2sh2",
        "--resampling --dir=BWD_D --alg=linear mb0ic4ih3oh5",
        "--reduction --alg=sum 3x0:3x1",
        "--reduction --alg=mul 3x0:3x1",
        "--reduction --alg=max 3x0:3x1",
        "--prelu --dir=BWD_DW 0x3:1x3",
        "--shuffle --group=2 0x4",
        "--concat --axis=1 2x0:2x3:2x0",
        "--sum --sdt=f32:f32 0x3",
        "--conv --dir=BWD_WB mb0ic3oc4ih5kh3",
        "--ip --dir=BWD_WB mb0ic3oc4",
    ],
)
def test_zero_sizes(line):
    assert_right(dnn.compile(dnn.parse(line)))


@pytest.mark.parametrize(
    "line",
    [
        "--softmax --stag=aBx16b --axis=1 2x5x3",
        "--bnorm --tag=ABx4a16b mb3ic5iw3",
        "--gnorm --tag=aBx16b g1mb2ic5iw3",
        "--lnorm --tag=aB16b 2x5",
        "--lrn --tag=aBx16b mb2ic5iw3",
        "--reduction --stag=aBx16b --alg=max 2x5x3:2x1x3",
    ],
)
def test_padding_enters_no_statistic(line):
    desc = dnn.parse(line)
    kernel, inputs = dnn.compile(desc), reference.make_inputs(desc, 0)
    src = dnn.Memory(desc.src, inputs["src"])
    src.raw[dnn.Memory(desc.src, np.ones(desc.src.dims)).raw == 0] = np.nan
    results = kernel(src=src)
    outputs = results._asdict() if len(desc.outputs) > 1 else {"dst": results}
    assert reference.expect(desc, inputs).mismatch({k: np.asarray(v) for k, v in outputs.items()}) is None


@pytest.mark.parametrize(
    "line",
    ["--lnorm --dir=FWD_D 2x4096", "--bnorm --dir=FWD_D --tag=axb mb4ic2iw1024", "--gnorm g1mb2ic4iw1024"],
)
@pytest.mark.parametrize("outlier", [0, 4096])
def test_variance_does_not_cancel(line, outlier):
    """Only the rounding of a sum of 4096 terms is allowed. Cancellation would leave no digit."""
    desc = dnn.parse(line)
    src = f32(1e6 + np.random.default_rng(0).integers(-2, 3, desc.src.dims))
    src.flat[0] += outlier
    axes = {"layer_normalization": 1, "batch_normalization": (0, 2), "group_normalization": (1, 2)}[desc.kind]
    variance = dnn.compile(desc)(src=src).variance
    assert variance.ravel() == pytest.approx(src.astype(float).var(axes), rel=4096 * 2**-24)


@pytest.mark.parametrize("place", [0, 17, 39])
@pytest.mark.parametrize(
    "line",
    [
        "--reduction --alg=max 1x1x40:1x1x1",
        "--reduction --alg=min 1x1x40:1x1x1",
        "--pool --dir=FWD_I --alg=max mb1ic1iw40ow1kw40",
        "--pool --dir=FWD_D --alg=max mb1ic1iw40ow1kw40",
        "--softmax --axis=2 1x1x40",
    ],
)
def test_nan_propagates(line, place):
    src = f32([[range(40)]])
    src[0, 0, place] = np.nan
    results = dnn.compile(dnn.parse(line))(src=src)
    assert np.isnan(getattr(results, "dst", results)).all()


def test_softmax_at_the_ends_of_the_range():
    src = f32([[3e38, -3e38, 3e38], [-np.inf, 0, -np.inf], [-np.inf] * 3])
    result = dnn.compile(dnn.Softmax(dnn.MemoryDesc((3, 3)), algorithm="inf_as_zero"))(src=src)
    assert result.tolist() == [[0.5, 0, 0.5], [0, 1, 0], [0, 0, 0]]


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("tag", ["abx", "axb", "aBx16b"])
def test_the_statistics_of_many_rectified_values_do_not_drift(tag, threads):
    src = np.maximum(np.random.default_rng(0).standard_normal((32, 16, 112, 112), np.float32), 0)
    desc = dnn.BatchNormalization(dnn.MemoryDesc(src.shape, "f32", tag), direction="forward_training")
    _, mean, variance = dnn.compile(desc, threads=threads)(src=src)
    assert mean == pytest.approx(src.mean((0, 2, 3), np.float64), rel=2e-5)
    assert variance == pytest.approx(src.var((0, 2, 3), np.float64), rel=2e-5)


@pytest.mark.parametrize(
    ("line", "terms"),
    [
        ("--reduction --alg=sum 1048576x16:1x16", 2**20),
        ("--reduction --alg=sum 16777216:1", 2**24),
        ("--matmul 2x1048576:1048576x3", 2**20),
        ("--conv --dir=BWD_W mb16ic2ih256oc3kh1", 2**20),
    ],
)
def test_a_long_sum_of_equal_terms_does_not_drift(line, terms):
    kernel = dnn.compile(dnn.parse(line), threads=1)
    first, *others = kernel.inputs.items()
    inputs = {name: np.ones(own.dims, np.float32) for name, own in others}
    result = kernel(**inputs, **{first[0]: np.full(first[1].dims, 0.1, np.float32)})
    assert np.asarray(result) == pytest.approx(0.1 * terms, rel=1e-4)
