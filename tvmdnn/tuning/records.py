"""Where tuning records are kept, and which of them applies to a problem."""

import functools
import json
import math
from collections.abc import Iterator
from pathlib import Path

import attrs

from tvmdnn import tuning_logs
from tvmdnn.descriptors import Primitive
from tvmdnn.runtime.cache import cache_dir
from tvmdnn.runtime.target import Target, host_model
from tvmdnn.schedules import versions
from tvmdnn.schedules.versions import Knobs
from tvmdnn.tuning import logfile
from tvmdnn.tuning.logfile import Record

SHIPPED = Path(tuning_logs.__file__).parent
#: A kernel faster than this on one thread gains nothing from a second.
WORTH_SHARING_SECONDS = 5e-6


@attrs.frozen
class Choice:
    """The knobs to compile with. None means the template's default."""

    knobs: Knobs | None = None
    #: `default`, or the path of the record's file.
    origin: str = "default"
    #: A call's time when the record was made, if it was made on this many threads.
    seconds: float | None = None


def lookup(desc: Primitive, target: Target) -> Choice:
    """The user's latest winner, else the shipped one, else that of the nearest thread count on this CPU."""
    winners = [pair for pair in _stored(desc, winners_only=True) if _suits(pair[1], target)]
    if not winners:
        return Choice()
    path, record = min(winners, key=lambda pair: abs(math.log(pair[1].threads) - math.log(target.threads)))
    seconds = record.seconds if record.threads == target.threads else None
    return Choice(knobs_for(record, target.threads), str(path), seconds)


def history(desc: Primitive) -> list[Record]:
    """Every record of the problem, from any machine, in order of preference."""
    return [record for _, record in _stored(desc, winners_only=False)]


def measured_on(record: Record, target: Target) -> bool:
    return _suits(record, target) and record.threads == target.threads


def knobs_for(record: Record, threads: int) -> Knobs:
    """A record's knobs on any number of threads. Work that took all the threads still does."""
    tasks = record.knobs.get("tasks")
    if record.threads == threads or not isinstance(tasks, int):
        return record.knobs
    takes_all = tasks == record.threads and (tasks > 1 or record.seconds > WORTH_SHARING_SECONDS)
    return record.knobs | {"tasks": threads if takes_all else min(tasks, threads)}


def store(
    desc: Primitive,
    target: Target,
    template: str,
    knobs: Knobs,
    *,
    seconds: float,
    default_seconds: float,
    confirmed: bool,
) -> None:
    """Add a measurement made on this CPU to the user's records."""
    record = Record(
        key=desc.key,
        problem=str(desc),
        cpu=host_model(),
        isa=target.isa.name,
        threads=target.threads,
        template=template,
        knobs=knobs,
        seconds=float(f"{seconds:.5g}"),
        default_seconds=float(f"{default_seconds:.5g}"),
        descriptor=json.loads(desc.serialize()),
        confirmed=confirmed,
    )
    logfile.append(user_file(desc), record)


def user_file(desc: Primitive) -> Path:
    return cache_dir() / "records" / f"{desc.key}.jsonl"


def _suits(record: Record, target: Target) -> bool:
    return (record.cpu, record.isa) == (host_model(), target.isa.name) and record.template in versions.CURRENT


def _stored(desc: Primitive, winners_only: bool) -> Iterator[tuple[Path, Record]]:
    """The user's records before the shipped ones, and later ones before earlier."""
    key, own = desc.key.encode(), user_file(desc)
    files = [(own, logfile.contents(own), b"")]
    files += [(path, data, key) for path, data in _shipped(SHIPPED) if key in data]
    for path, data, needle in files:

        def wanted(line: bytes, needle: bytes = needle) -> bool:
            # Most lines are trials, and passing them unparsed keeps `compile` quick.
            return needle in line and not (winners_only and line.endswith(logfile.TRIAL_ENDING))

        for record in reversed(logfile.parse(path, data, wanted)):
            if record.key == desc.key and (record.confirmed or not winners_only):
                yield path, record


@functools.cache
def _shipped(folder: Path) -> list[tuple[Path, bytes]]:
    return [(path, logfile.contents(path)) for path in sorted(folder.glob("*.jsonl"))]
