"""An extract to its features: the distinct items of each group, hashed to slots of one table.

All words are hashed at once, by numpy over one buffer. The hash must never change without VERSION.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nbmilter.message.extract import Extract

VERSION = 1
SLOT_BITS = 21
GROUPS = (
    "header words",
    "header pairs",
    "header order",
    "words",
    "word pairs",
    "markup",
    "header fragments",
    "text fragments",
)
HEADER_FRAGMENTS = 2500
TEXT_FRAGMENTS = 1500

_MAX_BUFFER = 1 << 16
_BASE = 0x01000193
_POWERS = np.full(_MAX_BUFFER, _BASE, np.uint32).cumprod(dtype=np.uint32)
_INVERSES = np.full(_MAX_BUFFER, pow(_BASE, -1, 1 << 32), np.uint32).cumprod(dtype=np.uint32)
_MIX = np.uint32(0x9E3779B1)
_PAIR = np.uint32(0x85EBCA6B)
_WORD = bytes(byte > 127 or chr(byte).isalnum() or chr(byte) in "$-_'" for byte in range(256))
_GROUP_KEYS = np.arange(len(GROUPS) + 1, dtype=np.uint32) << SLOT_BITS
_SALTS = np.arange(len(GROUPS), dtype=np.uint32) * np.uint32(0x7FEB352D)


class Features(NamedTuple):
    """Group g's items are slots[bounds[g]:bounds[g + 1]]."""

    slots: NDArray[np.uint32]
    bounds: NDArray[np.intp]


def features(extract: Extract) -> Features:
    keys = _keys(extract)[0]
    keys.sort()
    distinct = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=distinct[1:])
    keys = keys.compress(distinct)
    return Features(keys & np.uint32((1 << SLOT_BITS) - 1), keys.searchsorted(_GROUP_KEYS))


def describe(extract: Extract) -> list[str]:
    """A readable name for each item of `features(extract).slots`."""
    keys, buffer, starts, ends, (h, t), names = _keys(extract)
    words = [buffer[s + 1 : e + 1].decode(errors="replace") for s, e in zip(starts, ends, strict=True)]
    fields = [words[i] for i in names]
    owners = [fields[i] for i in names.searchsorted(np.arange(h), "right") - 1]
    labels = [f"{o}: {w}" for o, w in zip(owners, words, strict=False)]
    labels += [f"{o}: {a} {b}" for o, (a, b) in zip(owners[1:], pairwise(words[:h]), strict=True)]
    labels += [f"fields: {a}, {b}" for a, b in pairwise(fields)] + [f"field: {a}" for a in fields]
    labels += [f"text: {w}" for w in words[h:t]] + [f"text: {a} {b}" for a, b in pairwise(words[h:t])]
    labels += [f"markup: {w}" for w in words[t:]]
    for name, source in (
        ("header", extract.header[:HEADER_FRAGMENTS]),
        ("text", extract.text[:TEXT_FRAGMENTS]),
    ):
        labels += [
            f"{name} fragment: {source[i : i + 4].decode(errors='replace')}" for i in range(len(source) - 3)
        ]
    return [labels[i] for i in np.unique(keys, return_index=True)[1]]


def _keys(extract: Extract):  # type: ignore[no-untyped-def]
    header = b"\nheader " * (not extract.header[:1].isalnum()) + b"\n" + extract.header
    buffer = (
        b" ".join((header, extract.text, extract.markup, extract.parts))[: _MAX_BUFFER - 1].lower() + b" "
    )
    data = np.frombuffer(buffer, np.uint8)
    in_word = np.frombuffer(buffer.translate(_WORD), bool)
    edges = (in_word[1:] != in_word[:-1]).nonzero()[0]
    starts, ends = edges[::2], edges[1::2]
    sums = (data * _POWERS[: len(data)]).cumsum(dtype=np.uint32).take(edges)
    words = (sums[1::2] - sums[::2]) * _INVERSES.take(starts) * _MIX
    words ^= words >> 15
    h, t = starts.searchsorted((len(header), len(header) + len(extract.text) + 1)).tolist()
    first = data.take(starts[:h]) == 10
    names = first.nonzero()[0]
    fields = words.take(names)
    salted = words[:h] + fields.take(first.cumsum() - 1) * _MIX
    text = words[h:t]
    groups = (
        salted,
        salted[1:] + words[:h][:-1] * _PAIR,
        np.concatenate((fields[1:] + fields[:-1] * _PAIR, fields)),
        text,
        text[1:] + text[:-1] * _PAIR,
        words[t:],
        _fragments(extract.header[:HEADER_FRAGMENTS]),
        _fragments(extract.text[:TEXT_FRAGMENTS]),
    )
    sizes = list(map(len, groups))
    keys = np.concatenate(groups)
    keys += _SALTS.repeat(sizes)
    keys *= _MIX
    keys >>= 32 - SLOT_BITS
    keys |= _GROUP_KEYS[:-1].repeat(sizes)
    return keys, buffer, starts, ends, (h, t), names


def _fragments(source: bytes) -> NDArray[np.uint32]:
    return np.ndarray((max(len(source) - 3, 0),), "<u4", source, 0, (1,))
