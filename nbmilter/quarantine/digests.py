"""Tells users of their held mail: at once the first time, then at most once in `digest.hours`.

A message counts as announced only after the next hop took the digest, so a crash can repeat a digest
but never skip one.
"""

import logging
from collections.abc import Callable

from nbmilter.engine import Engine
from nbmilter.errors import NbmilterError, StoreError
from nbmilter.message.envelope import Envelope, Recipient
from nbmilter.mta.sending import RefusedError, send
from nbmilter.store import Store
from nbmilter.store.digests import DigestSchedule
from nbmilter.store.quarantine import Search

log = logging.getLogger(__name__)

RETRY_SECONDS = 600
_LEASE_SECONDS = 300  # renewed before each digest


class Digests:
    def __init__(self, engine: Engine, store: Store) -> None:
        self._engine = engine
        self._quarantine = store.quarantine
        self._leases = store.leases
        self._secret: Callable[[], bytes] = lambda: store.secret  # a restore may change it
        self._schedule = DigestSchedule(store.database)

    def owed(self) -> list[str]:
        """Name the users who have held spam that no digest has listed."""
        return sorted(filter(None, self._quarantine.count_by_owner(_unannounced(None))))

    def send_due(self, stopping: Callable[[], bool] = lambda: False) -> None:
        """Send every digest whose time has come, unless another host is doing so."""
        now = self._engine.clock()
        waiting = self._schedule.waiting(now, self._engine.settings.digest.hours * 3600 + 2 * RETRY_SECONDS)
        if due := [user for user in self.owed() if user not in waiting]:
            self._schedule.expire(now)
        for user in due:
            if stopping() or not self._leases.take("digests", _LEASE_SECONDS):
                return
            try:
                log.info("digest: told %s of %d held messages", user, self.send(user))
            except StoreError:
                raise
            except NbmilterError as error:
                log.warning("digest: could not tell %s: %s", user, error)

    def send(self, user: str) -> int:
        """Send one user's digest now, if they are owed one. Return the number of messages in it."""
        from nbmilter.quarantine.letter import address_of, compose  # a site that holds nothing never loads it

        settings, secret, now = self._engine.settings, self._secret(), self._engine.clock()
        copies = self._quarantine.search(_unannounced(user), order="likeliest good")
        if not copies:
            return 0
        # First, so that whatever goes wrong for this user does not go wrong again every minute.
        self._schedule.postpone(user, now + RETRY_SECONDS)
        way = self._quarantine.read(max(copies, key=lambda copy: copy.at).id).envelope
        addresses = [address_of(user)]
        # An alias may forward to another site, to which the next hop does not relay for us. It serves only
        # while it still leads to this user.
        alias = way.recipients[0].address
        if alias.lower() != user and self._engine.users.name(alias) == user:
            addresses.append(alias)
        period = settings.digest.hours * 3600
        try:
            self._deliver(compose(settings, secret, user, copies, now), addresses, way)
        except RefusedError:
            self._schedule.postpone(user, now + period)
            raise
        self._quarantine.announce([copy.id for copy in copies])
        self._schedule.postpone(user, now + period)
        return len(copies)

    def _deliver(self, digest: bytes, addresses: list[str], way: Envelope) -> None:
        """Send it the way that held mail came, to the first of the addresses that the next hop takes."""
        address, *others = addresses
        parameters = "" if address.isascii() else "SMTPUTF8"
        # The null sender, so that neither a bounce nor a vacation notice comes back (RFC 3834 section 2).
        envelope = Envelope("", (Recipient(address),), parameters, placement=way.placement, route=way.route)
        try:
            send(self._engine.settings, self._secret(), envelope, digest)
        except RefusedError:
            if not others:
                raise
            self._deliver(digest, others, way)


def _unannounced(user: str | None) -> Search:
    """Copies that the next hop refused are the admin's business, and a digest would be refused too."""
    return Search(user=user, announced=False, refused=False)
