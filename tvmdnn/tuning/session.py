"""`tune`: one budget of wall-clock time, shared among problems."""

import collections
import contextlib
import functools
import logging
import math
import numbers
import time
from collections.abc import Iterable, Iterator

from tvmdnn.codegen.plan import Plan
from tvmdnn.descriptors import Primitive
from tvmdnn.descriptors.support import require_support
from tvmdnn.errors import Error, InvalidArgument
from tvmdnn.runtime.target import Target
from tvmdnn.tuning import records
from tvmdnn.tuning.progress import Progress
from tvmdnn.tuning.result import Result
from tvmdnn.tuning.task import Task
from tvmdnn.tuning.worker import OutOfTime, Worker

__all__ = ["Result", "tune"]

#: With less time than this, a problem gains nothing. A short budget tunes some problems and leaves the rest.
MIN_SHARE_SECONDS = 2.0

log = logging.getLogger("tvmdnn")


def tune(
    descriptors: Primitive | Iterable[Primitive],
    seconds: float = 20.0,
    *,
    target: str | None = None,
    threads: int | None = None,
    progress: bool = True,
) -> list[Result]:
    """Search for faster kernels for at most `seconds` in all, and record them for `compile` and `export`.

    Gives a result for each distinct descriptor, in order. One that repeats gets more of the time.
    """
    start = time.monotonic()
    if isinstance(seconds, bool) or not isinstance(seconds, numbers.Real) or not 0 <= seconds < math.inf:
        raise InvalidArgument(f"seconds must be a finite number, 0 or more, not {seconds!r}")
    repeats = collections.Counter(_each(descriptors))
    machine = Target.of(target, threads)
    machine.require_runs_here()
    results = [Result(desc) for desc in repeats]
    with (
        contextlib.closing(Worker(machine, start + float(seconds))) as worker,
        Progress(results, float(seconds), progress and bool(results)) as display,
        contextlib.suppress(OutOfTime),
    ):
        _Session(worker, display, repeats).run(results)
    return results


def share(seconds: float, weights: list[float]) -> float:
    """The first problem's part of the time: what each needs at least, and the rest by weight."""
    least = min(MIN_SHARE_SECONDS, seconds / len(weights))
    return least + (seconds - least * len(weights)) * weights[0] / sum(weights)


def _each(descriptors: object) -> Iterator[Primitive]:
    if isinstance(descriptors, str | bytes) or not isinstance(descriptors, Iterable):
        descriptors = [descriptors]
    for own in descriptors:
        if not isinstance(own, Primitive):
            raise InvalidArgument(f"tune takes primitive descriptors, not a {type(own).__name__}")
        yield own


class _Session:
    def __init__(self, worker: Worker, display: Progress, repeats: dict[Primitive, int]) -> None:
        self._worker, self._display, self._repeats = worker, display, repeats

    def run(self, results: list[Result]) -> None:
        for result in results:
            with self._reporting(result):
                require_support(result.desc)
        waiting = collections.deque(sorted((own for own in results if not own.error), key=self._urgency))
        while waiting:
            # Small spaces go first, so that the time that they leave goes to the others.
            tasks = sorted(self._survey(waiting), key=lambda own: (own.search.space.size, self._weight(own)))
            for place, task in enumerate(tasks):
                until = time.monotonic() + share(self._left(), [self._weight(own) for own in tasks[place:]])
                with self._reporting(task.result):
                    task.improve(until, functools.partial(self._display.working, task.result))
                    self._display.finished(task.result)

    def _survey(self, waiting: collections.deque[Result]) -> Iterator[Task]:
        """Time the defaults of as many waiting problems as the budget can tune."""
        target, taken = self._worker.target, 0
        while waiting and (not taken or self._left() > (taken + 1) * MIN_SHARE_SECONDS):
            if self._left() <= 0:
                raise OutOfTime
            result = waiting.popleft()
            self._display.working(result)
            self._worker.start()
            with self._reporting(result):
                if (template := Plan(result.desc, target.isa, target.threads).template) is None:
                    self._display.finished(result)
                    continue
                task = Task(result, template, self._worker)
                task.measure_default()
                taken += 1
                yield task

    def _urgency(self, result: Result) -> tuple[bool, int]:
        """Untuned problems first, so that short sessions add up, and large ones before small."""
        desc = result.desc
        is_tuned = records.lookup(desc, self._worker.target).seconds is not None
        return is_tuned, -self._repeats[desc] * sum(own.size for own in (desc.inputs | desc.outputs).values())

    def _weight(self, task: Task) -> float:
        return self._repeats[task.result.desc] * task.call_seconds

    def _left(self) -> float:
        return self._worker.deadline - time.monotonic()

    @contextlib.contextmanager
    def _reporting(self, result: Result) -> Iterator[None]:
        """One problem's error ends that problem only."""
        try:
            yield
        except Error as error:
            result.error = str(error)
            log.warning("cannot tune %s: %s", result.desc, error)
            self._display.finished(result)
