"""`doctor`'s checks of what has been learnt."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from nbmilter.config import Settings
from nbmilter.engine.verdict import ENOUGH_LESSONS
from nbmilter.setup.findings import Finding
from nbmilter.store import Store
from nbmilter.store.site import DATABASE_FILE


def check_model(settings: Settings) -> Iterator[Finding]:
    ham = spam = 0
    if settings.database or Path(settings.data_dir, DATABASE_FILE).exists():
        with closing(Store.open(settings)) as store:
            head = store.ledger.head()
        ham, spam = head.ham, head.spam
    learnt = f"It has learnt {ham:,} ham and {spam:,} spam"
    if min(ham, spam) >= ENOUGH_LESSONS:
        yield Finding("ok", "model", f"{learnt}.")
    else:
        fix = "Wait for the IMAP sync, or use" if settings.imap else "Set up `imap`, or use"
        needs = f"and tags nothing until it has {ENOUGH_LESSONS} of each"
        yield Finding("warning", "model", f"{learnt}, {needs}. {fix} `nbmilter learn`.")
    if settings.dry_run:
        yield Finding("warning", "dry run", "Mail is only scored. Set `dry_run: false` to have spam tagged.")
