"""From a workspace back to a forward pass that writes it, for a peer whose own workspace is opaque."""

import attrs
import numpy as np

from tvmdnn.descriptors import BatchNormalization, Pooling, Primitive
from tvmdnn.errors import InvalidArgument
from tvmdnn.reference.estimates import Array
from tvmdnn.reference.pooling import maxima
from tvmdnn.reference.taps import Windows


def workspace_source(
    desc: Pooling | BatchNormalization, workspace: Array
) -> tuple[Primitive, dict[str, Array]]:
    """A `forward_training` descriptor with these layouts, and inputs on which it writes `workspace`."""
    if isinstance(desc, Pooling):
        return attrs.evolve(desc, direction="forward_training"), {"src": _ranks(desc, workspace)}
    forward = attrs.evolve(desc, direction="forward_training", use_global_stats=True)
    inputs = {
        name: np.full(own.dims, name in ("variance", "scale"), np.float32)
        for name, own in forward.inputs.items()
    }
    return forward, inputs | {"src": np.where(workspace, np.float32(1), np.float32(-1))}


def _ranks(desc: Pooling, workspace: Array) -> Array:
    """The smallest whole numbers whose first maxima are these taps: each is raised until it wins."""
    src = np.zeros(desc.src.dims, np.float32)
    for _ in range(src.size + 1):  # No chain of elements that must each beat the next is longer.
        largest, chosen = maxima(desc, src)
        if np.array_equal(chosen, workspace):
            return src
        needed, before = largest + (chosen < workspace), src.copy()
        for tap, (windows, places) in enumerate(Windows.of(desc).taps()):
            np.maximum(src[places], needed[windows] * (workspace[windows] == tap), out=src[places])
        if np.array_equal(src, before):
            break
    raise InvalidArgument(f"no src gives this workspace in {desc}")
