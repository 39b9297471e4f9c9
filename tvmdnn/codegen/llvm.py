"""Handing finished TIR to TVM's LLVM backend."""

import os
import tempfile
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import tvm
from tvm import ir, tirx

from tvmdnn.codegen.helpers import helpers
from tvmdnn.schedules.code import Code, Value
from tvmdnn.schedules.index import Expr, Index
from tvmdnn.schedules.isa import Isa

# The templates decide what is unrolled and vectorized. LLVM's second opinion costs time and spills registers.
_OPTIONS = [
    "-unroll-threshold:uint=0",
    "-unroll-count:uint=1",
    "-force-vector-width:uint=1",
    "-force-vector-interleave:uint=1",
]
#: LLVM's options are global to the process. A fork waits, so that no child inherits the lock taken.
_LOCK = threading.Lock()
os.register_at_fork(before=_LOCK.acquire, after_in_parent=_LOCK.release, after_in_child=_LOCK.release)


class Words:
    """Scalar code on 64-bit words and their addresses: frames, the thread pool, the dispatcher."""

    def __init__(self, isa: Isa, parameters: int) -> None:
        self.code = Code(isa)
        self.variables = [tirx.Var("word", "int64") for _ in range(parameters)]
        self.parameters = [Value(self.code, own, "int64", 1) for own in self.variables]

    def word(self, value: Value | Index | int) -> Value:
        return value if isinstance(value, Value) else Value(self.code, Index.of(value).expr, "int64", 1)

    def call(self, name: str, *args: Value | Index | int, result: str = "int64") -> Value:
        """Call a helper, a function of the same module, or libc."""
        return self.code.value(tirx.call_extern(result, name, *(self.word(own).expr for own in args)), result)

    def invoke(self, function: Value, *args: Value | Index | int) -> None:
        self.call(f"call_{len(args)}", function, *args, result="int32")

    def at(self, base: Value, place: Value | Index | int) -> Value:
        return base + self.word(place) * 8

    def load(self, base: Value, place: Value | Index | int = 0) -> Value:
        return self.call("load_word", self.at(base, place))

    def store(self, base: Value, place: Value | Index | int, value: Value | Index | int) -> None:
        self.call("store_word", self.at(base, place), value)

    def address_of(self, symbol: str) -> Value:
        return self.call(f"address_of.{symbol}")

    def stack(self, words: int) -> Value:
        start = tirx.address_of(tirx.BufferLoad(self.code.locals(words, "int64", 1).buffer, [0]))
        return self.code.value(tirx.call_extern("int64", "address", start), "int64")

    def leave(self) -> None:
        self.code.emit(tirx.Return(tirx.const(0, "int32")))

    def give(self, result: Value, value: Value | int) -> None:
        """Return an integer from a function that tvm_ffi calls."""
        self.store(result, 0, FFI_INT)
        self.store(result, 1, value)
        self.leave()

    def finish(self) -> Any:
        return function(self.variables, self.code)


#: tvm_ffi's index for the type.
FFI_INT = 1


def function(parameters: Sequence[Expr], code: Code) -> Any:
    code.emit(tirx.Return(tirx.const(0, "int32")))
    return tirx.PrimFunc(parameters, code.finish(), ret_type=ir.PrimType("int32"))


def module(functions: Mapping[str, Any]) -> Any:
    named = {name: own.with_attr("global_symbol", name) for name, own in functions.items()}
    return tvm.IRModule(named)


def build(functions: Mapping[str, Any], isa: Isa) -> Any:
    """TVM's module for the functions, which may call the helpers and take each other's addresses."""
    name, first = next(iter(functions.items()))
    imported = tirx.AttrStmt(0, "pragma_import_llvm", ir.StringImm(helpers(functions, isa.lanes)), first.body)
    whole = module({**functions, name: first.with_body(imported)})
    with _LOCK:
        target = tvm.target.Target(
            {"kind": "llvm", "mtriple": isa.triple, "mcpu": isa.cpu, "cl-opt": _OPTIONS}
        )
        return tvm.get_global_func("target.build.llvm")(whole, target)


def machine_code(functions: Mapping[str, Any], isa: Isa, suffix: str = "o") -> bytes:
    """An object file or, with the suffix `s`, assembly."""
    built = build(functions, isa)
    with tempfile.TemporaryDirectory() as folder, _LOCK:
        path = Path(folder, f"kernel.{suffix}")
        built.write_to_file(str(path), suffix)
        return path.read_bytes()
