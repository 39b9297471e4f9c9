"""`tvmdnn check`."""

import attrs

from tvmdnn import compiler
from tvmdnn.bench import checking, onednn
from tvmdnn.cli.inputs import Item, select
from tvmdnn.cli.options import Options
from tvmdnn.cli.report import Outcome, Report, attempt
from tvmdnn.errors import InvalidArgument
from tvmdnn.runtime.kernel import build


def checked(item: Item, options: Options, untuned: bool = False) -> checking.Checked:
    desc, target = item.supported(), options.target
    checking.require_room_to_check(desc)
    kernel = item.exported or (
        build(desc, target) if untuned else compiler.compile(desc, target.isa.name, target.threads)
    )
    return checking.check(desc, kernel, options.seed)


def run(options: Options, vs_onednn: bool) -> None:
    report, threads = Report(options), options.target.threads

    def against_reference(item: Item) -> Outcome:
        return Outcome.of(checked(item, options).fault, {})

    def against_both(item: Item) -> Outcome:
        error = item.problem.error
        if isinstance(error, InvalidArgument) and onednn.accepts(error.rejected):
            return Outcome("failed", f"oneDNN accepts this problem, which tvmdnn calls invalid: {error}")
        own = checked(item, options)
        compared, fault = onednn.disagreement(
            item.supported(), own.inputs, own.outputs, own.expected, threads
        )
        details = "" if compared else "oneDNN has no implementation to compare with"
        return Outcome.of(own.fault or fault, {"compared": compared}, details)

    for item in select(options, exports=True):
        outcome = attempt(item, against_both if vs_onednn else against_reference)
        if vs_onednn:
            outcome = attrs.evolve(outcome, fields={"compared": False, **outcome.fields})
        report.add(item, outcome)
    report.finish()
