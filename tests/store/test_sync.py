from nbmilter.store import sync
from nbmilter.store.sync import WATCH_SECONDS, Position, Progress, Sighting, SyncStatus

NOW = 1e9


def sighting(copy, *, folder="INBOX", junk=False, noticed=NOW):
    return Sighting(copy, folder, 2**32 - 1, junk, False, 0, noticed, None)


def test_progress_and_sightings_come_back_as_they_were_last_saved(store):
    progress = Progress(
        "ann", "ann@x.test", NOW, None, "no", 2, 5.0, 7.0, False, {"Спам": Position(1, 2**32)}
    )
    store.sync.save(Progress("ann", "ann@x.test"), [sighting(-(2**63))])
    store.sync.save(progress, [moved := sighting(-(2**63), folder="Спам", junk=True)])
    assert store.sync.progress("ann", "ann@x.test") == progress
    assert store.sync.sightings("ann") == [moved]
    assert store.sync.status() == [SyncStatus("ann", "ann@x.test", NOW, None, "no", 2)]
    assert store.sync.status("bob@x.test") == []


def test_old_sightings_go_unless_the_message_is_still_in_junk(store):
    old = NOW - WATCH_SECONDS - 1
    kept = [sighting(1), sighting(2, folder="Junk", junk=True, noticed=old)]
    dropped = [sighting(3, noticed=old), sighting(4, folder="", junk=True, noticed=old)]
    store.sync.save(Progress("ann", "ann", NOW), kept + dropped)
    store.sync.expire(NOW)
    assert sorted(store.sync.sightings("ann")) == kept


def test_only_the_newest_sightings_of_each_account_are_kept(store, monkeypatch):
    monkeypatch.setattr(sync, "MOST_MESSAGES", 2)
    for account in ("ann", "bob"):
        store.sync.save(
            Progress(account, account), [sighting(n, junk=n < 4, noticed=NOW + n) for n in range(8)]
        )
    store.sync.trim("ann")
    assert sorted(each.copy for each in store.sync.sightings("ann")) == [2, 3, 6, 7]
    assert len(store.sync.sightings("bob")) == 8


def test_erased_users_and_accounts_long_out_of_the_settings_leave_nothing(store):
    for account, tried in (("ann", NOW), ("bob", NOW), ("gone", NOW - WATCH_SECONDS - 1)):
        store.sync.save(Progress(account, account, tried), [sighting(1)])
    store.sync.erase("ann")
    store.sync.expire(NOW)
    assert [each.account for each in store.sync.status()] == ["bob"]
    assert store.sync.sightings("ann") == store.sync.sightings("gone") == []
