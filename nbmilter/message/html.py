"""Cuts HTML into tokens and text as a browser does (HTML Standard 13.2.5), in linear time.

Every pattern that starts to match also ends, at the end of the input if need be, so that nothing left open
is scanned twice. Groups repeat a bounded number of times, as each turn takes memory.
"""

import re
from functools import lru_cache
from html import unescape

# Elements whose content is not HTML. Each is one token, from its start tag to its end tag.
RAW_TEXT = (b"style", b"script", b"title", b"textarea", b"xmp", b"iframe", b"noembed", b"noframes")

# Atomic groups stand in for `(...)*+`, which overshoots before Python 3.11.5, as in Debian 12.
_TO_TAG_END = rb"""[^>=]*+(?>(?:=\s*+(?:"[^"]*+"?|'[^']*+'?|[^\s>]*+)[^>=]*+){0,2000})[^>]*+>?"""
_RAW_ELEMENT = b"|".join(
    rb"(?i:%s)(?=[\s/>])%s[^<]*+.*?(?:</(?i:%s)(?=[\s/>])[^>]*+>?|\Z)" % (name, _TO_TAG_END, name)
    for name in RAW_TEXT
)
_COMMENT = rb"!--(?:-?>|(?>(?:[^-]++|-(?!-!?>)){0,2000}).*?(?:--!?>|\Z))"
_TOKEN = re.compile(
    rb"<(/[a-zA-Z]++>|(?=[sStTxXiInN][tTcCiIeEmMfFoO][yYrRtTxXpPeEfF])(?:%s)|/?[a-zA-Z][^\s/>]*+%s|%s|[!?/][^>]*+>?)"
    % (_RAW_ELEMENT, _TO_TAG_END, _COMMENT),
    re.S,
)
_NAME = re.compile(rb"/?[a-zA-Z][^\s/>]*+|")
_START_TAG = re.compile(rb"[^\s/>]*+" + _TO_TAG_END)
_ATTRIBUTE = re.compile(
    r"""[\s/]*+([^\s/>][^\s/>=]*+)(?:\s*+=\s*+(?:"([^"]*+)"?|'([^']*+)'?|([^\s>]*+)))?""", re.A
)
_ENTITY = re.compile(rb"&(?:#[xX]0*+([0-9a-fA-F]{0,8})|#0*+([0-9]{0,8})|[a-zA-Z][a-zA-Z0-9]{1,30});?")
_INLINE = frozenset(b"a b i u s font span strong em small big sub sup wbr".split())


def tokenized(source: bytes, most: int = 0) -> list[bytes]:
    """Text and tokens in turn, with text at both ends. A token lacks its "<". After `most` all is text."""
    return _TOKEN.split(source, most)


def name_of(token: bytes) -> bytes:
    """Such as "p" or "/p"; nothing for a comment or doctype."""
    return _NAME.match(token)[0].lower()  # type: ignore[index]


def raw_text(token: bytes) -> tuple[bytes, bytes]:
    """The start tag and the content of an element in RAW_TEXT."""
    end = _START_TAG.match(token).end()  # type: ignore[union-attr]
    closing = token.lower().rfind(b"</" + name_of(token), end)
    return token[:end], token[end : closing if closing >= 0 else None]


def attributes(token: bytes, name: bytes) -> dict[str, str]:
    """Of a repeated attribute the first counts."""
    found = _ATTRIBUTE.findall(token[len(name) :].decode(errors="replace"))
    return {key.lower(): double or single or bare for key, double, single, bare in reversed(found)}


def unescaped(text: bytes) -> bytes:
    if b"&" not in text:
        return text
    # Newsletters pad their opening with hundreds of these two.
    return _ENTITY.sub(_character, text.replace(b"&nbsp;", b" ").replace(b"&zwnj;", "\u200c".encode()))


def markup_of(tokens: list[bytes], limit: int) -> bytes:
    """The insides of the first tags, each once. It may run past `limit` by the length of one."""
    kept, size = [], 0
    for token in dict.fromkeys(tokens):
        if not token.startswith(b"!--"):
            kept.append(token.removesuffix(b">"))
            size += len(token)
            if size > limit:
                break
    return b" ".join(kept)


def split_html(source: bytes) -> tuple[bytes, list[bytes]]:
    """All the text, shown or not, and the tokens."""
    pieces = tokenized(source)
    tokens = pieces[1::2]
    gaps = {token: b"" if _is_inline(token) else b" " for token in set(tokens)}
    pieces[1::2] = map(gaps.__getitem__, tokens)
    return unescaped(b"".join(pieces)), tokens


def _is_inline(token: bytes) -> bool:
    name = name_of(token).removeprefix(b"/")
    return not name or name in _INLINE or name in RAW_TEXT


def _character(entity: re.Match[bytes]) -> bytes:
    if len(entity[0]) < 40:
        return _named(entity[0])
    return _named(
        b"&#x0%s;" % entity[1] if entity[1] else b"&#0%s;" % (entity[2] or b"")
    )  # padded with zeros


@lru_cache(maxsize=1024)
def _named(entity: bytes) -> bytes:
    return unescape(entity.decode()).encode()
