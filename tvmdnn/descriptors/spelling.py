"""A descriptor's benchdnn line. It always states driver, direction and types, and omits other defaults."""

import re
from collections.abc import Callable
from typing import Any

from tvmdnn.descriptors import unary_spelling as unary
from tvmdnn.descriptors import variadic_spelling as variadic
from tvmdnn.descriptors import weighted_spelling as weighted
from tvmdnn.descriptors.attribute_spelling import Unspellable, attribute_options
from tvmdnn.descriptors.primitive import Primitive
from tvmdnn.descriptors.tensor_spelling import Line

#: Each kind's driver, and the function that gives its own options and its shape.
_DRIVERS: dict[str, tuple[str, Callable[[Any], Line]]] = {
    "batch_normalization": ("bnorm", unary.batch_normalization),
    "binary": ("binary", variadic.binary),
    "concat": ("concat", variadic.concat),
    "convolution": ("conv", weighted.filtering),
    "deconvolution": ("deconv", weighted.filtering),
    "eltwise": ("eltwise", unary.eltwise),
    "gemm": ("gemm", weighted.gemm),
    "group_normalization": ("gnorm", unary.group_normalization),
    "inner_product": ("ip", weighted.inner_product),
    "layer_normalization": ("lnorm", unary.layer_normalization),
    "lrn": ("lrn", unary.lrn),
    "matmul": ("matmul", weighted.matmul),
    "pooling": ("pool", unary.pooling),
    "prelu": ("prelu", variadic.prelu),
    "reduction": ("reduction", unary.reduction),
    "reorder": ("reorder", unary.reorder),
    "resampling": ("resampling", unary.resampling),
    "shuffle": ("shuffle", unary.shuffle),
    "softmax": ("softmax", unary.softmax),
    "sum": ("sum", variadic.scaled_sum),
}


def spell(desc: Primitive) -> str:
    """The line that reads back as `desc`, or its `repr` where benchdnn's syntax cannot say it."""
    driver, speller = _DRIVERS[desc.kind]
    try:
        options, shape = speller(desc)
        options |= attribute_options(desc)
    except Unspellable:
        return repr(desc)
    stated = (f"--{name}={value}" for name, value in options.items() if value)
    return " ".join([f"--{driver}", *stated, shape + _name(desc.name)])


def _name(name: str) -> str:
    if re.fullmatch(r"[\w.:/+-]*", name):
        return name and f"_n{name}"
    return '_n"' + "".join(c if c.isprintable() and c != '"' else " " for c in name) + '"'
