"""Memory descriptors: a tensor's dims, its type, and where each element lies."""

import math
from collections.abc import Sequence
from functools import cached_property

import attrs

from tvmdnn.descriptors.dtypes import DATA_TYPES
from tvmdnn.descriptors.fields import choice, integer, integers, settle
from tvmdnn.descriptors.reshaping import Digits, regroup
from tvmdnn.descriptors.tags import MAX_RANK, Blocks, format_tag, parse_tag
from tvmdnn.errors import InvalidArgument


@attrs.frozen(init=False, repr=False)
class MemoryDesc:
    """A tensor's dims, in logical order, with its data type and layout.

    `tag` is a letter tag (`"acdb"`, `"aBcd16b"`), an alias (`"nhwc"`) or `"any"`; the default is row-major.
    `strides`, in elements, overrides the tag's outer order. Descriptors that differ only in where they put
    a dim of size 1 are equal, and `tag` reads back as the letter tag.
    """

    dims: tuple[int, ...]
    dtype: str
    tag: str
    strides: tuple[int, ...]
    padded_dims: tuple[int, ...]
    #: Elements from the start of the buffer to the first element; views have one.
    offset: int = 0

    def __init__(
        self,
        dims: Sequence[int],
        dtype: str = "f32",
        tag: str = "abx",
        *,
        strides: Sequence[int] | None = None,
        padded_dims: Sequence[int] | None = None,
        offset: int = 0,
    ) -> None:
        dims, dtype = integers(dims, "dims"), choice(dtype, "data type", DATA_TYPES)
        offset = integer(offset, "offset")
        strides = () if strides is None else integers(strides, "strides")
        padded = None if padded_dims is None else integers(padded_dims, "padded_dims")
        if not 1 <= len(dims) <= MAX_RANK:
            raise InvalidArgument(f"a tensor has 1 to {MAX_RANK} dims, not {len(dims)}")
        if min(*dims, offset) < 0:
            raise InvalidArgument(f"dims {dims} and offset {offset} must not be negative")
        if not isinstance(tag, str):
            raise InvalidArgument(f"tag must be a string such as 'nhwc', not {tag!r}; strides go in strides=")
        if tag.lower() == "any":
            if strides or offset or padded not in (None, dims):
                raise InvalidArgument(
                    "tag 'any' leaves the layout open: it takes no strides, padding or offset"
                )
            tag, padded = "any", dims
        else:
            tag, strides, padded = _canonical_layout(dims, tag, strides, padded)
        self.__attrs_init__(dims, dtype, tag, strides, padded, offset)
        if 0 in dims:
            settle(self, offset=0)
        if self.nbytes >= 2**63:
            raise InvalidArgument(
                f"the size in bytes of a {dtype} tensor of dims {dims} does not fit 63 bits"
            )

    def __repr__(self) -> str:
        text = f"{self.dims}, {self.dtype!r}, {self.tag!r}"
        if not self.is_dense:
            text += f", strides={self.strides}, padded_dims={self.padded_dims}, offset={self.offset}"
        return f"MemoryDesc({text})"

    @property
    def rank(self) -> int:
        return len(self.dims)

    @property
    def size(self) -> int:
        """The number of logical elements."""
        return math.prod(self.dims)

    @property
    def is_any(self) -> bool:
        return self.tag == "any"

    @cached_property
    def is_dense(self) -> bool:
        """Whether dims, type and tag say everything: no gaps, offset or extra padding."""
        return self.is_any or self == self.with_tag(self.tag)

    @cached_property
    def blocks(self) -> Blocks:
        """(dim, size) of each inner block, outermost first."""
        return () if self.is_any else parse_tag(self.tag, self.rank)[1]

    @cached_property
    def digits(self) -> tuple[Digits, ...]:
        """For each dim, the (size, stride) of the mixed-radix digits of its index, outermost first."""
        self._require_layout()
        inner: list[Digits] = [() for _ in self.dims]
        stride = 1
        for dim, size in reversed(self.blocks):
            inner[dim] = ((size, stride), *inner[dim])
            stride *= size
        return tuple(
            ((padded // math.prod(size for size, _ in rest), outer), *rest)
            for padded, outer, rest in zip(self.padded_dims, self.strides, inner, strict=True)
        )

    @cached_property
    def nbytes(self) -> int:
        """The size of a buffer that holds the tensor, from its start to the last element."""
        span = self.size
        if span and not self.is_any:
            span = self.offset + 1 + sum((size - 1) * stride for dim in self.digits for size, stride in dim)
        return -(-span * DATA_TYPES[self.dtype].bits // 8)

    def with_tag(self, tag: str) -> MemoryDesc:
        """The same tensor, laid out afresh."""
        return MemoryDesc(self.dims, self.dtype, tag)

    def permute(self, axes: Sequence[int]) -> MemoryDesc:
        """A view whose dim `i` is this tensor's dim `axes[i]`, as in `numpy.transpose`."""
        axes = integers(axes, "axes")
        if sorted(axes) != list(range(self.rank)):
            raise InvalidArgument(f"axes {axes} are not a permutation of {self.rank} dims")
        dims = [self.dims[axis] for axis in axes]
        if self.is_any:
            return MemoryDesc(dims, self.dtype, "any")
        return self._view(dims, [self.digits[axis] for axis in axes], self.offset)

    def reshape(self, dims: Sequence[int]) -> MemoryDesc:
        """A view with the same elements in row-major order, where the layout can express it."""
        target = MemoryDesc(dims, self.dtype, "any" if self.is_any else "abx")
        if target.size != self.size:
            raise InvalidArgument(f"cannot reshape {self.dims} to {target.dims}: the sizes differ")
        if self.is_any or not self.size:
            return target
        digits = regroup(self.dims, self.digits, target.dims)
        if digits is None:
            raise InvalidArgument(
                f"cannot reshape {self!r} to {target.dims} without a copy; reorder it first"
            )
        return self._view(target.dims, digits, self.offset)

    def submemory(self, dims: Sequence[int], offsets: Sequence[int]) -> MemoryDesc:
        """A view of the box of `dims` that starts at `offsets`. It may not cut through a block."""
        dims, offsets = integers(dims, "dims"), integers(offsets, "offsets")
        if not len(dims) == len(offsets) == self.rank:
            raise InvalidArgument(f"dims {dims} and offsets {offsets} must each have {self.rank} values")
        digits, offset = [], self.offset
        for size, start, whole, ((_, stride), *inner) in zip(
            dims, offsets, self.dims, self.digits, strict=True
        ):
            block = math.prod(n for n, _ in inner)
            if min(size, start) < 0 or start + size > whole:
                raise InvalidArgument(f"a view of {dims} at {offsets} does not lie inside {self.dims}")
            if start % block or (size % block and start + size != whole):
                raise InvalidArgument(
                    f"a view of {dims} at {offsets} cuts a block of {block} in {self.tag!r}"
                )
            digits.append(((-(-size // block), stride), *inner))
            offset += start // block * stride
        return self._view(dims, digits, offset)

    def _view(self, dims: Sequence[int], digits: Sequence[Digits], offset: int) -> MemoryDesc:
        inner = sorted((-stride, dim, size) for dim, own in enumerate(digits) for size, stride in own[1:])
        return MemoryDesc(
            dims,
            self.dtype,
            format_tag(range(len(dims)), tuple((dim, size) for _, dim, size in inner)),
            strides=[own[0][1] for own in digits],
            padded_dims=[math.prod(size for size, _ in own) for own in digits],
            offset=offset,
        )

    def _require_layout(self) -> None:
        if self.is_any:
            raise InvalidArgument(f"{self!r} has no layout yet; take the resolved one from a compiled kernel")


def _canonical_layout(
    dims: tuple[int, ...], tag: str, strides: tuple[int, ...], padded: tuple[int, ...] | None
) -> tuple[str, tuple[int, ...], tuple[int, ...]]:
    """The one (tag, strides, padded dims) that stands for all that place every element alike."""
    rank = len(dims)
    order, blocks = parse_tag(tag, rank)
    blocks = tuple(block for block in blocks if block[1] > 1)
    widths = [math.prod(size for dim, size in blocks if dim == own) for own in range(rank)]
    if padded is None:
        padded = tuple(-(-size // width) * width for size, width in zip(dims, widths, strict=True))
    if len(padded) != rank or any(p < n or p % w for p, n, w in zip(padded, dims, widths, strict=True)):
        raise InvalidArgument(f"padded_dims {padded} must cover dims {dims} in whole blocks of tag {tag!r}")
    counts = [size // width if all(dims) else 1 for size, width in zip(padded, widths, strict=True)]
    if strides:
        if len(strides) != rank:
            raise InvalidArgument(f"strides {strides} must have one value for each of dims {dims}")
        order = tuple(sorted(range(rank), key=lambda dim: -strides[dim]))
    order = _place_unit_dims([dim for dim in order if counts[dim] > 1], rank)
    placed, least = [0] * rank, math.prod(widths)
    for dim in reversed(order):
        placed[dim] = strides[dim] if strides and counts[dim] > 1 else least
        if placed[dim] < least:
            raise InvalidArgument(f"strides {strides} make elements of dims {dims} overlap or run backwards")
        least = placed[dim] * counts[dim]
    return format_tag(order, blocks), tuple(placed), padded


def _place_unit_dims(moving: list[int], rank: int) -> tuple[int, ...]:
    """Complete an order of dims with those whose stride never matters, as the commonest tag would."""
    for order in (range(rank), (0, *range(2, rank), 1)):
        if [dim for dim in order if dim in moving] == moving:
            return tuple(order)
    rest = iter(moving)
    return tuple(next(rest) if dim in moving else dim for dim in range(rank))
