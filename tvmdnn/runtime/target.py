"""The machine that a kernel is for."""

import functools
import itertools
import os
import platform
from pathlib import Path

import attrs

from tvmdnn.codegen.abi import MAX_THREADS
from tvmdnn.descriptors.fields import choice, integer
from tvmdnn.errors import InvalidArgument, Unsupported
from tvmdnn.schedules.isa import ALIASES, ISAS, Isa

_MODEL_FIELDS = ("cpu family", "model", "CPU implementer", "CPU part")


@attrs.frozen
class Target:
    isa: Isa
    threads: int

    @staticmethod
    def of(name: str | None = None, threads: int | None = None) -> Target:
        """By default, the best row that this CPU runs, on all the cores that this process may use."""
        name = "native" if name is None else choice(name, "target", ["native", *ISAS, *ALIASES])
        threads = _default_threads() if threads is None else integer(threads, "threads")
        if not 1 <= threads <= MAX_THREADS:
            raise InvalidArgument(f"threads must be from 1 to {MAX_THREADS}, not {threads}")
        return Target(host_isa() if name == "native" else ISAS[ALIASES.get(name, name)], threads)

    @property
    def runs_here(self) -> bool:
        return _runs_here(self.isa)

    def require_runs_here(self) -> None:
        if not self.runs_here:
            raise Unsupported(f"this CPU cannot run {self.isa.name} code; it runs up to {host_isa().name}")


def usable_cores() -> int:
    return min(len(os.sched_getaffinity(0)), MAX_THREADS)


def _default_threads() -> int:
    stated = os.environ.get("TVMDNN_NUM_THREADS", "").strip()
    if stated and not (stated.isdecimal() and 1 <= int(stated) <= MAX_THREADS):
        raise InvalidArgument(f"TVMDNN_NUM_THREADS must be a number from 1 to {MAX_THREADS}, not {stated!r}")
    return int(stated) if stated else usable_cores()


@functools.cache
def _cpuinfo() -> dict[str, str]:
    """The first core's entry."""
    if platform.system() != "Linux":
        raise Unsupported(f"tvmdnn runs on Linux, not on {platform.system()}")
    with Path("/proc/cpuinfo").open() as lines:
        pairs = [line.partition(":") for line in itertools.takewhile(str.strip, lines)]
    return {name.strip(): value.strip() for name, _, value in pairs}


def _runs_here(isa: Isa) -> bool:
    features = (_cpuinfo().get("flags") or _cpuinfo().get("Features", "")).split()
    return isa.machine == platform.machine() and set(isa.features) <= set(features)


@functools.cache
def host_isa() -> Isa:
    rows = [isa for isa in ISAS.values() if _runs_here(isa)]
    if not rows:
        raise Unsupported(f"tvmdnn runs on x86-64 and AArch64, not on {platform.machine()}")
    return rows[-1]


def host_model() -> str:
    """This CPU, as tuning records name it. Clouds give many models one name, so the numbers follow."""
    numbers = "-".join(_cpuinfo()[field] for field in _MODEL_FIELDS if field in _cpuinfo())
    return f"{_cpuinfo().get('model name', platform.machine())} ({numbers})"
