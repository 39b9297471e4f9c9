"""`tvmdnn bench`."""

import dataclasses
import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import geometric_mean
from typing import Any

import typer

from tvmdnn.bench import onednn, overheads, shipped, timing
from tvmdnn.cli.check import checked
from tvmdnn.cli.inputs import Item, is_folder, select
from tvmdnn.cli.options import Options
from tvmdnn.cli.report import Outcome, Report, attempt, readable
from tvmdnn.errors import InvalidArgument
from tvmdnn.runtime.target import host_model

Figures = Mapping[str, Any]


def run(options: Options, vs_onednn: bool, seconds: float, untuned: bool) -> None:
    if untuned and any(map(is_folder, options.inputs or ())):
        raise InvalidArgument("--untuned cannot change an exported library")
    options = dataclasses.replace(options, inputs=options.inputs or list(shipped.files("suite")))
    report, target = Report(options), options.target

    def measure(item: Item) -> Outcome:
        own, desc = checked(item, options, untuned), item.supported()
        if own.fault:
            return Outcome("failed", own.fault)
        threads = item.threads or target.threads
        peer = onednn.prepare(desc, own.inputs, threads) if vs_onednn else None
        ours, *theirs = timing.medians([own.run, peer.run] if peer else [own.run], seconds)
        operations = timing.operations(desc)
        figures: dict[str, Any] = {"seconds": ours, "gflops": operations / ours / 1e9 if operations else None}
        if vs_onednn:
            figures["compared"] = peer is not None
        if peer:
            figures |= {
                "onednn_seconds": theirs[0],
                "onednn_implementation": peer.implementation,
                "speedup": theirs[0] / ours,
                "in_mean": not (peer.implementation.startswith("ref") or peer.substituted),
            }
        return Outcome(
            fields={"family": _family(item), "threads": threads, **figures}, details=_words(figures)
        )

    families: dict[str, list[Figures]] = defaultdict(list)
    for item in select(options, exports=True):
        outcome = attempt(item, measure)
        report.add(item, outcome)
        if outcome.status == "ok":
            families[_family(item)].append(outcome.fields)
    if families:
        report.note(f"\n{host_model()}" + (f", against oneDNN {onednn.version()}" if vs_onednn else ""))
        report.note("\n".join(_means(families)))
    report.finish()


def _family(item: Item) -> str:
    """The INPUT, except that all quoted lines make one family."""
    return item.problem.where if item.problem.where == "command line" else item.source.strip()


def _words(figures: Figures) -> str:
    text = readable(figures["seconds"]) + (f", {figures['gflops']:.1f} GFLOP/s" if figures["gflops"] else "")
    if "speedup" in figures:
        text += f"; oneDNN {readable(figures['onednn_seconds'])} ({figures['onednn_implementation']})"
        text += f"; speed-up {figures['speedup']:.2f}" + (
            "" if figures["in_mean"] else ", left out of the mean"
        )
    elif "compared" in figures:
        text += "; oneDNN has no implementation"
    return text


def _means(families: Mapping[str, Sequence[Figures]]) -> Iterator[str]:
    """A geometric mean for each family, and the geometric mean of those."""
    times = {name: [own["seconds"] for own in lines] for name, lines in families.items()}
    speedups = {
        name: [own["speedup"] for own in lines if own.get("in_mean")] for name, lines in families.items()
    }
    rows = [(name, times[name], speedups[name], "problem(s)") for name in families]
    overall = [[geometric_mean(own) for own in column.values() if own] for column in (times, speedups)]
    width = max(map(len, [*families, "overall"]))
    yield "Geometric means:"
    for name, own_times, own_speedups, unit in [*rows, ("overall", overall[0], overall[1], "input(s)")]:
        line = f"  {name:<{width}}  {readable(geometric_mean(own_times)):>9} over {len(own_times)} {unit}"
        if own_speedups:
            line += f"; speed-up {geometric_mean(own_speedups):.2f} over {len(own_speedups)}"
        yield line


def run_overheads(options: Options, vs_onednn: bool) -> None:
    if options.inputs or vs_onednn:
        raise InvalidArgument("--overheads times its own problems, so it takes no INPUT and no --vs")
    target = options.target
    target.require_runs_here()
    figures = overheads.measure(target.isa.name, target.threads)
    width = max(map(len, figures))
    for name, seconds in figures.items():
        as_json = json.dumps({"measure": name, "seconds": seconds})
        typer.echo(as_json if options.json else f"{name:<{width}}  {readable(seconds):>9}")
