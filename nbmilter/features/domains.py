"""Registered domains, by the Public Suffix List: `a.shop.co.uk` and `shop.co.uk` have one owner."""

import re
from collections import defaultdict
from functools import cache, lru_cache
from pathlib import Path

from publicsuffixlist import PSLFILE, PublicSuffixList

NUMERIC = "an IP address"
_NUMERIC = re.compile(r"\[.*|(?:.*\.)?(?:\d+|0x[0-9a-f]+)")
_RULE = re.compile(rb"\n([^/\s]\S*+)")


@lru_cache(maxsize=8192)
def registered(host: bytes) -> str:
    name = host.decode(errors="ignore").lower().strip(".")
    if _NUMERIC.fullmatch(name):
        return NUMERIC
    return _list(name.rpartition(".")[2]).privatesuffix(name) or name


@lru_cache(maxsize=256)
def _list(top_level: str) -> PublicSuffixList:
    """The rules of one top-level domain, as to parse them all would slow every command."""
    # So would spelling the few non-ASCII suffixes in Punycode as well.
    return PublicSuffixList(_rules().get(top_level.encode(), []), accept_encoded_idn=False)


@cache
def _rules() -> dict[bytes, list[bytes]]:
    by_top_level = defaultdict(list)
    for rule in _RULE.findall(Path(PSLFILE).read_bytes()):
        by_top_level[rule.rpartition(b".")[2]].append(rule)
    return by_top_level
