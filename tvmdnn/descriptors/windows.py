"""The geometry of a window that slides over spatial dims."""

import numbers
from collections.abc import Sequence
from typing import Any

from tvmdnn.descriptors.fields import integers, sequence, settle
from tvmdnn.descriptors.memory import MemoryDesc
from tvmdnn.errors import InvalidArgument

#: (before, after) for each spatial dim.
Padding = tuple[tuple[int, int], ...]


def _per_dim(value: object, name: str, rank: int) -> tuple[Any, ...]:
    values = (value,) * rank if isinstance(value, numbers.Number) else sequence(value, name)
    if len(values) != rank:
        raise InvalidArgument(f"{name} {value} must be one value, or one for each of {rank} spatial dims")
    return values


def positive_per_dim(value: object, name: str, rank: int) -> tuple[int, ...]:
    values = integers(_per_dim(value, name, rank), name)
    if min(values) < 1:
        raise InvalidArgument(f"{name} must be at least 1, not {value}")
    return values


def padding_per_dim(value: object, rank: int) -> Padding:
    """From one number, or for each dim a number or a (before, after) pair."""
    pairs = []
    for own in _per_dim(value, "padding", rank):
        pair = integers((own, own) if isinstance(own, numbers.Number) else own, "padding")
        if len(pair) != 2:
            raise InvalidArgument(f"a dim's padding is a number or a (before, after) pair, not {own}")
        pairs.append((pair[0], pair[1]))
    return tuple(pairs)


def extents(kernel: Sequence[int], dilation: Sequence[int]) -> tuple[int, ...]:
    """How many input positions the window spans."""
    return tuple(1 + (taps - 1) * step for taps, step in zip(kernel, dilation, strict=True))


def positions(
    sizes: Sequence[int], spans: Sequence[int], stride: Sequence[int], padding: Padding
) -> tuple[int, ...]:
    """How many times the window fits along each dim."""
    dims = zip(sizes, spans, stride, padding, strict=True)
    return tuple((size + before + after - span) // step + 1 for size, span, step, (before, after) in dims)


def fitted_padding(
    sizes: Sequence[int],
    counts: Sequence[int],
    spans: Sequence[int],
    stride: Sequence[int],
    before: Sequence[int],
) -> Padding:
    """The padding with which the last of `counts` windows ends where the padded input does."""
    dims = zip(sizes, counts, spans, stride, before, strict=True)
    return tuple((first, (count - 1) * step + span - size - first) for size, count, span, step, first in dims)


def evened_padding(fitted: Padding, stride: Sequence[int]) -> Padding:
    """Padding that no window reaches changes nothing: of the equal choices, take the most symmetric."""
    dims = zip(fitted, stride, strict=True)
    return tuple((before, min(max(before, after), after + step - 1)) for (before, after), step in dims)


def spatial_rank(src: MemoryDesc) -> int:
    if not 3 <= src.rank <= 5:
        raise InvalidArgument(f"src must be (N, C) and 1 to 3 spatial dims, not {src.dims}")
    return src.rank - 2


def settle_window(descriptor: Any, src: MemoryDesc, *others: str) -> None:
    """Give a descriptor's stride, dilation, padding and `others` one value for each spatial dim."""
    rank = spatial_rank(src)
    steps = {
        name: positive_per_dim(getattr(descriptor, name), name, rank)
        for name in ("stride", "dilation", *others)
    }
    settle(descriptor, **steps, padding=padding_per_dim(descriptor.padding, rank))


def slide(
    src: MemoryDesc, spans: Sequence[int], stride: Sequence[int], padding: Padding
) -> tuple[tuple[int, ...], Padding]:
    """The number of windows along each spatial dim, and the padding in its canonical form."""
    sizes = src.dims[2:]
    counts = positions(sizes, spans, stride, padding)
    require_output(src, counts, spans, padding)
    fitted = fitted_padding(sizes, counts, spans, stride, [pair[0] for pair in padding])
    return counts, evened_padding(fitted, stride)


def require_output(src: MemoryDesc, sizes: Sequence[int], spans: Sequence[int], padding: Padding) -> None:
    if any(size < min(1, own) for size, own in zip(sizes, src.dims[2:], strict=True)):
        raise InvalidArgument(
            f"a window that spans {spans} with padding {padding} leaves no output for src {src.dims}"
        )


def misses(size: int, count: int, taps: int, stride: int, dilation: int, padding: tuple[int, int]) -> bool:
    """Whether one of a dim's windows has no tap inside the input."""
    first, last = -padding[0], (count - 1) * stride - padding[0]
    if count and (first + (taps - 1) * dilation < 0 or last >= size):
        return True
    # Taps further apart than the input is long may straddle it. Where they fall repeats with the dilation.
    starts = range(first, min(last + 1, 0), stride)[:dilation]
    return dilation > size and any(start % dilation >= size for start in starts)
