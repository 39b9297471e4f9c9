"""What TIR cannot say, in LLVM's own language. TVM inlines these functions into their callers."""

from collections.abc import Iterable

_HELPERS = """
define i64 @fence() {
  fence syncscope("singlethread") seq_cst
  ret i64 0
}
define i64 @drain() {
  fence seq_cst
  ret i64 0
}
define i64 @address(ptr %p) {
  %a = ptrtoint ptr %p to i64
  ret i64 %a
}
define ptr @load_pointer(ptr %base, i64 %n) {
  %at = getelementptr ptr, ptr %base, i64 %n
  %p = load ptr, ptr %at
  ret ptr %p
}
define i64 @load_word(i64 %a) {
  %p = inttoptr i64 %a to ptr
  %v = load i64, ptr %p
  ret i64 %v
}
define i64 @store_word(i64 %a, i64 %v) {
  %p = inttoptr i64 %a to ptr
  store i64 %v, ptr %p
  ret i64 0
}
define i64 @load_atomic(i64 %a) {
  %p = inttoptr i64 %a to ptr
  %v = load atomic i64, ptr %p seq_cst, align 8
  ret i64 %v
}
define i64 @exchange(i64 %a, i64 %v) {
  %p = inttoptr i64 %a to ptr
  %old = atomicrmw xchg ptr %p, i64 %v seq_cst
  ret i64 %old
}
define i64 @compare_exchange(i64 %a, i64 %expected, i64 %v) {
  %p = inttoptr i64 %a to ptr
  %pair = cmpxchg ptr %p, i64 %expected, i64 %v seq_cst seq_cst
  %old = extractvalue { i64, i1 } %pair, 0
  ret i64 %old
}
define i32 @call_1(i64 %f, i64 %a) {
  %p = inttoptr i64 %f to ptr
  %r = call i32 %p(i64 %a)
  ret i32 %r
}
define i32 @call_2(i64 %f, i64 %a, i64 %b) {
  %p = inttoptr i64 %f to ptr
  %r = call i32 %p(i64 %a, i64 %b)
  ret i32 %r
}
define i32 @call_4(i64 %f, i64 %a, i64 %b, i64 %c, i64 %d) {
  %p = inttoptr i64 %f to ptr
  %r = call i32 %p(i64 %a, i64 %b, i64 %c, i64 %d)
  ret i32 %r
}
"""

_ADDRESS_OF = """
@{name} = external global i8
define i64 @address_of.{name}() {{
  ret i64 ptrtoint (ptr @{name} to i64)
}}
"""


#: A store past the caches needs alignment. Cut into aligned pieces, it would gain nothing.
_STREAM = """
define i64 @stream_{lanes}(ptr %p, <{lanes} x float> %v) {{
  %a = ptrtoint ptr %p to i64
  %offset = and i64 %a, {low_bits}
  %is_aligned = icmp eq i64 %offset, 0
  br i1 %is_aligned, label %aligned, label %plain
aligned:
  store volatile <{lanes} x float> %v, ptr %p, align {size}, !nontemporal !{{i32 1}}
  ret i64 0
plain:
  store <{lanes} x float> %v, ptr %p, align 4
  ret i64 0
}}
"""


def helpers(functions: Iterable[str], lanes: int) -> str:
    """The helpers for a module, with an `address_of.<name>` for each of its functions."""
    addresses = "".join(_ADDRESS_OF.format(name=name) for name in functions)
    return _HELPERS + _STREAM.format(lanes=lanes, size=4 * lanes, low_bits=4 * lanes - 1) + addresses
