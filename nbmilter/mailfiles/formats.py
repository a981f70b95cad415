"""The messages in one file: a message, an mbox or Apple Mail's .emlx, compressed or not."""

import bz2
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from typing import IO

import zstandard

from nbmilter.errors import NotMailError
from nbmilter.mailfiles.kind import why_unreadable
from nbmilter.message.decoding import words_decoded

MESSAGE_LIMIT = 256 << 20
BLOCK = 1 << 20
DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zstandard.ZstdError, NotMailError)
_LOOKAHEAD = 2000  # bytes that it takes to recognise a separator
_ZSTD_STEP = 1024  # which may unpack to 32 MB

_Read = Callable[[int], bytes]
# As Dovecot compresses a Maildir's messages, with no change of name.
_COMPRESSIONS: dict[bytes, Callable[[io.BufferedReader], _Read]] = {
    b"\x1f\x8b": lambda file: gzip.GzipFile(fileobj=file).read,
    b"BZh": lambda file: bz2.BZ2File(file).read,
    b"\xfd7zXZ": lambda file: lzma.LZMAFile(file).read,  # noqa: SIM115
    b"\x28\xb5\x2f\xfd": lambda file: _ZstdFile(file).read,
}
_EMLX = re.compile(rb"(\d{1,10}) *\r?\n(?=[!-9;-~]{1,100}:)")
_MBOX_START = re.compile(rb"(?:\xef\xbb\xbf)?[\r\n]*+From (?![ \t]*+:)[^\n]*+\n")
# Not every writer quotes "From " in a body, so a separator must look like one and have a header after it.
_SEPARATOR = re.compile(
    rb"\nFrom (?:[^\n]{0,300}\d:\d\d[^\n]{0,100}|[^\s]{0,300} ?\r?)\n(?=[!-9;-~]{1,100}:)"
)
_QUOTED_FROM = re.compile(rb"\n>(?=>*+From )")
# Thunderbird's flags for "expunged" and "deleted by IMAP" stand on top, where no sender can put them.
_DELETED_ON_TOP = re.compile(
    rb"(?:X-(?:Account-Key|UIDL|Mozilla-\w++):[^\n]*+\n){0,5}?"
    rb"X-Mozilla-Status(?:: \w{3}[89a-f]|2: \w\w[2367abef])",
    re.I,
)
# IMAP's \Deleted, and the message in which a server keeps the folder's own data.
_DELETED = re.compile(rb"\nX-Status: [AFT]*+D|\nX-IMAP: \d")
# Google Takeout puts all of an account's folders in one mbox, and names them on top of each message.
_GMAIL_LABELS = re.compile(rb"(?:X-GM-THRID:[^\n]*+\n)?X-Gmail-Labels:(.{0,2000}?)\n(?![ \t])", re.S)
_HEADER = re.compile(rb"\n\r?\n|\Z")


def messages_in(file: IO[bytes], *, with_deleted: bool) -> Iterator[tuple[bytes, int]]:
    """Each message, and its number in an mbox that has several, or else 0. It raises one of DAMAGE."""
    read: _Read = file.read
    if isinstance(file, io.BufferedReader):
        start = file.peek(8)
        read = next((opened(file) for mark, opened in _COMPRESSIONS.items() if start.startswith(mark)), read)
    first = read(BLOCK)
    if not first.strip():
        raise NotMailError("not a mail message: it is empty.")
    if reason := why_unreadable(first):
        raise NotMailError(reason)
    if b"\n" not in first and b"\r" in first:
        first, read = first.replace(b"\r", b"\n"), _with_line_feeds(read)
    if not (mbox := _MBOX_START.match(first)):
        yield _unwrapped(_within_limit(first + read(MESSAGE_LIMIT) if len(first) >= BLOCK else first)), 0
        return
    for number, (raw, last) in enumerate(_split(first[mbox.end() :], read), 1):
        if with_deleted or not _is_marked_deleted(raw):
            yield _unquoted(raw), 0 if last and number == 1 else number


def gmail_labels(raw: bytes) -> list[str]:
    found = _GMAIL_LABELS.match(raw)
    labels = words_decoded(b" ".join(found[1].split())).decode(errors="replace") if found else ""
    return [label.strip() for label in labels.split(",") if label.strip()]


def _unwrapped(raw: bytes) -> bytes:
    """An .emlx has the message's length before it, and Apple Mail's notes after it."""
    size = _EMLX.match(raw)
    if not size:
        return raw
    message, notes, _ = raw[size.end() :].rpartition(b"<?xml")
    return message if notes and len(message) >= int(size[1]) else raw[size.end() :]


class _ZstdFile:
    """The library's own reader says nothing of a file that was cut short."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._frame = zstandard.ZstdDecompressor().decompressobj()

    def read(self, size: int) -> bytes:
        """At least `size` bytes, if there are so many."""
        content = bytearray()
        while len(content) < size and (packed := self._frame.unused_data or self._file.read(_ZSTD_STEP)):
            if self._frame.eof:
                self._frame = zstandard.ZstdDecompressor().decompressobj()
            content += self._frame.decompress(packed)
        if len(content) < size and not self._frame.eof:
            raise EOFError("Compressed file ended before the end-of-stream marker was reached")
        return bytes(content)


def _is_marked_deleted(raw: bytes) -> bool:
    """A message that was deleted or moved stays in its mbox until the folder is compacted."""
    end = _HEADER.search(raw).start()  # type: ignore[union-attr]
    return bool(_DELETED_ON_TOP.match(raw) or _DELETED.search(raw, 0, end))


def _with_line_feeds(read: _Read) -> _Read:
    return lambda size: read(size).replace(b"\r", b"\n")


def _split(buffer: bytes, read: _Read) -> Iterator[tuple[bytes, bool]]:
    """Yield each message of an mbox, and whether it is the last."""
    searched = 0
    while True:
        start = 0
        for separator in _SEPARATOR.finditer(buffer, searched):
            yield buffer[start : separator.start() + 1], False
            start = separator.end()
        buffer = _within_limit(buffer[start:])
        searched = max(0, len(buffer) - _LOOKAHEAD)
        block = read(max(BLOCK, len(buffer)))  # growing, or a large message would be copied again and again
        if not block:
            yield buffer, True
            return
        buffer += block


def _unquoted(raw: bytes) -> bytes:
    """Undo what the mbox added: ">" before "From ", and the empty line after the message."""
    if raw.endswith((b"\n\n", b"\n\r\n")):
        raw = raw[:-1].removesuffix(b"\r")
    return _QUOTED_FROM.sub(b"\n", raw)


def _within_limit(raw: bytes) -> bytes:
    if len(raw) > MESSAGE_LIMIT:
        raise NotMailError(f"holds a message of over {MESSAGE_LIMIT >> 20} MB, the most that is read.")
    return raw
