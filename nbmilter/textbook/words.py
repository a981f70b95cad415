"""An extract to a bag of words with their counts, for the multinomial and Bernoulli models."""

import re
from collections import Counter
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from nbmilter.message.extract import Extract

VERSION = 1
SLOTS = 1 << 21

# Chinese, Japanese and Thai put no spaces between words, so each of their characters stands for one.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(f"[{_UNSPACED}]|[$€£]|[^\\W{_UNSPACED}]+")


def features(extract: Extract) -> tuple[NDArray[np.intp], NDArray[np.int64]]:
    """The distinct slots, and how often each occurs."""
    bag = _bag(extract)
    slots, inverse = np.unique(_slots(bag), return_inverse=True)
    return slots, np.bincount(inverse, list(bag.values())).astype(np.int64)


def describe(extract: Extract) -> list[str]:
    bag = _bag(extract)
    words = list(bag)
    return [f"word: {words[first]}" for first in np.unique(_slots(bag), return_index=True)[1]]


def _bag(extract: Extract) -> Counter[str]:
    whole = b" ".join((extract.header, extract.text, extract.markup, extract.parts))
    return Counter(_WORD.findall(whole.decode(errors="replace").lower()))


def _slots(bag: Counter[str]) -> NDArray[np.intp]:
    return np.fromiter(map(crc32, map(str.encode, bag)), np.intp, len(bag)) % SLOTS
