"""Held mail as plain text that can do nothing: no markup, control codes or links. Pages still escape it."""

import re
from dataclasses import dataclass
from itertools import islice

from nbmilter.message.decoding import restored, to_utf8, transfer_decoded, words_decoded
from nbmilter.message.headers import Header
from nbmilter.message.html import split_html
from nbmilter.message.mime import Part, fields_end, is_message, walk
from nbmilter.text import printable

MAX_TEXT = 20_000  # characters
_MAX_PARTS = 50
_READ_BYTES = 256 * 1024  # of all the parts together
_FIELD_BYTES = 1000
_FIELDS = ("From", "Reply-To", "To", "Cc", "Date", "Subject")
_NEW_BLOCK = re.compile(rb"<(?=(?:br|p|div|tr|li|h[1-6])[\s/>])", re.IGNORECASE)
_EMPTY_LINES = re.compile(r"\n{3,}")


@dataclass(frozen=True, slots=True)
class Preview:
    fields: tuple[tuple[str, str], ...]
    text: str  # printable lines
    cut: bool  # there is more than this shows
    attachments: tuple[str, ...]  # such as "invoice.pdf (application/pdf)"


def preview(raw: bytes) -> Preview:
    header = Header(raw)
    values = ((name, header.first(name.lower())) for name in _FIELDS)
    fields = tuple((name, _inert(_decoded(value))) for name, value in values if value)
    parts = list(islice(filter(_has_content, walk(raw, fields_end(raw, 0))), _MAX_PARTS))
    written = [part for part in parts if (part.kind or b"text/").startswith(b"text/") and not part.filename]
    # A mail reader shows the HTML, and spam often puts something harmless in the plain alternative.
    shown = [part for part in written if part.kind == b"text/html"]
    text, cut = _text(raw, shown)
    if not text:
        text, cut = _text(raw, written)
    return Preview(fields, text, cut, tuple(_named(part) for part in parts if part not in written))


def _has_content(part: Part) -> bool:
    empty = part.start == part.end and is_message(part.kind)
    return not empty and not part.kind.startswith(b"multipart/")


def _text(raw: bytes, parts: list[Part]) -> tuple[str, bool]:
    """Return the text, and whether it was cut."""
    text, room = "", _READ_BYTES
    for part in parts:
        content = transfer_decoded(restored(raw, part.start, part.end, room), part.encoding)
        content = to_utf8(content, part.charset)
        if part.kind == b"text/html":
            visible = split_html(_NEW_BLOCK.sub(b"\n<", b" ".join(content.split())))[0]
            content = b"\n".join(b" ".join(line.split()) for line in visible.splitlines())
        lines = (_inert(line.expandtabs()).rstrip() for line in content.decode(errors="replace").splitlines())
        text = _EMPTY_LINES.sub("\n\n", "\n".join((text, "", *lines))).strip("\n")
        room -= part.end - part.start
        if len(text) > MAX_TEXT or room < 0:
            return text[:MAX_TEXT], True
    return text, False


def _named(part: Part) -> str:
    return _inert(f"{_decoded(part.filename) or 'unnamed'} ({part.kind.decode() or 'text/plain'})")


def _decoded(value: bytes) -> str:
    return words_decoded(value[:_FIELD_BYTES]).decode(errors="replace")


def _inert(line: str) -> str:
    """Terminals and phones make links of their own accord out of anything that looks like one."""
    return printable(line).replace("://", "[:]//").replace("www.", "www[.]")
