"""benchdnn's drivers: each one's options with their defaults, the form of its shapes, and its builder."""

from collections.abc import Callable, Mapping

import attrs

from tvmdnn.descriptors import Primitive
from tvmdnn.formats import attributes, builders, shapes, values
from tvmdnn.formats.case import Case
from tvmdnn.formats.values import Option, pending, per_tensor


@attrs.frozen
class Driver:
    """A driver without a builder takes any option and any shape, and its problems are unsupported."""

    #: By name, in the order in which a line states them.
    options: Mapping[str, Option]
    shape: Callable[[str], shapes.Shape] = lambda text: shapes.Shape()
    build: Callable[[Case], Primitive] | None = None


#: The options that a problem's text states even at their defaults.
ALWAYS_STATED = ("dir", "prop", "dt", "sdt", "ddt", "cfg")

#: Options about how benchdnn runs, checks and reports, which leave the problem as it is.
IGNORED = frozenset(
    """allow-enum-tags-only attr-same-pd-check buffer-prefix canonical check-ref-impl cold-cache
    cpu-isa-hints ctx-exe ctx-init engine execution-mode fast-ref fast-ref-gpu fix-times-per-prb global-impl
    global-skip-impl impl inplace max-ms-per-prb mem-check memory-kind mode mode-modifier num-streams
    perf-template repeats-per-prb skip-impl start stream-kind summary verbose allow-unimpl""".split()  # noqa: SIM905
)

_MB = {"mb": Option(values.count, "0")}
_TYPE = Option(values.data_type, "f32")
_OPEN_TAG, _PLAIN_TAG = Option(values.tag, "any"), Option(values.tag, "abx")
_OPERANDS = {
    "dt": Option(per_tensor(values.data_type, 1, 3), "f32"),
    "bia-dt": Option(values.optional_type, "undef"),
    "stag": _OPEN_TAG,
    "wtag": _OPEN_TAG,
    "dtag": _OPEN_TAG,
}
_WEIGHTED = {"dir": Option(values.direction, "FWD_B"), **_OPERANDS, **_MB}
_FILTERING = _WEIGHTED | {"alg": Option(values.convolution_algorithm, "direct")}
_FILTERING_SHAPE = shapes.keyed("mb1ic3ih8oc4kh3ph1", "g mb ic oc", "iokspd", needed="ic oc i k")


def _strides(tensors: int) -> dict[str, Option]:
    return {"strides": Option(per_tensor(values.dims, tensors), ":" * (tensors - 1))}


def _driver(
    options: dict[str, Option], shape: Callable[[str], shapes.Shape], build: Callable[[Case], Primitive]
) -> Driver:
    return Driver(options | attributes.OPTIONS, shape, build)


def _unbuilt(**defaults: str) -> Driver:
    return Driver({name: Option(str, default) for name, default in defaults.items()})


DRIVERS = {
    "conv": _driver(_FILTERING | _strides(3), _FILTERING_SHAPE, builders.convolution),
    "deconv": _driver(_FILTERING, _FILTERING_SHAPE, builders.deconvolution),
    "ip": _driver(
        _WEIGHTED,
        shapes.keyed("mb1ic64oc10", "mb ic oc", "i", needed="ic oc", flat=True),
        builders.inner_product,
    ),
    "matmul": _driver(
        {
            **_OPERANDS,
            **_strides(3),
            "bia-mask": Option(values.count, "2"),
            "runtime-dims-masks": pending("a run-time dim", "[0:]*"),
            "encoding": pending("a sparse encoding", "(dense|undef|:)*"),
            "grouped": pending("a grouped encoding"),
        },
        shapes.of_dims("8x16:16x4", 2, 3),
        builders.matmul,
    ),
    "eltwise": _driver(
        {
            "dir": Option(values.direction, "FWD_D"),
            "dt": _TYPE,
            "tag": _PLAIN_TAG,
            "alg": Option(values.eltwise_algorithm, "relu"),
            "alpha": Option(values.real, "0"),
            "beta": Option(values.real, "0"),
            **_MB,
        },
        shapes.of_dims("2x16x8x8", 1),
        builders.eltwise,
    ),
    "binary": _driver(
        {
            "sdt": Option(per_tensor(values.data_type, 1, 2, 3), "f32:f32"),
            "ddt": _TYPE,
            "stag": Option(per_tensor(values.tag, 1, 2, 3), "abx:any"),
            "dtag": _OPEN_TAG,
            **_strides(3),
            "alg": Option(values.binary_algorithm, "add"),
            **_MB,
        },
        shapes.of_dims("2x16x8:1x16x1", 2, 3),
        builders.binary,
    ),
    "reorder": _driver(
        {
            "sdt": _TYPE,
            "ddt": _TYPE,
            "stag": _PLAIN_TAG,
            "dtag": _PLAIN_TAG,
            **_strides(2),
            "oflag": pending("a compensation flag (--oflag)", "none"),
            "runtime-dim-mask": pending("a run-time dim", "0+"),
            "cross-engine": pending("a reorder across engines", "none"),
            **_MB,
        },
        shapes.of_dims("2x16x8x8", 1),
        builders.reorder,
    ),
    "bnorm": _unbuilt(dir="FWD_D", dt="f32"),
    "concat": _unbuilt(sdt="f32", ddt="f32"),
    "gnorm": _unbuilt(dir="FWD_D", dt="f32"),
    "lnorm": _unbuilt(dir="FWD_D", dt="f32"),
    "lrn": _unbuilt(dir="FWD_D", dt="f32"),
    "pool": _unbuilt(dir="FWD_D", dt="f32"),
    "prelu": _unbuilt(dir="FWD_D", sdt="f32"),
    "reduction": _unbuilt(sdt="f32", ddt="f32"),
    "resampling": _unbuilt(dir="FWD_D", sdt="f32", ddt="f32"),
    "rnn": _unbuilt(prop="FWD_I", cfg="f32"),
    "sdpa": _unbuilt(dir="FWD_I", dt="f32"),
    "shuffle": _unbuilt(dir="FWD_D", dt="f32"),
    "softmax": _unbuilt(dir="FWD_D", sdt="f32", ddt="f32"),
    "sum": _unbuilt(sdt="f32", ddt="f32"),
}
