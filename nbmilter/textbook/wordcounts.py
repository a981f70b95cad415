"""Multinomial and Bernoulli naive Bayes on words.

The vocabulary is the words of the lessons, or the `limit` most frequent of them; other words are
ignored. Both models need a sum over the whole vocabulary. It is cached and follows each lesson, so
that neither scoring nor learning has to read the whole table.
"""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nbmilter.textbook.classic import Classic, Counts, Evidence, Sample, Slots, log_ratio


@dataclass
class _Vocabulary:
    counts: Counts  # the table that this was derived from; loading a checkpoint replaces it
    size: int
    tally: Counts
    chosen: Slots | None  # sorted; None without a limit


class _WordModel(Classic):
    scale = 0.02  # the more features it reads, the surer it is of itself

    def __init__(self, slots: int, alpha: float = 1.0, limit: int | None = None) -> None:
        super().__init__(slots)
        self._alpha = alpha
        self._limit = limit
        self._cached: _Vocabulary | None = None

    @abstractmethod
    def amounts(self, features: Sample) -> Counts:
        """What each word of a message adds to its count."""

    @abstractmethod
    def _tally(self, columns: Counts) -> Counts:
        """What the model needs to know of a set of words: a row for each class, additive over words."""

    @abstractmethod
    def _log_ratios(self, columns: Counts, vocabulary: _Vocabulary) -> Evidence: ...

    def _count(self, features: Sample, row: int, times: int) -> None:
        slots, cached = features.slots, self._cached
        before = self.counts[:, slots]
        self.counts[row, slots] += times * self.amounts(features)
        if cached is None or cached.counts is not self.counts:
            return
        if cached.chosen is None:
            for sign, columns in ((-1, before), (1, self.counts[:, slots])):
                seen = columns[:, columns.any(axis=0)]
                cached.size += sign * seen.shape[1]
                cached.tally = _padded_sum(cached.tally, sign * self._tally(seen))
        elif times > 0:  # only this message's words can have risen into the vocabulary
            self._cached = self._choose(np.append(cached.chosen, slots[~_among(slots, cached.chosen)]))
        else:
            self._cached = None

    def _vocabulary(self) -> _Vocabulary:
        if self._cached is None or self._cached.counts is not self.counts:
            self._cached = self._choose(np.flatnonzero(self.counts[:, :-1].any(axis=0)))
        return self._cached

    def _choose(self, candidates: Slots) -> _Vocabulary:
        chosen = None
        if self._limit is not None:
            if len(candidates) > self._limit:
                # A tie goes to the lower slot, so the order of the lessons does not matter.
                rank = candidates - self.counts.take(candidates, axis=1).sum(axis=0) * self.counts.shape[1]
                candidates = candidates[rank <= np.partition(rank, self._limit - 1)[self._limit - 1]]
            chosen = candidates = np.sort(candidates, kind="stable")
        tally = self._tally(self.counts.take(candidates, axis=1))
        return _Vocabulary(self.counts, len(candidates), tally, chosen)

    def _evidence(self, features: Sample) -> Evidence:
        vocabulary, columns = self._vocabulary(), self.counts[:, features.slots]
        chosen = vocabulary.chosen
        known = columns.any(axis=0) if chosen is None else _among(features.slots, chosen)
        evidence = np.zeros(len(features.slots))
        evidence[known] = self.amounts(features)[known] * self._log_ratios(columns[:, known], vocabulary)
        return evidence


class Multinomial(_WordModel):
    """Each occurrence of a word is a draw from its class's distribution of words."""

    def amounts(self, features: Sample) -> Counts:
        return features.values

    def _tally(self, columns: Counts) -> Counts:
        return np.asarray(columns.sum(axis=1, keepdims=True))

    def _log_ratios(self, columns: Counts, vocabulary: _Vocabulary) -> Evidence:
        return log_ratio((columns + self._alpha) / (vocabulary.tally + self._alpha * vocabulary.size))


class Bernoulli(_WordModel):
    """Each word of the vocabulary is present or absent, and both are evidence."""

    def amounts(self, features: Sample) -> Counts:
        return np.ones_like(features.values)

    def probability(self, counts: Counts) -> Evidence:
        """The chance that a message of each class holds a word, given that word's counts."""
        return (counts + self._alpha) / (self.lessons[:, None] + 2 * self._alpha)

    def _tally(self, columns: Counts) -> Counts:
        """How many words have each count."""
        width = int(columns.max(initial=0)) + 1
        return np.stack([np.bincount(row, minlength=width) for row in columns])

    def _log_ratios(self, columns: Counts, vocabulary: _Vocabulary) -> Evidence:
        absent = self.probability(self.lessons[:, None] - columns)
        return log_ratio(self.probability(columns) / absent)  # a present word cancels its own absence

    def _absence(self) -> float:
        tally = self._vocabulary().tally
        counts = np.flatnonzero(tally.any(axis=0))
        absent = self.probability(np.maximum(self.lessons[:, None] - counts, 0))
        ham, spam = (tally[:, counts] * np.log(absent)).sum(axis=1)
        return float(spam - ham)


def _among(slots: Slots, chosen: Slots) -> NDArray[np.bool_]:
    return np.asarray(np.searchsorted(chosen, slots) != np.searchsorted(chosen, slots, side="right"))


def _padded_sum(one: Counts, other: Counts) -> Counts:
    narrow, wide = sorted((one, other), key=np.size)
    wide[:, : narrow.shape[1]] += narrow
    return wide
