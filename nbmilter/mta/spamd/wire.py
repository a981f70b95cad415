"""SpamAssassin's spamd protocol, as bytes to a request and replies to bytes. No I/O.

A connection carries one request: `VERB SPAMC/1.5`, header lines, an empty line and the message.
The result does not depend on how the bytes are split.
"""

import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

MAX_HEAD = 8192  # clients send about 100 bytes
VERBS = frozenset(
    {"CHECK", "SYMBOLS", "REPORT", "REPORT_IFSPAM", "HEADERS", "PROCESS", "TELL", "PING", "SKIP"}
)
WITHOUT_MESSAGE = frozenset({"PING", "SKIP"})
PONG = b"SPAMD/1.5 0 PONG\r\n"

_INFLATE_BYTES = 1 << 17  # at a time, which takes a fraction of a millisecond
_HEAD_END = re.compile(rb"\n\r?\n")
_REQUEST_LINE = re.compile(r"([A-Z_]+) SPAMC/(\d{1,3})\.(\d{1,3})\r?", re.ASCII)
_LENGTH = re.compile(r"\d{1,18}", re.ASCII)


class Status(IntEnum):
    """The codes of sysexits.h."""

    EX_OK = 0
    EX_DATAERR = 65
    EX_TEMPFAIL = 75
    EX_PROTOCOL = 76
    EX_NOPERM = 77


@dataclass(frozen=True, slots=True)
class Request:
    verb: str
    version: tuple[int, int]
    headers: dict[str, str]  # names in lower case
    message: bytes

    @property
    def compressed(self) -> bool:
        return "compress" in self.headers and self.verb not in WITHOUT_MESSAGE


@dataclass(frozen=True, slots=True)
class SpamdFault:
    status: Status
    reason: str

    def reply(self) -> bytes:
        return f"SPAMD/1.1 {self.status.value} {self.status.name}: {self.reason}\r\n".encode()


NO_ROOM = SpamdFault(Status.EX_TEMPFAIL, "too many large messages at once")


class SpamdReader:
    """`feed` until it returns something, or call `end` when the client has no more to send."""

    def __init__(self, max_size: int) -> None:
        self._max_size = max_size
        self._head = b""
        self._verb = ""
        self._version = (0, 0)
        self._headers: dict[str, str] = {}
        self._length: int | None = None
        self._pieces: list[bytes] = []
        self._size = 0

    def feed(self, data: bytes) -> Request | SpamdFault | None:
        if not self._verb:
            data = self._head + data
            end = _HEAD_END.search(data, max(len(self._head) - 2, 0), MAX_HEAD)
            if end is None:
                self._head = data
                too_long = len(data) >= MAX_HEAD
                return (
                    SpamdFault(Status.EX_PROTOCOL, f"request headers over {MAX_HEAD} bytes")
                    if too_long
                    else None
                )
            if fault := self._read_head(data[: end.start()].decode(errors="surrogateescape")):
                return fault
            data = data[end.end() :]
        if self._length is not None:
            data = data[: self._length - self._size]
        self._pieces.append(data)
        self._size += len(data)
        if self._size > self._max_size:
            return _too_large(self._max_size)
        return self._finish() if self._size == self._length else None

    def end(self) -> Request | SpamdFault:
        if not self._verb:
            return SpamdFault(Status.EX_PROTOCOL, "the request ended within its headers")
        if self._length is not None:
            return SpamdFault(Status.EX_PROTOCOL, f"got {self._size} bytes of Content-length {self._length}")
        return self._finish()

    def _read_head(self, head: str) -> SpamdFault | None:
        first, *lines = head.split("\n")
        request = _REQUEST_LINE.fullmatch(first)
        if request is None or request[1] not in VERBS:
            return SpamdFault(Status.EX_PROTOCOL, "not a spamd request")
        for line in lines:
            name, colon, value = line.partition(":")
            if not colon:
                return SpamdFault(Status.EX_PROTOCOL, "a request header without a colon")
            self._headers[name.lower()] = value.strip()
        self._verb, self._version = request[1], (int(request[2]), int(request[3]))
        length = "0" if self._verb in WITHOUT_MESSAGE else self._headers.get("content-length")
        if length is None:
            return None
        if not _LENGTH.fullmatch(length):
            return SpamdFault(Status.EX_PROTOCOL, "Content-length is not a number")
        self._length = int(length)
        return _too_large(self._max_size) if self._length > self._max_size else None

    def _finish(self) -> Request:
        message = b"".join(self._pieces)
        self._pieces.clear()
        return Request(self._verb, self._version, self._headers, message)


def _too_large(max_size: int) -> SpamdFault:
    return SpamdFault(Status.EX_DATAERR, f"the message is over the limit of {max_size} bytes")


def inflated(packed: bytes, max_size: int) -> Iterator[bytes | SpamdFault]:
    """Yield a compressed message in small pieces. A fault is the last thing yielded."""
    inflater, size, taken = zlib.decompressobj(), 0, 0
    while not inflater.eof:
        if not (data := inflater.unconsumed_tail):
            data, taken = packed[taken : taken + _INFLATE_BYTES], taken + _INFLATE_BYTES
        try:
            piece = inflater.decompress(data, _INFLATE_BYTES)
        except zlib.error:
            yield SpamdFault(Status.EX_DATAERR, "the message is not zlib data")
            return
        if (size := size + len(piece)) > max_size:
            yield _too_large(max_size)
            return
        if not (data or piece or inflater.eof):
            yield SpamdFault(Status.EX_DATAERR, "the zlib data is cut short")
            return
        yield piece


def verdict_head(request: Request, spam: bool, points: float, required: float, length: int | None) -> bytes:
    """All of a reply but its body of `length` bytes."""
    # spamc needs Content-length, spelt so. Exim, which speaks 1.2, defers the mail if it is there.
    size = f"Content-length: {length}\r\n" if length is not None and request.version >= (1, 3) else ""
    return f"SPAMD/1.1 0 EX_OK\r\n{size}Spam: {spam} ; {points:.1f} / {required:.1f}\r\n\r\n".encode()


def told(header: str | None) -> bytes:
    """The reply to TELL: `DidSet`, `DidRemove`, or None when there was nothing to change."""
    return b"SPAMD/1.1 0 EX_OK\r\n" + (f"{header}: local\r\n".encode() if header else b"") + b"\r\n"
