"""Each problem's outcome, as a line for people or of JSON, and the exit code that they add up to."""

import json
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, Literal

import attrs
import typer

from tvmdnn.cli.command import FAILED
from tvmdnn.cli.inputs import Item
from tvmdnn.cli.options import Options
from tvmdnn.errors import Error, InvalidArgument, Unsupported

Status = Literal["ok", "failed", "unsupported", "invalid"]
_COLOURS: dict[Status, str] = {"ok": "green", "failed": "red", "unsupported": "yellow", "invalid": "yellow"}
SET_HINT = "give the model's value, as in --set eps=1e-5"
_LABEL_WIDTH = max(map(len, _COLOURS)) + 1


@attrs.frozen
class Outcome:
    status: Status = "ok"
    reason: str | None = None
    #: What the command adds to the line of JSON.
    fields: Mapping[str, Any] = attrs.Factory(dict)
    #: The same, for people.
    details: str = ""

    @staticmethod
    def of(fault: str | None, fields: Mapping[str, Any], details: str = "") -> Outcome:
        return Outcome("failed" if fault else "ok", fault, fields, details)


def attempt(item: Item, work: Callable[[Item], Outcome]) -> Outcome:
    """Whatever goes wrong with one problem, the others still get their turn."""
    try:
        return work(item)
    except Unsupported as error:
        return Outcome("unsupported", str(error))
    except Error as error:
        return Outcome("invalid" if error is item.problem.error else "failed", str(error))
    except Exception as error:
        return Outcome("failed", f"{type(error).__name__}: {error}")


def supportable(item: Item) -> Outcome:
    """Ok if the problem has a kernel. Nothing is compiled."""

    def work(own: Item) -> Outcome:
        own.supported()
        return Outcome()

    return attempt(item, work)


def readable(seconds: float) -> str:
    unit, size = next((own for own in (("s", 1), ("ms", 1e-3)) if seconds >= own[1]), ("us", 1e-6))
    return f"{seconds / size:.4g} {unit}"


class Report:
    def __init__(self, options: Options) -> None:
        self._options = options
        self._counts: Counter[Status] = Counter()
        self._first_invalid = ""
        self._assumptions: Counter[str] = Counter()

    def add(self, item: Item, outcome: Outcome) -> None:
        problem, desc = item.problem, item.problem.descriptor
        self._counts[outcome.status] += 1
        if outcome.status == "invalid":
            self._first_invalid = self._first_invalid or f"{problem.where}: {outcome.reason}"
        if problem.assumed:
            self._assumptions[problem.assumptions] += 1
        if self._options.json:
            line = {"problem": problem.text, "key": desc.key if desc else None, "status": outcome.status}
            reason = {"reason": outcome.reason} if outcome.reason else {}
            named = {"name": desc.name if desc else "", "where": problem.where}
            assumed = {"assumed": problem.assumed} if problem.assumed else {}
            typer.echo(json.dumps({**line, **reason, **named, **assumed, **outcome.fields}))
        elif outcome.status != "invalid":
            label = typer.style(outcome.status.ljust(_LABEL_WIDTH), _COLOURS[outcome.status])
            notes = [f"{problem.where}: {outcome.reason}"] if outcome.reason else []
            lines = [label + problem.text, *notes, *outcome.details.splitlines()]
            typer.echo(("\n" + " " * _LABEL_WIDTH).join(lines))

    def note(self, text: str) -> None:
        """Words for people, kept off standard output while that is JSON."""
        typer.echo(text, err=self._options.json)

    def finish(self) -> None:
        """Print the counts. Raises unless the exit code is 0."""
        counts = self._counts
        if not counts:
            filtered = (
                " that --only and --skip let through" if self._options.only or self._options.skip else ""
            )
            raise InvalidArgument(f"the input holds no problem{filtered}")
        if counts["invalid"] == counts.total():
            raise InvalidArgument(f"the input holds no valid problem; {self._first_invalid}")
        for values, count in self._assumptions.items():
            self.note(f"Assumed {values}, benchdnn's test constant, for {count} problem(s); {SET_HINT}.")
        summary = ", ".join(f"{counts[status]} {status}" for status in _COLOURS if counts[status])
        self.note(summary + (f" (the first at {self._first_invalid})" if counts["invalid"] else ""))
        if counts["failed"] or counts["unsupported"]:
            raise typer.Exit(FAILED)
