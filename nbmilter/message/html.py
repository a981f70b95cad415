"""Splits HTML into the text that a reader sees and the markup around it, in linear time.

No tree is built. Every pattern that starts to match also ends, at the end of the input if need be, so
that unclosed tags are never scanned twice.
"""

import re
from functools import lru_cache
from html import unescape

# Tags that do not break a word: "vi<b></b>agra" reads as one.
_INLINE = rb"(?:[abius]|font|span|strong|em|small|big|sub|sup|wbr)[\s>/]"
# A comment; an element whose content is not shown; an inline tag; or another tag and, to part words, its ">".
# Atomic groups stand in for `(...)*+`, which overshoots before Python 3.11.5, as in Debian 12.
_PIECE = re.compile(
    rb"<(?:!--(?:-?>|(?>(?:[^-]++|-(?!-!?>))*)(?:--!?>)?)"
    rb"|((?:style|script|title)\b(?>(?:[^<]++|<(?!/(?:style|script|title)))*))"
    rb"|(?=/?" + _INLINE + rb")([^>]*+)>?"
    rb"|([a-z/!?][^>]*+)(>?))",
    re.I,
)
_STRIDE = _PIECE.groups + 1
_ENTITY = re.compile(rb"&(?:#[0-9]{1,8}|#[xX][0-9a-fA-F]{1,8}|[a-zA-Z][a-zA-Z0-9]{1,30});?")


def split_html(source: bytes) -> tuple[bytes, bytes]:
    """The visible text and the insides of the tags."""
    pieces = _PIECE.split(source)  # text, then the pattern's four groups, and so on; unused ones are None
    text: list[bytes] = [b""] * (2 * (len(pieces) // _STRIDE) + 1)
    text[::2] = pieces[::_STRIDE]
    text[1::2] = pieces[4::_STRIDE]
    del pieces[4::_STRIDE]
    del pieces[:: _STRIDE - 1]
    visible = b"".join(filter(None, text)).replace(b">", b" ").replace(b"&nbsp;", b" ")
    return _ENTITY.sub(lambda entity: _character(entity[0]), visible), b" ".join(filter(None, pieces))


def left_open(source: bytes) -> bytes:
    """What to put before the rest of a document, if this piece of it ends inside a comment, style or tag."""
    for opening, closing in ((b"<!--", b"-->"), (b"<style", b"</style"), (b"<", b">")):
        if source.rfind(opening) > source.rfind(closing):
            return b"<a " if opening == b"<" else opening + b" "
    return b""


@lru_cache(maxsize=1024)
def _character(entity: bytes) -> bytes:
    return unescape(entity.decode()).encode()
