"""Real C programs, compiled against exports."""

import os
import platform
import re
import shutil
import subprocess
from pathlib import Path

import attrs
import pytest

import tvmdnn as dnn
from tvmdnn.export import cpu
from tvmdnn.runtime.target import host_isa

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")

STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
CONV = dnn.Convolution(
    src=dnn.MemoryDesc((1, 19, 30, 30), "f32", "nChw8c"),
    weights=dnn.MemoryDesc((21, 19, 3, 3), "f32", "any"),
    padding=1,
    name="conv",
)
#: Transposed weights make it pack them in the scratchpad.
PRODUCT = dnn.Matmul(dnn.MemoryDesc((128, 64)), dnn.MemoryDesc((64, 128), "f32", "ba"), name="product")

PRELUDE = r"""
#define _GNU_SOURCE
#include <assert.h>
#include <dirent.h>
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include "net.h"

/* Aligned for a float and no more. */
void *buffer(size_t bytes) { return (char *)malloc(bytes + 4) + 4; }

/* Small integers, whose sums are exact in any order. */
float *filled(size_t count, int seed) {
    float *values = buffer(4 * count);
    for (size_t i = 0; i < count; i++) values[i] = (float)((i * i + seed * i + seed) % 7) - 3;
    return values;
}

void convolve(const net_context *context, int seed) {
    float *x = filled(19 * 900, seed), *w = filled(21 * 19 * 9, seed + 1), *y = filled(21 * 900, 0);
    float *src = buffer(NET_CONV_SRC_BYTES), *dst = buffer(NET_CONV_DST_BYTES);
    void *weights = buffer(NET_CONV_WEIGHTS_BYTES);
    assert(!net_conv_src_from_plain(context, x, src) && !net_conv_weights_from_plain(context, w, weights));
    assert(!net_conv(context, src, weights, dst) && !net_conv_dst_to_plain(context, dst, y));
    for (int at = 0; at < 21 * 900; at++) {
        float sum = 0;
        for (int tap = 0; tap < 19 * 9; tap++) {
            int row = at / 30 % 30 + tap / 3 % 3 - 1, column = at % 30 + tap % 3 - 1;
            if (row >= 0 && row < 30 && column >= 0 && column < 30)
                sum += x[tap / 9 * 900 + row * 30 + column] * w[at / 900 * 19 * 9 + tap];
        }
        assert(y[at] == sum);
    }
}

int multiply(const net_context *context, int seed) {
    float a[128 * 64], b[64 * 128], c[128 * 128] = {0};
    void *args[] = {a, b, c};
    for (int i = 0; i < 128 * 64; i++) a[i] = 1, b[i] = (float)seed;
    int status = net_run(context, NET_KERNEL_PRODUCT, args);
    for (int i = 0; i < 128 * 128; i++) assert(c[i] == (status ? 0 : 64 * seed));
    return status;
}

int threads(void) {
    int count = -2;
    DIR *tasks = opendir("/proc/self/task");
    while (readdir(tasks)) count++;
    closedir(tasks);
    return count;
}

int cores(void) {
    cpu_set_t allowed;
    sched_getaffinity(0, sizeof allowed, &allowed);
    return CPU_COUNT(&allowed);
}
"""


@pytest.fixture(scope="module")
def net(tmp_path_factory):
    return dnn.export([CONV, PRODUCT], tmp_path_factory.mktemp("exports") / "net", threads=3)


def output_of(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=120, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def run(net, tmp_path):
    def compile_and_run(source, *options, library=net / "libnet.a", **environment):
        (tmp_path / "main.c").write_text(PRELUDE + source)
        flags = ["-std=c99", "-O1", *STRICT, f"-I{net}", f"-Wl,-rpath,{net}"]
        output_of("cc", *flags, "main.c", library, *options, "-lm", "-pthread", "-ldl", cwd=tmp_path)
        output_of(tmp_path / "a.out", env=os.environ | environment)

    return compile_and_run


@pytest.mark.parametrize("library", ["libnet.a", "libnet.so"])
def test_plain_data_from_many_threads_and_after_a_fork(net, run, library):
    source = """
    void *work(void *seed) {
        convolve(NULL, (int)(size_t)seed);
        for (int i = 0; i < 100; i++) assert(!multiply(NULL, (int)(size_t)seed));
        return NULL;
    }
    int main(void) {
        pthread_t callers[4];
        int status;
        convolve(NULL, 1);
        assert((threads() > 1) == (cores() > 1) && threads() <= cores());
        assert(!strcmp(net_build_id(), NET_BUILD));
        for (size_t t = 0; t < 4; t++) pthread_create(&callers[t], NULL, work, (void *)(t + 1));
        if (!fork()) {
            work((void *)5);
            assert((threads() > 1) == (cores() > 1));
            exit(0);
        }
        for (int t = 0; t < 4; t++) pthread_join(callers[t], NULL);
        assert(wait(&status) > 0 && status == 0);
    }"""
    run(source, library=net / library)


def test_the_environment_limits_the_pool(run):
    run("int main(void) { convolve(NULL, 1); assert(threads() == 1); }", TVMDNN_NUM_THREADS="1")


def test_the_callers_pool_and_scratchpad(run):
    run("""
    void backwards(void *launches, net_task task, void *work, int64_t tasks) {
        ++*(int *)launches;
        while (tasks--) task(work, tasks);
    }
    int main(void) {
        int launches = 0;
        char *raw = calloc(NET_SCRATCHPAD_BYTES + 2, 1);
        net_context *context = net_context_create();
        assert(!net_context_set_pool(context, backwards, &launches));
        assert(!net_context_set_scratchpad(context, raw + 1, NET_SCRATCHPAD_BYTES));
        convolve(context, 2);
        assert(!multiply(context, 3) && launches > 0 && threads() == 1);
        assert(!raw[0] && !raw[NET_SCRATCHPAD_BYTES + 1] && memchr(raw, 0x40, NET_SCRATCHPAD_BYTES));
        net_context_destroy(context);
    }""")


def test_error_codes(run):
    source = """
    int refusing = 1, allocations;
    int __real_posix_memalign(void **, size_t, size_t);
    int __wrap_posix_memalign(void **to, size_t alignment, size_t bytes) {
        return refusing ? 12 : (allocations++, __real_posix_memalign(to, alignment, bytes));
    }
    int main(void) {
        float *src = buffer(NET_CONV_SRC_BYTES), *dst = calloc(NET_CONV_DST_BYTES, 1), *w = filled(3591, 1);
        char *weights = buffer(NET_CONV_WEIGHTS_BYTES);
        net_context *context = net_context_create();
        assert(multiply(NULL, 1) == NET_ERROR_OUT_OF_MEMORY);
        refusing = 0;
        assert(!multiply(NULL, 1) && !multiply(NULL, 2) && allocations == 1);

        assert(net_run(NULL, -1, NULL) == NET_ERROR_BAD_KERNEL);
        assert(net_run(NULL, NET_KERNELS, NULL) == NET_ERROR_BAD_KERNEL);
        assert(net_run(NULL, 0, NULL) == NET_ERROR_NULL_ARGUMENT);
        assert(net_conv(NULL, src, NULL, dst) == NET_ERROR_NULL_ARGUMENT);
        assert(net_conv_weights_from_plain(NULL, w, NULL) == NET_ERROR_NULL_ARGUMENT);
        assert(net_context_set_pool(NULL, NULL, NULL) == NET_ERROR_NULL_ARGUMENT);

        assert(net_conv(NULL, src, w, dst) == NET_ERROR_FOREIGN_WEIGHTS);
        assert(!net_conv_weights_from_plain(NULL, w, weights));
        assert(!net_conv_weights_to_plain(NULL, weights, dst) && !memcmp(dst, w, 4 * 3591));
        weights[63] ^= 1;
        assert(net_conv(NULL, src, weights, dst) == NET_ERROR_FOREIGN_WEIGHTS && !memcmp(dst, w, 4 * 3591));

        net_context_set_scratchpad(context, dst, NET_PRODUCT_SCRATCHPAD_BYTES - 1);
        assert(multiply(context, 1) == NET_ERROR_SHORT_SCRATCHPAD);
        net_context_set_scratchpad(context, NULL, 0);
        assert(!multiply(context, 1));
        assert(strstr(net_strerror(NET_ERROR_SHORT_SCRATCHPAD), "scratchpad") && net_strerror(-1));
    }"""
    run(source, "-Wl,--wrap=posix_memalign")


def test_overlapping_arguments(run, tmp_path):
    whole = dnn.MemoryDesc((2, 4))
    left, right = (whole.submemory((2, 2), (0, start)) for start in (0, 2))
    problems = [
        dnn.Binary(whole, whole, algorithm="add", name="add"),
        dnn.Eltwise(whole, whole.with_tag("ba"), algorithm="abs", name="turn"),
        dnn.Eltwise(left, right, algorithm="square", name="halves"),
        dnn.Softmax(whole, direction="backward_data", name="gradient"),
        dnn.LayerNormalization(whole, direction="forward_training", name="norm"),
    ]
    folder = dnn.export(problems, tmp_path / "own")
    source = """
    #include "own.h"
    int main(void) {
        float x[16] = {1, 2, 3, 4, 5, 6, 7, 8}, y[8] = {0}, statistics[4];
        assert(own_add(NULL, x, y, x + 7) == OWN_ERROR_OVERLAP);
        assert(own_add(NULL, x + 7, y, x) == OWN_ERROR_OVERLAP);
        assert(own_add(NULL, y, x, x) == OWN_ERROR_OVERLAP && own_turn(NULL, x, x) == OWN_ERROR_OVERLAP);
        assert(own_turn_dst_from_plain(NULL, x, x) == OWN_ERROR_OVERLAP);
        assert(own_gradient(NULL, x, y, x) == OWN_ERROR_OVERLAP);
        assert(own_norm(NULL, x, y, statistics, statistics + 1) == OWN_ERROR_OVERLAP);
        assert(x[1] == 2 && x[7] == 8 && y[0] == 0);

        assert(!own_add(NULL, x, x, x + 8) && !own_add(NULL, x, x + 8, x) && x[7] == 24);
        assert(!own_halves(NULL, x, x) && x[7] == 18 * 18);
        assert(!own_gradient(NULL, x, y, y) && !own_norm(NULL, x, x, statistics, statistics + 2));
    }"""
    run(source, f"-I{folder}", folder / "libown.a")


def test_a_training_step(run, tmp_path):
    rows, image = dnn.MemoryDesc((3, 21)), dnn.MemoryDesc((2, 3, 6, 6), "f32", "nChw8c")
    pool = dnn.Pooling(image, kernel=2, stride=2, direction="forward_training", name="pool")
    plain, weights = image.with_tag("abx"), dnn.MemoryDesc((5, 3, 3, 3), "f32", "Oihw8o")
    problems = [
        dnn.Softmax(rows, name="softmax"),
        dnn.LayerNormalization(rows, epsilon=0.25, use_scale=True, direction="forward_training", name="norm"),
        pool,
        attrs.evolve(pool, direction="backward_data", name="unpool"),
        dnn.Convolution(
            plain,
            weights,
            dnn.MemoryDesc((2, 5, 4, 4)),
            dnn.MemoryDesc((5,)),
            direction="backward_weights",
            name="learn",
        ),
    ]
    folder = dnn.export(problems, tmp_path / "own")
    source = """
    #include <math.h>
    #include "own.h"
    int near(double got, double wanted) { return fabs(got - wanted) <= 1e-5 * (1 + fabs(wanted)); }

    void rows(void) {
        float *x = filled(63, 1), *scale = filled(21, 2), *p = filled(63, 1), *y = filled(63, 0);
        float mean[3], variance[3];
        assert(!own_softmax(NULL, p, p) && !own_norm(NULL, x, scale, y, mean, variance));
        for (int row = 0; row < 3; row++, x += 21, p += 21, y += 21) {
            double total = 0, centre = 0, spread = 0;
            for (int i = 0; i < 21; i++) total += exp(x[i]), centre += x[i] / 21.0;
            for (int i = 0; i < 21; i++) spread += pow(x[i] - centre, 2) / 21;
            assert(near(mean[row], centre) && near(variance[row], spread));
            for (int i = 0; i < 21; i++) {
                assert(near(p[i], exp(x[i]) / total));
                assert(near(y[i], scale[i] * (x[i] - centre) / sqrt(spread + 0.25)));
            }
        }
    }

    void pooling(void) {
        float *x = filled(216, 3), *back = filled(216, 0), wanted[216] = {0};
        float *src = buffer(OWN_POOL_SRC_BYTES), *dst = buffer(OWN_POOL_DST_BYTES);
        void *workspace = buffer(OWN_POOL_WORKSPACE_BYTES);
        assert(!own_pool_src_from_plain(NULL, x, src) && !own_pool(NULL, src, dst, workspace));
        assert(!own_unpool(NULL, dst, workspace, src) && !own_unpool_diff_src_to_plain(NULL, src, back));
        for (int window = 0; window < 54; window++) {
            int corner = window / 3 * 12 + window % 3 * 2, best = corner;
            for (int tap = 1; tap < 4; tap++)
                if (x[corner + tap / 2 * 6 + tap % 2] > x[best]) best = corner + tap / 2 * 6 + tap % 2;
            wanted[best] = x[best];
        }
        for (int i = 0; i < 216; i++) assert(back[i] == wanted[i]);
    }

    void learning(void) {
        float *x = filled(216, 4), *slope = filled(160, 5), *weights = filled(135, 0), bias[5];
        float *blocked = buffer(OWN_LEARN_DIFF_WEIGHTS_BYTES);
        assert(!own_learn(NULL, x, slope, blocked, bias));
        assert(!own_learn_diff_weights_to_plain(NULL, blocked, weights));
        for (int at = 0; at < 135; at++) {
            float sum = 0, slopes = 0;
            for (int i = 0; i < 32; i++) {
                int row = i / 4 % 4 + at / 3 % 3, column = i % 4 + at % 3;
                float own = slope[i / 16 * 80 + at / 27 * 16 + i % 16];
                sum += own * x[i / 16 * 108 + at / 9 % 3 * 36 + row * 6 + column], slopes += own;
            }
            assert(weights[at] == sum && bias[at / 27] == slopes);
        }
    }

    int main(void) { rows(), pooling(), learning(); }"""
    run(source, f"-I{folder}", folder / "libown.a")


def test_a_workspace_serves_only_its_own_backward_pass(run, tmp_path):
    pool = dnn.Pooling(
        dnn.MemoryDesc((1, 2, 4)), kernel=2, stride=2, direction="forward_training", name="pool"
    )
    problems = [
        pool,
        attrs.evolve(pool, direction="backward_data", name="back"),
        attrs.evolve(pool, kernel=3, stride=1, name="wider"),
        attrs.evolve(pool, src=pool.src.with_tag("nwc"), name="turned"),
    ]
    folder = dnn.export(problems, tmp_path / "own")
    source = """
    #include "own.h"
    int main(void) {
        float x[8] = {1, 2, 4, 3, 5, 5, 7, 8}, y[4] = {0}, back[8] = {0};
        char workspace[OWN_POOL_WORKSPACE_BYTES] = {0};
        assert(own_back(NULL, y, workspace, back) == OWN_ERROR_FOREIGN_WORKSPACE);
        assert(!own_wider(NULL, x, y, workspace));
        assert(own_back(NULL, y, workspace, back) == OWN_ERROR_FOREIGN_WORKSPACE);
        assert(!own_turned(NULL, x, y, workspace));
        assert(own_back(NULL, y, workspace, back) == OWN_ERROR_FOREIGN_WORKSPACE && !back[1]);
        assert(!own_pool(NULL, x, y, workspace) && !own_back(NULL, y, workspace, back));
        assert(!memcmp(back, (float[]){0, 2, 4, 0, 5, 0, 0, 8}, sizeof back));
    }"""
    run(source, f"-I{folder}", folder / "libown.a")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="tests cpuid")
def test_a_cpu_without_the_targets_features(run, tmp_path, monkeypatch):
    if host_isa().name == "x86-64-v4":
        monkeypatch.setitem(cpu.CPUID, "avx512f", (1, 2, 16))  # A reserved bit, which no CPU sets.
    wide = dnn.export(PRODUCT, tmp_path / "wide", target="avx512")
    source = """
    #include "wide.h"
    int main(void) {
        float *a = filled(128 * 128, 1), *c = filled(128 * 128, 1);
        assert(wide_product(NULL, a, a, c) == WIDE_ERROR_UNSUPPORTED_CPU);
    }"""
    run(source, f"-I{wide}", wide / "libwide.a")


def test_two_exports_in_one_program_refuse_each_others_packing(run, tmp_path):
    narrow = dnn.Convolution(src=CONV.src, weights=dnn.MemoryDesc((5, 19, 3, 3), "f32", "any"), name="conv")
    other = dnn.export([narrow, PRODUCT], tmp_path / "other", threads=3)
    source = """
    #include "other.h"
    int main(void) {
        float *a = filled(NET_CONV_DST_BYTES, 1), *c = buffer(NET_CONV_DST_BYTES);
        void *weights = buffer(NET_CONV_WEIGHTS_BYTES);
        convolve(NULL, 1);
        assert(!other_product(NULL, a, a, c) && !other_conv_weights_from_plain(NULL, a, weights));
        assert(net_conv(NULL, a, weights, c) == NET_ERROR_FOREIGN_WEIGHTS);
    }"""
    run(source, f"-I{other}", other / "libother.a")


def test_unloading_ends_the_threads(net, run):
    source = """
    int main(void) {
        float *a = filled(128 * 64, 1), *c = filled(128 * 128, 1);
        int (*product)(const net_context *, const float *, const float *, float *);
        void *library = dlopen(getenv("LIBRARY"), RTLD_NOW);
        *(void **)&product = dlsym(library, "net_product");
        assert(!product(NULL, a, a, c) && !dlclose(library));
        while (threads() > 1) sched_yield(); /* A joined thread may stay listed for a moment. */
        if (!fork()) exit(0);
        int status;
        assert(wait(&status) > 0 && status == 0);
    }"""
    run(source, LIBRARY=str(net / "libnet.so"))


@pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")
def test_awkward_names_from_cpp(tmp_path):
    names = ["resnet_50:res2a*4", "*/ x /*", "a\nb??/\\", "größe \udc80", "int", "run", "OK", "H", "7"]
    names += ["relu", "Relu", "relu_src", "kernel_relu", "assert", "context", "***", "x" * 999]
    source = dnn.MemoryDesc((4,))
    kernels = [dnn.Eltwise(source, algorithm="relu", alpha=n, name=name) for n, name in enumerate(names)]
    folder = dnn.export(kernels, tmp_path / "static")
    (tmp_path / "main.cpp").write_text(
        '#include "static.h"\n#include "static.h"\n'
        "int main() { float x[4] = {-1, 2}, y[4];\n"
        "return static_resnet_50_res2a_4(0, x, y) || static_int(0, x, y) || y[0] != -4 || y[1] != 2; }"
    )
    output_of("c++", "-std=c++11", *STRICT, f"-I{folder}", "main.cpp", folder / "libstatic.a", cwd=tmp_path)
    output_of(tmp_path / "a.out")
    output_of("cc", "-std=c99", *STRICT, "-fsyntax-only", folder / "static.h")
    assert (folder / "static.h").read_text().isascii()


def test_symbols_and_dependencies(net):
    def defined(*options):
        return set(re.findall(r"^\w+ \w (\w+)$", output_of("nm", "--defined-only", *options), re.MULTILINE))

    declared = set(re.findall(r"^\w[\w *]*?(net_\w+)\(", (net / "net.h").read_text(), re.MULTILINE))
    assert defined("-D", net / "libnet.so") == declared
    assert all(name.startswith(("net_", "tvmdnn_")) for name in defined("-g", net / "libnet.a"))
    needed = re.findall(r"NEEDED.*\[(\w+)", output_of("readelf", "-d", net / "libnet.so"))
    assert set(needed) <= {"libc", "libm", "libpthread"}
    assert ".debug_" not in output_of("readelf", "-SW", net / "libnet.so", net / "libnet.a")


def test_the_manual(tmp_path, monkeypatch):
    page = (Path(__file__).parents[1] / "docs" / "export.md").read_text()
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL))
    monkeypatch.chdir(tmp_path)
    exec(blocks["python"], {})
    Path("main.c").write_text(blocks["c"])
    output_of(*re.search(r"`(cc main\.c .*?)`", page)[1].split(), *STRICT)
    assert output_of("./a.out") == "success: 128\n"
