"""SMTP and LMTP as bytes, with no I/O: replies, envelope commands and the DATA stream.

The parsers give the same result however their input is split. Only CRLF.CRLF ends a message that we
receive, and nothing inside a message that we send can be taken for its end, even by a lenient server.
"""

import io
import re
from collections.abc import Container, Iterator
from dataclasses import dataclass

from nbmilter.errors import NbmilterError

CRLF = b"\r\n"
END_OF_DATA = b"\r\n.\r\n"
# Large messages are encoded in slices, so that no second copy exists and other clients get their turn.
SLICE_BYTES = 256 * 1024
# RFC 5321 4.5.3.1.5 allows 512 bytes a line. This leaves room for any real EHLO reply.
LONGEST_REPLY = 64 * 1024

_EXTENSION_OF = {"SIZE": "SIZE", "BODY": "8BITMIME", "SMTPUTF8": "SMTPUTF8"}
_EXTENSION_OF |= dict.fromkeys(("RET", "ENVID", "NOTIFY", "ORCPT"), "DSN")
_REPLY_LINE = re.compile(rb"([2-5][0-9][0-9])(?:([ -])(.*))?", re.DOTALL)
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_ENDS_COMMAND = re.compile(r"[\x00\r\n]")
_PATH = re.compile(r'\s*(?:<((?:"(?:[^"\\]|\\.)*"|[^">])*)>|([^\s<>"]+))(?:\s+(.*))?')
_DOT_AFTER_CR = re.compile(rb"\r\.(?![^\r\n])")
_XTEXT_ESCAPE = re.compile(r"\+([0-9A-Fa-f]{2})")


class NextHopError(NbmilterError):
    """The next hop is out of reach or broke the protocol. What it has not confirmed is not delivered."""


@dataclass(frozen=True, slots=True)
class Reply:
    code: int
    text: str  # the lines of a longer reply are joined by "\n"

    @property
    def accepted(self) -> bool:
        return self.code < 300

    @property
    def refused(self) -> bool:
        return self.code >= 500

    @property
    def deferred(self) -> bool:
        return 300 <= self.code < 500

    def __str__(self) -> str:
        return f"{self.code} {self.text}".replace("\n", " ")

    def __bytes__(self) -> bytes:
        *first, last = self.text.split("\n")
        return to_wire("".join([f"{self.code}-{line}\r\n" for line in first]) + f"{self.code} {last}")


def to_wire(line: str) -> bytes:
    return line.encode("utf-8", "surrogateescape") + CRLF


class ReplyParser:
    """A server's bytes to its replies."""

    def __init__(self) -> None:
        self._partial = b""
        self._lines: list[str] = []
        self._size = 0

    def feed(self, data: bytes) -> Iterator[Reply]:
        *lines, self._partial = (self._partial + data).split(b"\n")
        for line in lines:
            self._size += len(line)
            self._check_size(self._size)
            match = _REPLY_LINE.fullmatch(line.rstrip(b"\r"))
            if not match:
                raise NextHopError(f"it sent {line[:60]!r}, which is not an SMTP reply")
            self._lines.append(_CONTROL.sub(" ", (match[3] or b"").decode("utf-8", "surrogateescape")))
            if match[2] != b"-":
                reply = Reply(int(match[1]), "\n".join(self._lines))
                self._lines, self._size = [], 0
                yield reply
        self._check_size(self._size + len(self._partial))

    @staticmethod
    def _check_size(size: int) -> None:
        if size > LONGEST_REPLY:
            raise NextHopError("its reply does not end")


def is_plain(text: str) -> bool:
    """Whether the text can be part of a command without ending it early.

    Other control codes pass: Postfix takes them in an address, so a refusal would bounce unjudged mail.
    """
    return not _ENDS_COMMAND.search(text)


def parse_path(argument: str, keyword: str) -> tuple[str, str] | None:
    """The address and parameters after `FROM:` or `TO:`, both as written. The next hop judges them."""
    if argument[: len(keyword)].upper() != keyword or not is_plain(argument):
        return None
    match = _PATH.fullmatch(argument, len(keyword))
    return (match[1] or match[2] or "", match[3] or "") if match else None


def path_command(verb: str, address: str, parameters: str, offers: Container[str]) -> str:
    """MAIL or RCPT for a server, less the parameters of extensions that it lacks and would refuse."""
    words = [f"{verb}<{address}>"]
    for parameter in parameters.split():
        extension = _EXTENSION_OF.get(parameter.partition("=")[0].upper())
        if extension is None or extension in offers:
            words.append(parameter)
    return " ".join(words)


def declared_size(parameters: str) -> int:
    """The SIZE parameter of MAIL (RFC 1870), or 0."""
    match = re.search(r"(?:^|\s)SIZE=([0-9]{1,20})(?:\s|$)", parameters, re.IGNORECASE)
    return int(match[1]) if match else 0


def from_xtext(text: str) -> str:
    """RFC 3461 4. Control characters become question marks."""
    return _CONTROL.sub("?", _XTEXT_ESCAPE.sub(lambda match: chr(int(match[1], 16)), text))


def to_xtext(text: str) -> str:
    data = text.encode("utf-8", "surrogateescape")
    return "".join(chr(byte) if 33 <= byte <= 126 and byte not in b"+=" else f"+{byte:02X}" for byte in data)


class DataDecoder:
    """The bytes after DATA to the message (RFC 5321 4.5.2), in bulk: lines may have any length."""

    def __init__(self) -> None:
        self._message: io.BytesIO | None = io.BytesIO()
        self._undecided = CRLF  # the line end before the message lets its first line be like any other
        self.size = -len(CRLF)

    def feed(self, data: bytes) -> bytes | None:
        """None until the message ends; then the bytes that follow it."""
        data = self._undecided + data
        has_dot = b"." in data  # far quicker than the searches that it saves, and base64 has none
        end = data.find(END_OF_DATA) if has_dot else -1
        if end >= 0:
            cut = end + len(CRLF)
        else:
            cut = len(data) - next((n for n in (4, 3, 2, 1) if data.endswith(END_OF_DATA[:n])), 0)
            self._undecided = data[cut:]
        piece = data[:cut].replace(b"\r\n.", CRLF) if has_dot else data[:cut]
        if self._message:
            self._message.write(piece[-self.size :] if self.size < 0 else piece)
        self.size += len(piece)
        return data[end + len(END_OF_DATA) :] if end >= 0 else None

    def discard(self) -> None:
        """Keep looking for the end, but keep nothing."""
        self._message = None

    def message(self) -> bytes:
        return self._message.getvalue() if self._message else b""


def encode_data(message: bytes, slice_bytes: int = SLICE_BYTES) -> Iterator[tuple[bytes, bool]]:
    """The message as it is sent after DATA, in slices, each with whether it is the last.

    A bare LF becomes CRLF *before* dots are stuffed. Postfix takes LF.LF for the end of a message, and would
    run what follows as commands. A server that ends lines at a bare CR would do so after CR.CR, so that dot
    is doubled too.
    """
    if b"." in message:
        message = _DOT_AFTER_CR.sub(b"\r..", message)
    start, at_line_start = 0, True
    while True:
        end = start + slice_bytes
        if message[end - 1 : end + 1] == CRLF:
            end += 1
        piece = message[start:end]
        if piece.count(b"\n") != piece.count(CRLF):
            piece = piece.replace(CRLF, b"\n").replace(b"\n", CRLF)
        if b"." in piece:
            piece = piece.replace(b"\n.", b"\n..")
            if at_line_start and piece.startswith(b"."):
                piece = b"." + piece
        at_line_start = piece.endswith(b"\n") or not piece
        if end >= len(message):
            yield piece + (b".\r\n" if at_line_start else END_OF_DATA), True
            return
        yield piece, False
        start = end


def proxy_header(client: str, client_port: int = 0, server: str = "", server_port: int = 25) -> bytes:
    """Version 1 of the PROXY protocol, which tells the next hop who the client is."""
    family, loopback = ("TCP6", "::1") if ":" in client else ("TCP4", "127.0.0.1")
    source, destination = (address.partition("%")[0] for address in (client, server or loopback))
    return to_wire(f"PROXY {family} {source} {destination} {client_port} {server_port}")
