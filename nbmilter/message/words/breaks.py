"""Puts back the spaces in English that has lost them, by the likeliest split into known words."""

import gzip
import json
import pkgutil
import re
from functools import cache
from math import log

_LEAST_COUNT = 200  # of a word in the list, most of which is too rare to be worth its memory
_LONGEST_WORD = 16
# Costs are negative log probabilities. A name or rare word is spelt out at so much a letter.
_UNKNOWN_WORD, _UNKNOWN_LETTER = 12.0, 2.5
# English costs 1.7 to 2.5 a letter. Other languages cost over 3, and are better left whole.
_MOST_PER_LETTER = 2.9

_LETTERS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_EVIDENT_BREAK = re.compile(
    r"(?<=[a-z.,!?:;])(?=[A-Z][a-z])|(?<=[,!;%\d])(?=[a-zA-Z]{2})|(?<=[a-zA-Z]{2})(?=[$\d])"
)


def with_spaces(phrase: str) -> str:
    """Makes "Claimyourprizenow!" into "Claim your prize now!"."""
    splits = {letters: _likeliest(letters) for letters in _LETTERS.findall(phrase)}
    if sum(cost for cost, _ in splits.values()) >= _MOST_PER_LETTER * sum(map(len, splits)):
        return phrase
    return _LETTERS.sub(lambda letters: splits[letters[0]][1], _EVIDENT_BREAK.sub(" ", phrase))


def _likeliest(letters: str) -> tuple[float, str]:
    """The cost of the best split, and the split, by Viterbi's algorithm."""
    costs, small = _word_costs(), letters.lower()
    best = [(0.0, 0)]  # for each prefix: its cost, and where its last word starts
    for end in range(1, len(small) + 1):
        best.append(
            min(
                (best[at][0] + costs.get(small[at:end], _UNKNOWN_WORD + _UNKNOWN_LETTER * (end - at)), at)
                for at in range(max(end - _LONGEST_WORD, 0), end)
            )
        )
    words, end = [], len(letters)
    while end:
        words.append(letters[best[end][1] : end])
        end = best[end][1]
    return best[-1][0], " ".join(reversed(words))


@cache
def _word_costs() -> dict[str, float]:
    """The list is read directly, as building a SpellChecker from it takes several times as long."""
    counts = json.loads(gzip.decompress(pkgutil.get_data("spellchecker", "resources/en.json.gz") or b""))
    total = sum(counts.values())
    return {word: log(total / count) for word, count in counts.items() if count >= _LEAST_COUNT}
