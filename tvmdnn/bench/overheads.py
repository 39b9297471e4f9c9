"""What a user waits for besides the kernels: compiling, calling and starting up."""

import functools
import importlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable

from tvmdnn import formats
from tvmdnn.bench import shipped
from tvmdnn.errors import Error


def measure(target: str, threads: int) -> dict[str, float]:
    """Seconds, by what they are spent on. The compiles are of `network:small_cnn`'s layers."""
    with tempfile.TemporaryDirectory() as cache:
        cold, warm = (
            json.loads(_python(cache, __name__, target, str(threads), module))
            for module in ("tvmdnn.codegen.plan", "tvmdnn.compiler")
        )
        help_seconds = [_seconds(_python, cache, "tvmdnn", "--help") for _ in range(3)]
    return {
        "imports, to compile": cold["imports"],
        "cold compile, median layer": statistics.median(cold["first"]),
        "cached compile, same process": statistics.median(cold["again"]),
        "imports, to load from the cache": warm["imports"],
        "cached compile, fresh process, first layer": warm["first"][0],
        "cached compile, fresh process, median layer": statistics.median(warm["first"]),
        **_call_seconds(target, threads),
        "tvmdnn --help": statistics.median(help_seconds),
    }


def _python(cache: str, module: str, *arguments: str) -> str:
    command, environment = (
        [sys.executable, "-m", module, *arguments],
        os.environ | {"TVMDNN_CACHE_DIR": cache},
    )
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise Error(f"{' '.join(command)} failed: {done.stderr.strip()}")
    return done.stdout


def _seconds(action: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - start


def _compile_seconds(target: str, threads: int, module: str) -> dict[str, object]:
    """Run in a fresh process, which imports `module` ahead so that no compile is charged for it."""
    imports = sum(_seconds(importlib.import_module, name) for name in ("tvmdnn.compiler", module))
    from tvmdnn.compiler import compile

    layers = formats.load(shipped.resolve("network:small_cnn"))
    first, again = ([_seconds(compile, desc, target, threads) for desc in layers] for _ in range(2))
    return {"imports": imports, "first": first, "again": again}


def _call_seconds(target: str, threads: int) -> dict[str, float]:
    import numpy as np

    from tvmdnn.compiler import compile
    from tvmdnn.runtime.trial import seconds_a_call

    src, dst = np.ones((1, 8), np.float32), np.ones((1, 8), np.float32)
    kernel = compile(formats.parse("--matmul --stag=ab --dtag=ab 1x8:8x8"), target, threads)
    call = functools.partial(kernel.bind(weights=np.ones((8, 8), np.float32)), src=src)
    return {
        "bound call, output passed": seconds_a_call(functools.partial(call, dst=dst), 0.2),
        "bound call, output allocated": seconds_a_call(call, 0.2),
    }


if __name__ == "__main__":
    print(json.dumps(_compile_seconds(sys.argv[1], int(sys.argv[2]), sys.argv[3])))
