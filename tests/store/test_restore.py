"""A restore beside running processes."""

import asyncio
import threading

import pytest

from nbmilter.engine import Engine, Lesson
from nbmilter.store import backups
from tests.rig.command import run
from tests.rig.mail import ham, lessons, spam
from tests.store.test_transfer import StoredSite


@pytest.fixture
def site(tmp_path, settings):
    site = StoredSite(tmp_path / "site", settings.database)
    with site.open() as engine:
        engine.learn_all(Lesson(raw, is_spam) for raw, is_spam in lessons(10))
    site.run("backup", tmp_path / "backup")
    return site


def test_no_lesson_that_a_restore_took_away_is_rehearsed(site, tmp_path):
    with site.open() as running:
        running.learn_all(Lesson(spam(n), True) for n in range(40))
        site.run("restore", tmp_path / "backup", "--force")
        running.learn_all(Lesson(ham(n), True) for n in range(5))
    assert "matches the ledger" in site.run("verify").stdout


def test_mail_that_is_held_during_a_restore_is_not_lost(site, tmp_path, monkeypatch):
    holder = threading.Thread(target=lambda: asyncio.run(site.filter_and_hold(spam(2))))
    back_up = backups.back_up

    def back_up_as_mail_arrives(*arguments):
        back_up(*arguments)
        holder.start()
        holder.join()  # it does not wait for the restore

    monkeypatch.setattr(backups, "back_up", back_up_as_mail_arrives)
    site.run("restore", tmp_path / "backup", "--force")
    assert len(site.run("quarantine", "list", "--json").stdout.splitlines()) == 2


def test_a_new_hosts_daemon_signs_with_the_restored_secret(trained_dir, tmp_path):
    run(trained_dir, "backup", tmp_path / "backup")
    with Engine.open(tmp_path / "new") as running, Engine.open(trained_dir) as old:
        run(tmp_path / "new", "restore", tmp_path / "backup")
        running.refresh()
        assert running.store.secret == old.store.secret
