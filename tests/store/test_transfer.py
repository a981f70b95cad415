"""Backup, restore and moving a site, through the commands."""

import json
import sqlite3
from contextlib import closing

import pytest

from nbmilter.engine import Engine, Lesson
from tests.rig.command import run
from tests.rig.mail import ham, lessons, spam
from tests.rig.site import ANN, BOB
from tests.store.formats import filter_and_hold


class StoredSite:
    def __init__(self, folder, database=None):
        folder.mkdir(exist_ok=True)
        self.folder = folder
        self.use(database)

    def use(self, database):
        (self.folder / "config.yaml").write_text(json.dumps({"database": database, "data_dir": "data"}))

    def run(self, *arguments, **options):
        return run(self.folder / "data", "--config", self.folder / "config.yaml", *arguments, **options)

    def open(self):
        return Engine.open(config=self.folder / "config.yaml")

    async def filter_and_hold(self, raw):
        with self.open() as engine:
            await filter_and_hold(engine, raw)

    def as_seen(self):
        with self.open() as engine:
            scores = [
                engine.check(raw, user).score for raw in (ham(1), ham(7), spam(1)) for user in (ANN, BOB)
            ]
        stats = json.loads(
            self.run("stats", "--json", "--since", "2020-01-01", "--until", "2040-01-01").stdout
        )
        stats["model"] = {key: value for key, value in stats["model"].items() if "bytes" not in key}
        return scores, stats, self.run("quarantine", "list", "--json").stdout


@pytest.fixture
async def site(tmp_path, settings):
    site = StoredSite(tmp_path / "site", settings.database)
    with site.open() as engine:
        engine.learn_all(Lesson(raw, is_spam) for raw, is_spam in lessons())
        engine.learn(ham(7), spam=True, user=ANN)
    await site.filter_and_hold(spam(1))
    return site


async def test_a_backup_restores_everything_and_a_running_process_follows(site, tmp_path):
    before = site.as_seen()
    with site.open() as running:
        site.run("backup", tmp_path / "backup")
        running.learn_all(Lesson(ham(n), True) for n in range(10))
        await site.filter_and_hold(spam(2))
        assert "--force" in site.run("restore", tmp_path / "backup", status=1).stderr
        site.run("restore", tmp_path / "backup", "--force")
        running.refresh()
        assert running.check(ham(1), ANN).score == before[0][0]
    assert site.as_seen() == before
    assert (tmp_path / "backup").stat().st_mode & 0o077 == 0
    (saved,) = (site.folder / "data").glob("before-restore-*")
    with closing(sqlite3.connect(saved)) as database:
        assert database.execute("SELECT count(*) FROM held_messages").fetchone() == (2,)


async def test_a_site_moved_to_the_other_database_and_back_is_the_same(site, settings, postgresql):
    before = site.as_seen()
    for database in (None if settings.database else postgresql.new_database(), settings.database):
        site.run("move", database or "sqlite", "--force")
        site.use(database)
        assert site.as_seen() == before
    await site.filter_and_hold(spam(2))
    assert "matches the ledger" in site.run("verify").stdout


def test_a_backup_replaces_a_database_that_cannot_be_read(trained_dir, tmp_path):
    run(trained_dir, "backup", tmp_path / "backup")
    (trained_dir / "nbmilter.db").write_bytes(b"scribbled over" * 1000)
    assert "nbmilter restore" in run(trained_dir, "verify", status=1).stderr
    run(trained_dir, "restore", tmp_path / "backup")
    assert run(trained_dir, "check", "-", input=spam(1)).stdout.startswith("spam")


@pytest.mark.parametrize("keep", [0, 50, 20_000])
def test_a_cut_off_backup_is_refused_and_nothing_changes(trained_dir, tmp_path, keep):
    run(trained_dir, "backup", path := tmp_path / "backup")
    assert "exists already" in run(trained_dir, "backup", path, status=1).stderr
    path.write_bytes(path.read_bytes()[:keep])
    assert "is damaged, or is not a backup" in run(trained_dir, "restore", path, "--force", status=1).stderr
    assert run(trained_dir, "check", "-", input=spam(1)).stdout.startswith("spam")
