"""Tuning one problem: its default, its trials, and the comparison that names a winner."""

import logging
import math
import statistics
import sys
import time
from collections.abc import Callable

from tvmdnn.errors import Error
from tvmdnn.schedules.template import Template
from tvmdnn.schedules.versions import Knobs
from tvmdnn.tuning import records
from tvmdnn.tuning.logfile import Record
from tvmdnn.tuning.measurement import TURN_SECONDS
from tvmdnn.tuning.result import Result
from tvmdnn.tuning.search import Search
from tvmdnn.tuning.worker import TrialFailed, Worker

TRIAL_ROUNDS, FINAL_ROUNDS = 3, 9
#: The candidates that meet the default and the earlier winner in the final comparison.
FINALISTS = 3
#: A winner must be this much faster than what it replaces.
MARGIN = 1.02
#: A trial hangs if it takes this long, plus a multiple of what the default's took.
HANG_SECONDS, HANG_FACTOR = 3.0, 5
#: The time that must be left for importing XGBoost.
IMPORT_SECONDS = 3.0
#: Earlier trials that a search starts from, and winners on other machines that it tries.
MAX_RESUMED, MAX_BORROWED = 500, 3

log = logging.getLogger("tvmdnn")


class Task:
    def __init__(self, result: Result, template: Template, worker: Worker) -> None:
        self.result, self._desc, self._worker, self._target = result, result.desc, worker, worker.target
        history = records.history(self._desc)
        self.search = Search(template, seed=len(history))
        self._resume(history)
        chosen = records.lookup(self._desc, self._target).knobs
        #: What `compile` uses now.
        self._incumbent = (chosen and template.accept(chosen)) or self.search.default
        #: The knobs that the worker has built, and how long its trials took.
        self._built: list[Knobs] = []
        self._durations: list[float] = []
        #: The default's time, as first measured.
        self.call_seconds = 0.0

    def measure_default(self) -> None:
        try:
            (seconds,) = self._trial([], math.inf)
        except TrialFailed as failure:
            raise Error(f"the default kernel: {failure}") from None
        self.call_seconds = self.result.default_seconds = self.result.best_seconds = seconds
        self.result.knobs = self.search.default
        self._store(self.search.default, seconds, seconds, confirmed=False)

    def improve(self, until: float, report: Callable[[], None]) -> None:
        """Search, and confirm a winner by `until`, calling `report` after each trial."""
        if self._incumbent != self.search.default and not self._try(self._incumbent):
            # Withdraw it at once: the final comparison may not be reached.
            self._incumbent = self.search.default
            self._name_winner(self.search.default, self.call_seconds, self.call_seconds)
        while time.monotonic() + self._trial_seconds() + self._final_seconds() < until:
            learn = "xgboost" in sys.modules or time.monotonic() + IMPORT_SECONDS < self._worker.deadline
            if (knobs := self.search.propose(learn)) is None:
                break
            self._try(knobs)
            report()
        self._confirm()

    def _resume(self, history: list[Record]) -> None:
        borrowed = 0
        for record in history[:MAX_RESUMED]:
            knobs = self.search.template.accept(records.knobs_for(record, self._target.threads))
            if knobs is None or self.search.knows(knobs):
                continue
            if records.measured_on(record, self._target):
                self.search.observe(knobs, record.seconds / record.default_seconds)
            elif record.confirmed and borrowed < MAX_BORROWED:
                self.search.suggest(knobs)
                borrowed += 1

    def _trial(self, candidates: list[Knobs], timeout: float) -> list[float]:
        self._worker.start()
        start = time.monotonic()
        try:
            times = self._worker.measure(self._desc, candidates, TRIAL_ROUNDS, timeout)
        except TrialFailed:
            self.result.trials += 1
            self._built.clear()  # They may have gone with the process.
            raise
        self.result.trials += 1
        self._durations.append(time.monotonic() - start)
        self._built += candidates
        return times

    def _try(self, knobs: Knobs) -> bool:
        """Measure and record a candidate. Gives whether it worked."""
        try:
            default_seconds, seconds = self._trial([knobs], self._timeout())
        except TrialFailed as failure:
            self._reject(f"the candidate {knobs} {failure}")
            self.search.observe(knobs, math.inf)
            return False
        self.search.observe(knobs, seconds / default_seconds)
        self._store(knobs, seconds, default_seconds, confirmed=False)
        return True

    def _rivals(self) -> list[Knobs]:
        """Those that meet the default in the final comparison."""
        fastest = [own for own in self.search.faster_than_default() if own != self._incumbent][:FINALISTS]
        return [own for own in (self._incumbent, *fastest) if own != self.search.default]

    def _confirm(self) -> None:
        default, rivals = self.search.default, self._rivals()
        if not rivals and self.result.trials == 1 and self.search.propose(learn=False) is not None:
            return  # Nothing was compared, so the problem stays untuned and goes first in the next session.
        try:
            timeout = (len(rivals) + 1) * self._timeout()
            times = self._worker.measure(self._desc, rivals, FINAL_ROUNDS, timeout)
        except TrialFailed as failure:
            self._reject(f"one of the finalists {rivals} {failure}")
            return
        entrants = [default, *rivals]
        place = winner(times, entrants.index(self._incumbent))
        self._name_winner(entrants[place], times[place], times[0])

    def _name_winner(self, knobs: Knobs, seconds: float, default_seconds: float) -> None:
        self._store(knobs, seconds, default_seconds, confirmed=True)
        self.result.knobs = knobs
        self.result.best_seconds, self.result.default_seconds = seconds, default_seconds

    def _trial_seconds(self) -> float:
        """A typical trial's duration. The default's also computed the reference, so later ones say more."""
        return statistics.median(self._durations[1:] or self._durations)

    def _final_seconds(self) -> float:
        """A generous estimate of the final comparison's duration."""
        call, rivals = self.call_seconds, self._rivals()
        entrants = min(len(rivals) + 2, FINALISTS + 2)
        unbuilt = sum(own not in self._built for own in rivals)
        return (unbuilt + 1) * self._trial_seconds() + entrants * FINAL_ROUNDS * (
            1.2 * TURN_SECONDS + 3 * call
        )

    def _timeout(self) -> float:
        return HANG_SECONDS + HANG_FACTOR * self._durations[0]

    def _reject(self, reason: str) -> None:
        self.result.rejected.append(reason)
        log.warning("%s: %s; not recorded", self._desc, reason)

    def _store(self, knobs: Knobs, seconds: float, default_seconds: float, confirmed: bool) -> None:
        try:
            records.store(
                self._desc,
                self._target,
                self.search.template.version,
                knobs,
                seconds=seconds,
                default_seconds=default_seconds,
                confirmed=confirmed,
            )
        except OSError as error:
            raise Error(f"cannot write {records.user_file(self._desc)}: {error.strerror or error}") from None


def winner(times: list[float], incumbent: int) -> int:
    """The place of the one to use. The default, at 0, and the incumbent yield only to a clear gain."""
    holder = incumbent if times[incumbent] <= times[0] else 0
    fastest = times.index(min(times))
    return fastest if times[fastest] * MARGIN < times[holder] else holder
