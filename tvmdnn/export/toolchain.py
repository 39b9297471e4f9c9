"""Finding a C compiler, and linking the libraries with it."""

import importlib.util
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import attrs

from tvmdnn.errors import Error, InvalidArgument, Unsupported
from tvmdnn.export.manifest import Files
from tvmdnn.runtime.target import Target

#: The oldest glibc that loads what zig links.
GLIBC = "2.17"
_INSTALL_ZIG = "pip install 'tvmdnn[zig]'"
#: A compiler's own default may be newer, and the code that checks the CPU must run on all of them.
_BASELINE = {"x86_64": ["-march=x86-64"]}
_PROBE = "#include <pthread.h>\nint probe_thread(void) { return pthread_self() != 0; }\n"


@attrs.frozen
class Toolchain:
    cc: list[str]
    ar: list[str]

    def link(self, folder: Path, name: str, source: str, objects: Sequence[bytes]) -> None:
        """Build both libraries in `folder`. Every path is relative, so none ends up inside them."""
        files, parts = Files.of(name), [f"part{number}.o" for number in range(len(objects))]
        for part, code in zip(parts, objects, strict=True):
            (folder / part).write_bytes(code)
        (folder / "glue.c").write_text(source)
        (folder / "parts.txt").write_text("\n".join(["glue.o", *parts]))
        # No public name has a second underscore after the prefix.
        (folder / "visible.map").write_text(f"{{ global: {name}_[A-Za-z0-9]*; local: *; }};\n")
        _run(folder, self.cc, "-std=gnu99", "-O2", "-g0", "-fPIC", "-pthread", "-c", "glue.c", "-o", "glue.o")
        _run(folder, self.cc, "-r", "-nostdlib", "-Wl,-S", "@parts.txt", "-o", "kernels.o")
        _run(folder, self.ar, "rcsD", files.static, "kernels.o")
        options = f"-Wl,--version-script=visible.map,-soname,{files.shared},-z,noexecstack,-z,defs"
        _run(folder, self.cc, "-shared", "-s", options, "kernels.o", "-o", files.shared, "-pthread", "-lm")


def find_toolchain(target: Target) -> Toolchain:
    """The system's, for this machine's own code, or else zig."""
    machine = target.isa.machine
    is_native = machine == platform.machine()
    if is_native and (cc := _program("CC", "cc")) and (ar := _program("AR", "ar")):
        return Toolchain([*cc, *_BASELINE.get(machine, [])], ar)
    if importlib.util.find_spec("ziglang"):
        zig = [sys.executable, "-m", "ziglang"]
        return Toolchain([*zig, "cc", "-target", f"{machine}-linux-gnu.{GLIBC}"], [*zig, "ar"])
    if is_native:
        raise Unsupported(
            f"an export needs a linker: install a C compiler (cc and ar), or run {_INSTALL_ZIG}"
        )
    raise Unsupported(f"linking {target.isa.name} code on {platform.machine()} needs zig: run {_INSTALL_ZIG}")


def require_linker(target: Target) -> None:
    """Raise, saying what to install, unless a library for `target` can be linked here."""
    toolchain = find_toolchain(target)
    with tempfile.TemporaryDirectory() as folder:
        toolchain.link(Path(folder), "probe", _PROBE, [])


def _program(variable: str, default: str) -> list[str] | None:
    """The command that the environment variable names, which must exist, or else the default if it does."""
    stated = os.environ.get(variable, "").strip()
    try:
        program, *options = shlex.split(stated or default)
    except ValueError as error:
        raise InvalidArgument(f"cannot read {variable}={stated!r}: {error}") from None
    if found := shutil.which(program):
        return [str(Path(found).absolute()), *options]
    if stated:
        raise InvalidArgument(
            f"{variable} names {program!r}, which is not a program; "
            f"correct it, or unset it to use {default} or zig ({_INSTALL_ZIG})"
        )
    return None


def _run(folder: Path, program: Sequence[str], *arguments: str) -> None:
    command = [*program, *arguments]
    try:
        done = subprocess.run(
            command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
        )
    except OSError as error:
        raise Error(f"cannot run {program[0]}: {error.strerror}") from None
    if done.returncode:
        said = "\n".join(done.stderr.strip().splitlines()[-20:])
        raise Error(f"linking failed: {shlex.join(command)} exited with {done.returncode}\n{said}".strip())
