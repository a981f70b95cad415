"""Reading single header fields, and the only edits ever made to mail: ours go on top, forged ones go.

Everything works on the raw bytes, so that what we do not touch stays exactly as it was signed.
"""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from nbmilter.message.decoding import words_decoded

Field = tuple[str, str]

MARKER = "X-Nbmilter"
DIGEST = "X-Nbmilter-Digest"
FLAG = "X-Spam-Flag"
STATUS = "X-Spam-Status"
LEVEL = "X-Spam-Level"

# Fields are read from this much of the header. It is Postfix's limit for a single field.
_READ_LIMIT = 102_400
# A mail server adds these when they are missing, so the marker records that they were.
_COMPLETED = ("date", "message-id")

# Other filters' verdicts, by field: how a value that means spam begins, and which filters write it.
_OTHER_VERDICTS = {
    "x-spam-flag": (rb"yes|true", ("spamassassin", "rspamd")),
    "x-spam-status": (rb"yes", ("spamassassin", "rspamd")),
    "x-spam": (rb"yes|true", ("rspamd",)),
    "x-rspamd-action": (rb"add header|rewrite subject", ("rspamd",)),
    "x-bogosity": (rb"spam", ("bogofilter",)),
    "x-dspam-result": (rb"spam", ()),
    "x-ms-exchange-organization-scl": (rb"[5-9]", ()),
}

_OUR_NAMES = rf"{FLAG}|{STATUS}|{LEVEL}|{MARKER}(?:-[a-z]+)?"
_OUR_NAME = re.compile(rf"(?:{_OUR_NAMES})[ \t]*", re.IGNORECASE)
_VALUE = rb"[^\n]*+(?:\n[ \t][^\n]*+)*+"
_FOLDED = re.compile(_VALUE)
_BLANK_LINE = re.compile(rb"\n\r?\n")
_PREAMBLE = re.compile(rb"(?:\xef\xbb\xbf)?[\r\n]*+(?:From (?![ \t]*:)[^\n]*\n)?")


def _whole_field(names: str) -> re.Pattern[bytes]:
    """Match a field by the line end before it, which is much faster to search for than `^`."""
    return re.compile(rb"\n(?:%s)[ \t]*:%s" % (names.encode(), _VALUE), re.IGNORECASE)


_OUR_FIELD = _whole_field(_OUR_NAMES)


def header_end(raw: bytes) -> int:
    """Return where the blank line after the header starts, or the length of a message without one."""
    if raw.startswith((b"\n", b"\r\n")):
        return 0
    blank = _BLANK_LINE.search(raw)
    return blank.start() + 1 if blank else len(raw)


class Header:
    """Looks fields up by their lower-case name, without parsing the rest."""

    __slots__ = ("_folded_case", "_text", "end")

    def __init__(self, raw: bytes) -> None:
        self.end = header_end(raw)
        self._text = b"\n" + raw[: min(self.end, _READ_LIMIT)]
        self._folded_case = self._text.lower()

    def all(self, name: str) -> Iterable[bytes]:
        """Yield the field's values from the top down, each on one line."""
        key = b"\n%s:" % name.encode()
        at = self._folded_case.find(key)
        while at >= 0:
            value = _FOLDED.match(self._text, at + len(key))
            assert value  # the pattern matches the empty string too
            yield b" ".join(value[0].split())
            at = self._folded_case.find(key, value.end())

    def first(self, name: str) -> bytes:
        return next(iter(self.all(name)), b"")


def readable(value: bytes, limit: int = 300) -> str:
    """Decode a field's value for display. Pass it through `text.printable` before showing it."""
    return words_decoded(value[: 8 * limit]).decode(errors="replace")[:limit]


def is_verdict(name: str) -> bool:
    """Say whether a field of this name is one that only we may write."""
    return _OUR_NAME.fullmatch(name) is not None


def verdict_fields_of(filters: Collection[str]) -> tuple[str, ...]:
    """Return the lower-case names of the fields that those filters write."""
    return tuple(
        name for name, (_, writers) in _OTHER_VERDICTS.items() if any(each in filters for each in writers)
    )


def spam_flags(header: Header, fields: Iterable[str] = _OTHER_VERDICTS) -> tuple[str, ...]:
    """Return those of other filters' fields that call the message spam. Anyone can write them."""
    return tuple(
        name for name in fields if re.match(_OTHER_VERDICTS[name][0], header.first(name), re.IGNORECASE)
    )


def _without(fields: re.Pattern[bytes], raw: bytes, most: int = 0) -> bytes:
    end = header_end(raw)
    kept, removed = fields.subn(b"", b"\n" + raw[:end], most)
    return b"".join((kept[1:], memoryview(raw)[end:])) if removed else raw


def strip_verdicts(raw: bytes) -> bytes:
    """Remove every field that `is_verdict`. A message without one is returned as it is, uncopied."""
    return _without(_OUR_FIELD, raw)


def strip_fields(raw: bytes, names: Iterable[str]) -> bytes:
    return _without(_whole_field("|".join(map(re.escape, names))), raw)


def render(fields: Iterable[Field], line_end: str = "\r\n") -> bytes:
    return "".join(f"{name}: {value}{line_end}" for name, value in fields).encode()


def stamp(raw: bytes, fields: Iterable[Field]) -> bytes:
    """Replace any verdict in the message with `fields`, using the message's own line ends."""
    first = raw.find(b"\n")
    line_end = "\n" if first >= 0 and raw[first - 1 : first] != b"\r" else "\r\n"
    return render(fields, line_end) + strip_verdicts(raw)


def marker(header: Header, client: str, *, above_received: bool = False) -> Field:
    """Return the last field that we add. It lets `as_arrived` undo all that delivery does afterwards.

    `above_received` says that it goes above a Received field which we were not shown.
    """
    notes = [f"client={client or 'unknown'}"]
    lacked = [name for name in _COMPLETED if not header.first(name)]
    if above_received:
        lacked.append("received")
    if lacked:
        notes.append(f"lacked={','.join(lacked)}")
    return MARKER, "; ".join(notes)


def without_preamble(raw: bytes) -> bytes:
    """Drop what files put before a message: a byte-order mark, empty lines, an mbox `From ` line."""
    preamble = _PREAMBLE.match(raw)
    assert preamble  # the pattern matches the empty string too
    return raw[preamble.end() :]


@dataclass(frozen=True, slots=True)
class Arrival:
    """A message as it was when it reached the filter."""

    raw: bytes
    client: str = ""
    ours: bool = False  # one of our own digests
    filtered: bool = False  # it bore our marker


_MARKER_LINE = re.compile(rb"\n%s: client=([\w.:]+)(?:; lacked=([a-z,-]+))?\r?\n" % MARKER.encode())
_DIGEST_LINE = b"\n%s:" % DIGEST.encode()
_LATER_FIELDS = {name: _whole_field(name) for name in (*_COMPLETED, "received")}


def as_arrived(stored: bytes) -> Arrival:
    """Undo delivery for a message from a mailbox or file. Never use it on mail in transit,
    where the marker could be the sender's."""
    raw = without_preamble(stored)
    header = b"\n" + raw[: header_end(raw)]
    found = _MARKER_LINE.search(header)
    if not found:
        return Arrival(strip_verdicts(raw), ours=_DIGEST_LINE in header)
    raw = strip_verdicts(raw[found.end() - 1 :])
    for name, field in _LATER_FIELDS.items():
        if name.encode() in (found[2] or b""):
            raw = _without(field, raw, 1)
    return Arrival(raw, found[1].decode().removeprefix("unknown"), filtered=True)
