"""The commands and their own options. Each imports its work when it runs, which keeps `--help` quick."""

import enum
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from tvmdnn.cli.command import Command
from tvmdnn.cli.options import Options, duration, with_options

app = typer.Typer(
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


class Peer(enum.StrEnum):
    ONEDNN = "onednn"


Peers = Annotated[
    list[Peer] | None, Option("--vs", metavar="onednn", help="Compare with the library at TVMDNN_ONEDNN.")
]


def _command(function: Callable[..., None]) -> Callable[..., None]:
    return app.command(cls=Command)(with_options(function))


def _load(peers: list[Peer] | None) -> bool:
    """Whether to compare with oneDNN, which has to be loaded before anything imports NumPy."""
    if peers:
        from tvmdnn.bench.onednn_library import library

        library()
    return bool(peers)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"tvmdnn {version('tvmdnn')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit.")
    ] = False,
) -> None:
    """A compiler for oneDNN's primitives, on Apache TVM.

    \b
    tvmdnn export network:small_cnn --tune 20 -o out
    tvmdnn check '--conv --attr-post-ops=relu mb1ic64ih56oc64kh3ph1'
    """


@_command
def export(
    options: Options,
    output: Annotated[Path, Option("-o", "--output", metavar="DIR", help="The folder to write to.")],
    name: Annotated[
        str | None, Option("--name", metavar="NAME", help="Names the files and C symbols.")
    ] = None,
    seconds: Annotated[
        float | None, Option("--tune", metavar="SECONDS", callback=duration, help="Tune for this long first.")
    ] = None,
) -> None:
    """Compile problems into a C library."""
    from tvmdnn.cli.export import run

    run(options, output, name, seconds)


@_command
def tune(
    options: Options,
    seconds: Annotated[
        float, Option("--seconds", metavar="S", callback=duration, help="The budget for the whole session.")
    ] = 60,
) -> None:
    """Search for faster kernels, and record the best."""
    from tvmdnn.cli.tune import run

    run(options, seconds)


@_command
def check(options: Options, peers: Peers = None) -> None:
    """Hold each kernel's results against the reference.

    An INPUT may also be an exported folder.
    """
    vs_onednn = _load(peers)
    from tvmdnn.cli.check import run

    run(options, vs_onednn)


@_command
def bench(
    options: Options,
    peers: Peers = None,
    seconds: Annotated[
        float, Option("--seconds", metavar="S", callback=duration, help="How long to time each kernel.")
    ] = 0.5,
    untuned: Annotated[bool, Option("--untuned", help="Ignore the tuning records.")] = False,
    overheads: Annotated[bool, Option("--overheads", help="Time compiling, calling and starting.")] = False,
) -> None:
    """Time each kernel; with no INPUT, those of the suite.

    An INPUT may also be an exported folder.
    """
    vs_onednn = _load(peers)
    from tvmdnn.cli.bench import run, run_overheads

    if overheads:
        run_overheads(options, vs_onednn)
    else:
        run(options, vs_onednn, seconds, untuned)


@_command
def show(
    options: Options,
    tir: Annotated[bool, Option("--tir", help="Print the scheduled TIR too.")] = False,
    asm: Annotated[bool, Option("--asm", help="Print the assembly too.")] = False,
) -> None:
    """Print each problem's key, layouts and knobs."""
    from tvmdnn.cli.show import run

    run(options, tir, asm)
