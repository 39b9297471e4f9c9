"""What a session found for one problem."""

import attrs

from tvmdnn.descriptors import Primitive
from tvmdnn.schedules.versions import Knobs


@attrs.define
class Result:
    """The times are None if the budget ended before the problem's turn, or if it has nothing to compute."""

    desc: Primitive
    #: The candidates tried in this session, the default and the rejected ones included.
    trials: int = 0
    default_seconds: float | None = None
    #: The confirmed winner's time, or the default's if no comparison finished.
    best_seconds: float | None = None
    knobs: Knobs | None = None
    #: Why the problem could not be tuned.
    error: str | None = None
    #: What went wrong with each candidate that was wrong, crashed or hung.
    rejected: list[str] = attrs.Factory(list)
