"""A message made ready for the model. What only some callers need is worked out when they ask."""

import hashlib
import re
from collections.abc import Callable
from typing import Any

from nbmilter.bayes.personal import OriginKeys
from nbmilter.features.domains import registered
from nbmilter.message.extract import Extract, extract
from nbmilter.message.headers import Arrival, Header
from nbmilter.message.identity import identity
from nbmilter.message.origin import Origin, origin

_RECEIVED_BY = re.compile(rb"\bby (?!localhost)([\w-]{1,63}\.[\w.-]{1,200})", re.I)


class Reading:
    __slots__ = (
        "_header",
        "_origin",
        "_verifiers",
        "client",
        "extract",
        "features",
        "filtered",
        "ours",
        "raw",
    )

    def __init__(
        self, arrival: Arrival, featurize: Callable[[Extract], Any], verifiers: frozenset[str]
    ) -> None:
        self.raw = arrival.raw
        self.client = arrival.client
        self.ours = arrival.ours
        self.filtered = arrival.filtered
        self.extract = extract(arrival.raw)
        self.features = featurize(self.extract)
        self._verifiers = verifiers
        self._header: Header | None = None
        self._origin: Origin | None = None

    @property
    def header(self) -> Header:
        if self._header is None:
            self._header = Header(self.raw)
        return self._header

    @property
    def identity(self) -> str:
        return identity(self.raw, self.header)

    @property
    def origin(self) -> Origin:
        if self._origin is None:
            self._origin = origin(self.header, self.client, self._verifiers)
        return self._origin

    @property
    def server(self) -> int | None:
        """A key for the server that received it: the domain of the last hop that has a name."""
        hosts = (_RECEIVED_BY.search(hop) for hop in self.header.all("received"))
        return _key("server", next((registered(host[1].lower()) for host in hosts if host), "") or "unknown")

    @property
    def origin_keys(self) -> OriginKeys:
        found = self.origin
        return OriginKeys(
            mailing_list=_key("list", found.mailing_list),
            sender=_key("sender", found.sender, found.signer or found.network or "unknown"),
            route=_key("route", found.sender, found.network),
            verified=_key("verified", found.sender) if found.verified else None,
        )


def _key(*words: str) -> int | None:
    if not all(words):
        return None
    return int.from_bytes(hashlib.blake2b("\n".join(words).encode(), digest_size=8).digest(), signed=True)
