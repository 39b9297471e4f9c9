"""Turning users' text into C identifiers and comments."""

import itertools
import os
import re
from collections.abc import Iterable
from pathlib import Path

from tvmdnn.descriptors import Primitive
from tvmdnn.errors import InvalidArgument

MAX_LENGTH = 96
_IDENTIFIER = re.compile(rf"[A-Za-z_][A-Za-z0-9_]{{0,{MAX_LENGTH - 1}}}")
#: The keywords and standard types that a prefix, an underscore and a name can spell.
_LANGUAGE = re.compile(
    r"static_assert|thread_local|typeof_unqual|(const|dynamic|reinterpret|static)_cast"
    r"|co_(await|return|yield)|(and|not|or|xor)_eq|(u?int\w*|size|ptrdiff|w?char\d*|max_align)_t"
)


def is_identifier(text: object) -> bool:
    return isinstance(text, str) and bool(_IDENTIFIER.fullmatch(text))


def library_name(directory: str | os.PathLike[str], name: str | None) -> str:
    """The name given, checked, or else one made from the folder's."""
    if name is None:
        stem = _stem(Path(os.path.realpath(directory)).name)
        return stem if is_identifier(stem) else _stem(f"net_{stem}")
    if not is_identifier(name):
        raise InvalidArgument(
            f"the library's name must be a C identifier of at most {MAX_LENGTH} characters, not {name!r}"
        )
    return name


def comment(text: object) -> str:
    """One line of ASCII that neither ends a block comment, nor opens one, nor holds a trigraph."""
    escaped = str(text).encode("unicode_escape").decode()
    return re.sub(r"(\*(?=/)|/(?=\*)|\?(?=\?))", r"\1 ", escaped)


def _stem(text: str) -> str:
    """It has no double underscore, which C++ reserves and which marks a library's private symbols."""
    return re.sub(r"[^A-Za-z0-9]+", "_", text).strip("_")[:MAX_LENGTH].rstrip("_")


class Namespace:
    """The identifiers under a library's prefix. Case is ignored, since macros spell names in capitals."""

    def __init__(self, prefix: str, taken: Iterable[str]) -> None:
        self._prefix = prefix
        self._taken = {own.lower() for own in taken}

    def name_kernel(self, desc: Primitive, label: str) -> str:
        """A name that is free, as is everything that the header derives from it."""
        short_key = desc.key[:8]
        stem = _stem(label) or f"{desc.kind}_{short_key}"
        for attempt in itertools.count():
            name = f"{stem}_{short_key * attempt}".rstrip("_")
            claimed = {f"{self._prefix}_{own}".lower() for own in _derived(name, desc)}
            if self._taken.isdisjoint(claimed) and not _LANGUAGE.fullmatch(f"{self._prefix}_{name}"):
                break
        self._taken |= claimed
        return name


def _derived(name: str, desc: Primitive) -> list[str]:
    endings = ("bytes", "from_plain", "to_plain")
    per_argument = [f"{name}_{own}_{ending}" for own in desc.inputs | desc.outputs for ending in endings]
    return [name, f"kernel_{name}", f"{name}_scratchpad_bytes", *per_argument]
