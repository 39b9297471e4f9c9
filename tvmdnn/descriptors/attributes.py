"""Attributes: what a primitive does beyond its formula."""

from collections.abc import Mapping
from typing import Any

import attrs

from tvmdnn.descriptors.dtypes import DATA_TYPES
from tvmdnn.descriptors.fields import boolean, checked, choice, instance, integer, integers, sequence
from tvmdnn.descriptors.memory import MemoryDesc
from tvmdnn.descriptors.post_ops import PostOp, masked_dims
from tvmdnn.errors import InvalidArgument

MAX_POST_OPS = 32
FPMATH_MODES = ("strict", "bf16", "f16", "tf32", "any")
ACCUMULATION_MODES = ("strict", "relaxed", "any", "f32", "f16", "s32")

#: For each kind of quantization parameter, the types that it may have, the default first.
PARAMETER_TYPES = {
    "scales": ("f32", "bf16", "f16", "f8_e5m2", "f8_e4m3", "e8m0"),
    "zero_points": ("s32", "s8", "u8", "s4", "u4"),
    "precomputed_reductions": ("s32",),
}


@attrs.frozen
class Quantization:
    """The shape of one argument's scales or zero points. Their values are run-time arguments.

    Bit d of `mask` says that they vary along dim d. `groups` shares one value among that many elements
    of each of the last two dims. The dynamic modes make dst's scales an output.
    """

    mask: int = checked(integer, default=0)
    groups: tuple[int, ...] = checked(integers, default=())
    dtype: str | None = checked(choice, DATA_TYPES, default=None)
    mode: str = checked(choice, ("static", "host_scalar", "dynamic_mx", "dynamic_fp"), default="static")

    def __attrs_post_init__(self) -> None:
        if self.groups and (len(self.groups) != 2 or min(self.groups) < 1):
            raise InvalidArgument(f"groups are two positive sizes, for the last two dims, not {self.groups}")
        if self.mode == "host_scalar" and self.mask:
            raise InvalidArgument(f"a host scalar is one value, so its mask is 0, not {self.mask}")

    def values(self, name: str, tensor: MemoryDesc) -> MemoryDesc:
        """The argument `name`, which holds the values for `tensor`: the dims along which they vary."""
        dims = list(masked_dims(tensor.dims, self.mask, name))
        if len(self.groups) > tensor.rank:
            raise InvalidArgument(f"groups {self.groups} of {name} need two dims, not {tensor.dims}")
        for dim, group in enumerate(self.groups, -2):
            if dims[dim] % group:
                raise InvalidArgument(
                    f"groups {self.groups} of {name} must divide the last two of {tensor.dims}, "
                    f"and mask {self.mask} must name the grouped dims"
                )
            dims[dim] //= group
        varying = [size for dim, size in enumerate(dims) if self.mask >> dim & 1]
        return MemoryDesc(varying or [1], self.dtype or "f32")


#: (argument name, its quantization), sorted by name.
ByArgument = tuple[tuple[str, Quantization], ...]


@attrs.frozen
class Dropout:
    """Drops elements of dst before the post-ops. Probability, seed and offset are run-time arguments."""

    mask: MemoryDesc | None = checked(instance, MemoryDesc, default=None)
    seed_dtype: str = checked(choice, ("s32", "s64"), default="s32")
    use_offset: bool = checked(boolean, default=False)
    host_scalars: bool = checked(boolean, default=False)


def _post_ops(values: object, name: str) -> tuple[PostOp, ...]:
    chain = sequence(values, name)
    if len(chain) > MAX_POST_OPS:
        raise InvalidArgument(f"{len(chain)} post-ops are more than the limit of {MAX_POST_OPS}")
    for op in chain:
        if not isinstance(op, PostOp):
            raise InvalidArgument(f"each post-op must come from tvmdnn.post_ops, not be {op!r}")
    return chain


def _by_argument(values: Any, name: str) -> ByArgument:
    """From a mapping of argument names to a `Quantization` or a bare mask."""
    entries = {}
    for pair in values.items() if isinstance(values, Mapping) else sequence(values, name):
        if not isinstance(pair, tuple | list) or len(pair) != 2 or not isinstance(pair[0], str):
            raise InvalidArgument(f"{name} must map argument names to a Quantization or a mask, not {pair!r}")
        argument, entry = pair[0], pair[1] if isinstance(pair[1], Quantization) else Quantization(pair[1])
        types = PARAMETER_TYPES[name]
        dtype = choice(entry.dtype or types[0], f"type of {argument}'s {name}", types)
        if entry.mode.startswith("dynamic") and (name, argument) != ("scales", "dst"):
            raise InvalidArgument(f"only dst's scales can be {entry.mode}, not {argument}'s {name}")
        entries[argument] = attrs.evolve(entry, dtype=dtype)
    return tuple(sorted(entries.items()))


def _names(values: object, name: str) -> tuple[str, ...]:
    return tuple(
        sorted({choice(v, name, ("dst", "diff_src", "diff_weights")) for v in sequence(values, name)})
    )


@attrs.frozen
class Attr:
    """A primitive's attributes. `scales` and `zero_points` map argument names to a `Quantization`."""

    post_ops: tuple[PostOp, ...] = checked(_post_ops, default=())
    scales: ByArgument = checked(_by_argument, default=())
    zero_points: ByArgument = checked(_by_argument, default=())
    precomputed_reductions: ByArgument = checked(_by_argument, default=())
    fpmath: str = checked(choice, FPMATH_MODES, default="strict")
    fpmath_apply_to_int: bool = checked(boolean, default=False)
    accumulation: str = checked(choice, ACCUMULATION_MODES, default="strict")
    deterministic: bool = checked(boolean, default=False)
    scratchpad: str = checked(choice, ("library", "user"), default="library")
    dropout: Dropout | None = checked(instance, Dropout, default=None)
    #: The outputs that are rounded at random instead of to nearest.
    stochastic_rounding: tuple[str, ...] = checked(_names, default=())
