"""How the daemon's processes open the site, and when they have to open it again."""

from nbmilter.config import Settings
from nbmilter.daemon.clock import DAY, SteadyClock, Witness
from nbmilter.engine import Engine
from nbmilter.store import Store
from nbmilter.store.site import has_file

WATCH_SECONDS = 0.25


def witness_of(settings: Settings) -> Witness:
    return Witness(settings.data_dir, settings.keep.quarantine_days * DAY)


def open_site(settings: Settings) -> tuple[Engine, Store]:
    """A child never creates the site: if the database has gone, an empty one would hide that."""
    store = Store.open(settings, create=False)
    return Engine(settings, store=store, clock=SteadyClock(witness_of(settings).proven)), store


def has_successor(store: Store, settings: Settings) -> bool:
    """Say whether another file has taken the database's place. The child then ends, and is replaced."""
    return store.database.displaced() and has_file(settings)
