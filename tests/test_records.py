import json
import subprocess
import sys

import numpy as np
import pytest

import tvmdnn as dnn
from tvmdnn.runtime.target import Target, host_model
from tvmdnn.schedules import versions
from tvmdnn.tuning import records
from tvmdnn.tuning.records import Choice, lookup

pytestmark = pytest.mark.usefixtures("cache_dir")

RELU = dnn.parse("--eltwise --alg=relu 1000")
TARGET = Target.of(threads=2)

# Users have files of these lines. Never change this one: a new format must still read it.
VERSION_1 = (
    '{"format": 1, "key": "592182415b13adce0e0f68e545dfcc218fbc338b7752f1cdfb74b12082b45003", '
    '"problem": "--eltwise --dir=FWD_D --dt=f32 --alg=relu 1000", "cpu": "Some CPU (6-85)", '
    '"isa": "x86-64-v3", "threads": 2, "template": "map-1", '
    '"knobs": {"tasks": 1, "vectors": 8, "follow": "dst", "stream": 0}, '
    '"seconds": 1.1e-06, "default_seconds": 1.2e-06, '
    '"descriptor": '
    '{"algorithm":"relu","alpha":0.0,"beta":0.0,"direction":"forward_training","dst":{"dims":[1'
    '000],"dtype":"f32","padded_dims":[1000],"strides":[],"tag":"any","type":"MemoryDesc"},"src'
    '":{"dims":[1000],"dtype":"f32","padded_dims":[1000],"strides":[1],"tag":"a","type":"Memory'
    'Desc"},"type":"Eltwise","version":1}'
    ', "confirmed": true}\n'
)


def knobs(vectors, tasks=1):
    return {"tasks": tasks, "vectors": vectors, "follow": "dst", "stream": 0}


def store(own, confirmed=True, threads=2, seconds=1e-4, template=versions.MAP):
    target = Target.of(threads=threads)
    records.store(RELU, target, template, own, seconds=seconds, default_seconds=1, confirmed=confirmed)


def edit(**changes):
    """Change the fields of the last record."""
    path = records.user_file(RELU)
    *earlier, last = path.read_text().splitlines()
    path.write_text("\n".join([*earlier, json.dumps(json.loads(last) | changes), ""]))


@pytest.fixture
def ship(tmp_path, monkeypatch):
    def move_user_records():
        (tmp_path / "shipped").mkdir()
        monkeypatch.setattr(records, "SHIPPED", tmp_path / "shipped")
        return records.user_file(RELU).rename(tmp_path / "shipped" / "cpu.jsonl")

    return move_user_records


def test_a_version_1_record_always_loads(cache_dir, monkeypatch):
    monkeypatch.setattr(records, "host_model", lambda: "Some CPU (6-85)")
    monkeypatch.setattr(versions, "CURRENT", {"map-1"})
    (cache_dir / "records").mkdir(parents=True)
    records.user_file(RELU).write_text(VERSION_1)
    assert lookup(RELU, Target.of("x86-64-v3", 2)) == Choice(knobs(8), str(records.user_file(RELU)), 1.1e-6)
    assert dnn.deserialize(json.dumps(records.history(RELU)[0].descriptor)) == RELU


def test_the_latest_confirmed_winner_applies_and_no_lucky_trial():
    store(knobs(1), confirmed=False, seconds=1e-9)
    assert lookup(RELU, TARGET) == Choice(None, "default", None)
    store(knobs(2), seconds=1e-6)
    store(knobs(8), seconds=2e-6)
    store(knobs(4), confirmed=False, seconds=1e-9)
    kernel = dnn.compile(RELU, threads=2)
    assert (kernel.knobs, kernel.origin) == (knobs(8), str(records.user_file(RELU)))


def test_the_user_comes_before_shipped_and_shipped_before_another_thread_count(ship):
    store(knobs(1))
    shipped = ship()
    store(knobs(2), threads=3)
    assert lookup(RELU, TARGET) == Choice(knobs(1), str(shipped), 1e-4)
    assert lookup(dnn.parse("--eltwise --alg=relu 999"), TARGET) == Choice()
    store(knobs(4))
    assert lookup(RELU, TARGET).knobs == knobs(4)


@pytest.mark.parametrize(
    ("threads", "expected"), [(1, knobs(1, 1)), (3, knobs(1, 3)), (7, knobs(2, 7)), (64, knobs(2, 8))]
)
def test_the_nearest_thread_count_is_refitted(threads, expected):
    store(knobs(1, tasks=2), threads=2)
    store(knobs(2, tasks=8), threads=16)
    assert lookup(RELU, Target.of(threads=threads)) == Choice(expected, str(records.user_file(RELU)), None)


@pytest.mark.parametrize(
    "change", [{"cpu": "Another CPU"}, {"isa": "another"}, {"template": "map-0"}, {"key": "0" * 64}]
)
def test_a_record_for_something_else_is_a_quiet_miss(change, caplog):
    store(knobs(8))
    edit(**change)
    assert lookup(RELU, TARGET) == Choice()
    assert not caplog.text


def test_the_data_type_is_part_of_the_key():
    files = {records.user_file(dnn.parse(f"--matmul --dt={dtype} 1x2:2x1")) for dtype in ("f32", "bf16")}
    assert len(files) == 2


@pytest.mark.parametrize(
    "damage",
    [
        {"confirmed": "false"},
        {"threads": 0},
        {"seconds": float("nan")},
        {"seconds": 10**400},
        {"knobs": [1]},
        {"knobs": {"tasks": 1.5}},
        {"format": None},
        b'{"format": 1}',
        b"[]",
        b"\xff\x00\xfe",
        pytest.param(b"[" * 100_000, id="deep"),
    ],
)
def test_a_damaged_line_is_reported_and_the_others_survive(damage, caplog):
    store(knobs(2))
    path = records.user_file(RELU)
    if isinstance(damage, bytes):
        path.write_bytes(path.read_bytes() + damage + b"\n")
    else:
        store(knobs(8))
        edit(**damage)
    assert lookup(RELU, TARGET).knobs == knobs(2)
    assert f"{path}:2: skipping a damaged" in caplog.text


def test_a_cut_line_is_kept_and_swallows_no_later_record(caplog):
    store(knobs(2))
    path = records.user_file(RELU)
    half = path.read_bytes()[:200]
    path.write_bytes(half)
    assert lookup(RELU, TARGET) == Choice()
    assert f"{path}:1:" in caplog.text
    store(knobs(8))
    assert lookup(RELU, TARGET).knobs == knobs(8)
    assert path.read_bytes().startswith(half + b"\n")


def test_a_newer_format_is_left_untouched(caplog):
    store(knobs(2))
    edit(format=2, knobs="elsewhere")
    before = records.user_file(RELU).read_bytes()
    assert lookup(RELU, TARGET) == Choice()
    store(knobs(8))
    assert records.user_file(RELU).read_bytes().startswith(before)
    assert "format 2" in caplog.text and "damaged" not in caplog.text


def test_a_file_saved_on_windows_reads_the_same(caplog):
    store(knobs(2))
    store(knobs(8), confirmed=False)
    path = records.user_file(RELU)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert lookup(RELU, TARGET).knobs == knobs(2)
    assert len(records.history(RELU)) == 2 and not caplog.text


def test_refused_knobs_fall_back_to_the_default(caplog):
    store(knobs(10**6))
    kernel = dnn.compile(RELU, threads=2)
    assert kernel.origin == "default" and str(records.user_file(RELU)) in caplog.text
    assert not kernel(src=-np.ones(1000, np.float32)).any()


@pytest.mark.parametrize("value", ["--eltwise --alg=relu 4", None, [RELU]])
def test_compile_refuses_what_is_no_descriptor(value):
    with pytest.raises(dnn.InvalidArgument, match="primitive descriptor"):
        dnn.compile(value)


def test_lookup_and_a_cached_compile_stay_light():
    store(knobs(8))
    subprocess.run([sys.executable, "-c", f"import tvmdnn as d; d.compile(d.parse('{RELU}'), threads=2)"])
    script = f"""
import sys, tvmdnn as dnn
from tvmdnn.tuning.records import Target, lookup
desc = dnn.parse({str(RELU)!r})
assert lookup(desc, Target.of(threads=2)).knobs and "numpy" not in sys.modules
assert dnn.compile(desc, threads=2).origin != "default"
assert "tvm" not in sys.modules and "xgboost" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_four_writers_lose_nothing(caplog):
    script = f"""
import sys, tvmdnn as dnn
from tvmdnn.tuning import records
desc, target = dnn.parse({str(RELU)!r}), records.Target.of()
for n in range(25):
    knobs = {{"writer": sys.argv[1], "n": n}}
    records.store(desc, target, "t", knobs, seconds=1, default_seconds=1, confirmed=False)
"""
    writers = [subprocess.Popen([sys.executable, "-c", script, name]) for name in "abcd"]
    assert [own.wait() for own in writers] == [0] * 4
    history = records.history(RELU)
    assert len({tuple(own.knobs.values()) for own in history}) == 100 and not caplog.text
    assert {own.cpu for own in history} == {host_model()}
