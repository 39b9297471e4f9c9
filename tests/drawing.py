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


def draw_direction(rng, dims, *backward):
    """A direction and, if it is forward, post-ops."""
    if rng.random() < 0.5:
        return {"direction": rng.choice(backward)}
    return {"direction": rng.choice(["forward_inference", "forward_training"]), "attr": draw_attr(rng, dims)}


def draw_pair(rng, dims):
    """src and dst, often in one layout."""
    src = draw_tensor(rng, dims)
    return src, rng.choice([src, draw_tensor(rng, dims)])


def draw_flags(rng, *names):
    return {name: rng.random() < 0.5 for name in names}


def draw_dims(rng, rank):
    while np.prod(dims := [rng.choice(SIZES) for _ in range(rank)]) > 40_000:
        pass
    return dims


def draw_matmul(rng):
    batch = [rng.choice([1, 2, 3]) for _ in range(rng.randint(0, 2))]
    m, k, n = (rng.choice([*SIZES, 70, 131]) for _ in range(3))
    left, right = ([rng.choice([1, size, size]) for size in batch] for _ in range(2))
    dims = [*map(max, left, right, strict=True), m, n]
    kind, sums = rng.choice(
        [
            (dnn.Matmul, {"reduce": rng.choice([None, None, "src", "weights"])}),
            (dnn.Gemm, {"sum_ab": rng.choice(["none", "a_row", "b_col"])}),
        ]
    )
    return kind(
        draw_tensor(rng, [*left, m, k]),
        draw_tensor(rng, [*right, k, n]),
        draw_tensor(rng, dims),
        rng.choice([None, draw_broadcast(rng, dims)]),
        attr=draw_attr(rng, dims),
        **sums,
    )


def draw_inner_product(rng):
    rows, filters, *rest = [*draw_dims(rng, 3), *(rng.randint(1, 3) for _ in range(rng.randint(0, 2)))]
    return dnn.InnerProduct(
        draw_tensor(rng, [rows, *rest]),
        draw_tensor(rng, [filters, *rest]),
        draw_tensor(rng, [rows, filters]),
        rng.choice([None, dnn.MemoryDesc([filters])]),
        **draw_direction(rng, [rows, filters], "backward_data", "backward_weights"),
    )


def draw_image(rng, rank):
    return [rng.randint(1, [70, 20, 7][rank - 1]) for _ in range(rank)]


def draw_window(rng, rank):
    kernel = [rng.choice([1, 1, 2, 3, 3, 5, [23, 7, 2][rank - 1]]) for _ in range(rank)]
    return kernel, {
        "stride": [rng.choice([1, 1, 2, 3, 4]) for _ in kernel],
        "dilation": [rng.choice([1, 1, 1, 2, 3]) for _ in kernel],
        "padding": [[rng.choice([0, taps // 2, taps, -1]) for _ in range(2)] for taps in kernel],
    }


def draw_filtering(rng, kind):
    rank = rng.choice([1, 2, 2, 3])
    groups = rng.choice([[], [], [1], [3], [rng.choice(SIZES)]])
    depthwise = groups and groups[0] > 3
    filters, channels = (rng.choice([1, 1, 2] if depthwise else SIZES) for _ in range(2))
    count = groups[0] if groups else 1
    sizes, (kernel, geometry) = draw_image(rng, rank), draw_window(rng, rank)
    src = draw_tensor(rng, [rng.choice([1, 2, 5]), count * channels, *sizes])
    weights = draw_tensor(rng, [*groups, filters, channels, *kernel])
    try:
        dims = kind(src, weights, **geometry).dst.dims
    except dnn.InvalidArgument:
        return draw_filtering(rng, kind)
    bias = rng.choice([None, dnn.MemoryDesc(dims[1:2])])
    geometry |= draw_direction(rng, dims, "backward_data", "backward_weights")
    return kind(src, weights, draw_tensor(rng, dims), bias, **geometry)


def draw_eltwise(rng):
    dims = draw_dims(rng, rng.randint(1, 5))
    algorithm = rng.choice(sorted(algorithms.ELTWISE))
    direction = {} if algorithm == "round" else draw_direction(rng, dims, "backward_data")
    return dnn.Eltwise(*draw_pair(rng, dims), algorithm=algorithm, **direction)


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


def draw_softmax(rng):
    dims = draw_dims(rng, rng.randint(1, 4))
    return dnn.Softmax(
        *draw_pair(rng, dims),
        axis=rng.randrange(len(dims)),
        algorithm=rng.choice(["accurate", "log", "inf_as_zero"]),
        **draw_direction(rng, dims, "backward_data"),
    )


def draw_divisor(rng, size):
    return rng.choice([own for own in range(1, size + 1) if size % own == 0])


def draw_normalization(rng, kind):
    dims = draw_dims(rng, rng.randint(2, 5))
    fields = {
        dnn.BatchNormalization: draw_flags(rng, rng.choice(["fuse_relu", "fuse_add_relu"])),
        dnn.LayerNormalization: {"rms": rng.random() < 0.3, "stats": draw_tensor(rng, dims[:-1])},
        dnn.GroupNormalization: {"groups": draw_divisor(rng, dims[1])},
    }[kind]
    return kind(
        *draw_pair(rng, dims),
        use_global_stats=rng.random() < 0.25,
        **fields,
        **draw_flags(rng, "use_scale", "use_shift"),
        **draw_direction(rng, dims, "backward_data", "backward"),
    )


def draw_lrn(rng):
    dims = [rng.choice([1, 2]), rng.choice(SIZES), *draw_image(rng, rng.randint(1, 3))][
        : rng.choice([2, 5, 5])
    ]
    return dnn.Lrn(
        *draw_pair(rng, dims),
        algorithm=rng.choice(["across_channels", "within_channel"]),
        size=rng.choice([1, 3, 4, 5, 9]),
        alpha=rng.choice([1e-4, 0.5]),
        beta=rng.choice([0.75, 0.75, 1, 0.6]),
        **draw_direction(rng, dims, "backward_data"),
    )


def draw_pooling(rng):
    rank = rng.choice([1, 2, 2, 3])
    src = draw_tensor(rng, [rng.choice([1, 2, 5]), rng.choice(SIZES), *draw_image(rng, rank)])
    kernel, fields = draw_window(rng, rank)
    fields["algorithm"] = rng.choice(["max", "max", "avg_include_padding", "avg_exclude_padding"])
    try:
        dims = dnn.Pooling(src, kernel=kernel, **fields).dst.dims
    except dnn.InvalidArgument:
        return draw_pooling(rng)
    fields |= draw_direction(rng, dims, "backward_data")
    return dnn.Pooling(src, draw_tensor(rng, dims), kernel=kernel, **fields)


def draw_resampling(rng):
    rank, outer = rng.choice([1, 2, 2, 3]), [rng.choice([1, 2, 3]), rng.choice(SIZES)]
    sizes = draw_image(rng, rank)
    dims = [*outer, *rng.choice([draw_image(rng, rank), [size * rng.choice([1, 2, 3]) for size in sizes]])]
    return dnn.Resampling(
        draw_tensor(rng, [*outer, *sizes]),
        draw_tensor(rng, dims),
        algorithm=rng.choice(dnn.Resampling.ALGORITHMS),
        **draw_direction(rng, dims, "backward_data"),
    )


def draw_reduction(rng):
    dims = draw_dims(rng, rng.randint(1, 5))
    dst = draw_broadcast(rng, dims)
    return dnn.Reduction(
        draw_tensor(rng, dims),
        dst,
        algorithm=rng.choice(dnn.Reduction.ALGORITHMS),
        p=rng.choice([1, 2, 2.5]),
        epsilon=rng.choice([0, 0.5]),
        attr=draw_attr(rng, dst.dims),
    )


def draw_prelu(rng):
    dims = draw_dims(rng, rng.randint(1, 5))
    src, dst = draw_pair(rng, dims)
    return dnn.Prelu(src, draw_broadcast(rng, dims), dst, **draw_direction(rng, dims, "backward"))


def draw_shuffle(rng):
    dims = draw_dims(rng, rng.randint(1, 5))
    axis = rng.choice([rng.randrange(len(dims)), min(1, len(dims) - 1)])
    fields = draw_direction(rng, dims, "backward_data")
    return dnn.Shuffle(*draw_pair(rng, dims), axis=axis, group_size=draw_divisor(rng, dims[axis]), **fields)


def draw_concat(rng):
    dims = draw_dims(rng, rng.randint(1, 4))
    axis, sizes = rng.randrange(len(dims)), rng.choices([0, *SIZES], k=rng.randint(1, 4))
    *srcs, dst = (draw_tensor(rng, [*dims[:axis], own, *dims[axis + 1 :]]) for own in (*sizes, sum(sizes)))
    return dnn.Concat(srcs, dst, axis=axis, attr=draw_attr(rng, dst.dims))


def draw_sum(rng):
    dims, scales = draw_dims(rng, rng.randint(1, 5)), rng.choices([1, 0.5, -2, 0], k=rng.randint(1, 5))
    return dnn.Sum([draw_tensor(rng, dims) for _ in scales], draw_tensor(rng, dims), scales=scales)


DRAWS = {
    "matmul": draw_matmul,
    "inner_product": draw_inner_product,
    "convolution": lambda rng: draw_filtering(rng, dnn.Convolution),
    "deconvolution": lambda rng: draw_filtering(rng, dnn.Deconvolution),
    "eltwise": draw_eltwise,
    "binary": draw_binary,
    "reorder": draw_reorder,
    "softmax": draw_softmax,
    "batch_normalization": lambda rng: draw_normalization(rng, dnn.BatchNormalization),
    "layer_normalization": lambda rng: draw_normalization(rng, dnn.LayerNormalization),
    "group_normalization": lambda rng: draw_normalization(rng, dnn.GroupNormalization),
    "lrn": draw_lrn,
    "pooling": draw_pooling,
    "resampling": draw_resampling,
    "reduction": draw_reduction,
    "prelu": draw_prelu,
    "shuffle": draw_shuffle,
    "concat": draw_concat,
    "sum": draw_sum,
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
    assert plan.settle(plan.settle(None)) == plan.settle(None)
    knobs = draw_knobs(rng, plan) if rng.random() < 0.75 else None
    assert_right(Kernel(desc, target, plan.build(knobs)), flush_with_end=rng.random() < 0.7)
