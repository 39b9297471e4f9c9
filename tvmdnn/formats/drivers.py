"""benchdnn's drivers: each one's options with their defaults, the form of its shapes, and its builder."""

from collections.abc import Callable, Mapping

import attrs

from tvmdnn.descriptors import Primitive
from tvmdnn.formats import attributes, shapes, values
from tvmdnn.formats import unary_builders as unary
from tvmdnn.formats import variadic_builders as variadic
from tvmdnn.formats import weighted_builders as weighted
from tvmdnn.formats.case import Case
from tvmdnn.formats.values import Option, pending, per_source, per_tensor, same


@attrs.frozen
class Driver:
    """A driver without a builder takes any option and any shape, and its problems are unsupported."""

    #: By name, in the order in which a line states them.
    options: Mapping[str, Option]
    shape: Callable[[str], shapes.Shape] = lambda text: shapes.Shape()
    build: Callable[[Case], Primitive] | None = None
    #: What benchdnn takes for each option that has no default fit for a real model.
    guesses: Mapping[str, float] = attrs.field(factory=dict)


#: The options that a problem's text states even at their defaults.
ALWAYS_STATED = ("dir", "prop", "dt", "sdt", "ddt", "cfg")

#: Options about how benchdnn runs, checks and reports, which leave the problem as it is.
IGNORED = frozenset(
    """allow-enum-tags-only attr-same-pd-check buffer-prefix canonical check-ref-impl cold-cache
    cpu-isa-hints ctx-exe ctx-init engine execution-mode fast-ref fast-ref-gpu fix-times-per-prb global-impl
    global-skip-impl impl inplace max-ms-per-prb mem-check memory-kind mode mode-modifier num-streams
    perf-template repeats-per-prb skip-impl start stream-kind summary verbose allow-unimpl
    check-alg debug-check-ws""".split()  # noqa: SIM905
)


def _strides(tensors: int) -> dict[str, Option]:
    return {"strides": Option(per_tensor(values.dims, tensors), ":" * (tensors - 1))}


def _driver(
    build: Callable[[Case], Primitive],
    shape: Callable[[str], shapes.Shape],
    shared: Mapping[str, Option],
    **own: Option,
) -> Driver:
    options = {**shared, **{name.replace("_", "-"): option for name, option in own.items()}}
    return Driver(options | {"mb": Option(values.count, "0")} | attributes.OPTIONS, shape, build)


def _normalization(
    build: Callable[[Case], Primitive], shape: Callable[[str], shapes.Shape], flags: str, **own: Option
) -> Driver:
    own |= {"ss_dt": _TYPE, "flags": Option(values.flags(flags)), "eps": Option(values.optional_real)}
    return attrs.evolve(_driver(build, shape, _UNARY, **own), guesses={"eps": 1 / 16})


def _unbuilt(**defaults: str) -> Driver:
    return Driver({name: Option(str, default) for name, default in defaults.items()})


_TYPE, _AXIS = Option(values.data_type, "f32"), Option(values.count, "1")
_OPEN_TAG, _PLAIN_TAG = Option(values.tag, "any"), Option(values.tag, "abx")
_DIRECTION = {"dir": Option(values.direction, "FWD_D")}
_TWO_TYPES = {"sdt": _TYPE, "ddt": _TYPE}
_ONE_TAG = {"tag": Option(values.src_and_dst_tags, "abx"), **_strides(2)}
_TWO_TAGS = {"stag": _PLAIN_TAG, "dtag": _OPEN_TAG, **_strides(2)}
_UNARY = _DIRECTION | {"dt": Option(per_tensor(values.data_type, 1, 2), "f32")} | _ONE_TAG
_JOINING = _TWO_TYPES | {
    "stag": Option(per_source(values.tag), "abx"),
    "dtag": Option(values.optional_tag, "undef"),
}
_OPERANDS = {
    "dt": Option(per_tensor(values.data_type, 1, 3), "f32"),
    "bia-dt": Option(values.optional_type, "undef"),
    "stag": _OPEN_TAG,
    "wtag": _OPEN_TAG,
    "dtag": _OPEN_TAG,
}
_WEIGHTED = {"dir": Option(values.direction, "FWD_B"), **_OPERANDS}
_FILTERING = _WEIGHTED | {"alg": Option(values.convolution_algorithm, "direct")}
_PRODUCT = {
    **_OPERANDS,
    **_strides(3),
    "bia-mask": Option(values.count, "2"),
    "runtime-dims-masks": pending("a run-time dim", "[0:]*"),
    "encoding": pending("a sparse encoding", "(dense|undef|:)*"),
    "grouped": pending("a grouped encoding"),
}

_DIMS, _MATRICES = shapes.of_dims("2x16x8x8", 1), shapes.of_dims("8x16:16x4", 2, 3)
_BROADCAST = shapes.of_dims("2x16x8:1x16x1", 2)
_FILTERING_SHAPE = shapes.keyed("mb1ic3ih8oc4kh3ph1", "g mb ic oc", "iokspd", needed="ic oc i k")

DRIVERS = {
    "conv": _driver(weighted.convolution, _FILTERING_SHAPE, _FILTERING | _strides(3)),
    "deconv": _driver(weighted.deconvolution, _FILTERING_SHAPE, _FILTERING),
    "ip": _driver(
        weighted.inner_product,
        shapes.keyed("mb1ic64oc10", "mb ic oc", "i", needed="ic oc", flat=True),
        _WEIGHTED,
    ),
    "matmul": _driver(
        weighted.matmul,
        _MATRICES,
        _PRODUCT,
        reduce=Option(
            values.word("operand", same("src", "weights") | {"wei": "weights", "none": None}), "none"
        ),
    ),
    "gemm": _driver(
        weighted.gemm,
        _MATRICES,
        _PRODUCT,
        sum_ab=Option(values.word("sum", same("none", "a_row", "b_col")), "none"),
    ),
    "eltwise": _driver(
        unary.eltwise,
        _DIMS,
        _UNARY,
        alg=Option(values.eltwise_algorithm, "relu"),
        alpha=Option(values.real, "0"),
        beta=Option(values.real, "0"),
    ),
    "reorder": _driver(
        unary.reorder,
        _DIMS,
        _TWO_TYPES | _TWO_TAGS,
        dtag=_PLAIN_TAG,
        oflag=pending("a compensation flag (--oflag)", "none"),
        runtime_dim_mask=pending("a run-time dim", "0+"),
        cross_engine=pending("a reorder across engines", "none"),
    ),
    "softmax": _driver(
        unary.softmax,
        _DIMS,
        _DIRECTION | _TWO_TYPES | _TWO_TAGS,
        alg=Option(values.softmax_algorithm, "SOFTMAX"),
        axis=_AXIS,
    ),
    "shuffle": _driver(unary.shuffle, _DIMS, _UNARY, axis=_AXIS, group=Option(values.count, "1")),
    "bnorm": _normalization(
        unary.batch_normalization,
        shapes.keyed("mb1ic16ih8eps1e-5", "mb ic", "i", needed="ic", constants="eps", flat=True),
        "GCHRA",
    ),
    "gnorm": _normalization(
        unary.group_normalization,
        shapes.keyed("g4mb1ic16ih8eps1e-5", "g mb ic", "i", needed="ic", constants="eps", flat=True),
        "GCH",
    ),
    "lnorm": _normalization(
        unary.layer_normalization, _DIMS, "GCHM", stat_tag=Option(values.optional_tag, "any")
    ),
    "lrn": _driver(
        unary.lrn,
        shapes.keyed("mb1ic16ih8ls5", "mb ic ls", "i", needed="ic", constants="alpha beta k", flat=True),
        _UNARY,
        alg=Option(values.lrn_algorithm, "ACROSS"),
    ),
    "pool": _driver(
        unary.pooling,
        shapes.keyed("mb1ic16ih8kh2sh2", "mb ic", "iokspd", needed="ic i k"),
        _UNARY,
        alg=Option(values.pooling_algorithm, "max"),
    ),
    "resampling": _driver(
        unary.resampling,
        shapes.keyed("mb1ic16ih8oh16", "mb ic", "io", needed="ic i o"),
        _DIRECTION | _TWO_TYPES | _ONE_TAG,
        alg=Option(values.resampling_algorithm, "nearest"),
    ),
    "reduction": _driver(
        unary.reduction,
        _BROADCAST,
        _TWO_TYPES | _TWO_TAGS,
        alg=Option(values.reduction_algorithm, "sum"),
        p=Option(values.optional_real),
        eps=Option(values.real, "0"),
    ),
    "binary": _driver(
        variadic.binary,
        shapes.of_dims("2x16x8:1x16x1", 2, 3),
        {
            "sdt": Option(per_tensor(values.data_type, 1, 2, 3), "f32:f32"),
            "ddt": _TYPE,
            "stag": Option(per_tensor(values.tag, 1, 2, 3), "abx:any"),
            "dtag": _OPEN_TAG,
            **_strides(3),
        },
        alg=Option(values.binary_algorithm, "add"),
    ),
    "prelu": _driver(
        variadic.prelu,
        _BROADCAST,
        _DIRECTION,
        sdt=Option(per_tensor(values.data_type, 1, 2), "f32"),
        stag=Option(per_tensor(values.tag, 1, 2), "abx:any"),
        **_strides(3),
    ),
    "concat": _driver(variadic.concat, shapes.of_dims("2x16x8:2x4x8"), _JOINING, axis=_AXIS),
    "sum": _driver(
        variadic.scaled_sum,
        _DIMS,
        _JOINING,
        sdt=Option(per_source(values.data_type), "f32:f32"),
        scales=Option(per_source(values.real), "1"),
    ),
    "rnn": _unbuilt(prop="FWD_I", cfg="f32"),
    "sdpa": _unbuilt(dir="FWD_I", dt="f32"),
}

#: The names that `--set` takes.
SETTABLE = sorted({name for driver in DRIVERS.values() for name in driver.guesses})
