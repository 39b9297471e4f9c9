"""The process in which candidates run, so that one that crashes or hangs costs a trial and no more."""

import os
import selectors
import subprocess
import sys
import time
from typing import Any

from tvm.support.popen_pool import PopenWorker

from tvmdnn.descriptors import Primitive
from tvmdnn.errors import Error
from tvmdnn.runtime.target import Target
from tvmdnn.schedules.versions import Knobs
from tvmdnn.tuning import measurement

#: The reference's BLAS threads sleep as soon as they finish, instead of spinning while a kernel is timed.
_QUIET_BLAS = {"OPENBLAS_THREAD_TIMEOUT": "4", "OMP_WAIT_POLICY": "passive", "KMP_BLOCKTIME": "0"}


class TrialFailed(Exception):
    """A candidate was wrong, crashed or hung. The message says which."""


class OutOfTime(Exception):
    """The session's budget ended first."""


class _Process(PopenWorker):  # type: ignore[misc]
    """TVM's worker, but timed from outside: its own timer cannot fire in a call that holds the GIL."""

    deadline = 0.0

    def recv(self) -> Any:
        with selectors.DefaultSelector() as selector:
            selector.register(self._reader, selectors.EVENT_READ)
            while not selector.select(min(self.deadline - time.monotonic(), 60)):
                if time.monotonic() >= self.deadline:
                    self.kill()
                    raise TimeoutError
        return super().recv()

    def _start(self) -> None:
        """As TVM starts it, but with this process's import path, and out of reach of the terminal."""
        replies, requests = os.pipe(), os.pipe()
        self._reader, self._writer = os.fdopen(replies[0], "rb"), os.fdopen(requests[1], "wb")
        ends = (requests[0], replies[1])
        try:
            self._proc = subprocess.Popen(
                [sys.executable, "-P", "-m", "tvm.exec.popen_worker", *map(str, ends)],
                pass_fds=ends,
                env=os.environ | _QUIET_BLAS | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        finally:
            for end in ends:
                os.close(end)


class Worker:
    """Measures for one target until `deadline`, on `time.monotonic`. It restarts its process as needed."""

    def __init__(self, target: Target, deadline: float) -> None:
        self.target, self.deadline = target, deadline
        self._process = _Process()

    def start(self) -> None:
        """Wait until the process is ready, so that its imports count against no candidate."""
        if self._process.is_alive():
            return
        self.close()
        try:
            self._call(self.deadline, measurement.prepare)
        except TrialFailed:
            raise Error("the tuner's worker process ended as it started; is memory short?") from None

    def measure(self, desc: Primitive, candidates: list[Knobs], rounds: int, timeout: float) -> list[float]:
        """A call's seconds with the default knobs, then with each candidate's, taking turns for `rounds`."""
        self.start()
        request = (desc.serialize().decode(), self.target.isa.name, self.target.threads, candidates, rounds)
        reply = self._call(time.monotonic() + timeout, measurement.measure, *request)
        if "error" in reply:
            raise TrialFailed(reply["error"])
        return list(reply["seconds"])

    def close(self) -> None:
        self._process.kill()

    def _call(self, until: float, function: Any, *arguments: Any) -> Any:
        if time.monotonic() >= self.deadline:
            raise OutOfTime
        self._process.deadline = min(until, self.deadline)
        try:
            self._process.send(function, arguments)
            return self._process.recv()
        except TimeoutError:
            raise (TrialFailed("hung") if until < self.deadline else OutOfTime()) from None
        except ChildProcessError:
            raise TrialFailed("crashed") from None
