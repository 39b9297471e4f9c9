"""The thread pool, as generated code, so that Python needs no C compiler and exports run the same pool.

TVM's own pool rewrites the caller's affinity, hangs after a fork, and takes several microseconds a launch.

Each worker has a slot. The caller posts a share of the tasks to each slot and runs its own. Then it takes
back whatever no worker has begun, so one that sleeps or has lost its core delays nothing. A second caller
that finds the pool busy runs all of its tasks itself.
"""

from enum import IntEnum
from typing import Any

from tvmdnn.codegen import llvm
from tvmdnn.codegen.abi import MAX_THREADS, SLOT_WORDS, Pool
from tvmdnn.codegen.llvm import Words
from tvmdnn.schedules.code import Value
from tvmdnn.schedules.index import Index, Variable
from tvmdnn.schedules.isa import Isa


class Slot(IntEnum):
    STATE = 0
    TASK = 1
    FRAME = 2
    TASKS = 3
    FIRST = 4
    SHARES = 5
    SLEEPING = 6
    THREAD = 7
    #: A `sem_t`, with the rest of the slot to lie in.
    SEMAPHORE = 8


IDLE, POSTED, RUNNING, STOPPED = range(4)
#: A worker watches its slot this long before it sleeps: past the gap between two layers of a network,
#: yet not so long that another library's threads miss the core.
PATIENCE_NS = 200_000
#: Looks at a slot between two offers of the core to other threads.
SPINS = 128
CLOCK_MONOTONIC = 1


def functions(isa: Isa, prefix: str) -> dict[str, Any]:
    """`<prefix>_launch`, as in `abi`, and `int32_t <prefix>_stop(void *pool)`, which ends the threads."""
    return {
        f"{prefix}_launch": _launch(isa, prefix),
        f"{prefix}_stop": _stop(isa),
        f"{prefix}_work": _work(isa),
    }


def object_code(isa: Isa, prefix: str) -> bytes:
    return llvm.machine_code(functions(isa, prefix), isa)


def _count(value: Value) -> Index:
    return Variable("count", 0, 2**62, value.expr).index


def _slot(words: Words, pool: Value, worker: Index | Value) -> Value:
    """Worker 0 is the caller, whose slot holds the pool's own words."""
    return words.at(pool, worker * SLOT_WORDS)


def _run_share(words: Words, task: Value, frame: Value, tasks: Value, first: Value, shares: Value) -> None:
    for turn in words.code.loop(_count((tasks - first + shares - 1) / shares)):
        words.invoke(task, frame, first + words.word(turn) * shares)


def _run_posted(words: Words, slot: Value) -> Value:
    """Run a slot's share unless someone else has begun it. Gives the state in which the slot was found."""
    found = words.call("compare_exchange", slot, POSTED, RUNNING)
    with words.code.when(found.equals(POSTED)):
        fields = (Slot.TASK, Slot.FRAME, Slot.TASKS, Slot.FIRST, Slot.SHARES)
        _run_share(words, *(words.load(slot, field) for field in fields))
        words.call("exchange", slot, IDLE)
    return found


def _signal(words: Words, slot: Value, state: int) -> None:
    words.call("exchange", slot, state)
    sleeping = words.at(slot, Slot.SLEEPING)
    with words.code.when(words.call("load_atomic", sleeping) > 0):
        words.call("exchange", sleeping, 0)
        words.call("sem_post", words.at(slot, Slot.SEMAPHORE), result="int32")


def _watch(words: Words, slot: Value, idle: bool) -> Value:
    """Spin a little, or until the slot is idle or not, as asked. Gives whether it is as asked."""
    code = words.code
    left = code.locals(1, "int64", 1)
    left[0] = words.word(SPINS)
    with code.repeat(lambda: left[0] > 0):
        is_idle = words.call("load_atomic", slot).equals(IDLE)
        left[0] = (is_idle if idle else ~is_idle).select(words.word(-1), left[0] - 1)
        with code.when(left[0] >= 0):
            code.pause()
    with code.when(left[0].equals(0)):
        words.call("sched_yield", result="int32")
    return left[0] < 0


def _launch(isa: Isa, prefix: str) -> Any:
    words = Words(isa, 4)
    code, (pool, task, frame, tasks) = words.code, words.parameters
    with code.when(words.call("exchange", words.at(pool, Pool.BUSY), 1) > 0):
        _run_share(words, task, frame, tasks, words.word(0), words.word(1))
        words.leave()
    wanted = tasks.at_most(words.load(pool, Pool.LIMIT)).at_most(MAX_THREADS)
    for _ in code.loop(_count(wanted - 1 - words.load(pool, Pool.STARTED))):
        worker = words.load(pool, Pool.STARTED) + 1
        slot = _slot(words, pool, worker)
        words.store(slot, Slot.FIRST, worker)
        words.call("sem_init", words.at(slot, Slot.SEMAPHORE), 0, 0, result="int32")
        start = words.address_of(f"{prefix}_work")
        with code.when(
            words.call("pthread_create", words.at(slot, Slot.THREAD), 0, start, slot, result="int32").equals(
                0
            )
        ):
            words.store(pool, Pool.STARTED, worker)
    shares = wanted.at_most(words.load(pool, Pool.STARTED) + 1).at_least(1)
    for other in code.loop(_count(shares), 1):
        slot = _slot(words, pool, other)
        for field, value in (
            (Slot.TASK, task),
            (Slot.FRAME, frame),
            (Slot.TASKS, tasks),
            (Slot.SHARES, shares),
        ):
            words.store(slot, field, value)
        _signal(words, slot, POSTED)
    _run_share(words, task, frame, tasks, words.word(0), shares)
    for other in code.loop(_count(shares), 1):
        _run_posted(words, _slot(words, pool, other))
    for other in code.loop(_count(shares), 1):
        slot = _slot(words, pool, other)
        with code.repeat(lambda slot=slot: ~_watch(words, slot, idle=True)):  # type: ignore[misc]
            pass
    words.call("exchange", words.at(pool, Pool.BUSY), 0)
    return words.finish()


def _work(isa: Isa) -> Any:
    words = Words(isa, 1)
    code, (slot,) = words.code, words.parameters
    timespec = words.stack(2)

    def now() -> Value:
        words.call("clock_gettime", CLOCK_MONOTONIC, timespec, result="int32")
        return words.load(timespec, 0) * 10**9 + words.load(timespec, 1)

    with code.repeat(lambda: ~_run_posted(words, slot).equals(STOPPED)):
        deadline = now() + PATIENCE_NS
        with code.repeat(lambda: ~_watch(words, slot, idle=False)), code.when(now() > deadline):
            # Say so first and look again: either this sees the next post, or the caller sees this.
            words.call("exchange", words.at(slot, Slot.SLEEPING), 1)
            with code.when(words.call("load_atomic", slot).equals(IDLE)):
                words.call("sem_wait", words.at(slot, Slot.SEMAPHORE), result="int32")
    return words.finish()


def _stop(isa: Isa) -> Any:
    words = Words(isa, 1)
    code, (pool,) = words.code, words.parameters
    with code.repeat(lambda: words.call("exchange", words.at(pool, Pool.BUSY), 1) > 0):
        words.call("sched_yield", result="int32")
    for worker in code.loop(_count(words.load(pool, Pool.STARTED) + 1), 1):
        slot = _slot(words, pool, worker)
        _signal(words, slot, STOPPED)
        words.call("pthread_join", words.load(slot, Slot.THREAD), 0, result="int32")
    # The pool stays busy, so later calls run on their own thread.
    return words.finish()
