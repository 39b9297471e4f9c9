import contextlib
import io
import math
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest

import tvmdnn as dnn
from tvmdnn.runtime.target import Target
from tvmdnn.schedules.isa import ISAS
from tvmdnn.tuning import measurement, records, task
from tvmdnn.tuning.progress import Progress
from tvmdnn.tuning.search import Search
from tvmdnn.tuning.session import Result
from tvmdnn.tuning.worker import Worker

pytestmark = pytest.mark.usefixtures("cache_dir")

#: On one thread, its space has four points.
RELU = dnn.parse("--eltwise --alg=relu 1000")
#: No test that is given this much needs it all.
PLENTY = 300


def plant(monkeypatch, faults):
    """Make the worker's kernels misbehave. `faults` maps values of the `vectors` knob to how."""

    def prepare():
        import os
        import signal

        from tvmdnn.runtime.trial import Trial
        from tvmdnn.tuning import measurement

        class Faulty(Trial):
            def __init__(self, kernel, inputs):
                super().__init__(kernel, inputs)
                self.run = {
                    "crash": lambda: os.kill(os.getpid(), signal.SIGSEGV),
                    "hang": lambda: sum(range(10**15)),  # It never gives up the GIL.
                    "skip": lambda: None,
                }.get(faults.get(kernel.knobs["vectors"]), self.run)

        measurement.prepare()
        measurement.Trial = Faulty

    monkeypatch.setattr(measurement, "prepare", prepare)


@pytest.fixture
def pretend(monkeypatch):
    """Replace the worker by a function from knobs (None for the default) and rounds to seconds."""

    def install(seconds):
        def measure(self, desc, candidates, rounds, timeout):
            return [seconds(own, rounds) for own in (None, *candidates)]

        monkeypatch.setattr(Worker, "start", lambda self: None)
        monkeypatch.setattr(Worker, "measure", measure)

    return install


def tune_relu():
    (result,) = dnn.tune(RELU, PLENTY, threads=1, progress=False)
    return result


def test_a_candidate_that_crashes_hangs_or_is_wrong_costs_one_trial(monkeypatch, caplog):
    plant(monkeypatch, {1: "crash", 2: "hang", 8: "skip"})
    monkeypatch.setattr(task, "HANG_FACTOR", 1)
    result = tune_relu()
    assert (result.trials, result.error, len(result.rejected)) == (4, None, 3)
    assert all(word in caplog.text for word in ("crashed", "hung", "wrong values"))
    assert {own.knobs["vectors"] for own in records.history(RELU)} == {4}
    assert records.lookup(RELU, Target.of(threads=1)).knobs == result.knobs
    assert not psutil.Process().children()


def test_problems_that_cannot_be_tuned_stop_no_other(monkeypatch):
    plant(monkeypatch, {4: "skip"})
    lines = ("--matmul --dt=bf16 1x2:2x1", "--matmul 0x2:2x3", "--reorder --stag=ab --dtag=ba 8x8")
    others = [dnn.parse(line) for line in lines]
    monkeypatch.setattr(Search, "propose", lambda self, learn: None)
    wrong, unsupported, empty, fine = dnn.tune([RELU, *others, RELU], PLENTY, threads=1, progress=False)
    assert "wrong values" in wrong.error and not records.history(RELU)
    assert "bf16" in unsupported.error
    assert (empty.error, empty.best_seconds) == (None, None)
    assert fine.error is None and fine.best_seconds > 0


def test_tuned_contractions_are_right_from_the_first_call(monkeypatch):
    propose = Search.propose
    monkeypatch.setattr(
        Search, "propose", lambda self, learn: propose(self) if len(self._measured) < 4 else None
    )
    plain, summed = dnn.parse("--matmul 6x20:20x10"), dnn.parse("--matmul --attr-post-ops=sum 2x3:3x2")
    for result in dnn.tune([plain, summed], PLENTY, progress=False):
        assert (result.trials, result.rejected) == (4, []) and result.best_seconds <= result.default_seconds
    for desc, old, expected in ((plain, np.nan, 20), (summed, 10, 13)):
        kernel, dst = dnn.compile(desc), np.full(desc.dst.dims, old, np.float32)
        kernel(dst=dst, **{name: np.ones(own.dims, np.float32) for name, own in kernel.inputs.items()})
        assert (dst == expected).all() and kernel.origin == str(records.user_file(desc))


def test_one_lucky_trial_does_not_win(pretend):
    pretend(lambda knobs, rounds: 1 if knobs is None else 0.5 if rounds == task.TRIAL_ROUNDS else 1.1)
    result = tune_relu()
    assert result.best_seconds == result.default_seconds
    assert records.lookup(RELU, Target.of(threads=1)).knobs["vectors"] == 4


def test_a_rerun_resumes_and_dethrones_a_winner_that_has_become_slow(pretend):
    pretend(lambda knobs, rounds: 0.5 if knobs and knobs["vectors"] == 8 else 1)
    assert tune_relu().knobs["vectors"] == 8
    pretend(lambda knobs, rounds: 2 if knobs else 1)
    result = tune_relu()
    assert (result.trials, result.knobs["vectors"]) == (2, 4)


def test_a_cut_winner_is_a_reported_miss_and_is_rebuilt(pretend, caplog):
    pretend(lambda knobs, rounds: 1 / knobs["vectors"] if knobs else 1 / 4)
    tune_relu()
    path = records.user_file(RELU)
    path.write_bytes(path.read_bytes()[:-200])
    assert records.lookup(RELU, Target.of(threads=1)).knobs is None and f"{path}:5:" in caplog.text
    tune_relu()
    assert records.lookup(RELU, Target.of(threads=1)).knobs["vectors"] == 8


def test_an_interrupt_keeps_finished_trials(pretend):
    def seconds(knobs, rounds):
        if len(records.history(RELU)) == 2:
            raise KeyboardInterrupt
        return 1

    pretend(seconds)
    with pytest.raises(KeyboardInterrupt):
        tune_relu()
    assert len(records.history(RELU)) == 2


def test_a_cache_that_cannot_be_written_is_an_error(pretend, cache_dir):
    pretend(lambda knobs, rounds: 1)
    cache_dir.write_text("a file")
    assert "cannot write" in tune_relu().error


@pytest.mark.parametrize("seconds", [0, 0.05])
def test_a_short_budget_leaves_many_problems_unmeasured(seconds, capsys):
    problems = [dnn.parse(f"--matmul {m}x64:64x64") for m in range(1, 501)]
    results = dnn.tune(problems, seconds)
    assert [(own.desc, own.best_seconds, own.error) for own in results] == [(p, None, None) for p in problems]
    printed = capsys.readouterr()
    assert "before 500 problems" in printed.err and not printed.out


def test_the_worker_of_an_unguarded_script_dies_with_it(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import time, tvmdnn.tuning.worker as w\n"
        f"worker = w.Worker(w.Target.of(), time.monotonic() + {PLENTY})\n"
        "worker.start()\n"
        f"worker._process.send(time.sleep, [{PLENTY}])\n"
        "print(flush=True)\n"
        "worker._process.recv()\n"
    )
    with subprocess.Popen([sys.executable, script], stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        (worker,) = psutil.Process(parent.pid).children()
        parent.kill()
    deadline = time.monotonic() + 20
    with contextlib.suppress(psutil.NoSuchProcess):
        while worker.status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline
            time.sleep(0.02)


@pytest.mark.parametrize("seconds", [-1, math.nan, math.inf, "20", True])
def test_a_bad_budget_is_refused(seconds):
    with pytest.raises(dnn.InvalidArgument, match="seconds"):
        dnn.tune(RELU, seconds)


@pytest.mark.parametrize("value", ["--matmul 2x2:2x2", None, [RELU, 3]])
def test_what_is_no_descriptor_is_refused(value):
    with pytest.raises(dnn.InvalidArgument, match="descriptors"):
        dnn.tune(value)


def test_a_target_that_cannot_run_here_is_unsupported():
    foreign = next(name for name in ISAS if not Target.of(name).runs_here)
    with pytest.raises(dnn.Unsupported, match="cannot run"):
        dnn.tune(RELU, target=foreign)


@pytest.mark.parametrize("is_terminal", [False, True])
def test_progress_escapes_names(is_terminal, monkeypatch):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setenv("TERM", "xterm")
    result = Result(dnn.Eltwise(RELU.src, algorithm="relu", name="[/b]\x1b]0;x"), 3, 2e-3, 1e-3)
    with Progress([result], 5, shown=True) as display:
        display.working(result)
        display.finished(result)
    assert r"[/b]\x1b]0;x: 2.00 ms -> 1.00 ms (2.00x, 3 trials)" in stream.getvalue()
    assert ("s left" in stream.getvalue()) == is_terminal
