"""The command line, as a user meets it."""

import io
import json
import os
import subprocess
import sys
from typing import NamedTuple

import numpy as np
import pytest

import tvmdnn as dnn
from tvmdnn.bench import checking, onednn, shipped, timing
from tvmdnn.cli import main
from tvmdnn.runtime.target import Target
from tvmdnn.runtime.trial import Trial

needs_onednn = pytest.mark.skipif(not os.environ.get("TVMDNN_ONEDNN"), reason="TVMDNN_ONEDNN is not set")

MATMUL, RELU = "--matmul 5x7:7x9", "--eltwise --alg=relu 3x17"
INVALID, UNSUPPORTED = "--conv --alg=winograd mb1ic4ih4oc4kh1", "--matmul --runtime_dims_masks=1:0 4x4:4x4"
FOREIGN = "x86-64-v3" if Target.of("neon").runs_here else "neon"


class Done(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def lines(self):
        return [json.loads(line) for line in self.out.splitlines()]

    @property
    def statuses(self):
        return [line["status"] for line in self.lines]


@pytest.fixture
def tvmdnn(capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as caught:
            main([str(own) for own in arguments])
        return Done(caught.value.code, *capsys.readouterr())

    return run


class TestStarting:
    def test_help_imports_nothing_heavy(self):
        command = [sys.executable, "-X", "importtime", "-m", "tvmdnn", "--help"]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        assert all(name in done.stdout for name in ("export", "tune", "check", "bench", "show"))
        assert not {line.split()[-1] for line in done.stderr.splitlines()} & {
            "numpy",
            "rich",
            "tvm",
            "tvm_ffi",
        }

    def test_version(self, tvmdnn):
        assert tvmdnn("--version").out.startswith("tvmdnn 0.")

    def test_a_closed_pipe_ends_quietly(self):
        reader, writer = os.pipe()
        os.close(reader)
        command = [sys.executable, "-m", "tvmdnn", "check", UNSUPPORTED]
        done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
        os.close(writer)
        assert (done.returncode, done.stderr) == (141, b"")

    def test_an_interrupt_ends_quietly(self, tvmdnn, monkeypatch):
        def interrupt(*arguments):
            raise KeyboardInterrupt

        monkeypatch.setattr(checking, "check", interrupt)
        assert tvmdnn("check", MATMUL) == (130, "", "")


class TestInputs:
    def test_a_quoted_line_goes_anywhere(self, tvmdnn):
        done = tvmdnn("show", MATMUL, "--json", RELU, "--driver", "eltwise", "--alg=tanh 9", "--threads=1")
        assert [line["key"] for line in done.lines[:2]] == [dnn.parse(own).key for own in (MATMUL, RELU)]
        assert (done.code, done.statuses) == (0, ["ok"] * 3)

    @pytest.mark.parametrize(
        "only", [["--only", "--matmul .*5x7"], ["--only=--matmul .*5x7"], ["--skip", "relu"]]
    )
    def test_filters_search_the_problem_string(self, tvmdnn, only):
        (line,) = tvmdnn("show", MATMUL, RELU, *only, "--json").lines
        assert line["problem"] == str(dnn.parse(MATMUL))

    def test_names_do_not_make_problems_distinct(self, tvmdnn, monkeypatch):
        text = f'{MATMUL}_na 5x7:7x9_nb {INVALID}_na mb1ic4ih4oc4kh1n"b c" mb2ic4ih4oc4kh1'
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
        done = tvmdnn("show", "-", "--json")
        assert (done.code, done.statuses) == (0, ["ok", "invalid", "invalid"])

    def test_a_sample_follows_its_seed(self, tvmdnn):
        def sample(seed):
            many = "--sdpa " + " ".join(f"{size}x4" for size in range(1, 99))
            return [
                own["problem"] for own in tvmdnn("show", many, "--sample", 5, "--seed", seed, "--json").lines
            ]

        assert len(set(sample(1))) == 5
        assert sample(1) == sample(1) != sample(2)

    def test_overrides_change_the_problem(self, tvmdnn):
        overrides = ("--mb", 3, "--alg", "auto", "--layout", "nchw")
        (line,) = tvmdnn("show", "--conv ic4ih4oc4kh1", *overrides, "--json").lines
        assert line["key"] == dnn.parse("--conv --alg=auto --stag=nchw --dtag=nchw mb3ic4ih4oc4kh1").key

    def test_an_assumed_epsilon_is_reported(self, tvmdnn):
        lines = ("show", "--lnorm --dt=f64 2x4", "--bnorm --dt=f64 ic4eps0.5", "--json")
        done = tvmdnn(*lines)
        assert [line.get("assumed") for line in done.lines] == [{"eps": 0.0625}, None]
        assert "Assumed eps=0.0625, benchdnn's test constant, for 1 problem(s)" in done.err
        done = tvmdnn(*lines, "--set", "eps=1e-3")
        assert "--eps=0.001" in done.lines[0]["problem"]
        assert "assumed" not in (done.out + done.err).lower()

    @pytest.mark.parametrize("name", [*shipped.files("suite"), *shipped.files("network")])
    def test_shipped_files_hold_valid_problems(self, name):
        problems = list(dnn.formats.read(shipped.resolve(name)))
        assert problems
        assert not any(isinstance(own.error, dnn.InvalidArgument) for own in problems)

    @pytest.mark.parametrize(
        ("arguments", "words"),
        [
            ([], "at least one INPUT"),
            ([MATMUL, "--jsno"], "--json"),
            (["--conv", "ic4ih4oc4kh1"], "quote"),
            (["[bold]missing[/x].txt"], "cannot read [bold]missing[/x].txt"),
            (["suite:matmuls"], "suite:matmul,"),
            ([INVALID], "winograd needs a 3x3 filter"),
            ([MATMUL, "--only", "conv"], "no problem"),
            ([MATMUL, "--only", "("], "regular expression"),
            ([MATMUL, "--sample", 0], "--sample"),
            ([MATMUL, "--threads", 0], "threads must be"),
            ([MATMUL, "--target", "z80"], "z80"),
            ([MATMUL, "--target", "avx2", "--target", "neon"], "several targets"),
            ([MATMUL, "--set", "eps"], "as in eps=1e-5"),
            ([MATMUL, "--set", "epsilon=1"], "choose from eps"),
            ([MATMUL, "--set", "eps=nan"], "--set: eps must be a number"),
            ([MATMUL, "--vs", "mkl"], "onednn"),
        ],
    )
    def test_bad_input_gets_a_message(self, tvmdnn, arguments, words):
        done = tvmdnn("check", *arguments)
        assert (done.code, done.out) == (2, "")
        assert words in done.err

    def test_lines_before_unreadable_text_are_printed(self, tvmdnn, tmp_path):
        (tmp_path / "batch").write_text("5x7:7x9\n--colour=red\n")
        done = tvmdnn("check", tmp_path / "batch", "--driver", "matmul", "--json")
        assert (done.code, done.statuses) == (2, ["ok"])
        assert "batch:2" in done.err


class TestCheck:
    def test_each_status(self, tvmdnn):
        done = tvmdnn("check", MATMUL, INVALID, UNSUPPORTED, "--matmul --dt=f16 2x2:2x2", "--json")
        assert (done.code, done.statuses) == (1, ["ok", "invalid", "unsupported", "unsupported"])
        assert all(("reason" in line) == (line["status"] != "ok") and "key" in line for line in done.lines)

    def test_a_wrong_result_fails(self, tvmdnn, monkeypatch):
        monkeypatch.setattr(Trial, "outputs", lambda self: {"dst": np.zeros((5, 9), np.float32)})
        for command in ("check", "bench"):
            done = tvmdnn(command, MATMUL)
            assert done.code == 1
            assert "elements differ" in done.out

    def test_an_exception_fails_one_problem(self, tvmdnn, monkeypatch):
        real = checking.check
        monkeypatch.setattr(
            checking, "check", lambda desc, *rest: real(desc, *rest) if desc.weights else None
        )
        done = tvmdnn("check", RELU, MATMUL, "--json")
        assert (done.code, done.statuses) == (1, ["failed", "ok"])

    def test_padding_must_be_zero(self, tvmdnn, monkeypatch):
        line, real = "--reorder --dtag=aBx8b 2x3x4", dnn.Kernel.__call__
        assert tvmdnn("check", line).code == 0

        def dirty(self, **arrays):
            real(self, **arrays).raw[-1] = 1
            return arrays["dst"]

        monkeypatch.setattr(dnn.Kernel, "__call__", dirty)
        assert "padding" in tvmdnn("check", line, "--json").lines[0]["reason"]

    def test_a_problem_too_big_for_the_memory_is_refused(self, tvmdnn):
        (line,) = tvmdnn("check", "--eltwise 1000000x1000000x1000", "--json").lines
        assert line["status"] == "unsupported"
        assert "bytes of memory" in line["reason"]

    @needs_onednn
    def test_against_onednn(self, tvmdnn, monkeypatch):
        done = tvmdnn("check", MATMUL, INVALID, "--vs", "onednn", "--json")
        assert [(own["status"], own["compared"]) for own in done.lines] == [("ok", True), ("invalid", False)]
        monkeypatch.setattr(onednn, "accepts", lambda rejected: True)
        done = tvmdnn("check", INVALID, "--vs", "onednn", "--json")
        assert (done.code, done.statuses) == (1, ["failed"])

    @needs_onednn
    def test_onednn_loads_in_a_fresh_process(self):
        subprocess.run([sys.executable, "-m", "tvmdnn", "check", MATMUL, "--vs", "onednn"], check=True)


class TestBench:
    @pytest.fixture(autouse=True)
    def no_pauses(self, monkeypatch):
        monkeypatch.setattr(timing, "SPIN_SECONDS", 0)

    def test_times_and_rates(self, tvmdnn):
        done = tvmdnn("bench", MATMUL, RELU, "--seconds", 0.01, "--untuned", "--json")
        product, relu = done.lines
        assert product["gflops"] * 1e9 * product["seconds"] == pytest.approx(2 * 5 * 7 * 9)
        assert relu["gflops"] is None
        assert "overall" in done.err

    def test_the_suite_is_the_default(self, tvmdnn):
        assert tvmdnn("bench", "--only=--sdpa", "--json").statuses == ["unsupported"] * 6

    @needs_onednn
    def test_reference_implementations_stay_out_of_the_means(self, tvmdnn):
        odd = "--matmul --stag=AB2a2b --wtag=ab --dtag=ab 4x4:4x4"
        done = tvmdnn("bench", MATMUL, odd, "--vs", "onednn", "--seconds", 0.01, "--json")
        assert [own["in_mean"] for own in done.lines] == [True, False]
        assert f"speed-up {done.lines[0]['speedup']:.2f} over 1" in done.err


def test_show_works_for_any_target(tvmdnn):
    (line,) = tvmdnn("show", MATMUL, "--target", FOREIGN, "--tir", "--asm", "--json").lines
    assert (line["origin"], [own["name"] for own in line["args"]]) == ("default", ["src", "weights", "dst"])
    assert "prim_func" in line["tir"]
    assert ".text" in line["asm"]
    assert tvmdnn("check", MATMUL, "--target", FOREIGN, "--json").statuses == ["unsupported"]


def test_tune_reports_every_problem(tvmdnn, cache_dir):
    done = tvmdnn("tune", UNSUPPORTED, MATMUL, "--seconds", 1, "--json")
    assert (done.code, done.statuses) == (1, ["unsupported", "ok"])
    assert "trials" in done.lines[1]
    assert tvmdnn("tune", MATMUL, "--seconds", "nan").code == 2


class TestExport:
    def test_an_export_can_be_checked_and_timed(self, tvmdnn, tmp_path):
        done = tvmdnn("export", MATMUL, INVALID, RELU, "-o", tmp_path / "out", "--name", "net", "--json")
        assert (done.code, sorted(done.statuses)) == (0, ["invalid", "ok", "ok"])
        assert (tmp_path / "out" / "libnet.so").exists()
        assert tvmdnn("check", tmp_path / "out", "--json").statuses == ["ok", "ok"]
        assert tvmdnn("bench", tmp_path / "out", "--only", "relu", "--seconds", 0.01).code == 0
        assert tvmdnn("check", tmp_path / "out", "--mb", 2).code == 2
        assert tvmdnn("check", tmp_path / "out", "--set", "eps=1").code == 2
        assert tvmdnn("check", tmp_path).code == 2

    def test_nothing_is_written_unless_everything_is(self, tvmdnn, tmp_path):
        done = tvmdnn("export", UNSUPPORTED, MATMUL, "--sdpa 4x4", "-o", tmp_path / "out", "--json")
        assert (done.code, sorted(done.statuses)) == (1, ["ok", "unsupported", "unsupported"])
        assert not (tmp_path / "out").exists()

    def test_epsilon_is_not_guessed(self, tvmdnn, tmp_path, monkeypatch):
        exported = []
        monkeypatch.setattr(
            "tvmdnn.cli.export.export", lambda descs, *rest, **options: exported.extend(descs)
        )
        (tmp_path / "batch").write_text("--bnorm ic4eps0.5\nic8\n")
        command = ("export", tmp_path / "batch", "-o", tmp_path / "out", "--json")
        done = tvmdnn(*command)
        assert (done.code, done.statuses, exported) == (2, ["failed"] * 2, [])
        assert "batch:2: eps is not stated" in done.err
        assert tvmdnn(*command, "--set", "eps=1e-3").code == 0
        assert [desc.epsilon for desc in exported] == [0.5, 1e-3]

    def test_a_bad_destination_is_refused_before_tuning(self, tvmdnn, tmp_path, monkeypatch):
        monkeypatch.setattr("tvmdnn.cli.tune.tune", None)
        (tmp_path / "file").touch()
        done = tvmdnn("export", MATMUL, "-o", tmp_path / "file", "--tune", 600, "--json")
        assert (done.code, done.statuses) == (2, ["failed"])

    def test_an_exception_still_gives_lines_and_a_message(self, tvmdnn, tmp_path, monkeypatch):
        monkeypatch.setattr("tvmdnn.cli.export.export", lambda *arguments, **options: 1 / 0)
        done = tvmdnn("export", MATMUL, "-o", tmp_path / "out", "--json")
        assert (done.code, done.statuses) == (1, ["failed"])
        assert "ZeroDivisionError" in done.err

    def test_another_cpus_target_is_not_tuned(self, tvmdnn, tmp_path, monkeypatch, caplog):
        for name in ("require_linker", "export"):
            monkeypatch.setattr(f"tvmdnn.cli.export.{name}", lambda *arguments, **options: None)
        assert tvmdnn("export", MATMUL, "-o", tmp_path / "out", "--tune", 600, "--target", FOREIGN).code == 0
        assert "records or defaults" in caplog.text
