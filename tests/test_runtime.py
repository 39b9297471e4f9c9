"""Calling kernels: arrays of every sort, bind, Memory, threads, forks and the object cache."""

import copy
import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tvmdnn as dnn
from tvmdnn.descriptors.dtypes import DATA_TYPES
from tvmdnn.runtime import cache
from tvmdnn.runtime.kernel import build

RNG = np.random.default_rng(0)
X, W = RNG.standard_normal((70, 48), np.float32), RNG.standard_normal((48, 40), np.float32)
PRODUCT = X.astype(np.float64) @ W


@pytest.fixture(scope="module")
def matmul():
    return dnn.compile(dnn.parse("--matmul --wtag=ab 70x48:48x40"))


def close(got, wanted=PRODUCT):
    np.testing.assert_allclose(got, wanted, atol=1e-4)


def misaligned(array):
    moved = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    moved[...] = array
    return moved


def read_only(array):
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


class Foreign:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


RESTRIDED = [
    np.asfortranarray,
    misaligned,
    lambda a: a[::-1, ::-1].copy()[::-1, ::-1],
    lambda a: np.repeat(a, 3, axis=1)[:, ::3],
    lambda a: dnn.Memory(dnn.MemoryDesc(a.shape, "f32", "BA4b8a"), a),
]


def run_python(code, **environment):
    command = [sys.executable, "-c", "import numpy as np, os, sys, tvmdnn as dnn\n" + textwrap.dedent(code)]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.parametrize("form", [*RESTRIDED, read_only, Foreign])
def test_inputs_in_any_form(matmul, form):
    close(matmul(src=form(X), weights=form(W)))


def test_broadcast_input(matmul):
    close(matmul(src=np.broadcast_to(X[0], X.shape), weights=W), np.broadcast_to(PRODUCT[0], PRODUCT.shape))


@pytest.mark.parametrize("form", [np.copy, *RESTRIDED])
def test_outputs_in_any_form_are_read_and_written_back(form):
    kernel, dst = (
        dnn.compile(dnn.parse("--matmul --attr-post-ops=sum 70x48:48x40")),
        form(np.ones((70, 40), np.float32)),
    )
    assert kernel(src=X, weights=W, dst=dst) is dst
    close(dst, PRODUCT + 1)


def test_large_arrays_are_reordered_both_ways():
    desc = dnn.MemoryDesc((2, 20, 40, 40), "f32", "nChw16c")
    src, dst = RNG.standard_normal(desc.dims, np.float32), np.empty(desc.dims, np.float32)
    kernel = dnn.compile(dnn.Eltwise(desc, algorithm="abs"))
    assert np.array_equal(kernel(src=src, dst=dst), abs(src))
    assert isinstance(result := kernel(src=src), dnn.Memory)
    assert np.array_equal(result, abs(src))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"src": X}, "also needs weights"),
        ({"src": X, "weights": W, "bias": W}, "cannot take 'bias'"),
        ({"src": X[:5], "weights": W}, r"src has shape \(5, 48\), but must have \(70, 48\)"),
        ({"src": X.astype(np.float64), "weights": W}, "src has type float64"),
        ({"src": X.view(np.int32), "weights": W}, "src has type int32"),
        ({"src": X.astype(">f4"), "weights": W}, "src has type >f4"),
        ({"src": X.ctypes.data, "weights": W}, "src must be an array"),
        ({"src": None, "weights": W}, "src must be an array"),
        ({"src": X, "weights": W, "dst": read_only(X[:, :40])}, "read-only"),
        (
            {"src": X, "weights": W, "dst": np.ndarray((70, 40), "f", bytearray(500), 0, (4, 4))},
            "elements overlap",
        ),
        ({"src": X, "weights": W, "dst": X.ravel()[8 : 8 + 2800].reshape(70, 40)}, "dst overlaps src"),
    ],
)
def test_wrong_arguments_are_named(matmul, arrays, message):
    with pytest.raises(dnn.InvalidArgument, match=message):
        matmul(**arrays)


def test_a_summed_output_must_be_passed():
    with pytest.raises(dnn.InvalidArgument, match="dst must be passed"):
        dnn.compile(dnn.parse("--matmul --attr-post-ops=sum 70x48:48x40"))(src=X, weights=W)


def test_in_place_is_all_or_nothing():
    relu, buffer = dnn.compile(dnn.parse("--eltwise --alg=relu 8")), np.arange(-8, 8, dtype=np.float32)
    with pytest.raises(dnn.InvalidArgument, match="in part"):
        relu(src=buffer[:8], dst=buffer[1:9])
    relu(src=buffer[::2], dst=buffer[1::2])  # Interleaved, but with no element in common.
    assert buffer[1::2].tolist() == [0, 0, 0, 0, 0, 2, 4, 6]
    relu(src=buffer[:8], dst=buffer[:8])
    assert not buffer[:8].any()


@pytest.mark.parametrize("tag", ["any", "ab", "ba"])
def test_bind_takes_a_snapshot(tag):
    kernel, weights = dnn.compile(dnn.parse(f"--matmul --wtag={tag} --bia-dt=f32 70x48:48x40")), W.copy()
    layer = kernel.bind(bias=np.ones((1, 40), np.float32)).bind(weights=weights)
    weights[...] = 0
    assert list(layer.inputs) == ["src"] and list(kernel.inputs) == ["src", "weights", "bias"]
    close(layer(src=X), PRODUCT + 1)
    with pytest.raises(dnn.InvalidArgument, match="already bound"):
        layer(src=X, weights=W)
    with pytest.raises(dnn.InvalidArgument, match="cannot bind 'dst'"):
        kernel.bind(dst=X)


def test_memory_views_share_and_copies_do_not():
    values = RNG.standard_normal((2, 20, 3, 4), np.float32)
    memory = dnn.Memory(dnn.MemoryDesc(values.shape, "f32", "nChw8c"), values)
    assert np.array_equal(memory.permute((0, 2, 3, 1)), values.transpose(0, 2, 3, 1))
    assert np.array_equal(memory.reshape((2, 20, 12)), values.reshape(2, 20, 12))
    twin = copy.deepcopy(memory)
    memory.submemory((1, 12, 3, 2), (1, 8, 0, 2)).write(np.zeros((1, 12, 3, 2)))
    assert np.array_equal(twin, values) and twin.address != memory.address
    values[1, 8:, :, 2:] = 0
    assert np.array_equal(memory, values)


def test_what_memory_cannot_hold_is_refused():
    with pytest.raises(dnn.InvalidArgument, match="no layout"):
        dnn.Memory(dnn.MemoryDesc((2, 2), "f32", "any"))
    with pytest.raises(dnn.InvalidArgument, match="this machine has"):
        dnn.Memory(dnn.MemoryDesc((2**30, 2**30)))
    with pytest.raises(dnn.InvalidArgument, match="shape"):
        dnn.Memory(dnn.MemoryDesc((2, 2)), [1, 2])


def test_compiling_and_running_from_several_threads(cache_dir):
    def run(rows):
        x = np.resize(X, (rows, 48))
        layer = dnn.compile(dnn.parse(f"--matmul {rows}x48:48x40"), threads=3).bind(weights=W)
        for _ in range(200):
            close(layer(src=x), np.resize(PRODUCT, (rows, 40)))
        return layer.knobs["tasks"]

    with ThreadPoolExecutor(4) as pool:
        assert min(pool.map(run, (700, 1400, 700, 2100))) > 1


def test_fork_affinity_and_environment():
    run_python("""
        before = os.sched_getaffinity(0), dict(os.environ)
        layer = dnn.compile(dnn.parse("--matmul 256x256:256x256")).bind(weights=np.ones((256, 256), "f"))
        x = np.ones((256, 256), "f")
        threads = len(os.listdir("/proc/self/task"))
        assert (layer(src=x) == 256).all() and layer.target.threads == len(before[0])
        assert all(os.sched_getaffinity(int(own)) == before[0] for own in os.listdir("/proc/self/task"))
        assert not [name for name in set(os.environ) - set(before[1]) if "THREAD" in name]
        if not (child := os.fork()):
            assert (layer(src=x) == 256).all()
            assert len(os.listdir("/proc/self/task")) == min(layer.knobs["tasks"], len(before[0]))
            dnn.compile(dnn.parse("--eltwise --alg=exp 7"))(src=np.ones(7, "f"))
            sys.exit(0)
        assert os.waitpid(child, 0)[1] == 0 and (layer(src=x) == 256).all()
    """)


@pytest.mark.parametrize("stated", ["0", "two", "9999"])
def test_a_wrong_thread_count_is_named(monkeypatch, stated):
    monkeypatch.setenv("TVMDNN_NUM_THREADS", stated)
    with pytest.raises(dnn.InvalidArgument, match="TVMDNN_NUM_THREADS"):
        dnn.compile(dnn.parse("--eltwise --alg=relu 4"))


def test_a_cached_kernel_needs_neither_tvm_nor_a_c_compiler(cache_dir):
    code = """
        assert dnn.compile(dnn.parse("--eltwise --alg=square 3"))(src=np.full(3, 3, "f")).tolist() == [9] * 3
        print("tvm" in sys.modules)
    """
    assert [run_python(code, PATH="").stdout.strip() for _ in range(2)] == ["True", "False"]
    assert all(path.stat().st_mode & 0o077 == 0 for path in (cache_dir / "objects").iterdir())


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-9], lambda data: b"", lambda data: data[:-1] + b"\xff"]
)
def test_a_damaged_object_is_reported_and_rebuilt(cache_dir, caplog, damage):
    desc = dnn.parse("--eltwise --alg=square 3")
    dnn.compile(desc)
    for path in (cache_dir / "objects").iterdir():
        path.write_bytes(damage(path.read_bytes()))
    for _ in range(2):
        assert dnn.compile(desc)(src=np.full(3, 3, np.float32)).tolist() == [9] * 3
    assert caplog.text.count("is damaged") == 1


def test_the_cache_is_bounded_and_optional(cache_dir, monkeypatch, caplog):
    monkeypatch.setattr(cache, "MAX_BYTES", 20_000)
    for number in range(400):
        cache.cached(number, lambda: cache.Artifact(bytes(1000)))
    assert sum(path.stat().st_size for path in (cache_dir / "objects").iterdir()) < 250_000
    monkeypatch.setenv("TVMDNN_CACHE_DIR", os.devnull)
    assert cache.cached(0, lambda: cache.Artifact(b"code")).code == b"code"
    assert "cannot cache" in caplog.text


def test_bind_keeps_tuned_knobs_when_it_hoists_the_packing():
    desc = dnn.parse("--matmul --wtag=ba 70x48:48x40")
    default = dnn.compile(desc)
    knobs = default.knobs | {"vector_axis": "n", "row_axis": "m", "feed": "pack", "rows": 2, "columns": 16}
    tuned = build(desc, default.target, knobs)
    tuned.origin = "a record"
    layer = copy.deepcopy(tuned.bind(weights=W))
    assert (layer.origin, layer.knobs) == ("a record", tuned.knobs | {"feed": "direct"})
    close(layer(src=X))


@pytest.mark.parametrize("dtype", [name for name, row in DATA_TYPES.items() if row.bits >= 8])
def test_memory_holds_every_whole_byte_type(dtype):
    assert np.asarray(dnn.Memory(dnn.MemoryDesc((3,), dtype, "A2a"), [1, 1, 1])).tolist() == [1, 1, 1]


def test_memory_rounds_and_saturates_integers():
    def stored(dtype, values):
        return np.asarray(dnn.Memory(dnn.MemoryDesc((len(values),), dtype), values)).tolist()

    assert stored("s8", [0.5, 1.5, -6.7, 300, -200, np.nan]) == [0, 2, -7, 127, -128, 0]
    assert stored("u8", [-1, 256, 7]) == [0, 255, 7]
    assert stored("s64", [1e30, -np.inf]) == [2**63 - 1, -(2**63)]
