"""What the worker process does: build candidates, check them, and time them beside the default."""

import ctypes
import resource
import signal
from collections.abc import Callable
from typing import Any

from tvmdnn.codegen.artifact import Artifact
from tvmdnn.codegen.plan import Plan
from tvmdnn.descriptors import deserialize
from tvmdnn.errors import Error
from tvmdnn.reference import expect, make_inputs
from tvmdnn.runtime.arrays import MACHINE_BYTES, require_room
from tvmdnn.runtime.kernel import Kernel
from tvmdnn.runtime.native import native
from tvmdnn.runtime.target import Target
from tvmdnn.runtime.trial import Trial, interleaved, seconds_a_call
from tvmdnn.schedules.versions import Knobs

#: How long one kernel runs before the next takes its turn.
TURN_SECONDS = 0.006
#: A candidate this many times slower than the default in its first turn gets no more.
TOO_SLOW = 1.5
#: What the worker may hold for problems other than the current one.
KEPT_BYTES = min(2**30, MACHINE_BYTES // 8)
#: The f32 inputs, the kernel's copies, and the float64 reference with its bounds.
BYTES_AN_ELEMENT = 24
_PR_SET_PDEATHSIG = 1


class _Problem:
    def __init__(self, serialized: str, target: Target) -> None:
        self._desc, self._target = deserialize(serialized), target
        tensors = self._desc.inputs | self._desc.outputs
        self.nbytes = BYTES_AN_ELEMENT * sum(own.size for own in tensors.values())
        require_room(self.nbytes, "checking this problem")
        self._plan = Plan(self._desc, target.isa, target.threads)
        self._inputs = make_inputs(self._desc)
        self._expected = expect(self._desc, self._inputs)
        self._built: dict[str, Artifact] = {}
        self.default = self.checked(None)

    def checked(self, knobs: Knobs | None) -> Callable[[], object]:
        """A call of the kernel with these knobs, once it has given the right values."""
        name = repr(knobs)
        if name not in self._built:
            self._built[name] = self._plan.build(knobs)
        trial = Trial(Kernel(self._desc, self._target, self._built[name]), self._inputs)
        for _ in range(2):  # The second call finds what the first left in the scratchpad.
            if reason := self._expected.mismatch(trial.outputs()):
                raise Error(f"gave wrong values: {reason}")
        return trial.run


#: The one used longest ago comes first.
_problems: dict[tuple[str, Target], _Problem] = {}


def prepare() -> None:
    """Make this process end with its parent, even inside a kernel that hangs, and leave no core file."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    native()


def measure(serialized: str, isa: str, threads: int, candidates: list[Knobs], rounds: int) -> dict[str, Any]:
    """The `seconds` of the default and then of each candidate, or an `error`. All of it is plain data."""
    try:
        problem = _problem(serialized, Target.of(isa, threads))
        runs = [problem.default, *map(problem.checked, candidates)]
        if len(candidates) == 1:
            first = [seconds_a_call(run, TURN_SECONDS / 2) for run in runs]
            if first[1] > TOO_SLOW * first[0]:
                return {"seconds": first}
        return {"seconds": interleaved(runs, rounds, TURN_SECONDS)}
    except Exception as error:  # Whatever stops one candidate, the session goes on.
        return {"error": str(error) if isinstance(error, Error) else f"raised {error!r:.300}"}


def _problem(serialized: str, target: Target) -> _Problem:
    problem = _problems.pop((serialized, target), None)
    while sum(own.nbytes for own in _problems.values()) > KEPT_BYTES:
        del _problems[next(iter(_problems))]
    _problems[serialized, target] = problem or _Problem(serialized, target)
    return _problems[serialized, target]
