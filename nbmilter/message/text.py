"""Finds the first few KB that a reader sees of a text part, however much padding stands before them."""

import re

from nbmilter.message.decoding import collapsed, restored, to_utf8, transfer_decoded, utf8_cut
from nbmilter.message.hidden import without_hidden
from nbmilter.message.html import left_open, split_html
from nbmilter.message.mime import Part

MAX_PART_TEXT = 4 * 1024
MAX_MARKUP = 4 * 1024
# Nearly always the start of a part holds enough text, and the rest is never touched.
PLAIN_WINDOW = 6 * 1024
HTML_WINDOW = 48 * 1024
ENOUGH_TEXT = 1024
# Otherwise the part is searched chunk by chunk. Blanks and comments pass quickly; tags and entities do
# not, so once a message has had this many, only the end of a part is searched, and at twice as many none.
CHUNK = 128 * 1024
MAX_WORK = 200_000

# Zero-width and direction marks, soft hyphens, loose accents, variation selectors and language tags.
_INVISIBLE = re.compile(
    "[\u00ad\u0300-\u036f\u061c\u180e\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufe00-\ufe0f\ufeff"
    "\U000e0000-\U000e01ef]"
)
_WIDE_BLANK = re.compile("[\xa0\u2000-\u200a\u202f\u205f\u2800\u3000\u3164]")


class TextReader:
    """Reads the parts of one message, which share one budget of work."""

    def __init__(self) -> None:
        self._work = 0

    def read(self, raw: bytes, part: Part) -> tuple[bytes, bytes]:
        """The part's visible text and its markup."""
        if self._work > 2 * MAX_WORK:
            return b"", b""
        is_html = part.kind == b"text/html"
        size = HTML_WINDOW if is_html else PLAIN_WINDOW
        window = restored(raw, part.start, part.end, size)
        text, markup = self._shown(_decoded(window, part), is_html, cut_short=len(window) == size)
        if len(window) == size and len(text) < ENOUGH_TEXT:
            text, markup = self._search(raw, part, is_html)
        return utf8_cut(text, MAX_PART_TEXT), utf8_cut(markup, MAX_MARKUP)

    def _search(self, raw: bytes, part: Part, is_html: bool) -> tuple[bytes, bytes]:
        text = markup = still_open = b""
        start = part.start
        while start < part.end and len(text) < MAX_PART_TEXT:
            if self._work > MAX_WORK and part.end - start > CHUNK:
                start, still_open = _line_end(raw, part.end - CHUNK, part.end), b""
            end = _line_end(raw, start + CHUNK, part.end)
            content = still_open + _decoded(restored(raw, start, end, 2 * CHUNK), part)
            more_text, more_markup = self._shown(content, is_html, cut_short=False)
            text, markup = (text + b" " + more_text).strip(), markup or more_markup
            start, still_open = end, left_open(content) if is_html else b""
        return text, markup

    def _shown(self, content: bytes, is_html: bool, *, cut_short: bool) -> tuple[bytes, bytes]:
        markup = b""
        if is_html:
            self._work += content.count(b"<") + content.count(b"&")
            content, markup = split_html(without_hidden(content, cut_short=cut_short))
        content = collapsed(content)
        if not content.isascii():
            self._work += len(content) // 16  # invisible characters are slow to remove too
            content = collapsed(visible(content.decode()).encode())
        return content, markup


def visible(text: str) -> str:
    """Without the characters that take up no room, which spam scatters through its words."""
    return _WIDE_BLANK.sub(" ", _INVISIBLE.sub("", text))


def _decoded(window: bytes, part: Part) -> bytes:
    return to_utf8(transfer_decoded(window, part.encoding), part.charset)


def _line_end(raw: bytes, position: int, limit: int) -> int:
    """The next place to cut at without splitting a group of base64, if one is near."""
    return raw.find(b"\n", position, min(position + 1000, limit)) + 1 or min(position, limit)
