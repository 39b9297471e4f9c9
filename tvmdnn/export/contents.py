"""What a library holds: its kernels, their arguments, and the compiled routines behind them."""

import hashlib
import math
from collections.abc import Iterable, Mapping, Sequence

import attrs

from tvmdnn.codegen.abi import ALIGNMENT
from tvmdnn.codegen.artifact import Artifact
from tvmdnn.compiler import with_best_knobs
from tvmdnn.descriptors import MemoryDesc, Primitive, Reorder
from tvmdnn.descriptors.dtypes import DATA_TYPES
from tvmdnn.descriptors.primitive import Unary
from tvmdnn.descriptors.serialization import serialize
from tvmdnn.descriptors.support import require_support
from tvmdnn.errors import Unsupported
from tvmdnn.export.names import Namespace
from tvmdnn.runtime.cache import cached
from tvmdnn.runtime.entry import same_layout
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
    #: What packed weights and workspaces start with: 64 characters, which keep the rest aligned.
    stamp: str = ""
    #: The routines `from_plain` and `to_plain`, unless the argument is row-major as it is.
    conversions: dict[str, Routine] = attrs.Factory(dict)
    #: The input that may be the same buffer as this output.
    twin: str | None = None

    @property
    def nbytes(self) -> int:
        return len(self.stamp) + self.layout.nbytes

    @property
    def extent(self) -> tuple[int, int]:
        """The bytes that are surely its own: one element, if it has gaps in which another tensor may lie."""
        layout, width = self.layout, DATA_TYPES[self.layout.dtype].bits // 8
        start = layout.offset * width
        has_gaps = layout.nbytes > start + math.prod(layout.padded_dims) * width
        return start, start + width if has_gaps else self.nbytes

    def ends(self, way: str) -> list[Argument]:
        """The arguments of one of its conversions."""
        plain = Argument("plain", self.layout.with_tag("abx"), is_output=False)
        source, destination = (plain, self) if way == "from_plain" else (self, plain)
        return [
            attrs.evolve(source, is_output=False, twin=None),
            attrs.evolve(destination, is_output=True, twin=None),
        ]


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
        layouts = routine.artifact.arguments
        arguments = [self._argument(desc, name, layouts) for name in layouts]
        return Kernel(self._namespace.name_kernel(desc, next(iter(labels), "")), labels, routine, arguments)

    def _argument(self, desc: Primitive, name: str, layouts: Mapping[str, MemoryDesc]) -> Argument:
        layout = layouts[name]
        stamp, plain, conversions = _stamp(desc, name, layout), layout.with_tag("abx"), {}
        if stamp or layout != plain:
            conversions["from_plain"] = self._conversion(Reorder(src=plain, dst=layout))
            conversions["to_plain"] = self._conversion(Reorder(src=layout, dst=plain))
        twins = (
            own
            for own, output in desc.in_place
            if output == name and own in desc.inputs and same_layout(layouts[own], layout)
        )
        return Argument(name, layout, name in desc.outputs, stamp, conversions, next(twins, None))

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


def _stamp(desc: Primitive, name: str, layout: MemoryDesc) -> str:
    """A hash of what the writer and the reader of a buffer must agree on, where the caller cannot tell."""
    if name == "workspace" and isinstance(desc, Unary):
        return hashlib.sha256(desc.workspace_owner.encode() + serialize(layout)).hexdigest()
    # Tuning decides the layout of these alone, so only these can differ between two builds.
    if name == "weights" and desc.inputs[name].is_any:
        return hashlib.sha256(serialize(layout)).hexdigest()
    return ""


def _without_libgcc_names(code: bytes) -> bytes:
    """TVM defines these in every object, and a program that links it would get them instead of libgcc's."""
    for name in (b"__truncsfhf2\0", b"__extendhfsf2\0"):
        code = code.replace(name, b"tvmdnn_" + name[len("tvmdnn_") :])  # Equal lengths keep every offset.
    return code
