"""Registered domains, by the Public Suffix List: `a.shop.co.uk` and `shop.co.uk` have one owner."""

import re
from functools import cache, lru_cache

from publicsuffixlist import PublicSuffixList

NUMERIC = "an IP address"
_NUMERIC = re.compile(r"\[.*|(?:.*\.)?(?:\d+|0x[0-9a-f]+)")


@lru_cache(maxsize=8192)
def registered(host: bytes) -> str:
    name = host.decode(errors="ignore").lower().strip(".")
    if _NUMERIC.fullmatch(name):
        return NUMERIC
    return _list().privatesuffix(name) or name


@cache
def _list() -> PublicSuffixList:
    # To spell its few non-ASCII suffixes in Punycode as well would add 50 ms to every command.
    return PublicSuffixList(accept_encoded_idn=False)
