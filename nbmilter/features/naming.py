"""Readable names for features, to explain a verdict. A fragment is named after the word that it lies in."""

import re
from collections.abc import Iterable
from itertools import pairwise
from string import punctuation

from nbmilter.features.folding import folded
from nbmilter.features.groups import GROUPS
from nbmilter.features.hashing import SLOT_BITS, features, fragmented, keys_of, sources_of
from nbmilter.features.structure import wording
from nbmilter.message.extract import Extract

_TOKEN = re.compile(rb"\S{1,40}")
_MARKUP_TOKEN = re.compile(rb"[^\s\"'=;,/?&]{1,40}")


def describe(extract: Extract) -> list[str]:
    """A name such as `subject: invoice` for each of `features(extract).slots`."""
    sources = sources_of(extract)
    keys, edges = keys_of(sources)
    spelling = {folded(token): token for token in (extract.header + b" " + extract.text).split()}

    def words_at(source: bytes, positions: Iterable[int], tokens: re.Pattern[bytes] = _TOKEN) -> list[str]:
        words: list[str] = []
        for token in tokens.finditer(source):
            word = spelling.get(token[0], token[0]).decode(errors="ignore").lower()
            words += [word.strip(punctuation) or word] * (token.end() - len(words))
        return [words[min(position, len(words) - 1)] if words else "" for position in positions]

    def in_fields(source: bytes, positions: Iterable[int]) -> list[str]:
        positions = list(positions)
        fields = words_at(source, [source.rfind(b"\n", 0, position + 1) for position in positions])
        pairs = zip(fields, words_at(source, positions), strict=True)
        return [f"field: {word}" if field == word else f"{field}: {word}" for field, word in pairs]

    starts = (edges[::2] + 1).tolist()
    text_at = len(sources.header) + 1
    markup_at = text_at + len(sources.text) + 1
    header = in_fields(sources.header, (at for at in starts if at < text_at))
    order = [header[i] for i, at in enumerate(starts[: len(header)]) if not i or sources.header[at - 1] == 10]
    words = words_at(sources.text, (at - text_at for at in starts if text_at <= at < markup_at))
    markup = words_at(sources.markup, (at - markup_at for at in starts if at >= markup_at), _MARKUP_TOKEN)
    pieces = fragmented(sources.text)
    fragments = [f"text: {word}" for word in words_at(pieces, range(2, len(pieces) - 1))]
    by_group = {
        "sender": in_fields(sources.sender, range(2, len(sources.sender) - 1)),
        "header words": header,
        "header pairs": header[1:],
        "header order": order + order[1:],
        "header fragments": in_fields(sources.field_starts, range(2, len(sources.field_starts) - 1)),
        "route": sources.facts.route,
        "structure": [wording(fact, extract) for fact in sources.facts.content],
        "markup": [f"markup: {word}" for word in markup],
        "words": [f"text: {word}" for word in words],
        "word pairs": [f"text: {b}" if a == b else f"text: {a} {b}" for a, b in pairwise(words[:1] + words)],
        "fragments": fragments,
        "style": fragments,
    }
    names = [name for group in GROUPS for name in by_group[group]]
    name_of = dict(zip((keys >> (32 - SLOT_BITS)).tolist()[::-1], names[::-1], strict=True))
    return [name_of[slot] for slot in features(extract).slots.tolist()]
