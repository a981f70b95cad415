"""Raw bytes to an extract: the bounded, decoded share of a message that every model learns from.

Any bytes give an extract, and the same one before and after delivery.
"""

import re
from typing import NamedTuple

import zstandard

from nbmilter.errors import StoreError
from nbmilter.message.decoding import restored, transfer_decoded, utf8_cut, words_decoded
from nbmilter.message.fields import evidence_fields
from nbmilter.message.mime import Part, fields_end, is_message, walk
from nbmilter.message.text import MAX_MARKUP, TextReader

MAX_TEXT = 8 * 1024
MAX_PART_LIST = 1024
# An attached message in base64 has to be decoded before it can be walked.
MAX_ENCODED_MESSAGES = 3
MAX_ENCODED_BYTES = 2 * 1024 * 1024

_SEPARATOR = b"\xff"  # never occurs in UTF-8


class Extract(NamedTuple):
    """All four are UTF-8."""

    header: bytes  # a line of `Name: value` for each field
    text: bytes  # a line for each text part, the one that readers show first; blanks are collapsed
    markup: bytes = b""  # the insides of HTML tags
    parts: bytes = b""  # a line of type, encoding, charset and file name for each part

    def pack(self) -> bytes:
        return zstandard.ZstdCompressor(level=1, write_checksum=True).compress(_SEPARATOR.join(self))

    @classmethod
    def unpack(cls, blob: bytes) -> "Extract":
        try:
            return cls(*zstandard.decompress(blob).split(_SEPARATOR))
        except zstandard.ZstdError as error:
            raise StoreError("A lesson's extract is damaged. Run `nbmilter rebuild`.") from error


def extract(raw: bytes) -> Extract:
    if raw.find(b"\n") < 0:  # saved with the line ends of the classic Mac OS
        raw = raw[:MAX_ENCODED_BYTES].replace(b"\r", b"\n")
    end = fields_end(raw, 0)
    body = _Body()
    body.read(raw, end)
    return Extract(
        evidence_fields(raw, end),
        utf8_cut(b"\n".join(body.texts + body.preambles), MAX_TEXT),
        utf8_cut(body.markup, MAX_MARKUP),
        utf8_cut(body.parts, MAX_PART_LIST),
    )


def field(extract: Extract, name: str) -> str | None:
    found = re.search(rb"\n%s: ?(.*)" % name.encode(), b"\n" + extract.header, re.I)
    return found[1].decode(errors="replace") if found else None


class _Body:
    """What has been gathered from a message's parts so far."""

    def __init__(self) -> None:
        self.texts: list[bytes] = []
        self.preambles: list[bytes] = []  # text before the first part, which mail readers do not show
        self.markup = b""
        self.parts = b""
        self._reader = TextReader()
        self._alternatives: int | None = None  # where in `texts` those begin that await their HTML version
        self._text_size = 0
        self._encoded_messages = 0

    def read(self, raw: bytes, body: int) -> None:
        for part in walk(raw, body):
            if part.kind and len(self.parts) < MAX_PART_LIST:
                self.parts += words_decoded(b" ".join(part[:4])[:MAX_PART_LIST]).rstrip() + b"\n"
            if part.kind == b"multipart/alternative":
                self._alternatives = len(self.texts)
            if part.start == part.end:
                continue
            if not part.kind or part.kind.startswith((b"text/", b"multipart/")):
                self._read_text(raw, part)
            elif is_message(part.kind) and self._encoded_messages < MAX_ENCODED_MESSAGES:
                self._encoded_messages += 1
                inner = transfer_decoded(
                    restored(raw, part.start, part.end, MAX_ENCODED_BYTES), part.encoding
                )
                self.read(inner, fields_end(inner, 0))

    def _read_text(self, raw: bytes, part: Part) -> None:
        # Readers show the HTML alternative, so it goes first: a harmless plain one cannot crowd it out.
        ahead_of = self._alternatives if part.kind == b"text/html" else None
        if self._text_size >= MAX_TEXT and ahead_of is None:
            return
        text, markup = self._reader.read(raw, part)
        if markup and len(self.markup) < MAX_MARKUP:
            self.markup += markup + b" "
        if not text:
            return
        if part.kind.startswith(b"multipart/"):
            self.preambles.append(text)
        elif ahead_of is None:
            self.texts.append(text)
            self._text_size += len(text)
        else:
            self.texts.insert(ahead_of, text)
            self._alternatives = None
