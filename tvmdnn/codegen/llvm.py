"""Handing finished TIR to TVM's LLVM backend."""

import os
import tempfile
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import tvm
from tvm import ir, tirx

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

# What TIR cannot say. TVM inlines these into their callers.
_HELPERS = """
define i64 @address(ptr %p) { %a = ptrtoint ptr %p to i64  ret i64 %a }
define ptr @load_pointer(ptr %base, i64 %n) { %at = getelementptr ptr, ptr %base, i64 %n  %p = load ptr, ptr %at  ret ptr %p }
define i64 @load_word(i64 %a) { %p = inttoptr i64 %a to ptr  %v = load i64, ptr %p  ret i64 %v }
define i64 @store_word(i64 %a, i64 %v) { %p = inttoptr i64 %a to ptr  store i64 %v, ptr %p  ret i64 0 }
define i64 @load_atomic(i64 %a) { %p = inttoptr i64 %a to ptr  %v = load atomic i64, ptr %p seq_cst, align 8  ret i64 %v }
define i64 @exchange(i64 %a, i64 %v) { %p = inttoptr i64 %a to ptr  %old = atomicrmw xchg ptr %p, i64 %v seq_cst  ret i64 %old }
define i64 @compare_exchange(i64 %a, i64 %expected, i64 %v) {
  %p = inttoptr i64 %a to ptr
  %pair = cmpxchg ptr %p, i64 %expected, i64 %v seq_cst seq_cst
  %old = extractvalue { i64, i1 } %pair, 0
  ret i64 %old
}
define i32 @call_1(i64 %f, i64 %a) { %p = inttoptr i64 %f to ptr  %r = call i32 %p(i64 %a)  ret i32 %r }
define i32 @call_2(i64 %f, i64 %a, i64 %b) { %p = inttoptr i64 %f to ptr  %r = call i32 %p(i64 %a, i64 %b)  ret i32 %r }
define i32 @call_4(i64 %f, i64 %a, i64 %b, i64 %c, i64 %d) {
  %p = inttoptr i64 %f to ptr
  %r = call i32 %p(i64 %a, i64 %b, i64 %c, i64 %d)
  ret i32 %r
}
"""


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


#: tvm_ffi's type indices.
FFI_INT, FFI_TENSOR = 1, 70


def function(parameters: Sequence[Expr], code: Code) -> Any:
    code.emit(tirx.Return(tirx.const(0, "int32")))
    return tirx.PrimFunc(parameters, code.finish(), ret_type=ir.PrimType("int32"))


def module(functions: Mapping[str, Any]) -> Any:
    named = {name: own.with_attr("global_symbol", name) for name, own in functions.items()}
    return tvm.IRModule(named)


def build(functions: Mapping[str, Any], isa: Isa) -> Any:
    """TVM's module for the functions, which may call the helpers and take each other's addresses."""
    addresses = "".join(
        f"@{name} = external global i8\ndefine i64 @address_of.{name}() {{ ret i64 ptrtoint (ptr @{name} to i64) }}\n"
        for name in functions
    )
    name, first = next(iter(functions.items()))
    imported = tirx.AttrStmt(0, "pragma_import_llvm", ir.StringImm(_HELPERS + addresses), first.body)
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
