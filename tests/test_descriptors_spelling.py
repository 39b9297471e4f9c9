"""Any descriptor survives the trip through its benchdnn line and through its serialized form."""

import attrs
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st

import tvmdnn as dnn
from tvmdnn.descriptors import (
    KINDS,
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
    algorithms,
    deserialize,
    post_ops,
)
from tvmdnn.descriptors.dtypes import DATA_TYPES
from tvmdnn.errors import InvalidArgument
from tvmdnn.formats import parse

sizes = st.integers(1, 5)
floats = st.floats(width=32, allow_nan=False)
finite = st.floats(width=32, allow_nan=False, allow_infinity=False)
types = st.sampled_from(sorted(DATA_TYPES))
eltwise_algorithms = st.sampled_from(sorted(algorithms.ELTWISE))
directions = st.sampled_from(["forward_inference", "forward_training", "backward_data", "backward_weights"])


def tensor(draw, dims, dtype=None, strided=False, open_layout=True):
    tags = ["abx", "axb", "xba", "Abx4a"] + ["any"] * open_layout + ["strided"] * strided
    tag, dtype = draw(st.sampled_from(tags)), dtype or draw(types)
    if tag == "strided":
        return MemoryDesc(dims, dtype, strides=[2 * stride for stride in MemoryDesc(dims).strides])
    return MemoryDesc(dims, dtype, tag)


def one_of(draw, *values):
    return draw(st.sampled_from(values))


def some_dims(draw, least=1, most=5):
    return draw(st.lists(sizes, min_size=least, max_size=most))


def broadcast(draw, dims):
    return [draw(st.sampled_from([1, size])) for size in dims]


def weighted(draw, cls, src, weights, filters, **fields):
    strided = cls is Convolution
    bias = MemoryDesc([filters], draw(types)) if draw(st.booleans()) else None
    operands = tensor(draw, src, strided=strided), tensor(draw, weights, strided=strided)
    desc = cls(*operands, bias=bias, direction=draw(directions), **fields)
    return attrs.evolve(desc, dst=tensor(draw, desc.dst.dims, strided=strided))


def window(draw, kernel):
    return {
        "stride": [draw(st.integers(1, 3)) for _ in kernel],
        "dilation": [draw(st.integers(1, 2)) for _ in kernel],
        "padding": [(draw(st.integers(0, 2)), draw(st.integers(-1, 2))) for _ in kernel],
    }


def filtering(draw):
    kernel, groups = some_dims(draw, 1, 3), some_dims(draw, 0, 1)
    filters, channels, count = draw(sizes), draw(sizes), max(groups, default=1)
    return weighted(
        draw,
        draw(st.sampled_from([Convolution, Deconvolution])),
        [draw(sizes), count * channels, *(2 * taps + draw(sizes) for taps in kernel)],
        [*groups, filters, channels, *kernel],
        count * filters,
        **window(draw, kernel),
        algorithm=draw(st.sampled_from(["direct", "auto"])),
    )


def inner_product(draw):
    inner = some_dims(draw, 1, 4)
    return weighted(draw, InnerProduct, [draw(sizes), *inner], [3, *inner], 3)


def matmul(draw):
    *batch, m, k, n = some_dims(draw, 3, 5)
    src, weights = [*broadcast(draw, batch), m, k], [*batch, k, n]
    bias = MemoryDesc(broadcast(draw, [*batch, m, n]), draw(types)) if draw(st.booleans()) else None
    tensors = [*(tensor(draw, dims, strided=True) for dims in (src, weights, [*batch, m, n])), bias]
    if draw(st.booleans()):
        return dnn.Gemm(*tensors, sum_ab=one_of(draw, "none", "a_row", "b_col"))
    return Matmul(*tensors, reduce=one_of(draw, None, "src", "weights"))


def eltwise(draw):
    alpha, beta = sorted([draw(floats), draw(floats)])
    return unary(draw, Eltwise, some_dims(draw), algorithm=draw(eltwise_algorithms), alpha=alpha, beta=beta)


def binary(draw):
    dims, algorithm = some_dims(draw), draw(st.sampled_from(algorithms.BINARY))
    first = tensor(draw, dims)
    condition = MemoryDesc(dims, "s8", first.tag) if algorithm == "select" else None
    others = (tensor(draw, own, strided=True) for own in (broadcast(draw, dims), dims))
    return Binary(first, *others, condition, algorithm=algorithm)


def reorder(draw):
    dims = some_dims(draw)
    return Reorder(*(tensor(draw, dims, strided=True, open_layout=False) for _ in range(2)))


def unary(draw, cls, src, *backward, dst=None, **fields):
    direction = one_of(draw, "forward_inference", "forward_training", "backward_data", *backward)
    desc = cls(tensor(draw, src, strided=True), dst and MemoryDesc(dst), direction=direction, **fields)
    return attrs.evolve(desc, dst=tensor(draw, desc.dst.dims, strided=True))


def softmax(draw):
    algorithm = one_of(draw, "accurate", "log", "inf_as_zero")
    return unary(draw, dnn.Softmax, some_dims(draw), axis=one_of(draw, 0, -1), algorithm=algorithm)


def shuffle(draw):
    group = draw(sizes)
    return unary(draw, dnn.Shuffle, [*some_dims(draw), 2 * group], axis=-1, group_size=group)


def normalization(draw):
    batch, groups, *spatial = some_dims(draw, 2)
    dims = [batch, 2 * groups, *spatial]
    cls, own = one_of(
        draw,
        (dnn.BatchNormalization, {one_of(draw, "fuse_relu", "fuse_add_relu"): draw(st.booleans())}),
        (dnn.LayerNormalization, {"rms": draw(st.booleans()), "stats": tensor(draw, dims[:-1], "f32")}),
        (dnn.GroupNormalization, {"groups": groups}),
    )
    own |= {flag: draw(st.booleans()) for flag in ("use_global_stats", "use_scale", "use_shift")}
    return unary(draw, cls, dims, "backward", epsilon=draw(finite), scale_dtype=draw(types), **own)


def lrn(draw):
    constants = {name: draw(finite) for name in ("alpha", "beta", "k") if draw(st.booleans())}
    algorithm = one_of(draw, "across_channels", "within_channel")
    return unary(draw, dnn.Lrn, some_dims(draw, 2), size=draw(sizes), algorithm=algorithm, **constants)


def pooling(draw):
    kernel = some_dims(draw, 1, 3)
    src = [*some_dims(draw, 2, 2), *(2 * taps + draw(sizes) for taps in kernel)]
    algorithm = one_of(draw, "max", "avg_include_padding", "avg_exclude_padding")
    return unary(draw, dnn.Pooling, src, kernel=kernel, algorithm=algorithm, **window(draw, kernel))


def resampling(draw):
    src = some_dims(draw, 3)
    dst = [*src[:2], *(draw(sizes) for _ in src[2:])]
    return unary(draw, dnn.Resampling, src, dst=dst, algorithm=one_of(draw, "nearest", "linear"))


def reduction(draw):
    dims = some_dims(draw)
    tensors = (tensor(draw, own, strided=True) for own in (dims, broadcast(draw, dims)))
    algorithm = one_of(draw, *dnn.Reduction.ALGORITHMS)
    return dnn.Reduction(*tensors, algorithm=algorithm, p=one_of(draw, 1, 2, 2.5), epsilon=draw(floats))


def prelu(draw):
    dims = some_dims(draw)
    tensors = (tensor(draw, own, strided=True) for own in (dims, broadcast(draw, dims)))
    return dnn.Prelu(*tensors, direction=one_of(draw, "forward_inference", "backward"))


def joining(draw):
    dims, lengths, dtype = some_dims(draw), some_dims(draw), draw(types)
    if draw(st.booleans()):
        srcs = [tensor(draw, dims) for _ in lengths]
        return dnn.Sum(srcs, tensor(draw, dims), scales=[draw(floats) for _ in srcs])
    srcs = [tensor(draw, [*dims, length], dtype) for length in lengths]
    return dnn.Concat(srcs, tensor(draw, [*dims, sum(lengths)]), axis=-1)


def post_op(draw, dims):
    match draw(st.integers(0, 4)):
        case 0:
            return post_ops.Sum(draw(floats), draw(st.integers(-3, 3)))
        case 1:
            return post_ops.Eltwise(draw(eltwise_algorithms), scale=draw(floats))
        case 2:
            return post_ops.Prelu(draw(st.integers(0, 2 ** len(dims) - 1)))
        case 3:
            return post_ops.Binary("mul", tensor(draw, broadcast(draw, dims), strided=True))
    return post_ops.Binary("select", *(tensor(draw, broadcast(draw, dims), own) for own in (None, "s8")))


def attributes(draw, desc):
    masks = {
        name: draw(st.integers(0, 2**own.rank - 1))
        for name, own in (desc.inputs | desc.outputs).items()
        if name in ("src", "src_0", "src_1", "weights", "dst") and draw(st.booleans())
    }
    mask = tensor(draw, desc.dst.dims, "u8") if draw(st.booleans()) else None
    return Attr(
        post_ops=[post_op(draw, desc.dst.dims) for _ in range(draw(st.integers(0, 3)) * desc.is_forward)],
        **{draw(st.sampled_from(["scales", "zero_points", "precomputed_reductions"])): masks},
        fpmath=draw(st.sampled_from(["strict", "tf32"])),
        fpmath_apply_to_int=draw(st.booleans()),
        dropout=draw(st.none() | st.builds(Dropout, st.just(mask), st.just("s64"), *[st.booleans()] * 2)),
    )


@st.composite
def descriptors(draw, make):
    try:
        desc = make(draw)
        return attrs.evolve(desc, attr=attributes(draw, desc), name=draw(st.text(max_size=4)))
    except InvalidArgument:
        reject()


@pytest.mark.parametrize(
    "make",
    [
        *(filtering, inner_product, matmul, eltwise, binary, reorder, softmax, shuffle),
        *(normalization, lrn, pooling, resampling, reduction, prelu, joining),
    ],
)
@settings(max_examples=40)
@given(st.data())
def test_round_trips(make, data):
    desc = data.draw(descriptors(make))
    assert parse(str(desc)) == desc
    assert deserialize(desc.serialize()) == desc


LINES = [
    "--conv --dir=FWD_B --dt=f32 g2mb1ic4ih9oc6oh5kh3sh2ph1_nblock.0",
    "--conv --dir=FWD_I --dt=f32 --bia-dt=f16 --stag=acdb --alg=auto mb1ic4ih9iw7oc6oh9ow7kh3kw1ph1pw0",
    "--conv --dir=BWD_W --dt=f32 mb1ic1iw9oc1ow4kw3",
    "--deconv --dir=BWD_D --dt=bf16 mb1ic4id3oc6od7kd3pd0dd1",
    "--ip --dir=FWD_D --dt=u8:s8:f32 --attr-scales=src:common:2+wei:per_oc mb3ic5oc7",
    "--matmul --dt=f32:s4:f32 --attr-scales=wei:3:f16:2x1 --attr-fpmath=f16:true 3x4:4x6",
    "--matmul --dt=f32 --attr-scales=dst:mx:e8m0:1x32+src:host_scalar:2 3x4:4x32",
    "--matmul --dt=f32 --attr-acc-mode=any --attr-deterministic=true --attr-scratchpad=user 0x4:4x0",
    "--eltwise --dir=BWD_D --dt=f32 --alg=elu_dst --alpha=0.1 3x5",
    "--binary --sdt=f32:s8 --ddt=f32 --alg=max --attr-post-ops=sum+relu+add:f32:2 3x5:1x5",
    "--reorder --sdt=f32 --ddt=f16 --strides=8x1: --attr-rounding-mode=dst:stochastic 3x5",
    "--matmul --dt=f32 --reduce=src 3x4:4x6",
    "--gemm --dt=f32 --sum_ab=b_col 3x4:4x6",
    "--softmax --dir=BWD_D --sdt=f32 --ddt=f16 --alg=LOGSOFTMAX --axis=0 3x5",
    "--bnorm --dir=BWD_DW --dt=f32 --tag=acb --flags=GCHR mb2ic3iw4eps1e-05",
    "--gnorm --dir=FWD_I --dt=f32:s8 --tag=abx:acdb g3mb2ic6ih4eps0.0625",
    "--lnorm --dir=FWD_D --dt=f32 --ss_dt=f16 --flags=CM --stat_tag=ba --eps=1e-06 2x3x4",
    "--lrn --dir=FWD_D --dt=f32 --alg=WITHIN mb2ic3ih4ls3alpha0.0001k2",
    "--pool --dir=FWD_D --dt=f32 --alg=avg_np mb0ic3ih7oh4kh3sh2ph1",
    "--resampling --dir=FWD_I --sdt=f32 --ddt=f32 --alg=linear mb2ic3ih4iw4oh8ow6",
    "--reduction --sdt=f32 --ddt=f32 --alg=norm_lp_sum --p=2 --eps=0.5 3x5:3x1",
    "--prelu --dir=BWD_DW --sdt=bf16:f32 3x5:1x5",
    "--shuffle --dir=FWD_D --dt=f32 --axis=1 --group=3 2x6",
    "--concat --sdt=f32 --ddt=f32 --stag=abx:ba --axis=1 --attr-scales=msrc1:common:2 3x5:3x2",
    "--sum --sdt=f32:f32:s8 --ddt=f32 --scales=0.5 3x5",
]


def test_every_kind_has_a_line():
    assert {type(parse(line)) for line in LINES} == set(KINDS)


@pytest.mark.parametrize("line", LINES)
def test_lines_state_driver_direction_and_types_and_little_else(line):
    assert str(parse(line)) == line


SQUARE = MemoryDesc((4, 4))
SIGNAL, FILTER = MemoryDesc((1, 2, 9)), MemoryDesc((2, 2, 3))


@pytest.mark.parametrize(
    "desc",
    [
        Reorder(MemoryDesc((6, 6)).submemory((4, 4), (1, 1)), SQUARE),
        Reorder(MemoryDesc((4, 4), padded_dims=(4, 8)), SQUARE),
        dnn.Prelu(SQUARE, SQUARE, MemoryDesc((4, 4), "f16")),
        dnn.BatchNormalization(MemoryDesc((2,) * 6)),
        dnn.Lrn(SQUARE, k=float("inf")),
        dnn.Resampling(SIGNAL, MemoryDesc((1, 2, 0)), algorithm="linear"),
        dnn.Sum([MemoryDesc((4, 4), strides=(8, 1))]),
        Convolution(SIGNAL, FILTER, padding=[(-1, 1)]),
        Convolution(MemoryDesc((1, 0, 9)), MemoryDesc((2, 0, 3))),
        Deconvolution(MemoryDesc((1, 2, 9), strides=(99, 10, 1)), FILTER),
        Matmul(SQUARE, SQUARE, bias=SQUARE.with_tag("ba")),
        Matmul(SQUARE, SQUARE, attr=Attr(dropout=Dropout(seed_dtype="s32"))),
        Matmul(SQUARE, SQUARE, attr=Attr(scales={"dst": Quantization(1, mode="dynamic_fp")})),
        Binary(SQUARE, SQUARE, src_2=MemoryDesc((1, 4), "boolean"), algorithm="select"),
    ],
    ids=lambda desc: desc.kind,
)
def test_what_the_syntax_cannot_say_prints_as_its_repr(desc):
    assert str(desc) == repr(desc)
