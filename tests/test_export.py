"""`export` and `Library` from Python: contents, bad input, failures and damage."""

import errno
import importlib.util
import json
import os
import platform
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import attrs
import numpy as np
import pytest
from test_onednn import every_kind

import tvmdnn as dnn
from tvmdnn import compiler, reference
from tvmdnn.export import cpu, names
from tvmdnn.export.destination import check_destination
from tvmdnn.export.library import Library
from tvmdnn.export.toolchain import require_linker
from tvmdnn.runtime.target import Target
from tvmdnn.schedules.isa import ISAS
from tvmdnn.tuning.records import Choice

HAS_ZIG = bool(importlib.util.find_spec("ziglang"))
pytestmark = pytest.mark.skipif(not (shutil.which("cc") or HAS_ZIG), reason="needs a linker")

RELU = dnn.Eltwise(dnn.MemoryDesc((8,)), algorithm="relu", name="layer")
ABS = dnn.Eltwise(dnn.MemoryDesc((8,)), algorithm="abs", name="layer")
OTHER_MACHINE = "aarch64" if platform.machine() == "x86_64" else "x86-64"


def snapshot(folder):
    return {path.name: path.is_file() and path.read_bytes() for path in folder.iterdir()}


def manifest_of(folder):
    return json.loads((folder / "manifest.json").read_text())


def assert_right(folder):
    for kernel in Library(folder).kernels:
        inputs = reference.make_inputs(kernel.desc)
        assert reference.expect(kernel.desc, inputs).mismatch(kernel.run(inputs)) is None
        kernel.prepare(inputs)()


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return dnn.export(RELU, tmp_path_factory.mktemp("exports") / "net")


@pytest.fixture
def net(original, tmp_path):
    return shutil.copytree(original, tmp_path / "net")


def test_kernels_match_the_reference(tmp_path):
    blocked = dnn.MemoryDesc((2, 5, 3), "f32", "aBc8b")
    view = dnn.MemoryDesc((3, 4)).submemory((2, 2), (1, 1))
    problems = [
        dnn.parse("--conv --dir=FWD_B --attr-post-ops=sum+relu mb1ic3ih5oc5oh5kh3ph1"),
        dnn.parse("--matmul 2x0:0x3"),
        dnn.Matmul(dnn.MemoryDesc((2, 2)), dnn.MemoryDesc((2, 2)), dst=view),
        dnn.Binary(blocked, blocked, src_2=dnn.MemoryDesc((2, 5, 3), "s8", "aBc4b"), algorithm="select"),
    ]
    folder = dnn.export(iter(problems), tmp_path / "net")
    assert [kernel.desc for kernel in Library(folder).kernels] == problems
    assert_right(folder)
    src, weights, bias, dst = manifest_of(folder)["kernels"][0]["args"]
    assert [own["direction"] for own in (src, weights, bias, dst)] == ["input"] * 3 + ["output"]
    assert (src["dims"], src["dtype"], src["layout"], src["bytes"]) == ([1, 3, 5, 5], "f32", "acdb", 300)
    assert weights["bytes"] == 64 + dnn.MemoryDesc(weights["dims"], "f32", weights["layout"]).nbytes
    assert "from_plain" not in bias


def test_every_kind_and_direction(tmp_path):
    problems = {
        (own.kind, own.direction if "workspace" in own.outputs else own.is_forward): own
        for own in every_kind("any")[::-1]
    }
    folder = dnn.export(problems.values(), tmp_path / "net")
    assert_right(folder)
    arguments = [own for kernel in manifest_of(folder)["kernels"] for own in kernel["args"]]
    assert {own["name"] for own in arguments if own["stamp_bytes"]} == {"weights", "workspace"}


def test_blocked_gradients_and_workspaces_have_conversions(tmp_path):
    x = dnn.MemoryDesc((1, 3, 17, 17), "f32", "nChw8c")
    weights = dnn.MemoryDesc((5, 3, 2, 2), "f32", "any")
    problems = [
        dnn.Convolution(x, weights, bias=dnn.MemoryDesc((5,)), direction="backward_weights"),
        dnn.Pooling(x, kernel=16, direction="forward_training"),
        dnn.Pooling(x, kernel=16, direction="backward_data"),
    ]
    folder = dnn.export(problems, tmp_path / "net")
    assert_right(folder)
    conv, pool, _ = (
        {own["name"]: own for own in kernel["args"]} for kernel in manifest_of(folder)["kernels"]
    )
    assert conv["diff_weights"]["stamp_bytes"] == 0 and "from_plain" in conv["diff_dst"]
    assert pool["workspace"]["dtype"] == "s32" and "to_plain" in pool["workspace"]


def test_tensors_without_elements(tmp_path):
    empty, full = dnn.MemoryDesc((0, 3, 4), "f32", "aBc8b"), dnn.MemoryDesc((2, 3, 4))
    problems = [
        dnn.Pooling(empty, kernel=2, direction="forward_training"),
        dnn.Pooling(empty, kernel=2, direction="backward_data"),
        dnn.Prelu(empty, dnn.MemoryDesc((1, 3, 1)), direction="backward"),
        dnn.Concat([empty, full, empty], axis=0),
    ]
    assert_right(dnn.export(problems, tmp_path / "net"))


def test_the_most_sources(tmp_path):
    assert_right(dnn.export(dnn.Concat([dnn.MemoryDesc((2,))] * 256, axis=0), tmp_path / "net"))


def test_repeats_merge_and_keep_their_names(tmp_path):
    given = [RELU, attrs.evolve(RELU, name="again */"), ABS, dnn.Eltwise(RELU.src, algorithm="square")]
    kernels = manifest_of(dnn.export(given, tmp_path / "net"))["kernels"]
    assert [own["name"] for own in kernels] == [
        "layer",
        f"layer_{ABS.key[:8]}",
        f"eltwise_{given[3].key[:8]}",
    ]
    assert kernels[0]["labels"] == ["layer", "again */"]
    assert (kernels[0]["problem"], kernels[0]["key"]) == (str(RELU), RELU.key)


def test_the_same_bytes_in_any_folder(original, tmp_path):
    assert snapshot(dnn.export(RELU, tmp_path / "a b" / "c", "net")) == snapshot(original)
    assert set(snapshot(original)) == {"net.h", "libnet.so", "libnet.a", "manifest.json"}


def test_recorded_knobs_are_used_and_their_file_stays_private(original, tmp_path, monkeypatch):
    (default,) = manifest_of(original)["kernels"]
    monkeypatch.setattr(compiler, "lookup", lambda *_: Choice(default["knobs"], "/private/records.jsonl"))
    folder = dnn.export(RELU, tmp_path / "net")
    assert (default["origin"], manifest_of(folder)["kernels"][0]["origin"]) == ("default", "tuned")
    assert not any(b"/private" in content for content in snapshot(folder).values())


def test_exporting_again_loads_the_new_library(net):
    before = Library(net)
    after = Library(dnn.export(ABS, net))
    inputs = {"src": np.full(8, -1, np.float32)}
    assert [own.kernels[0].run(inputs)["dst"][0] for own in (before, after)] == [0, 1]
    with pytest.raises(dnn.InvalidArgument, match="src must be float32 of shape"):
        after.kernels[0].run({"src": np.zeros(7, np.float32)})


def test_imports_stay_light(original):
    script = (
        "import sys, tvmdnn; assert not {'numpy', 'jinja2'} & set(sys.modules);"
        "from tvmdnn.export.library import Library; Library(sys.argv[1]);"
        "assert callable(tvmdnn.export) and 'tvm' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, original], check=True)


@pytest.mark.parametrize(("folder", "name"), [("my-net.v2", "my_net_v2"), ("3d", "net_3d"), ("模型", "net")])
def test_the_default_name(folder, name):
    assert names.library_name(folder, None) == name


def test_every_row_has_a_cpu_check():
    assert all(set(cpu.conditions(isa)) >= set(isa.features) for isa in ISAS.values())


@pytest.mark.parametrize(
    ("descriptors", "options", "error", "message"),
    [
        ([], {}, dnn.InvalidArgument, "no descriptors"),
        ("--matmul 2x2:2x2", {}, dnn.InvalidArgument, "must be a sequence"),
        ([RELU, 3], {}, dnn.InvalidArgument, "must be a tvmdnn.Primitive"),
        ([RELU, dnn.parse("--matmul --dt=bf16 2x2:2x2")], {}, dnn.Unsupported, "--matmul.*bf16"),
        (RELU, {"name": "../x"}, dnn.InvalidArgument, "C identifier"),
        (RELU, {"name": "net\n"}, dnn.InvalidArgument, "C identifier"),
        (RELU, {"target": "avx3"}, dnn.InvalidArgument, "unknown target"),
    ],
)
def test_bad_input_writes_nothing(tmp_path, descriptors, options, error, message):
    with pytest.raises(error, match=message):
        dnn.export(descriptors, tmp_path / "net", **options)
    assert not snapshot(tmp_path)


@pytest.mark.parametrize("theirs", ["net.h", "libnet.a", "manifest.json"])
def test_other_files_are_never_overwritten(tmp_path, theirs):
    (tmp_path / theirs).write_text("{}")
    with pytest.raises(dnn.InvalidArgument, match=theirs):
        dnn.export(RELU, tmp_path, "net")
    with pytest.raises(dnn.InvalidArgument, match="is not a folder"):
        check_destination(tmp_path / theirs / "below", None)
    assert snapshot(tmp_path) == {theirs: b"{}"}


def test_a_new_name_removes_only_the_old_exports_own_files(net):
    described, header = manifest_of(net), (net / "net.h").read_bytes()
    for path in ("../outside", "notes.txt"):
        (net / path).write_bytes(header)
        described["files"][path] = described["files"]["net.h"]
    (net / "manifest.json").write_text(json.dumps(described))
    (net / "net.h").write_text("edited")
    dnn.export(RELU, net, "new")
    assert set(snapshot(net)) == {"new.h", "libnew.so", "libnew.a", "manifest.json", "notes.txt", "net.h"}
    assert (net.parent / "outside").exists()


def test_a_failed_link_changes_nothing(net, monkeypatch):
    before = snapshot(net)
    monkeypatch.setenv("CC", "false")
    monkeypatch.setenv("AR", "false")
    for folder in (net, net / "new" / "deeper"):
        with pytest.raises(dnn.Error, match="linking failed"):
            dnn.export(ABS, folder)
    with pytest.raises(dnn.Error, match="linking failed"):
        require_linker(Target.of())
    assert snapshot(net) == before


def before_renaming(monkeypatch, name, action):
    replace = Path.replace

    def patched(source, destination):
        if source.name == name:
            action()
        return replace(source, destination)

    monkeypatch.setattr(Path, "replace", patched)


@pytest.mark.parametrize("name", ["net", "new"])
def test_a_failure_while_publishing_is_rolled_back(net, monkeypatch, name):
    def fail():
        raise OSError(errno.ENOSPC, "No space left on device")

    before = snapshot(net)
    before_renaming(monkeypatch, "manifest.json", fail)
    with pytest.raises(dnn.InvalidArgument, match="No space left"):
        dnn.export(ABS, net, name)
    assert snapshot(net) == before


def test_an_interrupt_while_publishing_waits(net, monkeypatch):
    before_renaming(monkeypatch, "libnet.a", lambda: os.kill(os.getpid(), signal.SIGINT))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            dnn.export(ABS, net)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert Library(net).kernels[0].desc == ABS and len(snapshot(net)) == 4


def test_no_linker(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setitem(sys.modules, "ziglang", None)
    with pytest.raises(dnn.Unsupported, match=r"C compiler.*tvmdnn\[zig\]"):
        dnn.export(RELU, tmp_path / "net")
    with pytest.raises(dnn.Unsupported, match="needs zig"):
        require_linker(Target.of(OTHER_MACHINE))
    monkeypatch.setenv("CC", "absent")
    with pytest.raises(dnn.InvalidArgument, match="CC names 'absent'"):
        require_linker(Target.of())
    assert not snapshot(tmp_path)


@pytest.mark.skipif(not HAS_ZIG, reason="needs the zig extra")
def test_zig_links_for_this_machine_and_another(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CC", raising=False)
    assert_right(dnn.export(RELU, tmp_path / "here"))
    with pytest.raises(dnn.Unsupported, match="cannot run"):
        Library(dnn.export(RELU, tmp_path / "there", target=OTHER_MACHINE))


@pytest.mark.parametrize(
    ("file", "damage"),
    [
        ("manifest.json", None),
        ("manifest.json", lambda content: content[:99]),
        ("manifest.json", lambda _: b"[]"),
        ("manifest.json", lambda content: content.replace(b'"version": 1', b'"version": 9')),
        ("manifest.json", lambda content: content.replace(b'"bytes": 32', b'"bytes": 4')),
        ("manifest.json", lambda content: content.replace(b'"name": "net"', b'"name": "../net"')),
        ("libnet.so", None),
        ("libnet.so", lambda content: content[:999]),
        ("libnet.a", lambda _: b""),
    ],
)
def test_a_damaged_export_is_named(net, file, damage):
    if damage:
        (net / file).write_bytes(damage((net / file).read_bytes()))
    else:
        (net / file).unlink()
    with pytest.raises(dnn.InvalidArgument, match=file):
        Library(net)
