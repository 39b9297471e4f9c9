"""The steps from a case to a descriptor that several drivers share."""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from tvmdnn.descriptors import MemoryDesc, Primitive, windows
from tvmdnn.descriptors import benchdnn_terms as terms
from tvmdnn.errors import InvalidArgument
from tvmdnn.formats import attributes
from tvmdnn.formats.case import Case

DEFAULT_BATCH = 2


def make(
    cls: type[Primitive], case: Case, tensors: Mapping[str, MemoryDesc | None], **fields: Any
) -> Primitive:
    """`tensors` are by argument name. Those that are no field of `cls` only serve the attributes."""
    if "dir" in case.options:
        fields["direction"] = case["dir"][0]
    fields |= {name: own for name, own in tensors.items() if name in attrs.fields_dict(cls)}
    return cls(**fields, attr=attributes.build(case, cls.kind, tensors), name=case.name)


def image_dims(case: Case, channels: str = "ic", spatial: Sequence[int] | None = None) -> tuple[int, ...]:
    """(batch, channels, ...) of a keyed shape. The spatial sizes are the input's unless given."""
    sizes = case.shape.sizes
    spatial = [axis["i"] for axis in case.shape.axes] if spatial is None else spatial
    return case["mb"] or sizes.get("mb", DEFAULT_BATCH), sizes[channels], *spatial


def at_one_rank(case: Case) -> list[tuple[int, ...]]:
    """Each tensor's dims. The shorter ones gain trailing 1s."""
    rank = max(map(len, case.shape.dims))
    return [dims + (1,) * (rank - len(dims)) for dims in case.shape.dims]


def batched(case: Case, dims: tuple[int, ...], has_batch: bool = True) -> tuple[int, ...]:
    """`dims`, with `--mb` as the first if the batch runs along it."""
    return (case["mb"], *dims[1:]) if has_batch and case["mb"] else dims


def joined(first: Sequence[int], second: Sequence[int]) -> tuple[int, ...]:
    """The dims to which both broadcast, if they do. The descriptor says so if they do not."""
    return tuple(other if own == 1 else own for own, other in zip(first, second, strict=False))


def window(case: Case, transposed: bool = False) -> tuple[tuple[int, ...], dict[str, Any]]:
    """The output's spatial sizes, and the descriptor's stride, dilation and padding."""
    axes = case.shape.axes
    outputs, padding = zip(*(_output_and_padding(axis, transposed) for axis in axes), strict=True)
    return outputs, {
        "stride": [axis.get("s", 1) for axis in axes],
        "dilation": [axis.get("d", 0) + 1 for axis in axes],
        "padding": padding,
    }


def _output_and_padding(axis: Mapping[str, int], transposed: bool) -> tuple[int, tuple[int, int]]:
    size, output, step, before = axis["i"], axis.get("o", 0), axis.get("s", 1), axis.get("p")
    [span] = windows.extents([axis["k"]], [axis.get("d", 0) + 1])
    if step < 1:
        raise InvalidArgument("stride must be at least 1, not 0")
    if not output:
        before = before or 0
        if transposed:
            output = (size - 1) * step + span - 2 * before
        else:
            output = terms.divide_toward_zero(size + 2 * before - span, step) + 1
        if output < 1:
            raise InvalidArgument(
                f"a window that spans {span}, with padding {before}, leaves no output of {size}"
            )
    slid_over, count = (output, size) if transposed else (size, output)
    if before is None:
        before = terms.implied_padding(slid_over, count, span, step)
    return output, windows.fitted_padding([slid_over], [count], [span], [step], [before])[0]
