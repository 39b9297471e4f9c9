"""The lines of the kinds that make dst of one src."""

import math

from tvmdnn.descriptors import benchdnn_terms as terms
from tvmdnn.descriptors.attribute_spelling import Options, join_dims, layout, number, require
from tvmdnn.descriptors.elementwise import Eltwise, Reorder, Shuffle
from tvmdnn.descriptors.fields import float32
from tvmdnn.descriptors.normalization import (
    BatchNormalization,
    GroupNormalization,
    LayerNormalization,
    Lrn,
    Normalization,
    Softmax,
)
from tvmdnn.descriptors.primitive import Unary
from tvmdnn.descriptors.reduction import NORMS, Reduction
from tvmdnn.descriptors.spatial import Pooling, Resampling
from tvmdnn.descriptors.tensor_spelling import DIRECTION_WORDS, Line, image, layouts, spatial, types, window


def _direction(desc: Unary) -> Options:
    return {"dir": DIRECTION_WORDS[desc.direction, False]}


def _two_types(desc: Unary | Reorder | Reduction) -> Options:
    return {"sdt": desc.src.dtype, "ddt": desc.dst.dtype}


def _two_tags(desc: Unary | Reorder | Reduction, dst_default: str = "any") -> Options:
    return layouts(stag=(desc.src, "abx"), dtag=(desc.dst, dst_default))


def _one_tag(desc: Unary) -> Options:
    src, dst, strides = _two_tags(desc).values()
    return {"tag": f"{src or 'abx'}:{dst}" if dst else src, "strides": strides}


def _unary(desc: Unary, **own: str) -> Options:
    return _direction(desc) | {"dt": types(desc.src, desc.dst)} | _one_tag(desc) | own


def _constant(key: str, value: float) -> str:
    require(math.isfinite(value))  # The n of inf would start the name.
    return key + number(value)


def eltwise(desc: Eltwise) -> Line:
    alpha, beta = (number(own) if own else "" for own in (desc.alpha, desc.beta))
    options = _unary(desc, alg=terms.ELTWISE_ALGORITHMS[desc.algorithm], alpha=alpha, beta=beta)
    return options, join_dims(desc.src.dims)


def reorder(desc: Reorder) -> Line:
    return _two_types(desc) | _two_tags(desc, "abx"), join_dims(desc.src.dims)


def softmax(desc: Softmax) -> Line:
    own = {"alg": terms.SOFTMAX_ALGORITHMS[desc.algorithm], "axis": str(desc.axis)}
    return _direction(desc) | _two_types(desc) | _two_tags(desc) | own, join_dims(desc.src.dims)


def shuffle(desc: Shuffle) -> Line:
    return _unary(desc, axis=str(desc.axis), group=str(desc.group_size)), join_dims(desc.src.dims)


def _normalization(desc: Normalization, **own: str) -> Options:
    flags = "".join(letter for letter, field in terms.FLAGS.items() if getattr(desc, field, False))
    return _unary(desc, ss_dt="" if desc.scale_dtype == "f32" else desc.scale_dtype, flags=flags, **own)


def batch_normalization(desc: BatchNormalization) -> Line:
    return _normalization(desc), image(desc.src) + _constant("eps", desc.epsilon)


def group_normalization(desc: GroupNormalization) -> Line:
    return _normalization(desc), f"g{desc.groups}{image(desc.src)}{_constant('eps', desc.epsilon)}"


def layer_normalization(desc: LayerNormalization) -> Line:
    tag, strides = layout(desc.stats, "any")
    require(not strides)
    return _normalization(desc, stat_tag=tag, eps=number(desc.epsilon)), join_dims(desc.src.dims)


def lrn(desc: Lrn) -> Line:
    constants = "".join(
        _constant(key, getattr(desc, field))
        for field, (key, default) in terms.LRN_CONSTANTS.items()
        if getattr(desc, field) != float32(default, field)
    )
    return _unary(desc, alg=terms.LRN_ALGORITHMS[desc.algorithm]), image(desc.src) + constants


def pooling(desc: Pooling) -> Line:
    return _unary(desc, alg=terms.POOLING_ALGORITHMS[desc.algorithm]), "".join(window(desc))


def resampling(desc: Resampling) -> Line:
    src, dst = desc.src.dims, desc.dst.dims
    require(all(src[2:] + dst[2:]))
    options = _direction(desc) | _two_types(desc) | _one_tag(desc) | {"alg": desc.algorithm}
    return options, f"mb{src[0]}ic{src[1]}" + "".join(spatial(i=src[2:], o=dst[2:]).values())


def reduction(desc: Reduction) -> Line:
    own = {
        "alg": desc.algorithm,
        "p": number(desc.p) if desc.algorithm in NORMS or desc.p != 2 else "",
        "eps": number(desc.epsilon) if desc.epsilon else "",
    }
    return _two_types(desc) | _two_tags(desc) | own, f"{join_dims(desc.src.dims)}:{join_dims(desc.dst.dims)}"
