"""Run a command in this checkout's virtual environment, which is made and filled first if need be.

Usage: python3 .ci/with-venv.py COMMAND [ARGUMENT...]

It starts under whatever `python3` is, so it keeps to what Python 3.9 can run.
"""

import importlib.util
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PYTHON = VENV / "bin" / "python"
#: Holds what the environment was installed from, once the installation has finished.
STAMP = VENV / "installed-from.txt"


def install() -> None:
    requirement = f"{ROOT}[{'test' if shutil.which('cc') else 'test,zig'}]"
    wanted = f"{sysconfig.get_python_version()}\n{requirement}\n{(ROOT / 'pyproject.toml').read_text()}"
    if PYTHON.exists() and STAMP.exists() and STAMP.read_text() == wanted:
        return
    # Debian's Python may lack ensurepip. The outer pip can then fill the environment.
    own_pip = importlib.util.find_spec("ensurepip") is not None
    # An environment of another version would keep its interpreter.
    is_stale = PYTHON.exists() and not probe(PYTHON, sysconfig.get_python_version())
    venv.create(VENV, clear=is_stale, with_pip=own_pip, symlinks=True)
    pip = [PYTHON, "-m", "pip"] if own_pip else [sys.executable, "-m", "pip", "--python", PYTHON]
    print(f"Installing tvmdnn into {VENV}", file=sys.stderr)
    if subprocess.run([*pip, "install", "--quiet", "--editable", requirement], stdout=sys.stderr).returncode:
        sys.exit("The installation failed.")
    STAMP.write_text(wanted)


def candidates(version: str) -> list[Path]:
    """Every `pythonX.Y` on the PATH, and in pyenv, whose shim works only for a selected version."""
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    folders = [*map(Path, os.get_exec_path()), *sorted(pyenv.glob(f"versions/{version}*/bin"))]
    return [folder / f"python{version}" for folder in folders]


def probe(python: Path, version: str) -> str:
    """The interpreter behind this program, if it runs and has that version, or else nothing."""
    script = "import sys, sysconfig; print(sysconfig.get_python_version(), sys.executable)"
    try:
        said = subprocess.run(
            [python, "-c", script], stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
    except OSError:
        return ""
    found, _, executable = said.stdout.strip().partition(" ")
    return executable if found == version else ""


def switch_python() -> None:
    """Start again under the Python of .python-version, the newest for which every dependency has a wheel."""
    wanted = (ROOT / ".python-version").read_text().strip()
    if sysconfig.get_python_version() == wanted:
        return
    for python in candidates(wanted):
        # It has stated its version as the test above reads it, so it will not switch again.
        if executable := probe(python, wanted):
            os.execv(executable, [executable, *sys.argv])
    sys.exit(f"tvmdnn needs Python {wanted}, and there is no working python{wanted} on the PATH or in pyenv.")


def main() -> None:
    command = sys.argv[1:]
    if not command:
        sys.exit(__doc__)
    switch_python()
    install()
    os.environ["VIRTUAL_ENV"] = str(VENV)
    os.environ["PATH"] = os.pathsep.join([str(PYTHON.parent), *os.get_exec_path()])
    try:
        os.execvp(command[0], command)
    except OSError as error:
        sys.exit(f"Cannot run {command[0]}: {error.strerror}")


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
