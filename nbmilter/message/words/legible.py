"""Text as the eye takes it in: without what takes up no room, and with words that were split made whole."""

import re
import unicodedata
from functools import lru_cache

from nbmilter.message.decoding import BLANKS
from nbmilter.message.words.breaks import with_spaces

MAX_WORD = 120  # bytes; the rest of a longer run of ASCII would only use up the room

_ASCII = bytes(range(128))
_TO_SPACE = bytes(max(byte, ord(" ")) for byte in range(256))
_EMPTY_LETTERS = "\u115f\u1160\u2800\u3164\uffa0"
# From Devanagari to Tai Tham marks are vowels, so they go only where they sit on a letter of another script.
_VOWEL_SCRIPTS = ("\u0900", "\u1aaf")
_STRAY_VOWELS = re.compile(r"(?<=[\0-\u08ff])(?:(?!\w)[\u0900-\u1aaf])++")
_FEW_KINDS = 8  # of character, which are quicker to replace one kind at a time
_MOST_SPLIT = 1 << 16  # splitting is quicker than a pattern, but takes memory for each word
_UNBROKEN = bytes(32 < byte < 128 for byte in range(256))
_LONG_WORD = re.compile(rb"(?<![!-~])([!-~]{%d})[!-~]++" % MAX_WORD)

_SEPARATORS = b" .-_*|/~+,:'"
# One byte for each character of a script with spaces: "a" for a letter, " " for a separator.
_SHAPES = bytes(
    ord(" " if byte in _SEPARATORS else "a" if bytes([byte]).isalpha() or 0xC3 <= byte < 0xE0 else "?")
    for byte in range(256)
)
_CONTINUATIONS = bytes(range(0x80, 0xC0))
# A spaced-out run as long as this is more than one word. It is marked, and parted only if it is kept.
_PHRASE = 16
_PHRASE_MARK = b"\x1f"
_MARKED_PHRASE = re.compile(_PHRASE_MARK + rb"([^\0- ]*+)")
_LETTER = r"[^\W\d_]"
_SPACED_OUT = re.compile(
    rf"(?<!\S)\S(?: \S(?!\S)){{3,2000}}"
    rf"|(?<!\w){_LETTER}([-._*|/~+,:']){_LETTER}(?:\1{_LETTER}){{1,400}}(?!\w)"
)


def legible(text: bytes) -> bytes:
    """UTF-8 in and out, with one space for each run of blanks and none at either end.

    What is kept of it must pass through `words_parted`.
    """
    text = visible(text).translate(_TO_SPACE)
    if b"\1" * MAX_WORD in text.translate(_UNBROKEN):
        text = _LONG_WORD.sub(lambda word: word[1], text)
    text = rejoined(text)
    return b" ".join(text.split()) if len(text) < _MOST_SPLIT else BLANKS.sub(b" ", text).strip()


def visible(text: bytes) -> bytes:
    """Without the characters that take up no room, which spam scatters through its words."""
    if text.isascii():
        return text
    kinds = set(text.translate(None, _ASCII).decode(errors="ignore"))
    changes = {ord(kind): seen for kind in kinds if (seen := _seen(kind)) != kind}
    has_vowels = any(_VOWEL_SCRIPTS[0] <= kind <= _VOWEL_SCRIPTS[1] for kind in kinds)
    if len(changes) > _FEW_KINDS or has_vowels:
        characters = text.decode(errors="ignore").translate(changes)
        return (_STRAY_VOWELS.sub("", characters) if has_vowels else characters).encode()
    for point, seen in changes.items():
        text = text.replace(chr(point).encode(), seen.encode())
    return text


def rejoined(text: bytes) -> bytes:
    """Makes "f r e e" and "f.r.e.e" into "free"."""
    if b" a a a a " not in b" %s " % text.translate(_SHAPES, _CONTINUATIONS):
        return text
    characters = text.decode(errors="ignore")
    return _SPACED_OUT.sub(_joined, characters).encode()


def words_parted(text: bytes) -> bytes:
    """Finds the words in what `rejoined` made of "a c t n o w", whose letters and words are spaced alike."""
    if _PHRASE_MARK not in text:
        return text
    return _MARKED_PHRASE.sub(lambda phrase: with_spaces(phrase[1].decode(errors="ignore")).encode(), text)


def _joined(run: re.Match[str]) -> str:
    letters = run[0][::2]
    return _PHRASE_MARK.decode() + letters if len(letters) >= _PHRASE else letters


@lru_cache(maxsize=8192)
def _seen(character: str) -> str:
    category = unicodedata.category(character)
    if category[0] == "Z" or character in _EMPTY_LETTERS:
        return " "
    is_mark = category in ("Mn", "Me") and not _VOWEL_SCRIPTS[0] <= character <= _VOWEL_SCRIPTS[1]
    is_filler = (
        "\U000e0000" <= character <= "\U000e0fff" or character in "\u17b4\u17b5\u180b\u180c\u180d\u2065"
    )
    return "" if is_mark or is_filler or category in ("Cf", "Cc") else character
