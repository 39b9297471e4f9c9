"""Converters that check a descriptor's fields and put them in canonical form."""

import difflib
import math
import numbers
import struct
from collections.abc import Callable, Collection, Iterable
from typing import Any

import attrs

from tvmdnn.errors import InvalidArgument


def integer(value: object, name: str) -> int:
    if not isinstance(value, numbers.Integral) or isinstance(value, bool):
        raise InvalidArgument(f"{name} must be an integer, not {value!r}")
    if not -(2**63) <= int(value) < 2**63:
        raise InvalidArgument(f"{name} does not fit 63 bits")
    return int(value)


def sequence(values: object, name: str) -> tuple[Any, ...]:
    if not isinstance(values, Iterable) or isinstance(values, str | bytes):
        raise InvalidArgument(f"{name} must be a sequence, not {values!r}")
    return tuple(values)


def integers(values: object, name: str) -> tuple[int, ...]:
    return tuple(integer(value, f"each of {name}") for value in sequence(values, name))


def boolean(value: object, name: str) -> bool:
    if value not in (True, False):
        raise InvalidArgument(f"{name} must be True or False, not {value!r}")
    return bool(value)


def float32(value: object, name: str) -> float:
    """The shortest decimal that names the nearest f32, so that equal kernels get equal keys."""
    if not isinstance(value, numbers.Real) or value != value:
        raise InvalidArgument(f"{name} must be a number, not {value!r}")
    try:
        bits = struct.pack("<f", value)
    except OverflowError, struct.error:
        raise InvalidArgument(f"{name} is {value}, which is beyond the range of f32") from None
    exact: float = struct.unpack("<f", bits)[0] + 0.0  # The sum turns -0 into 0, which it equals.
    if exact == 0 or math.isinf(exact):
        return exact
    decimals = (float(f"{exact:.{digits}g}") for digits in range(1, 10))
    return next(d for d in decimals if abs(d) < 3.4028235677e38 and struct.pack("<f", d) == bits)


def choice(value: object, name: str, choices: Collection[str]) -> str:
    spellings = {own.lower(): own for own in choices}
    if isinstance(value, str) and value.lower() in spellings:
        return spellings[value.lower()]
    near = difflib.get_close_matches(str(value).lower(), spellings, n=1)
    hint = f" (did you mean {spellings[near[0]]!r}?)" if near else ""
    raise InvalidArgument(f"unknown {name} {value!r}{hint}; choose from {', '.join(choices)}")


def instance[T](value: object, name: str, kind: type[T]) -> T:
    if not isinstance(value, kind):
        raise InvalidArgument(f"{name} must be a tvmdnn.{kind.__name__}, not {value!r}")
    return value


def checked(
    convert: Callable[..., Any], *details: Any, default: object = attrs.NOTHING, kw_only: bool = False
) -> Any:
    """A field that holds `convert(value, its name, *details)`. It may be None only if that is its default."""

    def converter(value: object, field: attrs.Attribute[Any]) -> Any:
        return None if value is None and default is None else convert(value, field.name, *details)

    return attrs.field(
        default=default, kw_only=kw_only, converter=attrs.Converter(converter, takes_field=True)
    )


def settle(descriptor: object, **values: object) -> None:
    """Fill in fields of a frozen descriptor while it is being made."""
    for name, value in values.items():
        object.__setattr__(descriptor, name, value)
