"""Faults that other libraries shipped, each with the result worked out from the definition."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from drawing import assert_right

import tvmdnn as dnn
from tvmdnn.runtime import target


def f32(values):
    return np.array(values, np.float32)


def kernel(line):
    return dnn.compile(dnn.parse(line))


def test_sum_then_relu():
    conv = kernel("--conv --dir=FWD_I --attr-post-ops=sum+relu mb1ic1oc1iw3ow3kw1pw0")
    dst = conv(src=f32([[[1, -2, 3]]]), weights=f32([[[2]]]), dst=f32([[[-5, 7, 1]]]))
    assert dst.ravel().tolist() == [0, 3, 7]


def test_padded_tail_is_zeroed():
    reorder = kernel("--reorder --stag=aBx16b --dtag=aBx4b 1x5x1x1")
    dst = dnn.Memory(reorder.outputs["dst"])
    dst.raw[...] = np.nan
    reorder(src=dnn.Memory(reorder.inputs["src"], np.arange(1, 6).reshape(1, 5, 1, 1)), dst=dst)
    assert dst.raw.tolist() == [1, 2, 3, 4, 5, 0, 0, 0]


@pytest.mark.parametrize("as_memory", [False, True])
def test_matmul_into_a_view(as_memory):
    whole, square = dnn.Memory(dnn.MemoryDesc((3, 4)), np.full((3, 4), -1)), dnn.MemoryDesc((2, 2))
    view = whole.submemory((2, 2), (1, 1))
    matmul = dnn.compile(dnn.Matmul(square, square, view.desc))
    matmul(
        src=f32([[5, 6], [7, 8]]),
        weights=f32(np.eye(2)),
        dst=view if as_memory else np.asarray(whole)[1:, 1:3],
    )
    assert whole.raw.tolist() == [-1, -1, -1, -1, -1, 5, 6, -1, -1, 7, 8, -1]


def test_matmul_with_a_zero_dimension():
    dst = kernel("--matmul 2x0:0x3")(
        src=f32(np.ones((2, 0))), weights=f32(np.ones((0, 3))), dst=f32(np.full((2, 3), np.nan))
    )
    assert dst.tolist() == [[0] * 3] * 2
    assert kernel("--matmul 0x2:2x3")(src=f32(np.ones((0, 2))), weights=f32(np.ones((2, 3)))).shape == (0, 3)


def test_the_type_is_part_of_the_key():
    assert kernel("--matmul 1x2:2x1")(src=f32([[1, 2]]), weights=f32([[3], [4]])).item() == 11
    narrow = dnn.parse("--matmul --dt=bf16 1x2:2x1")
    assert narrow.key != dnn.parse("--matmul 1x2:2x1").key
    with pytest.raises(dnn.Unsupported):
        dnn.compile(narrow)


def test_code_for_another_cpu_is_never_run(monkeypatch):
    desc = dnn.parse("--matmul 4x16:16x16")
    name = dnn.compile(desc).target.isa.name
    monkeypatch.setattr(target, "_runs_here", lambda isa: isa.name != name)
    with pytest.raises(dnn.Unsupported, match=f"cannot run {name}"):
        dnn.compile(desc, target=name)


@pytest.mark.parametrize("weights", ["any", "abx"])
def test_threads_share_a_kernel_but_no_scratchpad(weights):
    conv = kernel(f"--conv --dir=FWD_I --wtag={weights} mb1ic8ih6oc8oh4kh3ph0")

    def run(t):
        arrays = {"src": f32(np.full((1, 8, 6, 6), t)), "weights": f32(np.ones((8, 8, 3, 3)))}
        return {value for _ in range(100) for value in conv(**arrays).ravel().tolist()}

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run, range(1, 5))) == [{72 * t} for t in range(1, 5)]


def test_strided_and_unaligned_arrays():
    relu, buffer = kernel("--eltwise --alg=relu 4"), f32(range(-3, 5))
    assert relu(src=buffer[::2]).tolist() == [0, 0, 1, 3]
    assert relu(src=buffer[1:5]).tolist() == [0, 0, 0, 1]


@pytest.mark.parametrize("threads", [1, 2, 4])
def test_strided_weight_gradient_with_few_channels(threads):
    desc = dnn.parse("--conv --dir=BWD_W --stag=axb --dtag=axb mb2ic3ih4oc8oh2kh1sh2ph0")
    conv = dnn.compile(desc, threads=threads)
    gradient = conv(src=f32(np.ones((2, 3, 4, 4))), diff_dst=f32(np.ones((2, 8, 2, 2))))
    assert gradient.ravel().tolist() == [8] * 24
    assert_right(conv)


@pytest.mark.parametrize("direction", ["FWD_I", "FWD_D"])
def test_max_pooling_of_negatives(direction):
    pooled = kernel(f"--pool --dir={direction} --alg=max mb1ic1iw4ow2kw2sw2pw0")(
        src=f32([[[-7, -3, -2, -9]]])
    )
    assert getattr(pooled, "dst", pooled).ravel().tolist() == [-3, -2]
