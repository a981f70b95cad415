"""An extract to its features: the distinct items of each group, hashed to slots of one table.

All items are hashed at once, by numpy over one buffer. Whatever changes a slot must change VERSION.
"""

import re
from itertools import chain, pairwise
from operator import itemgetter
from typing import NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from nbmilter.features.dates import undated
from nbmilter.features.folding import folded
from nbmilter.features.groups import ENDING, FRAGMENT_SEGMENTS, GROUPS, WORD_SEGMENTS
from nbmilter.features.structure import StructureFacts, facts_of
from nbmilter.message.extract import Extract

VERSION = 4
SLOT_BITS = 21

# Fragments come from the start of each field, or signatures and Received lines would supply them all.
_FIELD_START = re.compile(rb"\n[^\n]{0,56}")
_HEADER_FRAGMENT_BYTES = 1500
_SENDER = re.compile(rb"\n(?:From|Reply-To):[^\n]{0,120}", re.I)
_SUBJECT = re.compile(rb"\nSubject: ([^\n]{0,200})", re.I)


def _translation(*swaps: tuple[bytes, bytes]) -> bytes:
    table = bytearray(range(256))
    for these, that in swaps:
        for byte in these:
            table[byte] = ord(that)
    return bytes(table)


_DIGITS = b"0123456789"
_SMALL = b"abcdefghijklmnopqrstuvwxyz"
_BLANKS = bytes(range(33))
_SIGNS = bytes(set(range(128)) - set(_DIGITS + _SMALL + _SMALL.upper() + b"$-_'"))
# In the header, digits are mostly dates and serial numbers: their pattern lasts, their value does not.
_HEADER_BYTES = _translation((_BLANKS, b" "), (b"\n", b"\n"), (_DIGITS, b"0"))
_TEXT_BYTES = _translation((_SIGNS, b" ")).lower()
_STYLE_BYTES = _translation((_SMALL, b"a"), (_SMALL.upper(), b"A"), (_DIGITS, b"0"))
# A byte that opens a three- or four-byte character ends a word, and is hashed with the next. That makes
# words of single Chinese, Japanese and Thai characters, which are written without spaces, and of emoji.
_IN_WORD = bytes(32 < byte < 0xE0 for byte in range(256))

_MAX_HEADER, _MAX_TEXT, _MAX_MARKUP = 12 * 1024, 8 * 1024, 6 * 1024
_MAX_BUFFER = _MAX_HEADER + WORD_SEGMENTS[-1] + ENDING + _MAX_MARKUP + 8
_BASE = 0x01000193
_POWERS = np.full(_MAX_BUFFER, _BASE, np.uint32).cumprod(dtype=np.uint32)
_INVERSES = np.full(_MAX_BUFFER, pow(_BASE, -1, 1 << 32), np.uint32).cumprod(dtype=np.uint32)
_MIX, _PAIR = np.array(0x9E3779B1, np.uint32), np.array(0x85EBCA6B, np.uint32)

# A key is a slot and, in the bits that are left, the number of a segment.
_SEGMENT_BITS = np.array(32 - SLOT_BITS, np.uint32)
_SLOT_BITS = np.array(SLOT_BITS, np.uint32)
_SLOT_MASK = np.array((1 << SLOT_BITS) - 1, np.uint32)
_HIGH_MASK = np.array(_SLOT_MASK << _SEGMENT_BITS)
_GROUP_OF = np.arange(len(GROUPS), dtype=np.uint32).repeat([group.segments for group in GROUPS.values()])
# Salted by group, so that the same bytes in two groups have two slots.
_TAGS = (_GROUP_OF * np.uint32(0x7FEB352D) & _HIGH_MASK) | np.arange(len(_GROUP_OF), dtype=np.uint32)
_IN_ORDER = itemgetter(*GROUPS)
_FIRST_KEYS = np.arange(len(_GROUP_OF) + 1, dtype=np.uint32) << _SLOT_BITS

Hashes = NDArray[np.uint32]


class Features(NamedTuple):
    """Distinct slots, each in the first segment that has it. Segment i is slots[bounds[i]:bounds[i + 1]]."""

    slots: Hashes
    bounds: list[int]


class Sources(NamedTuple):
    """The pieces of an extract that items are taken from. Each field starts with a line feed."""

    header: bytes
    text: bytes
    markup: bytes
    sender: bytes
    field_starts: bytes
    facts: StructureFacts


def features(extract: Extract) -> Features:
    keys = keys_of(sources_of(extract))[0]
    keys.sort()  # by slot, then by segment
    slots = keys >> _SEGMENT_BITS
    is_first = np.empty(len(slots), bool)
    is_first[:1] = True
    np.not_equal(slots[1:], slots[:-1], out=is_first[1:])
    keys <<= _SLOT_BITS
    keys |= slots
    keys = keys.compress(is_first)
    keys.sort()  # by segment, then by slot
    return Features(keys & _SLOT_MASK, keys.searchsorted(_FIRST_KEYS).tolist())


def sources_of(extract: Extract) -> Sources:
    header = b"\n" + undated(folded(extract.header))[:_MAX_HEADER]
    text = folded(extract.text[:_MAX_TEXT])
    # The subject also opens the text: there it gains from all that has been learnt of the same words.
    if subject := _SUBJECT.search(header):
        text = subject[1] + b" " + text
    return Sources(
        header,
        _ends(text, WORD_SEGMENTS),
        (extract.parts + extract.markup)[:_MAX_MARKUP],
        b"".join(_SENDER.findall(header)),
        b"".join(_FIELD_START.findall(header))[:_HEADER_FRAGMENT_BYTES],
        facts_of(extract),
    )


def keys_of(sources: Sources) -> tuple[Hashes, NDArray[np.intp]]:
    """A key for every item in the order of GROUPS, and the edges of the words."""
    header, text, markup, sender, field_starts, facts = sources
    ending = ENDING if len(text) >= FRAGMENT_SEGMENTS[-1] + ENDING else 0
    buffer = header.translate(_HEADER_BYTES) + b" ".join((b"", text, markup, b"")).translate(_TEXT_BYTES)
    words, edges, before = _words(buffer)
    text_ends = _segment_ends(WORD_SEGMENTS, len(text) + 1, ending)
    cuts = edges[::2].searchsorted([len(header) + end for end in text_ends]).tolist()
    in_text, in_markup = words[cuts[0] : cuts[-1]], words[cuts[-1] :]
    pairs = in_text.copy()  # the first word has none before it
    pairs[1:] += in_text[:-1] * _PAIR

    opening = fragmented(text)
    fragments = _fragments(opening)
    looks = _fragments(opening.translate(_STYLE_BYTES) + b"  ")
    style = looks[2:] + looks[:-2] * _PAIR

    header_words, header_pairs, header_order = _of_header(words[: cuts[0]], before)
    word_sizes = [end - start for start, end in pairwise(cuts)]
    fragment_sizes = [
        end - start for start, end in pairwise(_segment_ends(FRAGMENT_SEGMENTS, len(style), ending))
    ]
    items = {
        "sender": _whole(_fragments(sender)),
        "header words": _whole(header_words),
        "header pairs": _whole(header_pairs),
        "header order": _whole(header_order),
        "header fragments": _whole(_fragments(field_starts.translate(_HEADER_BYTES))),
        "route": _whole(_phrases(facts.route)),
        "structure": _whole(_phrases(facts.content)),
        "markup": _whole(in_markup),
        "words": (in_text, word_sizes),
        "word pairs": (pairs, word_sizes),
        "fragments": (fragments, fragment_sizes),
        "style": (style, fragment_sizes),
    }
    hashes, sizes = zip(*_IN_ORDER(items), strict=True)
    keys = np.concatenate(hashes)
    keys *= _MIX
    keys &= _HIGH_MASK
    keys ^= _TAGS.repeat(list(chain(*sizes)))
    return keys, edges


def _whole(hashes: Hashes) -> tuple[Hashes, list[int]]:
    return hashes, [len(hashes)]


def _phrases(phrases: list[str]) -> Hashes:
    return np.fromiter(map(crc32, map(str.encode, phrases)), np.uint32, len(phrases))


def _ends(text: bytes, segments: tuple[int, ...]) -> bytes:
    return text if len(text) <= segments[-1] + ENDING else text[: segments[-1]] + text[-ENDING:]


def fragmented(text: bytes) -> bytes:
    """The share of the text that fragments are taken from."""
    return _ends(text, FRAGMENT_SEGMENTS)


def _segment_ends(segments: tuple[int, ...], size: int, ending: int) -> list[int]:
    start = size - ending
    return [0, *[end if end < start else start for end in segments[:-1]], start, size]


def _of_header(words: Hashes, before: NDArray[np.uint8]) -> tuple[Hashes, Hashes, Hashes]:
    """The header's words and their pairs, each salted by its field's name; and the names with theirs."""
    is_name = before[: len(words)] == ord("\n")
    is_name[:1] = True
    names = words.compress(is_name)
    is_name[:1] = False  # so that the running count is each word's field
    salted = words + (names * _MIX).take(np.add.accumulate(is_name.astype(np.intp)))
    return salted, salted[1:] + words[:-1] * _PAIR, np.concatenate((names, names[1:] + names[:-1] * _PAIR))


def _words(buffer: bytes) -> tuple[Hashes, NDArray[np.intp], NDArray[np.uint8]]:
    """Each word's hash, the byte before it and its last in turn, and the value of the byte before it.

    A running sum of byte * BASE**position, cut at a word's edges and divided by BASE**start, is the same
    wherever the word stands. The buffer must start and end outside a word.
    """
    data = np.frombuffer(buffer, np.uint8)
    in_word = np.frombuffer(buffer.translate(_IN_WORD), bool)
    edges = (in_word[1:] != in_word[:-1]).nonzero()[0]
    starts = edges[::2]
    terms = data.astype(np.uint32)
    terms *= _POWERS[: len(data)]
    sums = np.add.accumulate(terms, dtype=np.uint32).take(edges)
    before = data.take(starts)
    words = sums[1::2] - sums[::2]
    words *= _INVERSES.take(starts)
    words += before
    words *= _MIX
    words ^= words >> _SEGMENT_BITS
    return words, edges, before


def _fragments(source: bytes) -> Hashes:
    """Every run of four bytes as one number, without copying."""
    return np.ndarray((max(len(source) - 3, 0),), "<u4", source, 0, (1,))
