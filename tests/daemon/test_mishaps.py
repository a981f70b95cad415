"""The running daemon when its database or its clock goes wrong."""

import time

import pytest

from nbmilter.engine import Engine, Lesson
from nbmilter.engine.learning.expiry import FLOOR
from nbmilter.store.quarantine import Search
from nbmilter.store.selection import Selection
from nbmilter.store.sync import Progress
from tests.faults.faults import await_keeper
from tests.faults.wrong_clock import DAY, WrongClock
from tests.rig.mail import ham, spam
from tests.rig.proxied import DAVE, Proxied, is_tagged
from tests.rig.records import hold, logged
from tests.rig.site import ANN, BOB


@pytest.mark.parametrize("pattern", ["nbmilter.db", "nbmilter.*"])
def test_a_deleted_database_loses_no_mail_and_the_daemon_follows_a_restore(trained_dir, tmp_path, pattern):
    with Proxied(trained_dir, ["relay"]) as daemon:
        daemon.run("backup", tmp_path / "backup")
        assert daemon.send("relay", spam(1), BOB) == [250]
        await_keeper(daemon)
        for path in trained_dir.glob(pattern):
            path.unlink()
        assert daemon.send("relay", spam(2), BOB) == [250]
        assert [is_tagged(copy.message) for copy in daemon.hop.accepted] == [True]
        daemon.hop.script = lambda step, copy: (
            "550 No" if step == "message" and DAVE in copy.recipients else None
        )
        assert daemon.send("relay", ham(3), ANN, DAVE) == [451]  # the refused copy cannot be held
        daemon.run("restore", tmp_path / "backup")
        daemon.wait_for(lambda: "worker1 ended" in daemon.log and daemon.held(), "the daemon to follow")
        assert daemon.send("relay", spam(4), BOB) == [250]
        assert len(daemon.held()) == 2


def test_the_daemon_outlives_the_deletion_of_its_log(trained_dir):
    with Proxied(trained_dir, ["relay"]) as daemon:
        assert daemon.send("relay", spam(1), BOB) == [250]
        await_keeper(daemon)
        for path in trained_dir.glob("nbmilter.db-*"):
            path.unlink()
        daemon.wait_for(lambda: "worker1 ended" in daemon.log, "the worker to make way")
        assert daemon.send("relay", spam(2), BOB) == [250]
        assert len(daemon.held()) == 2
        daemon.run("verify")


def test_only_what_is_really_old_expires_whatever_the_clock_says(trained_dir, tmp_path):
    clock = WrongClock(tmp_path)
    with Engine.open(trained_dir) as engine, Proxied(trained_dir, ["relay"], prefix=clock.prefix) as daemon:
        store, quarantine = engine.store, engine.store.quarantine
        engine.learn_all(Lesson(spam(n), True) for n in range(1000, 1100 + FLOOR))
        store.verdicts.add([logged(1, queue_id="early")])
        store.sync.save(Progress(ANN, ANN, tried=time.time()))

        def kept():
            found = store.verdicts.find("early", Selection(), None)
            return store.ledger.head().spam, len(found), len(store.sync.status())

        before = kept()

        def upkeep():
            hold(quarantine, now=time.time() - 31 * DAY, subject="overdue")
            daemon.wait_for(lambda: not quarantine.count(Search(text="overdue")), "upkeep")

        for number, (days, restart) in enumerate(
            [(400, False), (-400, False), (400, True), (-400, True), (0, True)]
        ):
            clock.set(days)
            if restart:
                daemon.restart()
            assert daemon.send("relay", spam(number), BOB) == [250]
            upkeep()
            assert len(daemon.held()) == number + 1
        assert kept() == before
        assert "jumped by +400.00 days" in daemon.log
        assert "400.0 days ahead" in daemon.log
        daemon.stop()
        engine.upkeep(time.time() + 400 * DAY)  # if that much time had really passed
        assert all(now < then for now, then in zip(kept(), before, strict=True))
