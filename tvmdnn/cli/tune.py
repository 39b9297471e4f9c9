"""`tvmdnn tune`."""

from collections.abc import Sequence

from tvmdnn.cli.inputs import Item, select
from tvmdnn.cli.options import Options
from tvmdnn.cli.report import Outcome, Report, attempt, readable
from tvmdnn.descriptors import Primitive
from tvmdnn.runtime.target import Target
from tvmdnn.tuning.session import Result, tune


def run(options: Options, seconds: float) -> None:
    report, target = Report(options), options.target

    def tunable(item: Item) -> Outcome:
        item.supported()
        target.require_runs_here()
        return Outcome()

    items = []
    for item in select(options):
        outcome = attempt(item, tunable)
        if outcome.status == "ok":
            items.append(item)
        else:
            report.add(item, outcome)
    results = session([item.supported() for item in items], seconds, target) if items else {}
    for item in items:
        report.add(item, results[item.supported()])
    report.finish()


def session(descriptors: Sequence[Primitive], seconds: float, target: Target) -> dict[Primitive, Outcome]:
    results = tune(descriptors, seconds, target=target.isa.name, threads=target.threads)
    return {result.desc: _outcome(result) for result in results}


def _outcome(result: Result) -> Outcome:
    fields = {name: getattr(result, name) for name in ("trials", "default_seconds", "best_seconds", "knobs")}
    details = f"{result.trials} trial(s)"
    if result.default_seconds and result.best_seconds:
        details += f"; {readable(result.default_seconds)} by default, {readable(result.best_seconds)} at best"
        details += f"; speed-up {result.default_seconds / result.best_seconds:.2f}"
    return Outcome.of(str(result.error) if result.error else None, fields, details)
