"""What a library holds: its kernels, their arguments, and the compiled routines behind them."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence

import attrs

from tvmdnn.codegen.abi import ALIGNMENT
from tvmdnn.codegen.artifact import Artifact
from tvmdnn.compiler import with_best_knobs
from tvmdnn.descriptors import MemoryDesc, Primitive, Reorder
from tvmdnn.descriptors.serialization import serialize
from tvmdnn.descriptors.support import require_support
from tvmdnn.errors import Unsupported
from tvmdnn.export.names import Namespace
from tvmdnn.runtime.cache import cached
from tvmdnn.runtime.target import Target
from tvmdnn.schedules.isa import ISAS
from tvmdnn.schedules.versions import Knobs


@attrs.frozen
class Routine:
    """One entry function, as `codegen.abi` describes it."""

    symbol: str
    desc: Primitive
    #: With no code, it is a reorder for which there is no kernel, and the library copies in a C loop.
    artifact: Artifact
    tuned: bool = False

    @property
    def scratchpad_bytes(self) -> int:
        """With room to align a caller's buffer."""
        return self.artifact.scratchpad_bytes and self.artifact.scratchpad_bytes + ALIGNMENT - 1


@attrs.frozen
class Argument:
    name: str
    layout: MemoryDesc
    is_output: bool
    #: What the buffer of packed weights starts with: 64 characters, which keep the rest aligned.
    stamp: str
    #: The routines `from_plain` and `to_plain`, unless the argument is row-major as it is.
    conversions: dict[str, Routine]

    @property
    def nbytes(self) -> int:
        return len(self.stamp) + self.layout.nbytes


@attrs.frozen
class Kernel:
    name: str
    #: The names of the problems that it stands for, as they were given.
    labels: Sequence[str]
    routine: Routine
    arguments: list[Argument]

    @property
    def scratchpad_bytes(self) -> int:
        """Enough for its conversions too."""
        conversions = [routine for own in self.arguments for routine in own.conversions.values()]
        return max(routine.scratchpad_bytes for routine in (self.routine, *conversions))


class Contents:
    """Compiles the problems, which map to their labels. No kernel takes an identifier in `reserved`."""

    def __init__(
        self, name: str, target: Target, problems: Mapping[Primitive, Sequence[str]], reserved: Iterable[str]
    ) -> None:
        self.name, self.target = name, target
        #: By their descriptors' keys, so that equal conversions share their code.
        self.routines: dict[str, Routine] = {}
        self._namespace = Namespace(name, reserved)
        self.kernels = [self._kernel(desc, labels) for desc, labels in problems.items()]

    def objects(self) -> list[bytes]:
        """The generated code: every routine, and the thread pool."""
        compiled = [routine.artifact.code for routine in self.routines.values() if routine.artifact.code]
        return [_without_libgcc_names(code) for code in (*compiled, self._pool())]

    def _kernel(self, desc: Primitive, labels: Sequence[str]) -> Kernel:
        routine = self._routine(desc)
        arguments = [self._argument(desc, *pair) for pair in routine.artifact.arguments.items()]
        return Kernel(self._namespace.name_kernel(desc, next(iter(labels), "")), labels, routine, arguments)

    def _argument(self, desc: Primitive, name: str, layout: MemoryDesc) -> Argument:
        # Tuning decides the layout of these alone, so only these can differ between two builds.
        packed = name == "weights" and desc.inputs[name].is_any
        plain, conversions = layout.with_tag("abx"), {}
        if packed or layout != plain:
            conversions["from_plain"] = self._conversion(Reorder(src=plain, dst=layout))
            conversions["to_plain"] = self._conversion(Reorder(src=layout, dst=plain))
        stamp = hashlib.sha256(serialize(layout)).hexdigest() if packed else ""
        return Argument(name, layout, name in desc.outputs, stamp, conversions)

    def _conversion(self, desc: Reorder) -> Routine:
        try:
            require_support(desc)
        except Unsupported:
            return self.routines.setdefault(desc.key, Routine(self._symbol(desc), desc, Artifact(b"")))
        return self._routine(desc)

    def _routine(self, desc: Primitive) -> Routine:
        isa, threads, symbol = self.target.isa, self.target.threads, self._symbol(desc)

        def build(knobs: Knobs | None) -> Artifact:
            def compile_now() -> Artifact:
                from tvmdnn.codegen.plan import Plan

                return Plan(desc, isa, threads).build(knobs, symbol)

            return cached([desc.key, isa.name, threads, knobs, symbol], compile_now)

        if desc.key not in self.routines:
            artifact, choice = with_best_knobs(desc, self.target, build)
            self.routines[desc.key] = Routine(symbol, desc, artifact, tuned=choice.knobs is not None)
        return self.routines[desc.key]

    def _symbol(self, desc: Primitive) -> str:
        return f"{self.name}__{desc.key[:16]}"

    def _pool(self) -> bytes:
        """It is built for the baseline, since unloading runs it on any CPU."""
        baseline = next(isa for isa in ISAS.values() if isa.machine == self.target.isa.machine)
        prefix = f"{self.name}__pool"

        def compile_now() -> Artifact:
            from tvmdnn.codegen.pool import object_code

            return Artifact(object_code(baseline, prefix))

        return cached(["pool", baseline.name, prefix], compile_now).code


def _without_libgcc_names(code: bytes) -> bytes:
    """TVM defines these in every object, and a program that links it would get them instead of libgcc's."""
    for name in (b"__truncsfhf2\0", b"__extendhfsf2\0"):
        code = code.replace(name, b"tvmdnn_" + name[len("tvmdnn_") :])  # Equal lengths keep every offset.
    return code
