"""Raw bytes to an extract: the bounded, decoded share of a message that every model learns from.

Any bytes give an extract, and the same one before and after delivery.
"""

import re
from typing import NamedTuple

import zstandard

from nbmilter.errors import StoreError
from nbmilter.message.alternatives import shown_parts
from nbmilter.message.attachments.kinds import Kind, declared_kind, kind_of, notes_on_file
from nbmilter.message.decoding import utf8_cut, words_decoded
from nbmilter.message.fields import evidence_fields
from nbmilter.message.mime import EPILOGUE, Part, content, fields_end, is_message, walk
from nbmilter.message.text import MAX_MARKUP, TextReader, abridged
from nbmilter.message.words.legible import words_parted

MAX_ARCHIVES = 5
MAX_NOTES = 2 * 1024
MAX_PART_LIST = 1024
# An attached message in base64 has to be decoded before it can be walked.
MAX_ENCODED_MESSAGES = 3
MAX_ENCODED_BYTES = 2 * 1024 * 1024

_MUCH_TEXT = 128 * 1024
_SEPARATOR = b"\xff"  # never occurs in UTF-8


class Extract(NamedTuple):
    """All are UTF-8. Those that release 0.1.0 stored have no notes."""

    header: bytes  # a line of `Name: value` for each field
    text: bytes  # a line for each part that is shown; blanks are collapsed
    markup: bytes = b""  # the insides of HTML tags
    parts: bytes = b""  # a line of type, encoding, charset and file name for each part
    notes: bytes = b""  # lines such as `hidden 3000` and `link pay.test`; docs/reading.md lists them

    def pack(self) -> bytes:
        return zstandard.ZstdCompressor(level=1, write_checksum=True).compress(_SEPARATOR.join(self))

    @classmethod
    def unpack(cls, blob: bytes) -> "Extract":
        try:
            return cls(*zstandard.decompress(blob).split(_SEPARATOR))
        except zstandard.ZstdError as error:
            raise StoreError("A lesson's extract is damaged. Run `nbmilter rebuild`.") from error


def extract(raw: bytes) -> Extract:
    raw = _with_line_feeds(raw)
    end = fields_end(raw, 0)
    body = _Body()
    body.read(raw, end)
    return Extract(
        evidence_fields(raw, end, body.charset),
        abridged(words_parted(abridged(b"\n".join(body.texts)))),
        utf8_cut(body.markup, MAX_MARKUP),
        utf8_cut(body.parts, MAX_PART_LIST),
        _lines_within([b"hidden %d" % body.hidden, *body.notes], MAX_NOTES),
    )


def may_block(raw: bytes) -> bool:
    """Say whether `extract` may wait for another process, or work for longer than an event loop should."""
    raw = _with_line_feeds(raw)
    text_size = 0
    for part in walk(raw, fields_end(raw, 0)):
        if part.start < part.end:
            kind = kind_of(raw, part)
            text_size += (part.end - part.start) * (part.is_text or kind in (Kind.TEXT, Kind.HTML))
            if kind is Kind.PDF or is_message(part.kind) or text_size > _MUCH_TEXT:
                return True
    return False


def _with_line_feeds(raw: bytes) -> bytes:
    """It may have been saved with the line ends of the classic Mac OS."""
    return raw if b"\n" in raw else raw[:MAX_ENCODED_BYTES].replace(b"\r", b"\n")


def _lines_within(lines: list[bytes], limit: int) -> bytes:
    joined = b"\n".join(dict.fromkeys(lines))
    return joined if len(joined) <= limit else joined[:limit].rpartition(b"\n")[0]


def field(extract: Extract, name: str) -> str | None:
    found = re.search(rb"\n%s: ?(.*)" % name.encode(), b"\n" + extract.header, re.I)
    return found[1].decode(errors="replace") if found else None


class _Body:
    """What has been gathered from a message's parts so far."""

    def __init__(self) -> None:
        self.texts: list[bytes] = []
        self.notes: list[bytes] = []
        self.markup = self.parts = self.charset = b""
        self.hidden = 0
        self._reader = TextReader()
        self._encoded_messages = self._archives = 0

    def read(self, raw: bytes, body: int) -> None:
        parts = list(walk(raw, body))
        for part in parts:
            self.charset = self.charset or part.charset
            if part.kind not in (b"", EPILOGUE) and len(self.parts) < MAX_PART_LIST:
                self.parts += words_decoded(b" ".join(part[:4])[:MAX_PART_LIST]).rstrip() + b"\n"
        for part in shown_parts(parts):
            if not is_message(part.kind):
                self._read_part(raw, part)
            elif self._encoded_messages < MAX_ENCODED_MESSAGES:
                self._encoded_messages += 1
                inner = content(raw, part, MAX_ENCODED_BYTES)
                self.read(inner, fields_end(inner, 0))

    def _read_part(self, raw: bytes, part: Part) -> None:
        kind = kind_of(raw, part)
        self._archives += kind is Kind.ZIP
        if kind is not Kind.ZIP or self._archives <= MAX_ARCHIVES:
            self.notes[:0] = notes_on_file(raw, part, kind)  # first, so that links cannot push them out
        if kind not in (Kind.ZIP, Kind.PROGRAM, Kind.OTHER):
            self._read_text(raw, part, kind)
        if part.is_text and kind not in (Kind.HTML, declared_kind(part)):
            self._read_text(raw, part, declared_kind(part))  # or "%PDF-" in a text would hide the rest

    def _read_text(self, raw: bytes, part: Part, kind: Kind) -> None:
        shown = self._reader.read(raw, part, kind)
        self.hidden += shown.hidden
        self.notes += shown.notes
        if shown.markup and len(self.markup) < MAX_MARKUP:
            self.markup += shown.markup + b" "
        if shown.text:
            self.texts.append(shown.text)
