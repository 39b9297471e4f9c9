"""The instruction sets. Lanes, registers and cache sizes are written here and nowhere else."""

import attrs

KIB = 1024


@attrs.frozen
class Isa:
    name: str
    #: As `platform.machine()` says it.
    machine: str
    #: LLVM's name for the oldest CPU that has the row's features.
    cpu: str
    #: What a CPU must list in /proc/cpuinfo to run the row's code.
    features: tuple[str, ...]
    #: f32 values in one vector register.
    lanes: int
    registers: int
    #: Registers that a multiply-add occupies besides its operands: one where it is two instructions.
    spare_registers: int = 0
    #: Whether storing some lanes of a register is as quick as storing all.
    masked_stores: bool = False
    #: Whether one instruction multiplies by a power of two.
    scales: bool = False
    #: The smallest second-level cache, in bytes a core, among the common CPUs of the row.
    l2: int = 512 * KIB
    #: Vector multiply-adds, and loads, that a core starts each cycle.
    ports: int = 2
    #: Cycles before a multiply-add's result can be added to again.
    latency: int = 4

    #: The LLVM intrinsic, with its arguments, for a loop that waits.
    pause: tuple[str | int, ...] = ("llvm.x86.sse2.pause",)

    @property
    def triple(self) -> str:
        return f"{self.machine}-unknown-linux-gnu"


_V3 = ("avx", "avx2", "bmi1", "bmi2", "f16c", "fma", "movbe", "abm", "sse4_2", "popcnt")
_V4 = (*_V3, "avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl")

#: For each machine, the better rows come later.
ISAS = {
    row.name: row
    for row in (
        Isa("x86-64", "x86_64", "x86-64", (), lanes=4, registers=16, spare_registers=1, l2=256 * KIB),
        Isa("x86-64-v3", "x86_64", "x86-64-v3", _V3, lanes=8, registers=16),
        Isa("x86-64-v4", "x86_64", "x86-64-v4", _V4, 16, 32, masked_stores=True, scales=True, l2=1024 * KIB),
        Isa(
            "aarch64", "aarch64", "generic", ("asimd",), lanes=4, registers=32, pause=("llvm.aarch64.hint", 1)
        ),
    )
}
ALIASES = {"avx2": "x86-64-v3", "avx512": "x86-64-v4", "neon": "aarch64"}

#: Bytes in a cache line, and in a page.
LINE, PAGE = 64, 4096
#: Lanes in the narrowest vector register of every row. Shuffles are cheapest inside such a group.
GROUP = 4
