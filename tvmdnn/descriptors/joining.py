"""The kinds that take any number of tensors: `src_0`, `src_1` and so on."""

import attrs

from tvmdnn.descriptors.fields import checked, float32, instance, integer, sequence, settle
from tvmdnn.descriptors.memory import MemoryDesc
from tvmdnn.descriptors.primitive import Primitive, Tensors, checked_axis, tensor
from tvmdnn.errors import InvalidArgument

MAX_SOURCES = 256


def _sources(values: object, name: str) -> tuple[MemoryDesc, ...]:
    sources = sequence(values, name)
    if not 1 <= len(sources) <= MAX_SOURCES:
        raise InvalidArgument(f"{name} must hold 1 to {MAX_SOURCES} tensors, not {len(sources)}")
    return tuple(instance(own, f"each of {name}", MemoryDesc) for own in sources)


@attrs.frozen
class Joining(Primitive):
    srcs: tuple[MemoryDesc, ...] = checked(_sources)
    dst: MemoryDesc = tensor(optional=True)

    def _tensors(self) -> tuple[Tensors, Tensors]:
        return {f"src_{place}": own for place, own in enumerate(self.srcs)}, {"dst": self.dst}


@attrs.frozen
class Concat(Joining):
    """Lays `srcs` end to end along `axis`."""

    kind = "concat"

    axis: int = checked(integer, kw_only=True)

    def _complete(self) -> None:
        first = self.srcs[0]
        settle(self, axis=checked_axis(self.axis, first))
        before, after = first.dims[: self.axis], first.dims[self.axis + 1 :]
        for place, own in enumerate(self.srcs):
            if (own.rank, own.dims[: self.axis], own.dims[self.axis + 1 :]) != (first.rank, before, after):
                raise InvalidArgument(
                    f"src_0 {first.dims} and src_{place} {own.dims} may differ only along axis {self.axis}"
                )
            if own.dtype != first.dtype:
                raise InvalidArgument(
                    f"src_0 is {first.dtype} and src_{place} is {own.dtype}; they must agree"
                )
        self._infer("dst", (*before, sum(own.dims[self.axis] for own in self.srcs), *after), first.dtype)


@attrs.frozen
class Sum(Joining):
    """The sum of `srcs`, each times its constant in `scales`, which are 1 unless given."""

    kind = "sum"
    in_place = (("src_0", "dst"),)

    scales: tuple[float, ...] = attrs.field(default=None, kw_only=True)

    def _complete(self) -> None:
        scales = (1,) * len(self.srcs) if self.scales is None else sequence(self.scales, "scales")
        settle(self, scales=tuple(float32(own, "each of scales") for own in scales))
        if len(scales) != len(self.srcs):
            raise InvalidArgument(f"{len(self.srcs)} tensors need as many scales, not {self.scales}")
        for place, own in enumerate(self.srcs):
            if own.dims != self.srcs[0].dims:
                raise InvalidArgument(
                    f"src_0 {self.srcs[0].dims} and src_{place} {own.dims} must have equal dims"
                )
        self._infer("dst", self.srcs[0].dims, self.srcs[0].dtype)
