"""Compiled kernels against the reference: drawn problems, layouts and knobs, then the edges by name."""

import random

import numpy as np
import pytest
from drawing import DRAWS, RUNNABLE, assert_right, check_drawn, draw_knobs

import tvmdnn as dnn
from tvmdnn.codegen.plan import Plan
from tvmdnn.runtime.kernel import Kernel
from tvmdnn.runtime.target import Target
from tvmdnn.schedules.isa import ISAS

LAYERS = [
    "--conv --dir=FWD_I --bia-dt=f32 --attr-post-ops=sum+relu mb2ic19oc35ih13kh3ph1",
    "--conv --dir=FWD_I g21mb2ic21oc21ih19kh3sh2ph1",
    "--conv --dir=FWD_I mb1ic32oc48ih9kh1",
    "--deconv --dir=FWD_I mb1ic17oc18ih6oh12kh4sh2ph1",
]


@pytest.mark.parametrize("seed", range(16))
@pytest.mark.parametrize("kind", DRAWS)
def test_drawn_problems_layouts_and_knobs(kind, seed):
    rng = random.Random(f"{kind}{seed}")
    check_drawn(rng, DRAWS[kind](rng))


@pytest.mark.parametrize("tag", ["abx", "axb", "aBx8b", "aBx16b"])
@pytest.mark.parametrize("line", LAYERS)
def test_common_layouts_with_default_knobs(line, tag):
    driver, rest = line.split(" ", 1)
    assert_right(dnn.compile(dnn.parse(f"{driver} --stag={tag} --dtag={tag} {rest}")))


@pytest.mark.parametrize(
    "line",
    [
        "--conv --dir=FWD_I mb1ic3oc20iw300kw101pw50",  # More tiles meet the border than get their own code.
        "--conv --dir=FWD_I mb1ic3oc20iw60ow260kw1pw100",
        "--conv --dir=FWD_I mb1ic2oc5ih2kh7ph3",
        "--deconv --dir=FWD_I mb1ic4oc4iw5ow27kw3sw4dw1pw-3",
        "--deconv --dir=FWD_I mb1ic3oc2ih3oh48kh16sh16ph0",
        "--reorder --stag=ABCDEFGH2a2b2c2d2e2f2g2h --dtag=HGFEDCBA2h2g2f2e2d2c2b2a 3x3x3x3x3x3x3x3",
        "--matmul 1x1:1x1",
        "--matmul --stag=ab --wtag=ab 1x100003:100003x1",
        "--matmul --wtag=ab 13x9001:9001x70",
        "--matmul 2x1x2x1x2x1x2x1x2x1x3x4:1x2x1x2x1x2x1x2x1x2x4x5",
    ],
)
def test_unusual_shapes(line):
    desc, rng = dnn.parse(line), random.Random(line)
    target = Target.of()
    plan = Plan(desc, target.isa, target.threads)
    for knobs in (None, draw_knobs(rng, plan), draw_knobs(rng, plan)):
        assert_right(Kernel(desc, target, plan.build(knobs)))


@pytest.mark.parametrize("isa", RUNNABLE, ids=lambda isa: isa.name)
@pytest.mark.parametrize("feed", ["direct", "pack", "dot"])
def test_sums_carried_between_slabs(isa, feed):
    desc = dnn.parse("--matmul --stag=abc --wtag=acb --attr-post-ops=sum 2x11x203:2x203x37")
    plan = Plan(desc, isa, 2)
    knobs = plan.settle(None) | {"vector_axis": "n", "row_axis": "m", "feed": feed, "rows": 2, "columns": 4}
    knobs |= {"slabs": 3, "panels": 3, "row_blocks": 2, "unroll": 2, "tasks": 2}
    kernel = Kernel(desc, Target(isa, 2), plan.build(knobs))
    assert kernel.knobs == knobs
    assert_right(kernel)


@pytest.mark.parametrize(
    "line",
    [
        "--matmul 0x2:2x3",
        "--matmul --bia-dt=f32 --attr-post-ops=linear:2:1 2x0:0x3",
        "--conv --dir=FWD_I --mb=0 mb0ic3oc4ih5kh3",
        "--eltwise --alg=exp 3x0x2",
        "--reorder --stag=abx --dtag=aBx8b 2x0x3",
    ],
)
def test_zero_sizes(line):
    assert_right(dnn.compile(dnn.parse(line)))


def test_offsets_beyond_32_bits():
    """The pages between the rows are never touched, so they take no memory."""
    desc = dnn.MemoryDesc((2, 40), strides=(2**31 + 5, 1))
    memory = dnn.Memory(desc, np.arange(80).reshape(2, 40) - 50)
    dnn.compile(dnn.Eltwise(desc, desc, algorithm="abs"))(src=memory, dst=memory)
    assert np.array_equal(memory, abs(np.arange(80).reshape(2, 40) - 50))


@pytest.mark.parametrize(
    "line", ["--conv --dir=FWD_I mb1ic64oc64ih{}kh7ph3", "--conv --wtag=abx mb1ic64oc64ih{}kh7ph3"]
)
def test_scratchpad_does_not_grow_with_the_image(line):
    small, large = (
        dnn.compile(dnn.parse(line.format(size)), threads=2).scratchpad_bytes for size in (56, 560)
    )
    assert large <= max(small, 4 * 2**20)


@pytest.mark.parametrize(
    ("name", "instruction"),
    [("x86-64", "mulps"), ("x86-64-v3", "ps\t%ymm"), ("x86-64-v4", "ps\t%zmm"), ("aarch64", "fmla\tv")],
)
def test_every_row_gives_vector_code_that_calls_no_libm(name, instruction):
    desc = dnn.parse("--conv --attr-post-ops=gelu_erf+tanh+exp+log+round+pow:1:2.5 mb1ic16oc32ih8kh3ph1")
    plan = Plan(desc, ISAS[name], 1)
    assembly = plan.assembly(plan.settle(None))
    assert instruction in assembly
    assert not any(f"{function}f" in assembly for function in ("exp", "log", "tanh", "erfc", "pow", "round"))


def test_activations_and_results_do_not_depend_on_the_run():
    desc = dnn.parse("--conv --dir=FWD_I mb2ic24oc40ih20kh3ph1")
    rng = np.random.default_rng(0)
    arrays = {name: rng.standard_normal(own.dims, np.float32) for name, own in desc.inputs.items()}
    kernels = [dnn.compile(desc, isa.name, 2) for isa in RUNNABLE]
    assert {(kernel.inputs["src"].tag, kernel.outputs["dst"].tag) for kernel in kernels} == {("acdb", "acdb")}
    assert len({kernels[-1](**arrays).tobytes() for _ in range(20)}) == 1


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("--matmul --dt=bf16 1x2:2x1", "bf16"),
        ("--matmul --attr-scales=wei:per_oc 2x2:2x2", "scales"),
        ("--conv --alg=wino mb1ic8oc8ih8kh3", "Winograd"),
    ],
)
def test_what_has_no_kernel_says_why(line, cause):
    with pytest.raises(dnn.Unsupported, match=cause):
        dnn.compile(dnn.parse(line))


@pytest.mark.parametrize("isa", RUNNABLE, ids=lambda isa: isa.name)
@pytest.mark.parametrize("flush_with_end", [False, True], ids=["aligned", "misaligned"])
@pytest.mark.parametrize(
    ("line", "knobs"),
    [("--eltwise --alg=abs 1600003", {}), ("--softmax --alg=LOGSOFTMAX 2x800016", {"rows": 0})],
)
def test_streamed_results(isa, flush_with_end, line, knobs):
    desc = dnn.parse(line)
    plan = Plan(desc, isa, 2)
    kernel = Kernel(desc, Target(isa, 2), plan.build(plan.settle(None) | knobs | {"stream": 1}))
    assert kernel.knobs["stream"]
    assert_right(kernel, flush_with_end)


@pytest.mark.parametrize("isa", RUNNABLE, ids=lambda isa: isa.name)
@pytest.mark.parametrize("line", ["--matmul --wtag=ba 1x4096:4096x4096", "--matmul --stag=ba 3100x64:64x1"])
def test_the_tallest_default_tile_is_accepted_from_a_record(isa, line):
    plan = Plan(dnn.parse(line), isa, 2)
    assert plan.settle(plan.settle(None)) == plan.settle(None)
