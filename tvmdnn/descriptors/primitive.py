"""What all primitive descriptors share: attributes, arguments and a key."""

import hashlib
from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar

import attrs

from tvmdnn.descriptors import post_ops
from tvmdnn.descriptors.attributes import PARAMETER_TYPES, Attr
from tvmdnn.descriptors.dtypes import DATA_TYPES
from tvmdnn.descriptors.fields import checked, choice, instance, settle
from tvmdnn.descriptors.memory import MemoryDesc
from tvmdnn.descriptors.serialization import serialize
from tvmdnn.errors import InvalidArgument

FORWARD = ("forward_inference", "forward_training")

#: Arguments by name. None marks one that is absent.
Tensors = dict[str, MemoryDesc | None]


def tensor(*, optional: bool = False) -> Any:
    """A field that holds a memory descriptor."""
    return checked(instance, MemoryDesc, default=None if optional else attrs.NOTHING)


def directions(*backward: str) -> Any:
    """The `direction` field of a kind that runs forward and in these other directions."""
    return checked(choice, FORWARD + backward, default=FORWARD[0], kw_only=True)


@attrs.frozen
class Primitive:
    """The base of all primitive descriptors. They are checked, and completed, when they are made."""

    #: oneDNN's name for the kind.
    kind: ClassVar[str]
    #: (input, output) pairs that may be one buffer, if their layouts are equal.
    in_place: ClassVar[tuple[tuple[str, str], ...]] = ()

    attr: Attr = checked(instance, Attr, default=Attr(), kw_only=True)
    #: A label for reports and exported functions. It is no part of the descriptor's identity.
    name: str = attrs.field(default="", kw_only=True, eq=False, converter=str)

    def __attrs_post_init__(self) -> None:
        try:
            self._complete()
            self._check_attributes()
        except InvalidArgument as error:
            error.rejected = self
            raise

    def _complete(self) -> None:
        """Check the kind's own rules, and infer the fields that were left out."""
        raise NotImplementedError

    def _tensors(self) -> tuple[Tensors, Tensors]:
        """The kind's own inputs and outputs, in order."""
        raise NotImplementedError

    def __str__(self) -> str:
        from tvmdnn.descriptors.spelling import spell  # It needs every kind, and they need this module.

        return spell(self)

    def serialize(self) -> bytes:
        """Canonical JSON: equal bytes if and only if equal descriptors."""
        return serialize(self)

    @cached_property
    def key(self) -> str:
        """The SHA-256 of the serialized descriptor, in hex."""
        return hashlib.sha256(self.serialize()).hexdigest()

    @property
    def is_forward(self) -> bool:
        return getattr(self, "direction", FORWARD[0]) in FORWARD

    @cached_property
    def inputs(self) -> dict[str, MemoryDesc]:
        """What a call reads: the kind's own tensors, then the attributes'."""
        own = {name: desc for name, desc in self._tensors()[0].items() if desc}
        fused = {
            f"post_op_{place}{suffix}": desc
            for place, op in enumerate(self.attr.post_ops)
            for suffix, desc in op.operands(self.outputs["dst"]).items()
        }
        return own | self._parameters(dynamic=False) | fused

    @cached_property
    def outputs(self) -> dict[str, MemoryDesc]:
        """What a call writes."""
        return {name: desc for name, desc in self._tensors()[1].items() if desc} | self._parameters(
            dynamic=True
        )

    @property
    def updated(self) -> tuple[str, ...]:
        """The outputs whose old values are read too."""
        return ("dst",) if any(isinstance(op, post_ops.Sum) for op in self.attr.post_ops) else ()

    def _parameters(self, dynamic: bool) -> dict[str, MemoryDesc]:
        own = {name: desc for side in self._tensors() for name, desc in side.items() if desc}
        parameters = {}
        for kind in PARAMETER_TYPES:
            for argument, entry in getattr(self.attr, kind):
                if argument not in own or argument == "bias":
                    names = ", ".join(name for name in own if name != "bias")
                    raise InvalidArgument(f"{self.kind} takes {kind} for {names}, not for {argument!r}")
                if entry.mode.startswith("dynamic") == dynamic:
                    parameters[f"{argument}_{kind}"] = entry.values(f"{argument}_{kind}", own[argument])
        return parameters

    def _check_attributes(self) -> None:
        for op in self.attr.post_ops:
            if not self.is_forward:
                raise InvalidArgument(
                    f"post-ops apply to forward directions only, not to backward {self.kind}"
                )
            dst = self.outputs["dst"].dtype
            if isinstance(op, post_ops.Sum) and DATA_TYPES[op.dtype or dst].bits != DATA_TYPES[dst].bits:
                raise InvalidArgument(f"a sum post-op cannot read {dst} dst as {op.dtype}: the sizes differ")
        for name, desc in self.inputs.items():
            if name.startswith("post_op_"):
                check_broadcast(name, desc, self.outputs["dst"].dims)

    def _infer(self, field: str, dims: Sequence[int], dtype: str) -> None:
        """Give an absent tensor these dims and an open layout, or check the dims of the one given."""
        given: MemoryDesc | None = getattr(self, field)
        if given is None:
            settle(self, **{field: MemoryDesc(dims, dtype, "any")})
        elif given.dims != tuple(dims):
            raise InvalidArgument(f"{field} has dims {given.dims}, but this {self.kind} needs {tuple(dims)}")


@attrs.frozen
class Unary(Primitive):
    """A kind that makes dst of src alone. Backward, each gradient has the descriptor of its tensor."""

    in_place: ClassVar[tuple[tuple[str, str], ...]] = (("src", "dst"), ("diff_dst", "diff_src"))

    src: MemoryDesc = tensor()
    dst: MemoryDesc = tensor(optional=True)
    direction: str = directions("backward_data")

    def _complete(self) -> None:
        self._infer("dst", self.src.dims, self.src.dtype)

    def _saved(self) -> Tensors:
        """What the gradient needs of the forward pass."""
        return {"src": self.src}

    def _tensors(self) -> tuple[Tensors, Tensors]:
        if self.is_forward:
            return {"src": self.src}, {"dst": self.dst}
        return {**self._saved(), "diff_dst": self.dst}, {"diff_src": self.src}

    def _with_workspace(self, inputs: Tensors, outputs: Tensors, dtype: str) -> tuple[Tensors, Tensors]:
        """Add a tensor of dst's dims, which training passes from the forward to the backward direction."""
        workspace: Tensors = {"workspace": MemoryDesc(self.dst.dims, dtype, "any")}
        if self.is_forward:
            return inputs, outputs | (workspace if self.direction == "forward_training" else {})
        return inputs | workspace, outputs

    @cached_property
    def workspace_owner(self) -> str:
        """A key that the directions of one problem share, whatever their layouts."""
        open_layouts = {"src": self.src.with_tag("any"), "dst": self.dst.with_tag("any")}
        return attrs.evolve(self, direction="forward_training", attr=Attr(), **open_layouts).key


def checked_axis(axis: int, tensor: MemoryDesc) -> int:
    """A negative axis counts from the end."""
    if not -tensor.rank <= axis < tensor.rank:
        raise InvalidArgument(f"axis {axis} is not one of the dims of {tensor.dims}")
    return axis % tensor.rank


def check_broadcast(name: str, desc: MemoryDesc, dims: tuple[int, ...]) -> None:
    if desc.rank != len(dims) or any(own not in (1, size) for own, size in zip(desc.dims, dims, strict=True)):
        raise InvalidArgument(
            f"{name} has dims {desc.dims}, which do not broadcast to {dims}: "
            "the ranks must be equal, and each dim equal or 1"
        )


def broadcast_dims(**dims: tuple[int, ...]) -> tuple[int, ...]:
    """The dims to which the named tensors all broadcast."""
    columns = [set(sizes) - {1} for sizes in zip(*dims.values(), strict=False)]
    if len({len(own) for own in dims.values()}) > 1 or any(len(sizes) > 1 for sizes in columns):
        listed = " and ".join(f"{name} {own}" for name, own in dims.items())
        raise InvalidArgument(f"{listed} do not broadcast: the ranks must be equal, and each dim equal or 1")
    return tuple(max(sizes, default=1) for sizes in columns)
