"""Equal bytes if and only if equal descriptors."""

import hashlib
import json
import pickle

import attrs
import numpy as np
import pytest
from hypothesis import given, settings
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
    deserialize,
    post_ops,
)
from tvmdnn.errors import InvalidArgument

SQUARE = MemoryDesc((4, 4))
HALF, BYTES = MemoryDesc((4, 4), "f16"), MemoryDesc((4, 4), "s8")
UNSIGNED = MemoryDesc((4, 4), "u8")
RELU, SUM = post_ops.Eltwise("relu"), post_ops.Sum()


def fused(**fields):
    return Matmul(SQUARE, SQUARE, attr=Attr(**fields))


def chained(op):
    return fused(post_ops=[op])


def copy_of(**fields):
    src = MemoryDesc(**{"dims": (4, 4)} | fields)
    return Reorder(src, MemoryDesc(src.dims))


def filtering(cls):
    src, weights = MemoryDesc((1, 2, 9)), MemoryDesc((2, 2, 3))
    base = {"src": src, "weights": weights}
    changes = {"src": src.with_tag("nwc"), "weights": weights.with_tag("any"), "bias": MemoryDesc([2])}
    changes |= {"dst": cls(**base).dst.with_tag("ncw"), "direction": "forward_training"}
    return cls, base, changes | {"stride": 2, "dilation": 2, "padding": 1, "algorithm": "auto"}


OPERANDS = {"src": SQUARE, "weights": SQUARE}
OTHER_OPERANDS = {"src": HALF, "weights": HALF, "dst": HALF}

SIGNAL = MemoryDesc((2, 4, 6))
NORMALIZING = {"epsilon": 1e-6, "scale_dtype": "f16"} | dict.fromkeys(
    ("use_global_stats", "use_scale", "use_shift"), True
)


def unary(cls, base=(), **changes):
    base = {"src": SIGNAL, **dict(base)}
    shared = {
        "src": SIGNAL.with_tag("nwc"),
        "dst": cls(**base).dst.with_tag("nwc"),
        "direction": "backward_data",
    }
    return cls, base, shared | changes


#: For each class: how to make a primitive of its fields, a base, and another value for every field.
FIELDS = {
    Convolution: filtering(Convolution),
    Deconvolution: filtering(Deconvolution),
    Matmul: (Matmul, OPERANDS, OTHER_OPERANDS | {"bias": SQUARE, "reduce": "src"}),
    dnn.Gemm: (dnn.Gemm, OPERANDS, OTHER_OPERANDS | {"bias": SQUARE, "sum_ab": "a_row"}),
    dnn.Prelu: (dnn.Prelu, OPERANDS, OTHER_OPERANDS | {"direction": "backward"}),
    dnn.Softmax: unary(dnn.Softmax, axis=1, algorithm="log"),
    dnn.Shuffle: unary(dnn.Shuffle, {"group_size": 2}, axis=2, group_size=4),
    dnn.BatchNormalization: unary(dnn.BatchNormalization, **NORMALIZING, fuse_relu=True, fuse_add_relu=True),
    dnn.LayerNormalization: unary(dnn.LayerNormalization, **NORMALIZING, rms=True, stats=MemoryDesc((2, 4))),
    dnn.GroupNormalization: unary(dnn.GroupNormalization, {"groups": 2}, **NORMALIZING, groups=4),
    dnn.Lrn: unary(dnn.Lrn, algorithm="within_channel", size=3, alpha=1, beta=1, k=2),
    dnn.Pooling: unary(
        dnn.Pooling, {"kernel": 2}, algorithm="avg_include_padding", kernel=3, stride=2, dilation=2, padding=1
    ),
    dnn.Resampling: unary(dnn.Resampling, {"dst": SIGNAL, "algorithm": "nearest"}, algorithm="linear"),
    dnn.Reduction: (
        dnn.Reduction,
        {"src": SQUARE, "dst": MemoryDesc((4, 1)), "algorithm": "norm_lp_max"},
        {"src": HALF, "dst": MemoryDesc((1, 4)), "algorithm": "norm_lp_sum", "p": 1, "epsilon": 1},
    ),
    dnn.Concat: (dnn.Concat, {"srcs": [SQUARE], "axis": 0}, {"srcs": [SQUARE] * 2, "dst": HALF, "axis": 1}),
    dnn.Sum: (dnn.Sum, {"srcs": [SQUARE, HALF]}, {"srcs": [HALF, SQUARE], "dst": HALF, "scales": (1, 2)}),
    InnerProduct: (
        InnerProduct,
        OPERANDS,
        OTHER_OPERANDS | {"bias": MemoryDesc([4]), "direction": "backward_data"},
    ),
    Eltwise: (
        Eltwise,
        {"src": SQUARE, "algorithm": "relu"},
        {"src": HALF, "dst": HALF, "algorithm": "abs", "alpha": 1, "beta": 1, "direction": "backward_data"},
    ),
    Binary: (
        lambda algorithm, src_2, **rest: Binary(
            algorithm=algorithm, src_2=src_2 if algorithm == "select" else None, **rest
        ),
        {"src_0": SQUARE, "src_1": SQUARE, "src_2": BYTES, "algorithm": "select"},
        {"src_0": HALF, "src_1": HALF, "dst": HALF, "src_2": UNSIGNED, "algorithm": "add"},
    ),
    Reorder: (Reorder, {"src": SQUARE, "dst": SQUARE}, {"src": HALF, "dst": HALF}),
    MemoryDesc: (
        copy_of,
        {},
        {"dims": (4, 5), "dtype": "s8", "tag": "ba", "strides": (5, 1), "padded_dims": (5, 4), "offset": 1},
    ),
    Attr: (
        fused,
        {},
        {
            "post_ops": [RELU],
            "scales": {"src": 0},
            "zero_points": {"src": 0},
            "precomputed_reductions": {"src": 0},
            "fpmath": "any",
            "fpmath_apply_to_int": True,
            "accumulation": "any",
            "deterministic": True,
            "scratchpad": "user",
            "dropout": Dropout(),
            "stochastic_rounding": ["dst"],
        },
    ),
    Quantization: (
        lambda **fields: fused(scales={"dst": Quantization(**fields)}),
        {"mask": 3},
        {"mask": 1, "groups": (1, 2), "dtype": "f16", "mode": "dynamic_fp"},
    ),
    Dropout: (
        lambda **fields: fused(dropout=Dropout(**fields)),
        {},
        {"mask": UNSIGNED, "seed_dtype": "s64", "use_offset": True, "host_scalars": True},
    ),
    post_ops.Sum: (
        lambda **fields: chained(post_ops.Sum(**fields)),
        {},
        {"scale": 2, "zero_point": 1, "dtype": "s32"},
    ),
    post_ops.Eltwise: (
        lambda **fields: chained(post_ops.Eltwise(**fields)),
        {"algorithm": "relu"},
        {"algorithm": "abs", "alpha": 1, "beta": 1, "scale": 2},
    ),
    post_ops.Prelu: (lambda **fields: chained(post_ops.Prelu(**fields)), {}, {"mask": 1}),
    post_ops.Binary: (
        lambda algorithm, src_1, condition: chained(
            post_ops.Binary(algorithm, src_1, condition if algorithm == "select" else None)
        ),
        {"algorithm": "select", "src_1": SQUARE, "condition": BYTES},
        {"algorithm": "add", "src_1": HALF, "condition": UNSIGNED},
    ),
}


def variants(cls):
    make, base, changes = FIELDS[cls]
    return [make(**base), *(make(**base | {field: value}) for field, value in changes.items())]


ALL = [desc for cls in FIELDS for desc in variants(cls)]


@pytest.mark.parametrize("cls", dict.fromkeys([*KINDS, *post_ops.KINDS, *FIELDS]))
def test_every_field_changes_the_key(cls):
    assert set(FIELDS[cls][2]) == set(attrs.fields_dict(cls)) - {"name", "attr"}
    assert len({desc.key for desc in variants(cls)}) == len(variants(cls))


@pytest.mark.parametrize("kind", KINDS)
def test_attributes_change_the_key_and_the_name_does_not(kind):
    desc = variants(kind)[0]
    assert (
        attrs.evolve(desc, name="other").key == desc.key != attrs.evolve(desc, attr=Attr(post_ops=[RELU])).key
    )


def test_bytes_are_equal_exactly_when_descriptors_are():
    assert len({desc.serialize() for desc in ALL}) == len(set(ALL))
    for desc in ALL:
        for copy in (deserialize(desc.serialize()), pickle.loads(pickle.dumps(desc))):
            assert (copy, copy.key) == (desc, desc.key)


def test_sections_are_framed():
    """A post-op's kind, count and place all count, and so does which argument has which parameter."""
    chains = [[], [SUM], [RELU], [post_ops.Prelu()], [SUM, SUM], [SUM, RELU], [RELU, SUM]]
    descs = [fused(post_ops=chain) for chain in chains]
    descs += [fused(**{kind: {name: 0}}) for kind in ("scales", "zero_points") for name in ("src", "dst")]
    assert len({desc.key for desc in descs}) == len(descs)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (fused(scales={"src": 0, "dst": 2}), fused(scales={"dst": Quantization(2, dtype="f32"), "src": 0})),
        (chained(post_ops.Sum(0.1)), chained(post_ops.Sum(np.float32(0.1)))),
        (chained(post_ops.Sum(0)), chained(post_ops.Sum(-0.0))),
        (fused(deterministic=1), fused(deterministic=True)),
        (copy_of(dims=np.array([4, 4]), dtype="F32", tag="nc"), copy_of(strides=[4, 1])),
        (Matmul(SQUARE, SQUARE, name="one"), Matmul(SQUARE, SQUARE, SQUARE.with_tag("any"), name="two")),
    ],
    ids=["map order", "f32 rounding", "signed zero", "truth value", "layout", "name and inferred dst"],
)
def test_one_meaning_has_one_key(first, second):
    assert (first, first.serialize()) == (second, second.serialize())


def test_keys_stay_as_they_are():
    """Users' tuning records are filed under these. A change needs a new format version and a migration."""
    half = '{"dims":[4,4],"dtype":"f16","padded_dims":[4,4],"strides":[4,1],"tag":"ab","type":"MemoryDesc"}'
    data = f'{{"dst":{half},"src":{half},"type":"Reorder","version":1}}'.encode()
    assert (Reorder(HALF, HALF).serialize(), Reorder(HALF, HALF).key) == (
        data,
        hashlib.sha256(data).hexdigest(),
    )
    assert {kind.kind: variants(kind)[0].key[:16] for kind in KINDS} == {
        "batch_normalization": "35548ec7269d604d",
        "binary": "9c7a8715879d42b3",
        "concat": "0a2e48ee28741556",
        "convolution": "c261f4d2245b2b0a",
        "deconvolution": "7f453f8a19ecc722",
        "eltwise": "342e8556f810222b",
        "gemm": "a23c0eca5d487031",
        "group_normalization": "0e9f2ccc15dae850",
        "inner_product": "166c1032d18b3807",
        "layer_normalization": "c98d94a0c730b021",
        "lrn": "fd6f9e55052d4ea2",
        "matmul": "e0e47b325cb81036",
        "pooling": "13e6652e5229d93c",
        "prelu": "8a50afc70586d2a3",
        "reduction": "588a594b0dd28d30",
        "reorder": "e43ac8aab23085ea",
        "resampling": "27bed78ebfd192b8",
        "shuffle": "9b86409d0d81957a",
        "softmax": "5846179d057354dd",
        "sum": "fa1e63afb6bc18e6",
    }
    assert chained(post_ops.Eltwise("clip", 0.1)).key[:16] == "8f56929778f3bebf"


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"\xff\xfe\x00",
        b"[]",
        b"null",
        b'{"version":1}',
        b'{"version":1,"type":"os.system"}',
        b'{"version":1,"type":"Attr"}',
        fused().serialize().replace(b'"version":1', b'"version":2'),
        fused().serialize().replace(b'"src"', b'"other"'),
        fused().serialize().replace(b"[4,4]", b"[4,%d]" % 10**30),
        fused().serialize()[:-9],
        pickle.dumps(fused()),
        b"[" * 100_000,
    ],
    ids=lambda data: repr(data[:30]),
)
def test_damaged_bytes_are_refused(data):
    with pytest.raises(InvalidArgument):
        deserialize(data)


@settings(max_examples=300)
@given(st.sampled_from(ALL), st.data())
def test_a_wrong_value_anywhere_is_refused_or_checked(desc, data):
    document = holder = json.loads(desc.serialize())
    while True:
        place = data.draw(st.sampled_from(list(holder) if isinstance(holder, dict) else range(len(holder))))
        if not (holder[place] and isinstance(holder[place], dict | list) and data.draw(st.integers(0, 3))):
            break
        holder = holder[place]
    wrong = [None, True, -1, 0, 1.5, 2**62, 10**400, float("nan"), "", "inf", "Attr", [], [[]], [0], {}]
    holder[place] = data.draw(st.sampled_from(wrong))
    try:
        damaged = deserialize(json.dumps(document))
    except InvalidArgument:
        return
    assert deserialize(damaged.serialize()) == damaged
