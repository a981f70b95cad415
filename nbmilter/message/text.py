"""Finds what a reader sees of each part, however much padding stands before it."""

from typing import NamedTuple

from nbmilter.message.attachments import calendar, pdf
from nbmilter.message.attachments.kinds import Kind
from nbmilter.message.decoding import charset_in_html, restored, to_utf8, transfer_decoded, utf8_cut
from nbmilter.message.html import markup_of, split_html
from nbmilter.message.layout.budget import Budget
from nbmilter.message.layout.page import LAST_RESORT, page_of
from nbmilter.message.links import notes_on_links
from nbmilter.message.mime import Part, content, line_after
from nbmilter.message.words.legible import legible, visible

# Of a long text the start and the end are kept, as padding stands either after an offer or before it.
TEXT_START, TEXT_END = 4 * 1024, 2 * 1024
MAX_MARKUP = 4 * 1024
# Nearly always the start of a plain part holds enough text, and the rest is never touched.
PLAIN_WINDOW = 32 * 1024
MAX_PART = 2 * 1024 * 1024
MAX_BYTES = 2 * MAX_PART  # of a message; after that only the two ends of each part are read
MAX_PDFS = 2
_CHUNK = 128 * 1024
_LITTLE = 2 * 1024
_MOST_SIFTED = 256 * 1024  # of a calendar, or of a page's hidden text
_BLANKS = bytes(range(33))


class Shown(NamedTuple):
    text: bytes
    markup: bytes = b""
    hidden: int = 0  # bytes of text, without blanks
    notes: tuple[bytes, ...] = ()


class TextReader:
    """Reads the parts of one message, which share one budget of work."""

    def __init__(self) -> None:
        self._budget = Budget()
        self._bytes_left = MAX_BYTES
        self._pdfs_left = MAX_PDFS

    def read(self, raw: bytes, part: Part, kind: Kind) -> Shown:
        if kind is Kind.TEXT:
            return Shown(abridged(self._plain(raw, part)))
        if kind is Kind.PDF:
            self._pdfs_left -= 1
            text = pdf.first_page(content(raw, part, pdf.MAX_PDF)) if self._pdfs_left >= 0 else b""
            return Shown(abridged(legible(text)))
        source, end = self._ends(raw, part)
        charset = part.charset or charset_in_html(source)
        if kind is Kind.CALENDAR:
            return Shown(abridged(legible(calendar.text_of(to_utf8(source[:_MOST_SIFTED], charset)))))
        page = page_of(to_utf8(source, charset), self._budget)
        text = page.text + b" " + split_html(to_utf8(end, charset))[0] if end else page.text
        return Shown(
            abridged(legible(text)),
            utf8_cut(markup_of(page.tokens, MAX_MARKUP), MAX_MARKUP),
            len(visible(page.hidden[:_MOST_SIFTED]).translate(None, _BLANKS)),
            (*notes_on_links(page.tokens, page.labels), *[b"tangled"] * page.tangled),
        )

    def _plain(self, raw: bytes, part: Part) -> bytes:
        if self._bytes_left > 0:
            window = restored(raw, part.start, part.end, PLAIN_WINDOW)
            text = self._legible(transfer_decoded(window, part.encoding), part)
            if len(window) < PLAIN_WINDOW or len(text) > TEXT_START + TEXT_END:
                return text
        text = b""
        while part.start < part.end and len(text) < TEXT_START + TEXT_END:
            if self._bytes_left <= 0:
                return text + b" ".join(self._legible(each, part) for each in self._ends(raw, part))
            cut = min(line_after(raw, part.start + _CHUNK), part.start + 2 * _CHUNK, part.end)
            text = (
                text + b" " + self._legible(content(raw, part._replace(end=cut), 2 * _CHUNK), part)
            ).lstrip()
            part = part._replace(start=cut)
        return text.strip()

    def _legible(self, text: bytes, part: Part) -> bytes:
        self._bytes_left -= len(text) // 4 if text.isspace() else len(text)  # blanks pass quickly
        return legible(to_utf8(text, part.charset))

    def _ends(self, raw: bytes, part: Part) -> tuple[bytes, bytes]:
        """As much of the part as may be read; and its end, if that is not all."""
        most, last = (MAX_PART, LAST_RESORT) if self._bytes_left > 0 else (_LITTLE, _LITTLE)
        self._bytes_left -= min(part.end - part.start, most)
        if part.end - part.start <= most:
            return content(raw, part, most), b""
        end = part._replace(start=min(line_after(raw, part.end - last), part.end - last // 2))
        return content(raw, part, most), content(raw, end, last)


def abridged(text: bytes) -> bytes:
    if len(text) <= TEXT_START + TEXT_END:
        return text
    return utf8_cut(text, TEXT_START) + b" " + text[1 - TEXT_END :].decode(errors="ignore").encode()
