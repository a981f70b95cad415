"""`doctor`'s checks of what has been learnt."""

from collections.abc import Iterator
from contextlib import closing, suppress

from nbmilter.config import Settings
from nbmilter.report.model_health import Alarm, alarms, what_is_missing
from nbmilter.setup.findings import Finding
from nbmilter.store import Store
from nbmilter.store.lessons.history import History
from nbmilter.store.lessons.ledger import Head
from nbmilter.store.site import NoSiteError


def check_model(settings: Settings) -> Iterator[Finding]:
    head, found = Head(), tuple[Alarm, ...]()
    with suppress(NoSiteError), closing(Store.open(settings, create=False)) as store:
        head = store.ledger.head()
        found = alarms(head, History(store.database))
    learnt = f"It has learnt {head.ham:,} ham and {head.spam:,} spam."
    yield from (Finding("warning", "model", f"{alarm.text} {alarm.command}") for alarm in found)
    if missing := what_is_missing(head):
        fix = "Wait for the IMAP sync, or use" if settings.imap else "Set up `imap`, or use"
        yield Finding("warning", "model", f"{learnt} {missing} {fix} `nbmilter learn`.")
    elif not found:
        yield Finding("ok", "model", learnt)
    if settings.dry_run:
        yield Finding("warning", "dry run", "Mail is only scored. Set `dry_run: false` to have spam tagged.")
