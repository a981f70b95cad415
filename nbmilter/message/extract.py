"""Raw bytes to an extract: the bounded, decoded share of a message that every model learns from.

Any bytes give an extract, and the same one before and after delivery.
"""

import re
from dataclasses import dataclass
from typing import Self

import zstandard

from nbmilter.message.decoding import restored, to_utf8, transfer_decoded, words_decoded
from nbmilter.message.fields import evidence_fields
from nbmilter.message.hidden import without_hidden
from nbmilter.message.html import split_html
from nbmilter.message.mime import Part, header_end, is_message, walk

# Each part has a share of its own, so that a harmless alternative cannot crowd out the one that is shown.
MAX_PART_TEXT = 4 * 1024
MAX_TEXT = 8 * 1024
MAX_MARKUP = 4 * 1024
MAX_PART_LIST = 1024
# A part is read in ever larger windows until one yields this much text: padding only costs us time.
ENOUGH_TEXT = 1024
WINDOWS = (16 * 1024, 128 * 1024, 2 * 1024 * 1024)
MAX_DECODED = 4 * 1024 * 1024
MAX_ENCODED_MESSAGES = 3

_LOOKS_LIKE_HTML = re.compile(rb"\s*+<(?:html|!doctype html|body|head)", re.I)
_INVISIBLE = re.compile(
    "[\u00ad\u0300-\u036f\u061c\u180e\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufe00-\ufe0f\ufeff]+"
)
_SEPARATOR = b"\xff"  # never occurs in UTF-8


@dataclass(frozen=True, slots=True)
class Extract:
    """All four are UTF-8."""

    header: bytes  # a line of `Name: value` for each field
    text: bytes  # a line for each text part, the one that readers show first; blanks are collapsed
    markup: bytes = b""  # the insides of HTML tags
    parts: bytes = b""  # a line of type, encoding, charset and file name for each part

    def pack(self) -> bytes:
        return zstandard.compress(_SEPARATOR.join((self.header, self.text, self.markup, self.parts)), 1)

    @classmethod
    def unpack(cls, blob: bytes) -> Self:
        return cls(*zstandard.decompress(blob).split(_SEPARATOR))


def extract(raw: bytes) -> Extract:
    end = header_end(raw, 0)
    body = _Body()
    body.read(raw, end)
    return Extract(
        evidence_fields(raw, end),
        _cut(b"\n".join(body.texts + body.asides), MAX_TEXT),
        _cut(body.markup, MAX_MARKUP),
        _cut(body.parts, MAX_PART_LIST),
    )


class _Body:
    """What has been gathered from a message's parts so far."""

    def __init__(self) -> None:
        self.texts: list[bytes] = []
        self.asides: list[bytes] = []  # text between the parts, which mail readers do not show
        self.markup = b""
        self._alternatives: int | None = None  # where in `texts` the open multipart/alternative starts
        self.parts = b""
        self._text_size = 0
        self._decoded = 0
        self._encoded_messages = 0

    def read(self, raw: bytes, body: int) -> None:
        for part in walk(raw, body):
            if part.kind and len(self.parts) < MAX_PART_LIST:
                self.parts += words_decoded(b" ".join(part[:4])[:MAX_PART_LIST]).rstrip() + b"\n"
            if part.kind == b"multipart/alternative":
                self._alternatives = len(self.texts)
            if part.start == part.end or (self._text_size >= MAX_TEXT and self._alternatives is None):
                continue
            if not part.kind or part.kind.startswith((b"text/", b"multipart/")):
                self._read_text(raw, part)
            elif is_message(part.kind) and self._encoded_messages < MAX_ENCODED_MESSAGES:
                self._encoded_messages += 1
                inner = transfer_decoded(restored(raw, part.start, part.end, WINDOWS[-1]), part.encoding)
                self.read(inner, header_end(inner, 0))

    def _read_text(self, raw: bytes, part: Part) -> None:
        if self._decoded > 2 * MAX_DECODED:
            return
        for size in WINDOWS:
            window = restored(raw, part.start, part.end, size)
            text, markup = _shown(window, part)
            self._decoded += len(window)
            if len(window) < size or len(text) >= ENOUGH_TEXT or self._decoded > MAX_DECODED:
                break
        if text:
            text = _cut(text, MAX_PART_TEXT)
            if part.kind.startswith(b"multipart/"):
                self.asides.append(text)
            elif part.kind == b"text/html" and self._alternatives is not None:
                self.texts.insert(self._alternatives, text)  # it is the one that readers show
                self._alternatives = None
            else:
                self.texts.append(text)
                self._text_size += len(text)
        if markup and len(self.markup) < MAX_MARKUP:
            self.markup += markup + b" "


def _shown(window: bytes, part: Part) -> tuple[bytes, bytes]:
    """The text that a reader sees of the start of a part, and its markup."""
    text, markup = to_utf8(transfer_decoded(window, part.encoding), part.charset), b""
    if part.kind == b"text/html" or _LOOKS_LIKE_HTML.match(text):
        text, markup = split_html(without_hidden(text))
    if not text.isascii():
        text = _INVISIBLE.sub("", text.decode()).replace("\xa0", " ").encode()
    return b" ".join(text.split()), markup


def _cut(text: bytes, limit: int) -> bytes:
    return text if len(text) <= limit else text[:limit].decode(errors="ignore").encode()
