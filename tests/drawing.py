"""Seeded random problems, and a check of any kernel against the reference with guards around its buffers."""

import ctypes
import mmap

import numpy as np

import tvmdnn as dnn
from tvmdnn import reference
from tvmdnn.codegen.plan import Plan
from tvmdnn.descriptors import algorithms
from tvmdnn.descriptors.tags import format_tag
from tvmdnn.runtime.kernel import Kernel
from tvmdnn.runtime.target import Target
from tvmdnn.schedules.isa import ISAS

RUNNABLE = [isa for isa in ISAS.values() if Target(isa, 1).runs_here]
SIZES = (1, 1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 24, 32, 33, 50)
GUARD = 0xA5


def draw_tensor(rng, dims, open_allowed=True, dtype="f32"):
    rank = len(dims)
    style = rng.choice(["any", "any", "abx", "axb", "channels", "permuted", "blocked", "view"])
    if style == "any" and open_allowed:
        return dnn.MemoryDesc(dims, dtype, "any")
    if style == "channels" and rank > 1:
        return dnn.MemoryDesc(dims, dtype, f"aBx{rng.choice([4, 8, 16])}b")
    if style in ("permuted", "blocked"):
        count = rng.randint(1, 3) if style == "blocked" else 0
        blocks = tuple((rng.randrange(rank), rng.choice([2, 3, 4, 8])) for _ in range(count))
        return dnn.MemoryDesc(dims, dtype, format_tag(rng.sample(range(rank), rank), blocks))
    if style == "view":
        offsets = [rng.randint(0, 2) for _ in dims]
        whole = [size + start + rng.randint(0, 1) for size, start in zip(dims, offsets, strict=True)]
        return dnn.MemoryDesc(whole, dtype, rng.choice(["abx", "axb"])).submemory(dims, offsets)
    return dnn.MemoryDesc(dims, dtype, "axb" if style == "axb" else "abx")


def draw_broadcast(rng, dims, **options):
    return draw_tensor(rng, [rng.choice([1, size]) for size in dims], **options)


def draw_attr(rng, dims):
    def one():
        match rng.choice(["eltwise", "sum", "binary", "prelu", "select"]):
            case "eltwise":
                return dnn.post_ops.Eltwise(rng.choice(["relu", "tanh", "gelu_erf", "linear", "exp"]), 0.5, 1)
            case "sum":
                return dnn.post_ops.Sum(rng.choice([1, 0.5]))
            case "binary":
                return dnn.post_ops.Binary(rng.choice(["add", "mul", "max"]), draw_broadcast(rng, dims))
            case "select":
                return dnn.post_ops.Binary(
                    "select", draw_broadcast(rng, dims), draw_broadcast(rng, dims, dtype="s8")
                )
        return dnn.post_ops.Prelu(rng.randrange(1 << len(dims)))

    return dnn.Attr(post_ops=[one() for _ in range(rng.choice([0, 0, 1, 2]))])


def draw_dims(rng, rank):
    while np.prod(dims := [rng.choice(SIZES) for _ in range(rank)]) > 40_000:
        pass
    return dims


def draw_matmul(rng):
    batch = [rng.choice([1, 2, 3]) for _ in range(rng.randint(0, 2))]
    m, k, n = (rng.choice([*SIZES, 70, 131]) for _ in range(3))
    left, right = ([rng.choice([1, size, size]) for size in batch] for _ in range(2))
    dims = [*map(max, left, right), m, n]
    return dnn.Matmul(
        draw_tensor(rng, [*left, m, k]),
        draw_tensor(rng, [*right, k, n]),
        draw_tensor(rng, dims),
        rng.choice([None, draw_broadcast(rng, dims)]),
        attr=draw_attr(rng, dims),
    )


def draw_inner_product(rng):
    rows, filters, *rest = [*draw_dims(rng, 3), *(rng.randint(1, 3) for _ in range(rng.randint(0, 2)))]
    return dnn.InnerProduct(
        draw_tensor(rng, [rows, *rest]),
        draw_tensor(rng, [filters, *rest]),
        draw_tensor(rng, [rows, filters]),
        rng.choice([None, dnn.MemoryDesc([filters])]),
        attr=draw_attr(rng, [rows, filters]),
    )


def draw_filtering(rng, kind):
    rank = rng.choice([1, 2, 2, 3])
    groups = rng.choice([[], [], [1], [3], [rng.choice(SIZES)]])
    depthwise = groups and groups[0] > 3
    filters, channels = (rng.choice([1, 1, 2] if depthwise else SIZES) for _ in range(2))
    count = groups[0] if groups else 1
    sizes = [rng.randint(1, [70, 20, 7][rank - 1]) for _ in range(rank)]
    kernel = [rng.choice([1, 1, 2, 3, 3, 5, [23, 7, 2][rank - 1]]) for _ in range(rank)]
    geometry = {
        "stride": [rng.choice([1, 1, 2, 3, 4]) for _ in kernel],
        "dilation": [rng.choice([1, 1, 1, 2, 3]) for _ in kernel],
        "padding": [[rng.choice([0, taps // 2, taps, -1]) for _ in range(2)] for taps in kernel],
    }
    src = draw_tensor(rng, [rng.choice([1, 2, 5]), count * channels, *sizes])
    weights = draw_tensor(rng, [*groups, filters, channels, *kernel])
    try:
        dims = kind(src, weights, **geometry).dst.dims
    except dnn.InvalidArgument:
        return draw_filtering(rng, kind)
    bias = rng.choice([None, dnn.MemoryDesc(dims[1:2])])
    return kind(src, weights, draw_tensor(rng, dims), bias, attr=draw_attr(rng, dims), **geometry)


def draw_eltwise(rng):
    dims = draw_dims(rng, rng.randint(1, 5))
    algorithm = rng.choice(sorted(algorithms.ELTWISE))
    return dnn.Eltwise(
        draw_tensor(rng, dims), draw_tensor(rng, dims), algorithm=algorithm, attr=draw_attr(rng, dims)
    )


def draw_binary(rng):
    dims, algorithm = draw_dims(rng, rng.randint(1, 5)), rng.choice(algorithms.BINARY)
    sources = rng.sample([draw_tensor(rng, dims), draw_broadcast(rng, dims)], 2)
    condition = draw_broadcast(rng, dims, dtype="s8") if algorithm == "select" else None
    return dnn.Binary(
        *sources, draw_tensor(rng, dims), condition, algorithm=algorithm, attr=draw_attr(rng, dims)
    )


def draw_reorder(rng):
    dims = draw_dims(rng, rng.randint(1, 5))
    attr = dnn.Attr(post_ops=rng.choice([[], [], [dnn.post_ops.Sum(0.5)]]))
    return dnn.Reorder(*(draw_tensor(rng, dims, open_allowed=False) for _ in range(2)), attr=attr)


DRAWS = {
    "matmul": draw_matmul,
    "inner_product": draw_inner_product,
    "convolution": lambda rng: draw_filtering(rng, dnn.Convolution),
    "deconvolution": lambda rng: draw_filtering(rng, dnn.Deconvolution),
    "eltwise": draw_eltwise,
    "binary": draw_binary,
    "reorder": draw_reorder,
}


def draw_knobs(rng, plan):
    """Valid knobs from anywhere in the space, leaning to the small values that small problems need."""
    for _ in range(300 * bool(plan.template)):
        drawn = {
            name: rng.choice(values if isinstance(values[0], str) else values[: rng.choice([4, 99])])
            for name, values in plan.template.space.items()
        }
        if settled := plan.template.settle(drawn):
            return settled
    return None


def guarded_memory(desc, flush_with_end):
    """A Memory full of guard bytes. It touches a page that faults at one end, and its address is odd."""
    pages = -(-desc.nbytes // mmap.PAGESIZE) + 2
    block = np.frombuffer(mmap.mmap(-1, pages * mmap.PAGESIZE), np.uint8)
    usable = block[mmap.PAGESIZE : -mmap.PAGESIZE]
    usable[...] = GUARD
    for page in (0, pages - 1):
        start = ctypes.c_void_p(block.ctypes.data + page * mmap.PAGESIZE)
        assert ctypes.CDLL(None).mprotect(start, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    memory = dnn.Memory(desc)
    memory.raw = (usable[len(usable) - desc.nbytes :] if flush_with_end else usable[: desc.nbytes]).view(
        memory.dtype
    )
    return memory.reshape(desc.dims) if not desc.size else memory.permute(range(desc.rank)), usable


def assert_right(kernel, flush_with_end=True, seed=0):
    """Values match, padding is zero, and no other byte of any buffer changes."""
    desc = kernel.desc
    inputs = reference.make_inputs(desc, seed)
    guarded = {
        name: guarded_memory(own, flush_with_end) for name, own in {**kernel.inputs, **kernel.outputs}.items()
    }
    for name, values in inputs.items():
        guarded[name][0].write(values)
    before = {name: pages.copy() for name, (_, pages) in guarded.items()}
    kernel(**{name: memory for name, (memory, _) in guarded.items()})

    outputs = {name: np.array(guarded[name][0]) for name in kernel.outputs}
    context = f"{desc!r} on {kernel.target.isa.name} with {kernel.knobs}"
    assert (fault := reference.expect(desc, inputs).mismatch(outputs)) is None, f"{fault}: {context}"
    for name, (memory, pages) in guarded.items():
        after = pages.copy()
        pages[...] = before[name]
        if name in outputs:
            memory.write(outputs[name])
        assert np.array_equal(after, pages), f"stray bytes or padding in {name}: {context}"


def check_drawn(rng, desc):
    target = Target(rng.choice(RUNNABLE), rng.choice([1, 2, 3]))
    plan = Plan(desc, target.isa, target.threads)
    knobs = draw_knobs(rng, plan) if rng.random() < 0.75 else None
    assert_right(Kernel(desc, target, plan.build(knobs)), flush_with_end=rng.random() < 0.7)
