"""Reads the messages behind a PATH: a message, an mbox (gzipped or not), a Maildir, a folder, or `-`."""

import gzip
import io
import os
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, NamedTuple

from nbmilter.errors import NbmilterError, NotMailError
from nbmilter.mailfiles.kind import why_unreadable

STANDARD_INPUT = "-"
MESSAGE_LIMIT = 256 << 20
_BLOCK = 1 << 20
_LOOKAHEAD = 2000  # bytes that it takes to recognise a separator

_MBOX_START = re.compile(rb"(?:\xef\xbb\xbf)?[\r\n]*From (?![ \t]*:)[^\n]*\n")
# Not every writer quotes "From " in a body, so a separator must look like one and have a header after it.
_SEPARATOR = re.compile(
    rb"\nFrom (?:[^\n]{0,300}\d:\d\d[^\n]{0,100}|[^\s]{0,300} ?\r?)\n(?=[!-9;-~]{1,100}:)"
)
_QUOTED_FROM = re.compile(rb"\n>(?=>*From )")


class FoundMessage(NamedTuple):
    source: str  # the file, and for an mbox the message's number in it
    raw: bytes


class MailFiles:
    """The messages of several paths. A file that cannot be read goes to `report` and stops nothing."""

    def __init__(
        self,
        paths: Iterable[str | Path],
        report: Callable[[str, str], None],
        skip_folder: Callable[[Path], bool] = lambda _: False,
    ) -> None:
        self._report = report
        self._skip_folder = skip_folder
        self._files: list[tuple[str, int]] = []
        self.bytes_read = 0
        for path in map(str, paths):
            if path == STANDARD_INPUT:
                self._files.append((path, 0))
                continue
            try:
                size = Path(path).stat().st_size
            except OSError as error:
                raise NbmilterError(f"Cannot read {path}: {error.strerror}.") from error
            self._files += self._walk(path) if Path(path).is_dir() else [(path, size)]
        self.bytes_in_all = sum(size for _, size in self._files)

    def __iter__(self) -> Iterator[FoundMessage]:
        for path, size in self._files:
            before = self.bytes_read
            try:
                with ExitStack() as stack:
                    file = (
                        sys.stdin.buffer
                        if path == STANDARD_INPUT
                        else stack.enter_context(Path(path).open("rb"))
                    )
                    for message in _messages(path, file):
                        if size > _BLOCK:
                            self.bytes_read = before + file.tell()
                        yield message
            except (OSError, EOFError, zlib.error, NotMailError) as error:
                self._report(path, getattr(error, "strerror", None) or str(error))
            self.bytes_read = before + size

    def _walk(self, folder: str) -> Iterator[tuple[str, int]]:
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            self._report(folder, error.strerror or str(error))
            return
        # Beside cur/ and new/ lie the server's own files, and tmp/ holds half-written mail.
        maildir = any(entry.name in ("cur", "new") and entry.is_dir() for entry in entries)
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                if not (maildir and entry.name == "tmp") and not self._skip_folder(Path(entry.path)):
                    yield from self._walk(entry.path)
            elif entry.name.startswith(".") or (maildir and _is_server_file(entry.name)):
                continue
            elif entry.is_file():
                try:
                    yield entry.path, entry.stat().st_size
                except OSError as error:  # a mail client moved it meanwhile
                    self._report(entry.path, error.strerror or str(error))
            else:
                self._report(entry.path, "not a regular file. Name a linked folder as a path of its own.")


def _is_server_file(name: str) -> bool:
    return name.startswith(("dovecot", "courier", "maildir", "subscriptions"))


def _messages(path: str, file: IO[bytes]) -> Iterator[FoundMessage]:
    read: Callable[[int], bytes] = file.read
    if isinstance(file, io.BufferedReader) and file.peek(2).startswith(b"\x1f\x8b"):
        read = gzip.GzipFile(fileobj=file).read
    first = read(_BLOCK)
    if reason := why_unreadable(first):
        raise NotMailError(reason)
    start = _MBOX_START.match(first)
    if not start:
        yield FoundMessage(
            path, _within_limit(first + read(MESSAGE_LIMIT) if len(first) == _BLOCK else first)
        )
        return
    for number, (raw, last) in enumerate(_split(first[start.end() :], read), 1):
        yield FoundMessage(path if last and number == 1 else f"{path}:{number}", _unquoted(raw))


def _split(buffer: bytes, read: Callable[[int], bytes]) -> Iterator[tuple[bytes, bool]]:
    """Yield each message of an mbox, and whether it is the last."""
    searched = 0
    while True:
        start = 0
        for separator in _SEPARATOR.finditer(buffer, searched):
            yield buffer[start : separator.start() + 1], False
            start = separator.end()
        buffer = _within_limit(buffer[start:])
        searched = max(0, len(buffer) - _LOOKAHEAD)
        block = read(
            max(_BLOCK, len(buffer))
        )  # growing, so that a large message is not copied again and again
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
