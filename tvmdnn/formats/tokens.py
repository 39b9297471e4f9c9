"""Text as a stream of tokens, without comments, and with continued tokens glued together."""

import codecs
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from tvmdnn.errors import InvalidArgument

MAX_LINE_BYTES = 1 << 20
_WORD = re.compile(r'(?:"[^"]*"|\S)+')
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f]")
_JOINERS = (",", "+", ":")


class Token(NamedTuple):
    text: str
    where: str


def of_line(line: str) -> Iterator[Token]:
    return _glued(_words((own, "command line") for own in line.splitlines()))


def of_standard_input() -> Iterator[Token]:
    return _glued(_words(_lines(sys.stdin.buffer, "<stdin>")))


def of_file(path: Path) -> Iterator[Token]:
    try:
        with path.open("rb") as stream:
            yield from _glued(_words(_lines(stream, str(path))))
    except OSError as error:
        raise InvalidArgument(f"cannot read {path}: {(error.strerror or str(error)).lower()}") from None


def _lines(stream: BinaryIO, name: str) -> Iterator[tuple[str, str]]:
    """Each line, and where it is."""
    number = 1

    def raw_lines() -> Iterator[bytes]:
        while raw := stream.readline(MAX_LINE_BYTES + 1):
            if len(raw) > MAX_LINE_BYTES:
                raise InvalidArgument(f"{name}:{number}: a line is longer than {MAX_LINE_BYTES} bytes")
            yield raw

    try:
        for text in codecs.iterdecode(raw_lines(), "utf-8-sig"):
            for line in text.splitlines():
                yield line, f"{name}:{number}"
                number += 1
    except UnicodeDecodeError:
        raise InvalidArgument(f"{name}:{number}: this is not UTF-8 text; save the file as UTF-8") from None


def _words(lines: Iterable[tuple[str, str]]) -> Iterator[Token]:
    for line, where in lines:
        if _CONTROL.search(line):
            raise InvalidArgument(f"{where}: this is binary data, not UTF-8 text")
        for word in _WORD.findall(line):
            if word.startswith("#"):
                break
            if word.count('"') % 2:
                raise InvalidArgument(f"{where}: the quote in {word!r} is not closed")
            yield Token(word, where)


def _glued(words: Iterable[Token]) -> Iterator[Token]:
    held: Token | None = None
    backslash = ""
    for word in words:
        text = word.text.removesuffix("\\")
        if text and held and backslash and _continues(held.text, text, backslash == "\\"):
            held = Token(held.text + text, held.where)
        elif text:
            if held:
                yield held
            held = Token(text, word.where)
        backslash = word.text if word.text != text else ""
    if held:
        yield held


def _continues(before: str, after: str, spaced: bool) -> bool:
    """Whether a backslash joins two words. In a command copied from a shell, it only breaks the line."""
    if after.startswith("--"):
        return False
    is_whole_option = before.startswith("--") and not before.endswith((*_JOINERS, "="))
    return not (spaced and is_whole_option) or after.startswith(_JOINERS)
