"""Readers of single option values. They judge spelling only: rules are for the descriptors to check."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import attrs

from tvmdnn.descriptors import Reduction, Resampling, algorithms
from tvmdnn.descriptors import benchdnn_terms as terms
from tvmdnn.descriptors.dtypes import DATA_TYPES
from tvmdnn.descriptors.fields import choice
from tvmdnn.descriptors.tags import MAX_RANK, format_tag, parse_tag
from tvmdnn.errors import InvalidArgument


@attrs.frozen
class Option:
    """One of a driver's options. `read` turns one element of its list into a value."""

    read: Callable[[str], Any]
    default: str = ""


@attrs.frozen
class Pending:
    """The value of an option that asks for something that no descriptor can hold yet."""

    feature: str


def pending(feature: str, unset: str = "") -> Option:
    """An option that asks for `feature`, unless its value is empty or matches `unset`."""
    return Option(lambda text: None if re.fullmatch(f"|{unset}", text.lower()) else Pending(feature))


def integer(text: str) -> int:
    if not re.fullmatch(r"[-+]?[0-9]{1,30}", text):
        raise InvalidArgument(f"{text!r} is not an integer")
    return int(text)


def count(text: str) -> int:
    if integer(text) < 0:
        raise InvalidArgument(f"{text} must not be negative")
    return int(text)


def real(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InvalidArgument(f"{text!r} is not a number") from None


def dims(text: str) -> tuple[int, ...]:
    """`2x3x4`, or nothing."""
    return tuple(count(size) for size in text.lower().split("x")) if text else ()


def word[T](name: str, meanings: Mapping[str, T], *prefixes: str) -> Callable[[str], T]:
    """A reader of one of the words in `meanings`, in any case, and with or without one of `prefixes`."""
    prefix = re.compile("|".join(f"^{own}" for own in prefixes), re.IGNORECASE)
    return lambda text: meanings[choice(prefix.sub("", text), name, meanings)]


def same(*words: str) -> dict[str, str]:
    """Words that mean themselves."""
    return {own: own for own in words}


def _either_spelling(words: Mapping[str, str]) -> dict[str, str]:
    return {spelling: name for name, short in words.items() for spelling in (short, name)}


ELTWISE_WORDS = _either_spelling(terms.ELTWISE_ALGORITHMS) | {"srelu": "soft_relu"}

boolean = word("truth value", {"true": True, "false": False, "1": True, "0": False})
direction = word("direction", terms.DIRECTIONS)
data_type = word("data type", {name: name for name in DATA_TYPES})
eltwise_algorithm = word("algorithm", ELTWISE_WORDS, "eltwise_")
binary_algorithm = word("algorithm", {name: name for name in algorithms.BINARY}, "binary_")
convolution_algorithm = word(
    "algorithm", _either_spelling(terms.CONVOLUTION_ALGORITHMS), "convolution_", "deconvolution_"
)
softmax_algorithm = word(
    "algorithm",
    _either_spelling(terms.SOFTMAX_ALGORITHMS) | {"accurate_inf_as_zero": "inf_as_zero"},
    "softmax_",
)
pooling_algorithm = word("algorithm", _either_spelling(terms.POOLING_ALGORITHMS), "pooling_")
lrn_algorithm = word("algorithm", _either_spelling(terms.LRN_ALGORITHMS), "lrn_")
resampling_algorithm = word("algorithm", same(*Resampling.ALGORITHMS), "resampling_")
reduction_algorithm = word("algorithm", same(*Reduction.ALGORITHMS), "reduction_")


def flags(letters: str) -> Callable[[str], dict[str, bool]]:
    """A reader of some of `letters`, as the fields that they set."""
    field = word("flag", {letter: terms.FLAGS[letter] for letter in letters})
    return lambda text: {} if text.lower() == "none" else dict.fromkeys(map(field, text), True)


def optional_real(text: str) -> float | None:
    return real(text) if text else None


def optional_type(text: str) -> str | None:
    return None if text.lower() == "undef" else data_type(text)


def tag(text: str) -> str:
    """A tag that fits some rank. Whether it fits its tensor's is a matter for each problem."""
    if text.lower() == "any":
        return "any"
    if not any(_fits(text, rank) for rank in range(1, MAX_RANK + 1)):
        parse_tag(text, len(re.split(r"\d", text)[0]))  # It says what is wrong.
    return text


def optional_tag(text: str) -> str:
    """benchdnn's `undef` passes no descriptor, which leaves the layout open too."""
    return "any" if text.lower() == "undef" else tag(text)


def src_and_dst_tags(text: str) -> tuple[str, ...]:
    """A single tag is src's, and leaves dst open."""
    return per_tensor(tag, 1, 2)(text if ":" in text else f"{text}:any")


def _fits(text: str, rank: int) -> bool:
    try:
        parse_tag(text, rank)
    except InvalidArgument:
        return False
    return True


def activation_layout(text: str) -> str:
    """The tag that means at every rank what `text` means at its own: `aBx16b` for `nChw16c`."""
    if tag(text) == "any":
        return "any"
    for rank in (rank for rank in (4, 3, 5) if _fits(text, rank)):
        letters, spatial = format_tag(*parse_tag(text, rank)), "cde"[: rank - 2]
        if re.match(f"[abAB]*{spatial}[abAB]*(\\d+[ab])*$", letters):
            return letters.replace(spatial, "x")
    raise InvalidArgument(f"{text!r} is not a layout for activations, as nchw, nhwc and nChw16c are")


def per_tensor[T](read: Callable[[str], T], *counts: int) -> Callable[[str], tuple[T, ...]]:
    """A reader of colon-separated values. Where `counts` allows a single one, it is every tensor's."""

    def read_all(text: str) -> tuple[T, ...]:
        parts = text.split(":")
        if len(parts) not in counts:
            wanted = " or ".join(map(str, counts))
            raise InvalidArgument(f"it takes {wanted} values separated by colons, not {len(parts)}")
        return tuple(map(read, parts)) * (counts[1] if len(parts) == 1 else 1)

    return read_all


def per_source[T](read: Callable[[str], T]) -> Callable[[str], tuple[T, ...]]:
    """A reader of any number of colon-separated values."""
    return lambda text: tuple(map(read, text.split(":")))


def types_of_configuration(text: str) -> str:
    """The `--dt` value for a value of the old `--cfg`: `u8:s8:f32` for `u8s8f32`."""
    return re.sub(f"({'|'.join(DATA_TYPES)})(?=[a-z])", r"\1:", text.lower())


def posix_regex(pattern: str) -> re.Pattern[str]:
    """A POSIX basic regular expression, in which `( ) { } | + ?` are operators only after a backslash."""
    parts: list[str] = []
    pieces = re.findall(r"\[\^?\]?(?:\[:\w+:\]|[^]])*\]|\\.|.", pattern)
    for piece, following in zip(pieces, [*pieces[1:], ""], strict=False):
        at_start = not parts or parts[-1] in ("(", "|")
        if piece[0] == "[" and len(piece) > 1:
            members = re.sub(r"\[:(\w+):\]|[][\\&~|]", _bracket_member, piece[1:-1])
            parts.append(f"[{members}]")
        elif piece[0] == "\\" and piece[-1] in "(){}|+?<>":
            parts.append(r"\b" if piece[1] in "<>" else piece[1])
        elif (
            piece in "(){}|+?"
            or (piece == "*" and (at_start or parts[-1] == "^"))
            or (piece == "^" and not at_start)
            or (piece == "$" and following not in ("", r"\)", r"\|"))
        ):
            parts.append("\\" + piece)
        else:
            parts.append(piece)
    try:
        return re.compile("".join(parts))
    except (re.error, OverflowError, RecursionError) as error:
        raise InvalidArgument(f"{pattern!r} is not a basic regular expression: {error}") from None


_character_class = word(
    "character class",
    {
        "alnum": "a-zA-Z0-9",
        "alpha": "a-zA-Z",
        "blank": r" \t",
        "cntrl": r"\x00-\x1f\x7f",
        "digit": "0-9",
        "graph": "!-~",
        "lower": "a-z",
        "print": " -~",
        "punct": r"!-/:-@\[-`{-~",
        "space": r"\s",
        "upper": "A-Z",
        "xdigit": "0-9a-fA-F",
    },
)


def _bracket_member(match: re.Match[str]) -> str:
    return _character_class(match[1]) if match[1] else "\\" + match[0]
