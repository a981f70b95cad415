"""One user's layer: a small table, made from their corrections alone, that shifts the site's log-odds.

It is keyed by where mail comes from, not by its words. Words would have to be pushed so hard to overturn
a confident site model that the user's other good mail would go with them.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

# Where the layer puts mail that the user has ruled on. Unwanted mail stays under the default quarantine
# threshold: it belongs in Junk, where they can change their mind.
UNWANTED = math.log(0.998 / 0.002)
WANTED = -UNWANTED
# Spam gets onto lists, and friends' accounts get stolen, so a source that has also sent good mail
# is only given up after this many messages in a row were junked.
STRIKES = 3
# Phishing copies real notices, so resembling a junked message is strong evidence. STRIKES are a ruling.
LIKENESS = 5.0
SKETCH_SIZE = 32
_ALIKE = 0.4  # the share of a sketch that two messages must have in common
_SKETCHED_BYTES = 2000


class OriginKeys(NamedTuple):
    """Hashes of a message's origin; None where it has no such thing."""

    mailing_list: int | None = None
    sender: int | None = None  # the claimed From, with the domain that claims to sign it or else the network
    route: int | None = None  # the From with the client's network
    verified: int | None = None  # the From, if a verifier vouched for it


class Correction(NamedTuple):
    spam: bool
    at: float
    score_before: float  # the site's raw score before it
    origin_keys: OriginKeys
    sketch: bytes | None


def sketch(text: bytes) -> bytes | None:
    """Sample the text's 8-byte runs by their hash, so that near copies share most of the sample."""
    text = b" ".join(text[:_SKETCHED_BYTES].split())
    if len(text) < 4 * SKETCH_SIZE:
        return None
    runs = np.ndarray((len(text) - 7,), "<u8", text, strides=(1,))
    hashes = np.sort((runs * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32)).astype("<u4"))
    distinct = hashes[1:][hashes[1:] != hashes[:-1]]
    return distinct[:SKETCH_SIZE].tobytes() if len(distinct) >= SKETCH_SIZE else None


def alike(sample: bytes | None, sketches: bytes) -> int:
    """Count the sketches that are of near copies of the sample's text."""
    if not (sample and sketches):
        return 0
    mine = np.frombuffer(sample, "<u4")
    others = np.frombuffer(sketches, "<u4").reshape(-1, SKETCH_SIZE)
    shared = mine.take(mine.searchsorted(others), mode="clip") == others
    return int((shared.sum(axis=1) >= _ALIKE * SKETCH_SIZE).sum())


@dataclass(frozen=True, slots=True)
class Layer:
    unwanted: frozenset[int] = frozenset()  # lists and senders
    wanted: frozenset[int] = frozenset()  # proven senders
    sketches: bytes = b""

    @classmethod
    def of(cls, corrections: Iterable[Correction], kept: Mapping[int, float]) -> "Layer":
        """Replay corrections, oldest first. `kept` says when a source last sent mail that the user kept."""
        strikes: defaultdict[int, int] = defaultdict(int)
        liked = set(kept)
        wanted: set[int | None] = set()
        sketches = []
        for spam, at, score_before, origin_keys, sample in corrections:
            source = origin_keys.mailing_list or origin_keys.sender
            if spam:
                wanted -= {origin_keys.route, origin_keys.verified}
                # Junking what looks like spam to the site too says nothing of the list that it came through.
                if (
                    source
                    and at >= kept.get(source, at)
                    and (score_before < 0 or not origin_keys.mailing_list)
                ):
                    strikes[source] += 1
                if origin_keys.mailing_list:
                    liked.add(origin_keys.mailing_list)
                elif sample:  # a list's footer would make all its short messages alike
                    sketches.append(sample)
            else:
                wanted |= {origin_keys.route, origin_keys.verified}
                if source:
                    liked.add(source)
                    strikes[source] = 0
        unwanted = (
            source for source, count in strikes.items() if count >= (STRIKES if source in liked else 1)
        )
        return cls(frozenset(unwanted), frozenset(filter(None, wanted)), b"".join(sketches))

    def __bool__(self) -> bool:
        return bool(self.unwanted or self.wanted or self.sketches)

    def adjust(
        self, score: float, origin_keys: OriginKeys, text: bytes, threshold: float
    ) -> tuple[float, str]:
        """Return the user's log-odds, and the reason if they differ from the site's."""
        unwanted = max(UNWANTED, threshold)  # a ruling must hold under a strict threshold too
        if origin_keys.mailing_list in self.unwanted:
            return max(score, unwanted), "junked list"
        if origin_keys.route in self.wanted or origin_keys.verified in self.wanted:
            return min(score, WANTED), "rescued sender"
        if origin_keys.sender in self.unwanted:
            return max(score, unwanted), "junked sender"
        if self.sketches and score < unwanted and (copies := alike(sketch(text), self.sketches)):
            return unwanted if copies >= STRIKES else min(score + LIKENESS, unwanted), "like junked mail"
        return score, ""
