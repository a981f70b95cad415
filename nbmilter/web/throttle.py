"""The limit on guessing passwords, for each client and for each account."""

import ipaddress
import threading
from collections import deque
from typing import NamedTuple

WINDOW_SECONDS = 900
CLIENT_TRIES = 10
# Higher than one client's share, so that no single stranger can lock an account's owner out.
ACCOUNT_TRIES = 30
# Past this many failures in a window nobody may try, which bounds both memory and the load on IMAP.
ALL_TRIES = 10_000


class Attempt(NamedTuple):
    at: float
    network: str
    account: str


class Throttle:
    """An attempt counts as failed from its start, so that parallel guesses cannot outrun the limit."""

    def __init__(self) -> None:
        self._failed: deque[Attempt] = deque()
        self._lock = threading.Lock()

    def begin(self, client: str, account: str, now: float) -> Attempt | None:
        """Return None if this attempt must be refused unheard."""
        attempt = Attempt(now, _network(client), account)
        with self._lock:
            while self._failed and self._failed[0].at <= now - WINDOW_SECONDS:
                self._failed.popleft()
            if (
                len(self._failed) >= ALL_TRIES
                or sum(old.network == attempt.network for old in self._failed) >= CLIENT_TRIES
                or sum(old.account == account for old in self._failed) >= ACCOUNT_TRIES
            ):
                return None
            self._failed.append(attempt)
        return attempt

    def forgive(self, attempt: Attempt) -> None:
        """Uncount this attempt alone: knowing one password must not buy guesses at others."""
        with self._lock:
            if attempt in self._failed:
                self._failed.remove(attempt)


def _network(client: str) -> str:
    """One subscriber has a whole IPv6 /64."""
    try:
        address = ipaddress.IPv6Address(client)
    except ValueError:
        return client
    return str(address.ipv4_mapped or ipaddress.IPv6Network((int(address), 64), strict=False))
