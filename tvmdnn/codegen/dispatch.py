"""The native half of a call from Python. Checking arrays here takes nanoseconds; in Python, microseconds."""

from typing import Any

from tvmdnn.codegen import llvm, pool
from tvmdnn.codegen.abi import ALIGNMENT, MAX_ARGUMENTS, Frame, Parameter, Signature
from tvmdnn.codegen.llvm import FFI_INT, Words
from tvmdnn.schedules.code import Value
from tvmdnn.schedules.index import Variable
from tvmdnn.schedules.isa import Isa

LOW_HALF = 2**32 - 1
#: The words of an ndarray after its object header, which NumPy's C interface fixes. Reading them takes a
#: tenth of the time of an exchange through DLPack.
DATA, RANK, SHAPE, STRIDES, _, DTYPE, FLAGS = range(object.__basicsize__ // 8, object.__basicsize__ // 8 + 7)
WRITEABLE = 0x400


def object_code(isa: Isa) -> bytes:
    """The pool, and the functions that `runtime.native` calls."""
    stop, gap = Words(isa, 4), Words(isa, 4)
    stop.invoke(stop.address_of("pool_stop"), stop.load(stop.parameters[1], 1))
    gap.give(gap.parameters[-1], (0 - gap.load(gap.load(gap.parameters[1], 1), DATA)) & (ALIGNMENT - 1))
    own = {
        "__tvm_ffi_run": _run(isa),
        "__tvm_ffi_stop": stop.finish(),
        "__tvm_ffi_alignment_gap": gap.finish(),
    }
    return llvm.machine_code(own | pool.functions(isa, "pool"), isa)


def _run(isa: Isa) -> Any:
    """`run(signature, scratchpad, *arguments)`, each argument its first element's address or `-id(ndarray)`.

    It gives 0 after running the kernel, or 1, having touched nothing, if an argument does not fit.
    """
    words = Words(isa, 4)
    code, (_, args, count, result) = words.code, words.parameters
    signature, frame = words.load(args, 1), words.stack(Frame.ARGUMENTS + MAX_ARGUMENTS)
    arguments = Variable("arguments", 0, MAX_ARGUMENTS, ((count & LOW_HALF) - 2).expr).index

    def refuse_unless(condition: Value) -> None:
        with code.when(~condition):
            words.give(result, 1)

    def parameter(place: Any) -> Value:
        return words.at(signature, place * Parameter.WORDS + Signature.PARAMETERS)

    def extent(place: Any) -> tuple[Value, Value]:
        start = words.load(frame, place + Frame.ARGUMENTS) + words.load(parameter(place), Parameter.OFFSET)
        return start, start + words.load(parameter(place), Parameter.SPAN)

    for place in code.loop(arguments):
        wanted, offset = parameter(place), words.load(parameter(place), Parameter.OFFSET)
        kind, payload = words.load(args, place * 2 + 4) & LOW_HALF, words.load(args, place * 2 + 5)
        refuse_unless(kind.equals(FFI_INT))
        words.store(frame, place + Frame.ARGUMENTS, payload - offset)
        with code.when(payload < 0):
            first, rank, shape, strides, dtype, flags = (
                words.load(0 - payload, own) for own in (DATA, RANK, SHAPE, STRIDES, DTYPE, FLAGS)
            )
            refuse_unless(dtype.equals(words.load(wanted, Parameter.DTYPE)))
            refuse_unless((rank & LOW_HALF).equals(words.load(wanted, Parameter.RANK)))
            refuse_unless((first & (words.load(wanted, Parameter.ELEMENT) - 1)).equals(0))
            refuse_unless(((flags & WRITEABLE) > 0) | words.load(wanted, Parameter.WRITTEN).equals(0))
            for dim in code.loop(Variable("rank", 0, LOW_HALF, (rank & LOW_HALF).expr).index):
                size, stride = (words.load(wanted, dim * 2 + Parameter.DIMS + n) for n in (0, 1))
                refuse_unless(words.load(shape, dim).equals(size))
                refuse_unless(words.load(strides, dim).equals(stride) | (size < 2))
            words.store(frame, place + Frame.ARGUMENTS, first - offset)

    for place in code.loop(arguments):
        with code.when(words.load(parameter(place), Parameter.EXCLUSIVE) > 0):
            start, stop = extent(place)
            twin = words.load(parameter(place), Parameter.TWIN)
            for other in code.loop(arguments):
                low, high = extent(other)
                same = words.word(other).equals(words.word(place)) | (
                    words.word(other).equals(twin) & low.equals(start)
                )
                refuse_unless(same | (high <= start) | (low >= stop))

    words.store(frame, Frame.LAUNCH, words.address_of("pool_launch"))
    words.store(frame, Frame.POOL, words.load(signature, Signature.POOL))
    words.store(frame, Frame.SCRATCHPAD, words.load(args, 3))
    words.invoke(words.load(signature, Signature.ENTRY), frame)
    words.give(result, 0)
    return words.finish()
