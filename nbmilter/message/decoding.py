"""Undoes what transport did to text: line endings, folding, transfer encodings and charsets.

Nothing here raises: damaged input gives as much as can be read of it.
"""

import binascii
import re
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE, utf_8_decode
from functools import lru_cache
from itertools import groupby

import webencodings

# Postfix breaks a longer line after 998 bytes and starts the rest with a space.
_RELAY_FOLD = re.compile(rb"\n (?<=[^\n]{998}\n )")
BLANKS = re.compile(rb"  +")
_BASE64_ALPHABET = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
_NOT_BASE64 = bytes(set(range(256)) - set(_BASE64_ALPHABET + b"="))
_MAX_RUNS = 2000
_ENCODED_WORD = re.compile(rb"=\?([\w.:*-]{1,40})\?([bq])\?([^?\n]*+)\?=(?:[ \t]++(?==\?))?", re.I)
_ENCODED_WORDS = re.compile(rb"(?:%s){1,50}" % _ENCODED_WORD.pattern, re.I)

_META = re.compile(
    rb"""<(?:meta\s[^>]{0,200}?charset|\?xml\s[^>]{0,50}?encoding)\s*=\s*["']?([\w.:-]{1,40})""", re.I
)
_META_WINDOW = 4096

# Labels that mail programs know and the Encoding Standard does not.
_MAIL_LABELS = {
    "utf-7": "utf_7",
    "unicode-1-1-utf-7": "utf_7",
    "iso-2022-kr": "iso2022_kr",
    "hz-gb-2312": "hz",
    **{f"cp{page}": f"cp{page}" for page in (850, 874, 932, 949, 950)},
    "cp936": "gb18030",
}
# Where Python's codec is narrower than the standard's; and those that say nothing of the text.
_WIDER = {"gbk": "gb18030", "iso2022_jp": "iso2022_jp_ext", "replacement": "", "x-user-defined": ""}


def restored(raw: bytes, start: int, end: int, limit: int) -> bytes:
    """The first `limit` bytes of raw[start:end], the same before and after delivery."""
    window = raw[start : min(end, start + 2 * limit + 8)]
    if b"\r" in window:
        window = window.replace(b"\r", b"")
    window = window[: limit + limit // 400 + 2]  # with room for the folds that are taken out below
    if b"\0" in window:
        window = window.replace(b"\0", b"\x80")  # as Dovecot serves it
    return _RELAY_FOLD.sub(b"", window)[:limit]


def utf8_cut(text: bytes, limit: int) -> bytes:
    return text if len(text) <= limit else text[:limit].decode(errors="ignore").encode()


def transfer_decoded(content: bytes, encoding: bytes) -> bytes:
    if encoding == b"quoted-printable":
        return binascii.a2b_qp(content)
    if encoding != b"base64":
        return content
    # Some senders pad every line, some none, and a window may end anywhere.
    runs = filter(None, content.translate(None, _NOT_BASE64).split(b"=", _MAX_RUNS)[:_MAX_RUNS])
    return b"".join(binascii.a2b_base64((run[:-1] if len(run) % 4 == 1 else run) + b"==") for run in runs)


def to_utf8(content: bytes, charset: bytes) -> bytes:
    """What is valid UTF-8 is taken for that under any label.

    Other text hardly ever is, labels are often wrong, and pasting converts text but not its label.
    """
    if content.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        return _recoded(content, "utf_16")
    codec = _codec(charset[:40])
    if content.isascii():
        escapes = codec.startswith(("iso2022", "utf_7", "hz")) or (
            codec.startswith("utf-16") and b"\0" in content
        )
        return _recoded(content, codec) if escapes else content
    try:
        whole = content[: utf_8_decode(content)[1]]  # it may have been cut inside a character
    except UnicodeDecodeError:
        return _recoded(content, codec or "cp1252")
    if whole.isascii() and codec not in ("", "utf-8"):
        return _recoded(content, codec)
    return whole.removeprefix(BOM_UTF8)


def charset_in_html(source: bytes) -> bytes:
    found = _META.search(source, 0, _META_WINDOW) if not source.isascii() or b"\x1b" in source else None
    return found[1] if found and not found[1].lower().startswith(b"utf-16") else b""


def words_decoded(value: bytes, charset: bytes = b"") -> bytes:
    """Header text as UTF-8, with its encoded words (RFC 2047) decoded. `charset` is for 8-bit bytes."""
    if not value.isascii():
        charset = b"" if _codec(charset[:40]).startswith(("utf", "hz")) else charset
        value = b"\n".join(to_utf8(line + b" ", charset).removesuffix(b" ") for line in value.split(b"\n"))
    return _ENCODED_WORDS.sub(_decode_words, value) if b"=?" in value else value


def _recoded(content: bytes, codec: str) -> bytes:
    try:
        return content.decode(codec, "replace").encode(errors="replace")
    except RuntimeError:  # the codecs of ISO 2022 give up on some escapes
        return content.decode("cp1252", "replace").encode()


def _decode_words(run: re.Match[bytes]) -> bytes:
    """Neighbours are joined first, as many senders cut a character in two."""
    by_charset = groupby(_ENCODED_WORD.findall(run[0]), lambda word: word[0].partition(b"*")[0].lower())
    return b"".join(
        _word_in_utf8(b"".join(_word_bytes(encoding, content) for _, encoding, content in words), charset)
        for charset, words in by_charset
    )


def _word_bytes(encoding: bytes, content: bytes) -> bytes:
    if encoding in b"bB":
        return transfer_decoded(content, b"base64")
    return binascii.a2b_qp(content, header=True)


def _word_in_utf8(content: bytes, charset: bytes) -> bytes:
    codec = _codec(charset)
    # A word is short enough to pass for UTF-8 by chance, so a label that says something is believed.
    content = (
        to_utf8(content, charset)
        if codec in ("", "cp1252") or content.isascii()
        else _recoded(content, codec)
    )
    return content.replace(b"\n", b" ").replace(b"\r", b" ")


@lru_cache(maxsize=256)
def _codec(charset: bytes) -> str:
    """The Python codec for a label, or "" for one that mail programs do not know."""
    label = charset.decode("ascii", "ignore").strip().lower()
    if label in _MAIL_LABELS:
        return _MAIL_LABELS[label]
    encoding = webencodings.lookup(label) or webencodings.lookup(label.replace("_", "-"))
    name: str = encoding.codec_info.name if encoding else ""
    return _WIDER.get(name, name)
