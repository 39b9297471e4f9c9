"""Timing a kernel fairly beside its peers."""

import contextlib
import logging
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from tvmdnn.descriptors import Deconvolution, Primitive
from tvmdnn.descriptors.matmul import Product
from tvmdnn.descriptors.weighted import Weighted
from tvmdnn.runtime.trial import interleaved

ROUNDS = 5
#: Idle threads spin for up to 0.1 s in OpenBLAS, which the reference has just used, and 0.2 s in OpenMP.
SPIN_SECONDS = 0.21
#: The share of the timing that threads may spend waiting for a core. Two spinning threads on one core
#: make a call take a whole time slice.
_TOLERATED_WAIT = 0.2

log = logging.getLogger("tvmdnn")


def medians(runs: Sequence[Callable[[], object]], seconds: float) -> list[float]:
    """The time of a call of each, from `seconds` of calls, with no other's threads still spinning."""
    pause = SPIN_SECONDS if len(runs) > 1 else 0
    time.sleep(SPIN_SECONDS - pause)
    waited = _seconds_waited()
    times = interleaved(runs, ROUNDS, seconds / ROUNDS, pause)
    if _seconds_waited() - waited > _TOLERATED_WAIT * seconds * len(runs):
        log.warning("threads had to wait for a core, so the next times are unreliable; is the machine busy?")
    return times


def _seconds_waited() -> float:
    """How long this process's threads have been ready to run without a core, where Linux keeps count."""
    nanoseconds = 0
    for path in Path("/proc/self/task").glob("*/schedstat"):
        with contextlib.suppress(OSError):  # The thread has ended.
            nanoseconds += int(path.read_text().split()[1])
    return nanoseconds / 1e9


def operations(desc: Primitive) -> int | None:
    """The direct algorithm's multiplications and additions, for the kinds that are sums of products."""
    if isinstance(desc, Product):
        return 2 * desc.dst.size * desc.src.dims[-1]
    if not isinstance(desc, Weighted):
        return None
    # In every direction, each element of one of the activations meets all the weights of its channel.
    met = desc.src if isinstance(desc, Deconvolution) else desc.dst
    return 2 * met.size * desc.weights.size // max(met.dims[1], 1)
