"""`tvmdnn show`."""

import json
from typing import Any

from tvmdnn.cli.inputs import Item, select
from tvmdnn.cli.options import Options
from tvmdnn.cli.report import Outcome, Report, attempt
from tvmdnn.codegen.plan import Plan
from tvmdnn.compiler import with_best_knobs
from tvmdnn.descriptors import MemoryDesc


def run(options: Options, tir: bool, asm: bool) -> None:
    report, target = Report(options), options.target

    def describe(item: Item) -> Outcome:
        desc = item.supported()
        plan = Plan(desc, target.isa, target.threads)
        knobs, choice = with_best_knobs(desc, target, plan.settle)
        arguments = plan.arguments(knobs)
        code = ({"tir": plan.tir(knobs)} if tir else {}) | ({"asm": plan.assembly(knobs)} if asm else {})
        fields = {
            "descriptor": json.loads(desc.serialize()),
            "target": target.isa.name,
            "threads": target.threads,
            "args": [_argument(name, own) for name, own in arguments.items()],
            "knobs": knobs,
            "origin": choice.origin,
        }
        facts = {
            "key": desc.key,
            "target": f"{target.isa.name}, {target.threads} thread(s)",
            **{name: repr(own) for name, own in arguments.items()},
            "knobs": " ".join(f"{name}={value}" for name, value in knobs.items()) or "none",
            "origin": choice.origin,
        }
        width = max(map(len, facts))
        lines = [f"{name:<{width}}  {value}" for name, value in facts.items()]
        return Outcome(fields=fields | code, details="\n".join([*lines, *code.values()]))

    for item in select(options):
        report.add(item, attempt(item, describe))
    report.finish()


def _argument(name: str, desc: MemoryDesc) -> dict[str, Any]:
    layout = {"layout": desc.tag, "strides": desc.strides, "bytes": desc.nbytes}
    return {"name": name, "dims": desc.dims, "dtype": desc.dtype, **layout}
