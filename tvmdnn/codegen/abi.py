"""How generated code is called, from Python and from C alike. Everything is an array of 64-bit words.

A kernel is `int32_t entry(void **frame)`. For a step that several tasks share, it calls the frame's
`int32_t launch(void *pool, int32_t (*task)(void **frame, int64_t number), void **frame, int64_t tasks)`,
which must run each task number once and return when all are done.
"""

from enum import IntEnum


class Frame(IntEnum):
    LAUNCH = 0
    POOL = 1
    #: Aligned to `ALIGNMENT`.
    SCRATCHPAD = 2
    #: The start of each argument's buffer: inputs, then outputs.
    ARGUMENTS = 3


ALIGNMENT = 64
MAX_THREADS = 256


class Pool(IntEnum):
    """The built-in pool is `POOL_WORDS` zeroed words, aligned, of which its owner sets `LIMIT`.

    Threads start when they are first needed. In the child of a fork, zero it and set `LIMIT` again.
    """

    #: The most threads to run at once, the caller's included.
    LIMIT = 0
    BUSY = 1
    STARTED = 2


#: The pool's own words, and each worker's, fill two cache lines, which are fetched as a pair.
SLOT_WORDS = 16
POOL_WORDS = SLOT_WORDS * MAX_THREADS


class Signature(IntEnum):
    """What the Python dispatcher knows of a kernel."""

    ENTRY = 0
    POOL = 1
    #: Where the first `Parameter` starts.
    PARAMETERS = 2


class Parameter(IntEnum):
    #: The `id` of an array's dtype. 0 matches no array.
    DTYPE = 0
    RANK = 1
    #: Bytes in one element, from the buffer's start to the first element, and from there to past the last.
    ELEMENT = 2
    OFFSET = 3
    SPAN = 4
    WRITTEN = 5
    #: 1 if nothing else may overlap it, except the argument at `TWIN` if that starts at the same address.
    EXCLUSIVE = 6
    TWIN = 7
    #: (size, stride in bytes) of each dim.
    DIMS = 8
    WORDS = 32


#: The 257 tensors of a concat, and two for each of 32 post-ops, leave room to spare.
MAX_ARGUMENTS = 384
