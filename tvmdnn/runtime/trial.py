"""Running a kernel as a caller who cares for speed would, to check it or to time it."""

import functools
import math
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tvmdnn.runtime.arrays import Array, is_plain
from tvmdnn.runtime.kernel import Kernel
from tvmdnn.runtime.memory import Memory

#: The arguments that a caller binds ahead, where the kernel packs them.
CONSTANTS = ("weights", "bias")


class Trial:
    """A kernel with its arguments in its own layouts. Weights in a stated layout stay a call's argument."""

    def __init__(self, kernel: Kernel, inputs: Mapping[str, Array]) -> None:
        desc, self._inputs = kernel.desc, inputs
        packs = "weights" in desc.inputs and desc.inputs["weights"].is_any
        bound = kernel.bind(**{name: inputs[name] for name in CONSTANTS if packs and name in inputs})
        self._outputs = {name: Memory(own) for name, own in bound.outputs.items()}
        memories = {name: Memory(own, inputs[name]) for name, own in bound.inputs.items()} | self._outputs
        arrays = {
            name: np.asarray(own) if is_plain(own.desc) and name != "workspace" else own
            for name, own in memories.items()
        }
        #: One call, through the interface that users have.
        self.run: Callable[[], Any] = functools.partial(bound, **arrays)

    def outputs(self) -> dict[str, Array]:
        """The results of one call, into outputs filled with NaN or, where they are read too, their inputs."""
        for name, memory in self._outputs.items():
            memory.raw.view(np.uint8)[...] = 0xFF
            if name in self._inputs:
                memory.write(self._inputs[name])
        self.run()
        return {name: np.array(memory) for name, memory in self._outputs.items()}


def seconds_a_call(run: Callable[[], object], seconds: float) -> float:
    """The median time of a call over about that long, after a tenth as long to warm caches and threads."""
    warm_until, calls, start = time.perf_counter() + seconds / 10, 0, time.perf_counter()
    while not calls or time.perf_counter() < warm_until:
        run()
        calls += 1
    # Calls are timed in batches long enough to dwarf the clock.
    batch = math.ceil(50e-6 * calls / (time.perf_counter() - start))
    samples: list[float] = []
    stop = time.perf_counter() + seconds
    while not samples or time.perf_counter() < stop:
        start = time.perf_counter()
        for _ in range(batch):
            run()
        samples.append((time.perf_counter() - start) / batch)
    return statistics.median(samples)


def interleaved(
    runs: Sequence[Callable[[], object]], rounds: int, seconds: float, pause: float = 0
) -> list[float]:
    """Each one's median time, taking turns of `seconds` so that all meet the same noise.

    `pause` lets one's spinning threads go idle before the next starts.
    """
    times: list[list[float]] = [[] for _ in runs]
    for _ in range(rounds):
        for own, run in zip(times, runs, strict=True):
            time.sleep(pause)
            own.append(seconds_a_call(run, seconds))
    return [statistics.median(own) for own in times]
