"""Deletes what has been kept long enough."""

from nbmilter.config.storage import Retention
from nbmilter.engine.learning import expiry
from nbmilter.engine.learning.coach import Coach
from nbmilter.store import Store

_LEASE_SECONDS = 150.0  # upkeep runs each minute


def expire_all(store: Store, coach: Coach, keep: Retention, now: float) -> bool:
    """Return False if another host has the job."""
    if not store.leases.take("upkeep", _LEASE_SECONDS):
        return False
    store.verdicts.expire(now, keep)
    store.quarantine.expire(now)
    store.sync.expire(now)
    expiry.expire(store.ledger, coach, keep, now)
    return True
