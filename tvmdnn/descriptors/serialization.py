"""The canonical form of descriptors: JSON derived from their attrs fields, so that none is forgotten.

A field at its default is left out. A field added later therefore changes no existing key.
"""

import json
import math
from typing import Any

import attrs

from tvmdnn.errors import InvalidArgument

FORMAT_VERSION = 1


def type_name(cls: type) -> str:
    """Post-ops carry their module's name, since `Eltwise` and `Binary` are primitives too."""
    return ("post_ops." if cls.__module__.endswith(".post_ops") else "") + cls.__name__


def serialize(descriptor: object) -> bytes:
    document = {"version": FORMAT_VERSION, **_encode(descriptor)}
    return json.dumps(document, sort_keys=True, separators=(",", ":"), allow_nan=False).encode()


def _encode(value: Any) -> Any:
    if attrs.has(type(value)):
        fields = [(field, getattr(value, field.name)) for field in attrs.fields(type(value)) if field.eq]
        stated = {field.name: _encode(own) for field, own in fields if own != field.default}
        return {"type": type_name(type(value)), **stated}
    if isinstance(value, tuple):
        return [_encode(item) for item in value]
    return str(value) if isinstance(value, float) and math.isinf(value) else value  # JSON has no infinity.


def decode(data: bytes | str, types: dict[str, type]) -> object:
    """Rebuild a descriptor through its constructors, which check it. Only `types` can be made."""
    try:
        document = json.loads(data)
        version = document.pop("version")
        if version != FORMAT_VERSION:
            raise InvalidArgument(
                f"its format version is {version!r}, and this tvmdnn reads {FORMAT_VERSION}"
            )
        return _decode(document, types)
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
        raise InvalidArgument(f"cannot read the serialized descriptor: {cause}") from None


def _decode(value: Any, types: dict[str, type]) -> Any:
    if isinstance(value, dict):
        return types[value.pop("type")](**{name: _decode(own, types) for name, own in value.items()})
    if isinstance(value, list):
        return tuple(_decode(item, types) for item in value)
    return float(value) if value in ("inf", "-inf") else value
