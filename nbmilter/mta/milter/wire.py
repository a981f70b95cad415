"""The milter protocol, version 6, as bytes to events and edits to bytes. No I/O.

A packet is a 4-byte length, a command letter and its data. The events do not depend on how the bytes
are split. After a `MilterFault` or a `Quit` there are none.
"""

import struct
from dataclasses import dataclass

from nbmilter.message.envelope import Envelope, Recipient

VERSION = 6
# Bodies come in packets of 64 KB and Postfix cuts a header at 100 KB; the protocol's own maximum is 1 MB.
MAX_PACKET = 1 << 20
# Postfix has accepted them, so a low limit here would defer the mail for ever. Its own is 1,000.
MAX_RECIPIENTS = 100_000

# libmilter's mfapi.h and mfdef.h name these SMFIF_* and SMFIP_*.
ADD_HEADERS, DELETE_RECIPIENTS, CHANGE_HEADERS = 0x01, 0x08, 0x10
ACTIONS = ADD_HEADERS | DELETE_RECIPIENTS | CHANGE_HEADERS
SKIP_END_OF_HEADERS, SKIP_UNKNOWN, SKIP_DATA = 0x40, 0x100, 0x200
LEADING_SPACE = 0x100000  # header values keep the blanks after the colon, both ways
NO_REPLY = {
    b"C": 0x1000,  # connect
    b"H": 0x2000,  # HELO
    b"M": 0x4000,  # MAIL
    b"R": 0x8000,  # RCPT
    b"T": 0x10000,  # DATA
    b"U": 0x20000,  # an unknown SMTP command
    b"L": 0x80,  # one header
    b"N": 0x40000,  # end of headers
    b"B": 0x80000,  # a piece of body
}
OPTIONS = sum(NO_REPLY.values()) | SKIP_END_OF_HEADERS | SKIP_UNKNOWN | SKIP_DATA | LEADING_SPACE

_HEAD = struct.Struct(">Ic")
_NEGOTIATION = struct.Struct(">III")


def packet(command: bytes, data: bytes = b"") -> bytes:
    return _HEAD.pack(len(data) + 1, command) + data


CONTINUE, DISCARD, TEMPFAIL = packet(b"c"), packet(b"d"), packet(b"t")


@dataclass(frozen=True, slots=True)
class MilterReply:
    """The mail server waits for these bytes, which do not depend on any verdict."""

    data: bytes


@dataclass(frozen=True, slots=True)
class Message:
    """The mail server waits for edits and a final answer."""

    raw: bytes
    envelope: Envelope
    header_names: list[bytes]
    whole: bool  # False when it passed the size limit and `raw` is only its start
    queued: bool  # it came by the sendmail command, not from a waiting client, so a refusal would bounce
    remote: frozenset[Recipient] = frozenset()  # those to whom Postfix sends it on as to any other site


@dataclass(frozen=True, slots=True)
class MilterFault:
    reason: str


@dataclass(frozen=True, slots=True)
class Quit:
    pass


Event = MilterReply | Message | MilterFault | Quit


class MilterReader:
    """One connection from the mail server, which may carry many messages."""

    def __init__(self, *, max_size: int, placement: str = "", route: str = "") -> None:
        self._max_size = max_size
        self._placement, self._route = placement, route
        self._rest = b""
        self._pieces: list[bytes] = []  # what came after `_rest` and does not yet complete its packet
        self._missing = 0
        self._ended = False
        self._options: int | None = None
        self._awaited = frozenset(NO_REPLY)
        self._client = self._helo = ""
        self._queued = True
        self._reset()

    def _reset(self) -> None:
        self._sender: Recipient | None = None
        self._recipients: list[Recipient] = []
        self._remote: set[Recipient] = set()
        self._macros: dict[bytes, bytes] = {}
        self._headers: list[bytes] = []
        self._body: list[bytes] = []
        self._size = 0  # of the message so far, counting what was not kept

    @property
    def in_message(self) -> bool:
        return self._sender is not None

    @property
    def keeping(self) -> bool:
        """Whether the message is still within the size limit."""
        return self._size <= self._max_size

    def feed(self, data: bytes) -> list[Event]:
        if self._ended:
            return []
        if self._rest:
            self._pieces.append(data)
            self._missing -= len(data)
            if self._missing > 0:
                return []
            data = b"".join([self._rest, *self._pieces])
            self._pieces.clear()
        events: list[Event] = []
        try:
            self._read_packets(data, events)
        except ValueError as error:
            self._ended = True
            events.append(MilterFault(str(error)))
        return events

    def _read_packets(self, data: bytes, events: list[Event]) -> None:
        start, available = 0, len(data)
        while (end := start + _HEAD.size) <= available and not self._ended:
            length, command = _HEAD.unpack_from(data, start)
            if not 0 < length <= MAX_PACKET:
                raise ValueError(
                    f"a packet of {length} bytes (the limit is {MAX_PACKET}); is this a milter client?"
                )
            payload_start, end = end, start + 4 + length
            if end > available:
                break
            start = end
            if command == b"L" and self._sender is not None:  # most packets, so first
                self._keep(self._headers, data[payload_start:end])
            elif event := self._command(command, data[payload_start:end]):
                events.append(event)
            if command in self._awaited:
                events.append(MilterReply(CONTINUE))
        self._rest, self._missing = data[start:], end - available

    def _keep(self, parts: list[bytes], part: bytes) -> None:
        self._size += len(part)
        if part and self._size <= self._max_size:
            parts.append(part)

    def _command(self, command: bytes, data: bytes) -> Event | None:
        if command == b"O":
            return self._negotiate(data)
        if self._options is None:
            raise ValueError("a command before the negotiation")
        match command:
            case b"D":
                words = data[1:].split(b"\0")
                macros = dict(zip(words[::2], words[1::2], strict=False))
                self._macros.update((name, macros[name]) for name in _MACROS if name in macros)
            case b"C":  # host name, family, port, address
                _, _, peer = data.partition(b"\0")
                is_ip = peer[:1] in (b"4", b"6")
                self._client = _text(peer[3:].rstrip(b"\0")).removeprefix("IPv6:") if is_ip else ""
                self._queued = not is_ip or peer[1:3] == b"\0\0"  # Postfix then makes up a client, at port 0
            case b"H":
                self._helo = _text(data.rstrip(b"\0"))
            case b"M":
                macros = self._macros  # those of MAIL have come already
                self._reset()
                self._sender, self._macros = _path(data), macros
            case b"A":
                self._reset()
            case b"K":  # the connection is kept for another SMTP session
                self._client = self._helo = ""
                self._reset()
            case b"Q":
                self._ended = True
                return Quit()
            case b"T" | b"U" | b"N":
                pass
            case b"R" | b"L" | b"B" | b"E" if self._sender is None:
                raise ValueError("part of a message before its MAIL command")
            case b"R":
                self._size += len(data)
                if len(self._recipients) >= MAX_RECIPIENTS or not self.keeping:
                    raise ValueError("too many recipients")
                self._recipients.append(_path(data))
                if self._macros.get(b"{rcpt_mailer}") == b"smtp":
                    self._remote.add(self._recipients[-1])
            case b"B":
                self._keep(self._body, data)
            case b"E":
                self._keep(self._body, data)
                return self._finish()
            case _:
                raise ValueError(f"the unknown command {command!r}")
        return None

    def _negotiate(self, data: bytes) -> MilterReply:
        if len(data) < _NEGOTIATION.size:
            raise ValueError("a short negotiation packet")
        version, actions, options = _NEGOTIATION.unpack_from(data)
        if version < VERSION or actions & ACTIONS != ACTIONS or not options & LEADING_SPACE:
            raise ValueError(
                f"protocol version {version} or too few features; set milter_protocol = {VERSION}"
            )
        self._options = options & OPTIONS
        self._awaited = frozenset(command for command, flag in NO_REPLY.items() if not options & flag)
        return MilterReply(packet(b"O", _NEGOTIATION.pack(VERSION, ACTIONS, self._options)))

    def _finish(self) -> Message:
        assert self._sender is not None
        words = b"".join(self._headers).split(b"\0")  # name, value, name, value, ..., nothing
        if len(words) != 2 * len(self._headers) + 1:
            raise ValueError("a header that is not a name and a value")
        if not self._recipients:
            raise ValueError("a message without recipients")
        names = words[:-1:2]
        # Folded values come with bare LF; the body comes with CRLF.
        lines = b"\n".join([*map(b":".join, zip(names, words[1::2], strict=True)), b"", b""])
        envelope = Envelope(
            sender=self._sender.address,
            recipients=tuple(self._recipients),
            parameters=self._sender.parameters,
            client=self._client,
            helo=self._helo,
            queue_id=_text(self._macros.get(b"i", b"")),
            authenticated=bool(self._macros.get(b"{auth_authen}")),
            placement=self._placement,
            route=self._route,
        )
        raw = b"".join([lines.replace(b"\n", b"\r\n"), *self._body])
        message = Message(raw, envelope, names, self.keeping, self._queued, frozenset(self._remote))
        self._reset()
        return message


_MACROS = (b"i", b"{auth_authen}", b"{rcpt_mailer}")  # queue id, SASL login, the recipient's transport


def _text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def _wire(text: str) -> bytes:
    return text.encode(errors="surrogateescape") + b"\0"


def _path(data: bytes) -> Recipient:
    """The address of a MAIL or RCPT packet, and the ESMTP parameters that follow it."""
    address, _, parameters = _text(data.rstrip(b"\0")).partition("\0")
    if address.startswith("<") and address.endswith(">"):
        address = address[1:-1]
    return Recipient(address, parameters.replace("\0", " "))


def insert_header(position: int, name: str, value: str) -> bytes:
    """Position 0 is the very top."""
    return packet(b"i", position.to_bytes(4) + _wire(name) + _wire(" " + value.replace("\r\n", "\n")))


def delete_header(name: bytes, occurrence: int) -> bytes:
    """Occurrences of a name count from 1, whatever its letter case."""
    return packet(b"m", occurrence.to_bytes(4) + name + b"\0\0")


def delete_recipient(recipient: Recipient) -> bytes:
    return packet(b"-", _wire(f"<{recipient.address}>"))


def smtp_reply(line: str) -> bytes:
    """End the message with this 4xx or 5xx. The mail server reads it as a format string."""
    return packet(b"y", _wire(line.replace("%", "%%")))
