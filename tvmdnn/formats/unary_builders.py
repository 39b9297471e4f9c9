"""The builders of the drivers that make dst of one src."""

from collections.abc import Sequence
from typing import Any

from tvmdnn import descriptors as kinds
from tvmdnn.descriptors import Primitive
from tvmdnn.descriptors import benchdnn_terms as terms
from tvmdnn.descriptors.reduction import NORMS
from tvmdnn.formats.builders import at_one_rank, batched, image_dims, make, window
from tvmdnn.formats.case import Case, tensor


def _unary(
    cls: type[Primitive], case: Case, src_dims: Sequence[int], dst_dims: Sequence[int] = (), **fields: Any
) -> Primitive:
    """A driver states both types, and both tags, in one option or in two."""
    types = case.options.get("dt") or (case["sdt"], case["ddt"])
    tags = case.options.get("tag") or (case["stag"], case["dtag"])
    src = tensor("src", src_dims, types[0], tags[0], case["strides"][0])
    dst = tensor("dst", dst_dims or src_dims, types[1], tags[1], case["strides"][1])
    # Under `--tag`, an open dst stands for src's layout.
    tensors = {"src": case.activation(src), "dst": dst if "tag" in case.options else case.activation(dst)}
    return make(cls, case, tensors, **fields)


def _dims(case: Case) -> tuple[int, ...]:
    return batched(case, case.shape.dims[0])


def eltwise(case: Case) -> Primitive:
    return _unary(
        kinds.Eltwise, case, _dims(case), algorithm=case["alg"], alpha=case["alpha"], beta=case["beta"]
    )


def reorder(case: Case) -> Primitive:
    return _unary(kinds.Reorder, case, _dims(case))


def softmax(case: Case) -> Primitive:
    return _unary(kinds.Softmax, case, _dims(case), algorithm=case["alg"], axis=case["axis"])


def shuffle(case: Case) -> Primitive:
    return _unary(kinds.Shuffle, case, _dims(case), axis=case["axis"], group_size=case["group"])


def _normalization(cls: type[Primitive], case: Case, dims: Sequence[int], **fields: Any) -> Primitive:
    return _unary(cls, case, dims, **case["flags"], epsilon=case["eps"], scale_dtype=case["ss-dt"], **fields)


def batch_normalization(case: Case) -> Primitive:
    return _normalization(kinds.BatchNormalization, case, image_dims(case))


def group_normalization(case: Case) -> Primitive:
    return _normalization(
        kinds.GroupNormalization, case, image_dims(case), groups=case.shape.sizes.get("g", 1)
    )


def layer_normalization(case: Case) -> Primitive:
    dims = _dims(case)
    stats = tensor("the statistics", dims[:-1] or (1,), "f32", case["stat-tag"])
    return _normalization(kinds.LayerNormalization, case, dims, stats=stats)


def lrn(case: Case) -> Primitive:
    stated = {**case.shape.sizes, **case.shape.constants}
    constants: dict[str, Any] = {
        field: stated.get(key, default) for field, (key, default) in terms.LRN_CONSTANTS.items()
    }
    return _unary(kinds.Lrn, case, image_dims(case), algorithm=case["alg"], **constants)


def pooling(case: Case) -> Primitive:
    outputs, geometry = window(case)
    dims = image_dims(case), image_dims(case, spatial=outputs)
    kernel = [axis["k"] for axis in case.shape.axes]
    return _unary(kinds.Pooling, case, *dims, algorithm=case["alg"], kernel=kernel, **geometry)


def resampling(case: Case) -> Primitive:
    dst = image_dims(case, spatial=[axis["o"] for axis in case.shape.axes])
    return _unary(kinds.Resampling, case, image_dims(case), dst, algorithm=case["alg"])


def reduction(case: Case) -> Primitive:
    src, dst = at_one_rank(case)
    fields = {"algorithm": case["alg"], "epsilon": case["eps"]}
    # Only a norm reads p. The others keep the descriptor's default, and so the key that they have in Python.
    if case["p"] is not None or case["alg"] in NORMS:
        fields["p"] = 1 if case["p"] is None else case["p"]
    return _unary(kinds.Reduction, case, batched(case, src), batched(case, dst, dst[0] == src[0]), **fields)
