"""`tvmdnn export`."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

from tvmdnn.cli.inputs import Item, select
from tvmdnn.cli.options import Options
from tvmdnn.cli.report import SET_HINT, Outcome, Report, supportable
from tvmdnn.descriptors import Primitive
from tvmdnn.errors import Error, InvalidArgument
from tvmdnn.export import export
from tvmdnn.export.destination import check_destination
from tvmdnn.export.toolchain import require_linker
from tvmdnn.runtime.target import Target

log = logging.getLogger("tvmdnn")


def run(options: Options, directory: Path, name: str | None, seconds: float | None) -> None:
    report, target = Report(options), options.target
    items, is_whole = [], True
    for item in select(options):
        outcome = supportable(item)
        if outcome.status == "ok":
            items.append(item)
        else:
            report.add(item, outcome)
            is_whole = is_whole and not item.is_valid
    descriptors = [item.supported() for item in items]
    tuned: Mapping[Primitive, Outcome] = {}
    written = False
    try:
        if items and is_whole:
            _require_stated(items)
            require_linker(target)
            check_destination(directory, name)
            tuned = _tune(descriptors, seconds, target) if seconds else {}
            export(descriptors, directory, name, target=target.isa.name, threads=target.threads)
            written = True
    except Exception as error:
        failure = error if isinstance(error, Error) else Error(f"{type(error).__name__}: {error}")
        if options.json:
            for item in items:
                report.add(item, Outcome("failed", str(failure), {"exported": False}))
        raise failure from None
    for item in items:
        outcome = tuned.get(item.supported(), Outcome())
        if written or options.json:
            report.add(item, Outcome(fields={**outcome.fields, "exported": written}, details=outcome.details))
    if written:
        report.note(f"Wrote {len(items)} kernel(s) for {target.isa.name} to {directory}")
    elif not is_whole:
        report.note("Nothing was written. To export the rest, leave those problems out with --skip.")
    report.finish()


def _require_stated(items: Sequence[Item]) -> None:
    """A guess would be compiled into the library, where it gives plausible wrong results."""
    for problem in (item.problem for item in items if item.problem.assumed):
        names = ", ".join(problem.assumed)
        raise InvalidArgument(
            f"{problem.where}: {names} is not stated, and export does not guess; {SET_HINT}"
        )


def _tune(descriptors: Sequence[Primitive], seconds: float, target: Target) -> dict[Primitive, Outcome]:
    if not target.runs_here:
        log.warning("this CPU cannot run %s code, so --tune uses records or defaults", target.isa.name)
        return {}
    from tvmdnn.cli.tune import session

    outcomes = session(descriptors, seconds, target)
    for desc, outcome in outcomes.items():
        if outcome.reason:
            log.warning("could not tune %s: %s", desc, outcome.reason)
    return outcomes
