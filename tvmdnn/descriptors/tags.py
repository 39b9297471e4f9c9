"""Format tags: `nChw16c`, `aBcd16b` and `aBx16b` all name one order of dims and one inner block."""

import re
import string
from collections.abc import Sequence

from tvmdnn.errors import InvalidArgument

MAX_RANK = 12
LETTERS = string.ascii_lowercase[:MAX_RANK]

#: (dim, size) of each inner block, outermost first.
Blocks = tuple[tuple[int, int], ...]

# An alias is a permutation of one of these, each of which lists its dims in logical order.
_ALPHABETS = (
    "x",
    *(prefix + spatial for prefix in ("nc", "oi", "goi") for spatial in ("", "w", "hw", "dhw")),
    *("tn", "tnc", "ldnc", "ldio", "ldgo", "ldigo"),
)
_TAG = re.compile(r"([a-zA-Z]+)((?:[1-9][0-9]{0,17}[a-z])*)")


def parse_tag(tag: str, rank: int) -> tuple[tuple[int, ...], Blocks]:
    """The dims from outermost to innermost, and the inner blocks."""
    if tag.isupper() and tag.isalpha():
        tag = tag.lower()  # Capitals mark blocked dims, and this tag has no blocks.
    match = _TAG.fullmatch(tag)
    if not match:
        raise InvalidArgument(f"tag {tag!r} is not letters followed by blocks, as 'nhwc' and 'aBcd16b' are")
    outer = _expand_rank_free(match[1], rank)
    alphabet = next(
        (a for a in (LETTERS[: len(outer)], *_ALPHABETS) if sorted(a) == sorted(outer.lower())), ""
    )
    if not alphabet:
        raise InvalidArgument(f"unknown tag {tag!r}: it must name each dim once, as 'acdb' and 'nhwc' do")
    if len(outer) != rank:
        raise InvalidArgument(f"tag {tag!r} is for {len(outer)} dims, but the tensor has {rank}")
    blocks = re.findall(r"(\d+)(\w)", match[2])
    if {letter for _, letter in blocks} != {letter.lower() for letter in outer if letter.isupper()}:
        raise InvalidArgument(f"in tag {tag!r}, the capital letters must be those that have a block")
    order = tuple(alphabet.index(letter) for letter in outer.lower())
    return order, tuple((alphabet.index(letter), int(size)) for size, letter in blocks)


def _expand_rank_free(outer: str, rank: int) -> str:
    """In benchdnn's `axb`, x is every dim not named, and plain letters past the rank fall away."""
    if "x" not in outer or outer == "x":
        return outer
    rest = "".join(letter for letter in LETTERS[:rank] if letter not in outer.lower())
    return "".join(rest if c == "x" else c for c in outer if c not in LETTERS[rank:])


def format_tag(order: Sequence[int], blocks: Blocks) -> str:
    blocked = {dim for dim, _ in blocks}
    outer = "".join(LETTERS[dim].upper() if dim in blocked else LETTERS[dim] for dim in order)
    return outer + "".join(f"{size}{LETTERS[dim]}" for dim, size in blocks)
