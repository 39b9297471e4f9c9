"""Timing a kernel fairly beside its peers."""

import time
from collections.abc import Callable, Sequence

from tvmdnn.descriptors import Deconvolution, Primitive
from tvmdnn.reference.contractions import CONTRACTIONS
from tvmdnn.runtime.trial import interleaved

ROUNDS = 5
#: Idle threads spin for up to 0.1 s in OpenBLAS, which the reference has just used, and 0.2 s in OpenMP.
SPIN_SECONDS = 0.21


def medians(runs: Sequence[Callable[[], object]], seconds: float) -> list[float]:
    """The time of a call of each, from `seconds` of calls, with no other's threads still spinning."""
    if len(runs) > 1:
        return interleaved(runs, ROUNDS, seconds / ROUNDS, SPIN_SECONDS)
    time.sleep(SPIN_SECONDS)
    return interleaved(runs, ROUNDS, seconds / ROUNDS)


def operations(desc: Primitive) -> int | None:
    """The direct algorithm's multiplications and additions, for the kinds that are sums of products."""
    if desc.kind not in CONTRACTIONS:
        return None
    if isinstance(desc, Deconvolution):  # Each element of src meets every tap, but not each one of dst.
        return 2 * desc.src.size * desc.weights.size // max(desc.src.dims[1], 1)
    return 2 * desc.outputs["dst"].size * CONTRACTIONS[desc.kind].length(desc)
