"""The elementwise algorithms, shared by the primitives and the post-ops."""

import math

from tvmdnn.descriptors.fields import float32
from tvmdnn.descriptors.memory import MemoryDesc
from tvmdnn.errors import InvalidArgument

#: Each eltwise algorithm's default (alpha, beta): the constants that frameworks mean by its name.
ELTWISE: dict[str, tuple[float, float]] = {
    "abs": (0, 0),
    "clip": (-math.inf, math.inf),
    "clip_v2": (-math.inf, math.inf),
    "elu": (1, 0),
    "exp": (0, 0),
    "gelu_erf": (0, 0),
    "gelu_tanh": (0, 0),
    "hardsigmoid": (1 / 6, 0.5),
    "hardswish": (1 / 6, 0.5),
    "linear": (1, 0),
    "log": (0, 0),
    "logistic": (0, 0),
    "mish": (0, 0),
    "pow": (1, 1),
    "relu": (0, 0),
    "round": (0, 0),
    "soft_relu": (1, 0),
    "sqrt": (0, 0),
    "square": (0, 0),
    "swish": (1, 0),
    "tanh": (0, 0),
}
#: These compute the same forward; their gradient reads dst instead of src.
USES_DST = "_use_dst_for_bwd"
ELTWISE |= {
    name + USES_DST: ELTWISE[name] for name in ["clip_v2", "elu", "exp", "logistic", "relu", "sqrt", "tanh"]
}

BINARY = ("add", "sub", "mul", "div", "max", "min", "ge", "gt", "le", "lt", "eq", "ne", "select")


def eltwise_constants(algorithm: str, alpha: object, beta: object) -> dict[str, float]:
    """alpha and beta, with the algorithm's default for one that is None."""
    given = zip(("alpha", "beta"), (alpha, beta), ELTWISE[algorithm], strict=True)
    return {name: float32(default if value is None else value, name) for name, value, default in given}


def check_eltwise(algorithm: str, alpha: float, beta: float) -> None:
    if algorithm.startswith("clip") and alpha > beta:
        raise InvalidArgument(f"{algorithm} needs alpha <= beta, not alpha={alpha} and beta={beta}")
    if algorithm in ("relu" + USES_DST, "elu" + USES_DST) and alpha < 0:
        raise InvalidArgument(f"{algorithm} needs alpha >= 0, not {alpha}")
    if algorithm == "soft_relu" and alpha == 0:
        raise InvalidArgument("soft_relu divides by alpha, so alpha must not be 0")


def check_condition(algorithm: str, name: str, condition: MemoryDesc | None) -> None:
    if (algorithm == "select") != (condition is not None):
        raise InvalidArgument(f"select, and no other algorithm, takes {name}; the algorithm is {algorithm}")
    if condition and condition.dtype not in ("s8", "u8", "boolean"):
        raise InvalidArgument(f"{name}, select's condition, must be s8, u8 or boolean, not {condition.dtype}")
