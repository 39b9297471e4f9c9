"""What a reader is told, and what it gives back."""

from collections.abc import Mapping

import attrs

from tvmdnn.descriptors import Primitive
from tvmdnn.errors import InvalidArgument, Unsupported


@attrs.frozen
class Problem:
    """One problem of an input. Exactly one of `descriptor` and `error` is set."""

    #: `str(descriptor)`, or else a line that states driver, direction, types and all other non-defaults.
    text: str
    #: `file:line`, or `command line`.
    where: str
    descriptor: Primitive | None = None
    error: InvalidArgument | Unsupported | None = None
    #: The values in the descriptor that neither the input nor the caller gave, by name.
    assumed: Mapping[str, float] = attrs.field(factory=dict, hash=False)

    @property
    def assumptions(self) -> str:
        """`assumed`, as `--set` would state it."""
        return " ".join(f"{name}={value}" for name, value in self.assumed.items())


@attrs.frozen
class Overrides:
    """The caller's settings. `mb`, `alg` and `layout` beat what the input says, even after a `--reset`."""

    #: The driver, until the input names one.
    driver: str | None = None
    #: The batch size. 0 keeps each problem's own.
    mb: int | None = None
    #: The algorithm of convolutions and deconvolutions.
    alg: str | None = None
    #: The layout of each activation whose tag is `any`.
    layout: str | None = None
    #: Values, such as `eps`, for the problems that do not state them.
    supplied: Mapping[str, object] = attrs.field(factory=dict, hash=False)
