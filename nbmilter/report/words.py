"""The words that best tell recent spam from recent good mail, without giving away anybody's mail."""

import math
import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice

from nbmilter.message.extract import Extract
from nbmilter.store import Store
from nbmilter.store.lessons.history import ExtractSample, History
from nbmilter.store.selection import Selection

# A word of good mail is shown only if this many users had it, from this many senders.
LEAST_USERS = 5
LEAST_SENDERS = 3
_LEAST_MESSAGES = 3
_LEAST_LEANING = math.log(3)
_SAMPLE = 250  # lessons of each class
_TEXT_BYTES = 2000
_WORD = re.compile(r"\b[^\W\d_]{3,20}\b")


@dataclass(frozen=True, slots=True)
class Word:
    word: str  # letters only
    share: float  # of the sampled lessons of its own kind that have it


@dataclass(frozen=True, slots=True)
class TellingWords:
    spam: tuple[Word, ...]
    ham: tuple[Word, ...]


def telling_words(store: Store, selection: Selection, most: int = 10) -> TellingWords:
    history = History(store.database)
    spam, ham = (_Lessons(history.samples(selection, is_spam, _SAMPLE)) for is_spam in (True, False))
    if not spam.samples or not ham.samples:
        return TellingWords((), ())
    common = filter(ham.is_widespread, ham.telling(spam))
    return TellingWords(
        tuple(Word(word, spam.share(word)) for word in spam.telling(ham)[:most]),
        tuple(Word(word, ham.share(word)) for word in islice(common, most)),
    )


class _Lessons:
    def __init__(self, samples: list[ExtractSample]) -> None:
        self.samples = samples
        texts = (Extract.unpack(sample.packed).text[:_TEXT_BYTES] for sample in samples)
        self._words = [set(_WORD.findall(text.decode(errors="replace").lower())) for text in texts]
        self._counts = Counter(word for words in self._words for word in words)

    def share(self, word: str) -> float:
        return self._counts[word] / len(self.samples)

    def telling(self, others: "_Lessons") -> list[str]:
        """Rank words by how far they lean our way. The smoothing makes rare words lean less."""
        smoothing = 2 / min(len(self.samples), len(others.samples))
        leaning = {
            word: math.log((self.share(word) + smoothing) / (others.share(word) + smoothing))
            for word, count in self._counts.items()
            if count >= _LEAST_MESSAGES
        }
        return sorted((w for w in leaning if leaning[w] >= _LEAST_LEANING), key=lambda w: (-leaning[w], w))

    def is_widespread(self, word: str) -> bool:
        having = [sample for sample, words in zip(self.samples, self._words, strict=True) if word in words]
        users = {sample.owner for sample in having} - {""}  # what the admin taught may be one person's
        senders = {sample.sender_mark for sample in having} - {None}
        return len(users) >= LEAST_USERS and len(senders) >= LEAST_SENDERS
