"""Holding does not wait for a long transaction, and what it puts aside is as safe as the rest."""

import shutil
import threading
from contextlib import closing, contextmanager

import pytest

from nbmilter.config.storage import Retention
from nbmilter.engine import Engine
from nbmilter.errors import StoreError
from nbmilter.store import Store, backups, quarantine
from nbmilter.store.quarantine import Search
from tests.rig.command import run
from tests.rig.records import hold
from tests.rig.site import ANN, BOB


@contextmanager
def kept_busy(settings):
    """Another process is in the middle of a restore."""
    begun, over = threading.Event(), threading.Event()

    def keep():
        with closing(Store.open(settings)) as other, other.database.transaction(lock=quarantine.LOCK):
            begun.set()
            over.wait()

    thread = threading.Thread(target=keep)
    thread.start()
    begun.wait()
    try:
        yield
    finally:
        over.set()
        thread.join()


def held(store):
    return {copy.id: store.quarantine.read(copy.id).raw for copy in store.quarantine.search(Search())}


def test_mail_is_held_during_a_long_transaction_and_a_restart_finds_it(store, settings):
    with kept_busy(settings):
        ids = hold(store.quarantine, b"\xff\x00 one", (ANN, BOB)) + hold(store.quarantine, b"two")
        assert store.quarantine.collect() == 2
    with closing(Store.open(settings)) as restarted:
        assert restarted.quarantine.collect() == 0
        assert held(restarted) == dict(zip(ids, (b"\xff\x00 one", b"\xff\x00 one", b"two"), strict=True))
        assert restarted.quarantine.size() == 9


def test_a_crash_while_collecting_holds_nothing_twice(store, settings, tmp_path):
    with kept_busy(settings):
        ids = hold(store.quarantine, b"one")
    shutil.copytree(store.spool.folder, tmp_path / "not yet removed")
    store.quarantine.collect()
    shutil.copytree(tmp_path / "not yet removed", store.spool.folder, dirs_exist_ok=True)
    assert store.quarantine.collect() == 0
    assert (list(held(store)), store.quarantine.size()) == (ids, 3)


def test_the_spool_counts_towards_the_quarantines_size(store, settings):
    store.quarantine.keep = Retention(quarantine_megabytes=0.001)
    with kept_busy(settings):
        hold(store.quarantine, b"x" * 600)
        with pytest.raises(StoreError, match="full"):
            hold(store.quarantine, b"x" * 600)
        assert hold(store.quarantine, b"x" * 600, reason="refused: 550 no")


def test_a_backup_has_the_mail_in_the_spool(store, settings, tmp_path):
    with kept_busy(settings):
        ids = hold(store.quarantine)
        backups.back_up(store.database, tmp_path / "backup", store.spool)
    run(tmp_path / "new", "restore", tmp_path / "backup")
    assert ids[0] in run(tmp_path / "new", "quarantine", "list").stdout


def test_erasing_reaches_the_spool(store, settings):
    with kept_busy(settings):
        _, bobs = hold(store.quarantine, owners=(ANN, BOB))
    store.erase(ANN)
    assert (list(held(store)), store.spool.names("")) == ([bobs], [])


def test_a_damaged_file_is_kept_and_does_not_block_the_others(store, settings):
    with kept_busy(settings):
        hold(store.quarantine)
        next(store.spool.folder.iterdir()).write_bytes(b"scribble")
        ids = hold(store.quarantine)
    assert (store.quarantine.collect(), list(held(store)), len(store.spool.damaged())) == (0, ids, 1)


def test_a_scratch_engine_leaves_the_sites_spool_alone(store, settings):
    with kept_busy(settings):
        hold(store.quarantine)
    Engine.scratch(settings).erase(ANN)
    assert len(store.spool.names()) == 1
