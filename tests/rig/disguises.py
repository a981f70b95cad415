"""Tricks by which spam tries to pass for good mail."""

import random
import textwrap
from collections.abc import Callable
from pathlib import Path

from tests.rig.rewriting import appended, each_word, rewritten, subject

PADDING_WORDS = 500
PROSE = Path(__file__).with_name("prose.txt").read_text().split()  # model-written
LOOK_ALIKES = str.maketrans("aceiopxyABCEHKMOPTX", "асеіорхуАВСЕНКМОРТХ")  # Cyrillic


def padded(raw: bytes, words: list[str], *, hidden: bool = False) -> bytes:
    start = random.Random(raw).randrange(len(words) - PADDING_WORDS + 1)
    padding = textwrap.fill(" ".join(words[start : start + PADDING_WORDS]))
    if hidden:
        return rewritten(
            raw, lambda text, html: appended(text, True, padding, "display:none") if html else text
        )
    return rewritten(raw, lambda text, html: appended(text, html, padding))


def respelt(raw: bytes, change: Callable[[str], str]) -> bytes:
    return rewritten(raw, lambda text, _: each_word(text, change), Subject=each_word(subject(raw), change))


def with_zero_width(word: str) -> str:
    return f"{word[:2]}\u200b{word[2:]}"


def with_look_alikes(word: str) -> str:
    return word.translate(LOOK_ALIKES)
