"""What an installation holds."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
#: Each source folder, and where it is installed.
FOLDERS = {"tvmdnn": "tvmdnn", "schedules": "tvmdnn/schedules", "tuning_logs": "tvmdnn/tuning_logs"}


def python(code, **options):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr


@pytest.mark.skipif(not (shutil.which("git") and (ROOT / ".git").exists()), reason="this is no git checkout")
def test_the_wheel_holds_every_source_and_data_file(tmp_path):
    listing = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True)
    tracked = [Path(name) for name in listing.split("\0") if name and (ROOT / name).exists()]
    for path in tracked:
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / path, tmp_path / path, follow_symlinks=False)
    python("from setuptools import build_meta; build_meta.build_wheel('dist')", cwd=tmp_path)
    (wheel,) = (tmp_path / "dist").glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    files = [path for path in tracked if path.parts[0] in FOLDERS and (ROOT / path).is_file()]
    assert packed == {"/".join([FOLDERS[path.parts[0]], *path.parts[1:]]) for path in files}
    assert "tvmdnn/bench/suite/matmul.txt" in packed


def test_the_pinned_ffi_suits_tvm():
    """With a later release, this crashes the interpreter."""
    python("import tvm; assert tvm.ir.save_json(tvm.tirx.Var('x', 'int32') + 1)")
