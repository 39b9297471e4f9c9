"""Where C code finds the features that the ISA table names."""

from tvmdnn.schedules.isa import Isa

_EBX, _ECX = 1, 2
#: (leaf, register, bit) of the `cpuid` instruction.
CPUID = {
    "fma": (1, _ECX, 12),
    "sse4_2": (1, _ECX, 20),
    "movbe": (1, _ECX, 22),
    "popcnt": (1, _ECX, 23),
    "avx": (1, _ECX, 28),
    "f16c": (1, _ECX, 29),
    "bmi1": (7, _EBX, 3),
    "avx2": (7, _EBX, 5),
    "bmi2": (7, _EBX, 8),
    "avx512f": (7, _EBX, 16),
    "avx512dq": (7, _EBX, 17),
    "avx512cd": (7, _EBX, 28),
    "avx512bw": (7, _EBX, 30),
    "avx512vl": (7, _EBX, 31),
    "abm": (0x80000001, _ECX, 5),
}
#: The registers that the operating system must save, as bits of XCR0.
SAVED_STATE = {"avx": 0x06, "avx512f": 0xE6}
#: Bits of Linux's `AT_HWCAP` on AArch64.
HWCAP = {"asimd": 1}


def conditions(isa: Isa) -> dict[str, str]:
    """C expressions, by what they test, that all hold where the row's code runs. See `cpu.c.j2`."""
    features = sorted(isa.features)
    if isa.machine == "aarch64":
        return {own: f"hwcap({HWCAP[own]})" for own in features}
    present = {own: "cpuid({:#x}, {}, {})".format(*CPUID[own]) for own in features}
    return present | {
        f"{own} state": f"saved({SAVED_STATE[own]:#x})" for own in features if own in SAVED_STATE
    }
