"""Undoes what transport did to text: line endings, folding, transfer encodings and charsets.

Nothing here raises: damaged input gives as much as can be read of it.
"""

import binascii
import re
from encodings import normalize_encoding
from encodings.aliases import aliases
from functools import lru_cache

# Postfix breaks a longer line after 998 bytes and starts the rest with a space.
_RELAY_FOLD = re.compile(rb"\n (?<=[^\n]{998}\n )")
BLANKS = re.compile(rb"  +")
_TO_SPACE = bytes(max(byte, ord(" ")) for byte in range(256))
_BASE64_ALPHABET = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
_NOT_BASE64 = bytes(set(range(256)) - set(_BASE64_ALPHABET + b"="))
_MAX_RUNS = 2000
_ENCODED_WORD = re.compile(rb"=\?([\w.:*-]{1,40})\?([bq])\?([^?\n]*+)\?=(?:[ \t]++(?==\?))?", re.I)

# Labels that Python lacks, or takes for a narrower charset than mail readers do. Text labelled ASCII or
# Latin-1 is so often UTF-8 that it is treated as unlabelled.
_CODECS = {
    "ascii": "",
    "latin_1": "",
    "utf_8": "utf_8",
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "x_gbk": "gb18030",
    "big5": "cp950",
    "euc_kr": "cp949",
    "shift_jis": "cp932",
    "x_sjis": "cp932",
    "iso2022_jp": "iso2022_jp_ext",
    "windows_874": "cp874",
    "iso_8859_8_i": "iso8859_8",
    "koi8_u": "koi8_u",
}
_KNOWN_CODECS = frozenset(aliases.values())


def restored(raw: bytes, start: int, end: int, limit: int) -> bytes:
    """The first `limit` bytes of raw[start:end], the same before and after delivery."""
    window = raw[start : min(end, start + 2 * limit + 8)]
    if b"\r" in window:
        window = window.replace(b"\r", b"")
    window = window[: limit + limit // 400 + 2]  # with room for the folds that are taken out below
    if b"\0" in window:
        window = window.replace(b"\0", b"\x80")  # as Dovecot serves it
    return _RELAY_FOLD.sub(b"", window)[:limit]


def collapsed(text: bytes) -> bytes:
    """With one space for each run of blanks, line ends and control characters, and none at either end."""
    return BLANKS.sub(b" ", text.translate(_TO_SPACE)).strip()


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
    codec = _codec(charset[:40])
    if codec:
        try:
            return content.decode(codec, "replace").encode(errors="replace")
        except (LookupError, ValueError, RuntimeError):  # a codec that is not a charset, or that gives up
            pass
    if content.isascii():
        return content
    try:
        content.decode()
    except UnicodeDecodeError as error:
        if error.reason != "unexpected end of data":
            return content.decode("cp1252", "replace").encode()
        return content[: error.start]
    return content


def words_decoded(value: bytes) -> bytes:
    """Header text as UTF-8, with its encoded words (RFC 2047) decoded."""
    value = to_utf8(value, b"")
    return _ENCODED_WORD.sub(_decode_word, value) if b"=?" in value else value


def _decode_word(word: re.Match[bytes]) -> bytes:
    charset, encoding, content = word.groups()
    if encoding in b"bB":
        content = transfer_decoded(content, b"base64")
    else:
        content = binascii.a2b_qp(content, header=True)
    return to_utf8(content, charset.partition(b"*")[0]).replace(b"\n", b" ").replace(b"\r", b" ")


@lru_cache(maxsize=256)
def _codec(charset: bytes) -> str:
    """Only known names are passed on: Python remembers every name that it is asked for, for ever."""
    name = normalize_encoding(charset.decode("ascii", "ignore").lower())
    name = aliases.get(name, name)
    return _CODECS.get(name, name if name in _KNOWN_CODECS else "")
