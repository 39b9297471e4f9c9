"""The format of tuning records: JSON Lines that are only ever appended to."""

import codecs
import functools
import json
import logging
import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import attrs
import cattrs

from tvmdnn.schedules.versions import Knobs

FORMAT_VERSION = 1
#: How an unconfirmed trial's line ends, unless it was cut.
TRIAL_ENDING = b'"confirmed": false}'
LOCK_SECONDS = 10

log = logging.getLogger("tvmdnn")


def _positive(record: object, field: attrs.Attribute[Any], value: float) -> None:
    if not 0 < value < math.inf:
        raise ValueError(f"{field.name} is {value}")


@attrs.frozen(kw_only=True)
class Record:
    """One measurement of a kernel that gave the right values."""

    key: str
    #: For people to read. `descriptor` is the exact form.
    problem: str
    cpu: str
    isa: str
    threads: int = attrs.field(validator=_positive)
    template: str
    knobs: Knobs
    seconds: float = attrs.field(validator=_positive)
    #: The default knobs' time in the same run.
    default_seconds: float = attrs.field(validator=_positive)
    descriptor: dict[str, Any]
    #: Whether it won a session's final comparison. Other records only guide searches.
    confirmed: bool


def append(path: Path, record: Record) -> None:
    import filelock  # It imports asyncio, which readers can do without.

    line = json.dumps({"format": FORMAT_VERSION, **attrs.asdict(record)}).encode() + b"\n"
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with filelock.FileLock(path.parent / ".lock", timeout=LOCK_SECONDS), path.open("a+b") as file:
        size = file.tell()
        is_cut = size > 0 and os.pread(file.fileno(), 1, size - 1) != b"\n"
        file.write(b"\n" * is_cut + line)
        file.flush()
        if record.confirmed:
            os.fsync(file.fileno())


def contents(path: Path) -> bytes:
    try:
        return path.read_bytes().removeprefix(codecs.BOM_UTF8)
    except FileNotFoundError, NotADirectoryError:
        return b""
    except OSError as error:
        _warn_once(f"cannot read the tuning records in {path}: {error.strerror}")
        return b""


def parse(path: Path, data: bytes, wanted: Callable[[bytes], bool]) -> list[Record]:
    """The records on the wanted lines of a file, oldest first. The unreadable ones are reported."""
    records, newer = [], 0
    for number, padded in enumerate(data.split(b"\n"), 1):
        if not (line := padded.strip()) or not wanted(line):
            continue
        try:
            fields = json.loads(line)
            version = _exactly(fields["format"], int)
            if version > FORMAT_VERSION:
                newer = version
            else:
                records.append(_converter().structure(fields, Record))
        except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else error
            cause = "not JSON" if isinstance(error, json.JSONDecodeError) else cause
            _warn_once(f"{path}:{number}: skipping a damaged tuning record ({cause})")
    if newer:
        _warn_once(f"{path}: skipping tuning records of format {newer}; this tvmdnn reads {FORMAT_VERSION}")
    return records


@functools.lru_cache(maxsize=1024)
def _warn_once(message: str) -> None:
    log.warning("%s", message)


def _exactly(value: Any, *kinds: type) -> Any:
    if type(value) not in kinds:
        raise TypeError(f"expected {' or '.join(kind.__name__ for kind in kinds)}, not {value!r:.40}")
    return value


@functools.cache
def _converter() -> cattrs.Converter:
    """One that coerces nothing: by default, the string "false" would confirm a record."""
    converter = cattrs.Converter(detailed_validation=False)
    for kind in (str, int, bool):
        converter.register_structure_hook(kind, _exactly)
    converter.register_structure_hook(float, lambda value, _: float(_exactly(value, float, int)))
    converter.register_structure_hook_func(
        lambda kind: kind == Knobs,
        lambda knobs, _: {name: _exactly(own, int, str) for name, own in _exactly(knobs, dict).items()},
    )
    converter.register_structure_hook_func(
        lambda kind: kind == dict[str, Any], lambda value, _: _exactly(value, dict)
    )
    return converter
