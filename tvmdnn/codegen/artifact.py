"""A compiled kernel, before it is loaded or linked."""

import attrs

from tvmdnn.descriptors import MemoryDesc
from tvmdnn.schedules.versions import Knobs


@attrs.frozen
class Artifact:
    #: A position-independent object file.
    code: bytes
    #: Every argument's layout, in the order of the frame.
    arguments: dict[str, MemoryDesc] = attrs.Factory(dict)
    scratchpad_bytes: int = 0
    knobs: Knobs = attrs.Factory(dict)
    #: The arguments that it copies into another layout on every call.
    repacked: tuple[str, ...] = ()
