"""Real C programs, compiled against exports."""

import os
import platform
import re
import shutil
import subprocess
from pathlib import Path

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
