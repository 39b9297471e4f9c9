"""A descriptor's program with a template for each stage, and its one entry function."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from tvm import ir, tirx

from tvmdnn.codegen import llvm
from tvmdnn.codegen.abi import Frame
from tvmdnn.codegen.artifact import Artifact
from tvmdnn.descriptors import MemoryDesc, Primitive
from tvmdnn.descriptors.support import require_support
from tvmdnn.descriptors.tags import format_tag
from tvmdnn.errors import InvalidArgument
from tvmdnn.lowering import lower
from tvmdnn.lowering.layouts import resolve_activations
from tvmdnn.schedules.choose import template_for
from tvmdnn.schedules.formula import size_of
from tvmdnn.schedules.index import Expr, int64
from tvmdnn.schedules.isa import Isa
from tvmdnn.schedules.stages import SCRATCHPAD
from tvmdnn.schedules.step import Step
from tvmdnn.schedules.template import Emitter
from tvmdnn.schedules.versions import Knobs

#: The entry function of a kernel that Python loads.
LOADED = "kernel"


class Plan:
    def __init__(self, desc: Primitive, isa: Isa, threads: int) -> None:
        require_support(desc)
        self.isa, self._desc, self._threads = isa, desc, threads
        self._arguments = resolve_activations(desc)
        self.program = lower(desc, self._arguments)
        sizes = list(map(size_of, self.program.stages))
        self._main = sizes.index(max(sizes)) if sizes else 0
        #: That of the largest stage, whose knobs are tuned. None if there is nothing to compute.
        self.template = template_for(self.program.stages[self._main], isa, threads) if sizes else None

    def build(self, knobs: Mapping[str, object] | None = None, symbol: str = LOADED) -> Artifact:
        """Compile with these knobs, or the default ones. Every symbol in the object starts with `symbol`.

        With no `symbol`, the object also has what Python needs to find the entry function.
        """
        settled = self.settle(knobs)
        functions, scratchpad_bytes = self._functions(settled, symbol)
        if symbol == LOADED:
            locate = llvm.Words(self.isa, 4)
            locate.give(locate.parameters[-1], locate.address_of(symbol))
            functions["__tvm_ffi_entry"] = locate.finish()
        repacked = self.template.repacked(settled) if self.template else ()
        return Artifact(
            llvm.machine_code(functions, self.isa),
            self.arguments(settled),
            scratchpad_bytes,
            settled,
            repacked,
        )

    def settle(self, knobs: Mapping[str, object] | None) -> Knobs:
        if not self.template:
            return {}
        settled = self.template.default() if knobs is None else self.template.accept(knobs)
        if settled is None:
            raise InvalidArgument(
                f"the knobs {knobs} do not fit template {self.template.version} on {self.isa.name}"
            )
        return settled

    def arguments(self, knobs: Knobs) -> dict[str, MemoryDesc]:
        packings = self.template.packings(knobs) if self.template else {}
        tags = {name: format_tag(packing.order, packing.blocks) for name, packing in packings.items()}
        return {
            name: own.with_tag(tags.get(name, "abx")) if own.is_any else own
            for name, own in self._arguments.items()
        }

    def tir(self, knobs: Knobs) -> str:
        return str(llvm.module(self._functions(knobs, LOADED)[0]).script())

    def assembly(self, knobs: Knobs) -> str:
        return llvm.machine_code(self._functions(knobs, LOADED)[0], self.isa, "s").decode()

    def _steps(self, knobs: Knobs) -> Iterator[Emitter]:
        """The other stages see the layouts that the tuned one picked, and take their default knobs."""
        for place, stage in enumerate(lower(self._desc, self.arguments(knobs)).stages):
            if self.template and place == self._main:
                yield from self.template.steps(knobs)
            else:
                other = template_for(stage, self.isa, self._threads)
                yield from other.steps(other.default())

    def _functions(self, knobs: Knobs, symbol: str) -> tuple[dict[str, Any], int]:
        """The entry and a function for each stage's tasks. Stages take turns with the scratchpad."""
        entry = llvm.Words(self.isa, 1)
        (frame,) = entry.parameters
        functions, scratchpad_bytes = {}, 0
        for number, (tasks, emit) in enumerate(self._steps(knobs)):
            name = f"{symbol}_step_{number}"
            functions[name], used = self._task_function(tasks, emit)
            scratchpad_bytes = max(scratchpad_bytes, used)
            if tasks > 1:
                pool = entry.load(frame, Frame.POOL)
                entry.invoke(entry.load(frame, Frame.LAUNCH), pool, entry.address_of(name), frame, tasks)
            else:
                entry.invoke(entry.address_of(name), frame, 0)
        return {symbol: entry.finish(), **functions}, scratchpad_bytes

    def _task_function(self, tasks: int, emit: Callable[[Step], None]) -> tuple[Any, int]:
        frame, task = tirx.Var("frame", "handle"), tirx.Var("task", "int64")
        places = {name: place for place, name in enumerate(self._arguments, Frame.ARGUMENTS)}
        places[SCRATCHPAD] = Frame.SCRATCHPAD

        def pointer(buffer: str, dtype: str) -> Expr:
            kind = ir.PointerType(ir.PrimType(dtype), "global")
            return ir.Call(
                "tirx.call_extern", [ir.StringImm("load_pointer"), frame, int64(places[buffer])], ret_ty=kind
            )

        step = Step(self.isa, tasks, task, pointer, self.program.temporary_bytes)
        emit(step)
        return llvm.function([frame, task], step), step.scratch_bytes
