"""A session's progress on standard error: a line for each finished problem and, on a terminal, a live bar."""

import time
from types import TracebackType

from rich.console import Console, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Column, Table
from rich.text import Text

from tvmdnn.descriptors import Primitive
from tvmdnn.tuning.result import Result


class Progress:
    def __init__(self, results: list[Result], seconds: float, shown: bool) -> None:
        self._results, self._seconds, self._start, self._finished = results, seconds, time.monotonic(), 0
        self._console = Console(stderr=True, quiet=not shown)
        # It is redrawn between trials only: a thread that refreshed it would disturb the timings.
        self._live = Live(console=self._console, auto_refresh=False, transient=True, redirect_stdout=False)
        self._is_live = shown and self._console.is_terminal

    def __enter__(self) -> Progress:
        if self._is_live:
            self._live.start()
        self._say(f"tuning {_count(len(self._results), 'problem')} for up to {self._seconds:g} s")
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        self._live.stop()
        if error is None and (left := len(self._results) - self._finished):
            self._say(f"the time ended before {_count(left, 'problem')}; another session continues from here")

    def working(self, result: Result) -> None:
        if self._is_live:
            self._live.update(self._bar(result), refresh=True)

    def finished(self, result: Result) -> None:
        self._finished += 1
        self._say(f"[{self._finished}/{len(self._results)}] {_label(result.desc)}: {_outcome(result)}")

    def _say(self, line: str) -> None:
        self._console.print(Text(line), soft_wrap=True)

    def _bar(self, result: Result) -> RenderableType:
        spent = time.monotonic() - self._start
        row = Table.grid(Column(), Column(no_wrap=True), Column(no_wrap=True, ratio=1), padding=(0, 2))
        row.expand = True
        row.add_row(
            ProgressBar(self._seconds, spent, width=20),
            Text(f"{max(self._seconds - spent, 0):.0f} s left, {_count(result.trials, 'trial')}"),
            Text(_label(result.desc)),
        )
        return row


def _label(desc: Primitive) -> str:
    """Names come from users' files, so control characters are spelled out."""
    return "".join(own if own.isprintable() else repr(own)[1:-1] for own in desc.name or str(desc))


def _outcome(result: Result) -> str:
    if result.error or not (result.default_seconds and result.best_seconds):
        return "not tuned" if result.error else "nothing to compute"
    return (
        f"{_duration(result.default_seconds)} -> {_duration(result.best_seconds)} "
        f"({result.default_seconds / result.best_seconds:.2f}x, {_count(result.trials, 'trial')})"
    )


def _duration(seconds: float) -> str:
    return f"{seconds * 1e6:.1f} us" if seconds < 1e-3 else f"{seconds * 1e3:.2f} ms"


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
