"""After `erase`, no file in the data directory has a trace of the user, or else it says which may."""

import subprocess

import pytest

from nbmilter.engine import Engine
from tests.rig.command import run
from tests.rig.erasure import address, files_with, fill
from tests.rig.records import hold
from tests.store.test_transfer import StoredSite


def erase(data_dir, user, status=0):
    return run(data_dir, "erase", "--user", address(user), "--yes", status=status)


@pytest.fixture
def site(tmp_path):
    return tmp_path / "data"


def test_no_trace_stays_in_the_free_space_of_a_page(site):
    for user, traces in fill(site, users=10, each=60).items():
        assert files_with(site, traces)
        erase(site, user)
        assert files_with(site, traces) == []


def test_what_a_restore_saved_is_erased_too_and_keeps_the_other_users(site, tmp_path):
    traces = fill(site, users=2, each=10)
    run(site, "backup", tmp_path / "backup")
    run(site, "restore", tmp_path / "backup", "--force")
    erase(site, 0)
    assert files_with(site, traces[0]) == []
    run(tmp_path / "other", "restore", *site.glob("before-restore-*"))
    run(tmp_path / "other", "verify")
    assert run(tmp_path / "other", "quarantine", "list").stdout.count(address(1) + " ") == 10


def test_the_file_that_a_move_to_postgresql_left_is_erased_too(site, tmp_path, postgresql):
    traces, url = fill(site, users=2, each=10), postgresql.new_database()
    run(site, "move", url)
    StoredSite(tmp_path, url).run("erase", "--user", address(0), "--yes")
    assert files_with(site, traces[0]) == []


def test_a_copy_that_cannot_be_rewritten_is_named(site):
    fill(site, users=1, each=2)
    (site / "before-restore-1.db").write_text(f"damaged, but with {address(0)} in it" * 100)
    failed = erase(site, 0, status=1)
    assert "before-restore-1.db" in failed.stderr
    assert "Erased" not in failed.stdout


@pytest.mark.parametrize(
    ("original", "copy"),
    [
        ("nbmilter.db", "nbmilter.db.bak"),
        ("nbmilter.db", "backups/monday"),
        ("nbmilter.db-wal", "before-restore-1.db-wal"),
    ],
)
def test_any_other_database_file_with_the_user_in_it_is_named(site, original, copy):
    fill(site, users=1, each=2)
    (site / "backups").mkdir()
    with Engine.open(site) as running:
        hold(running.store.quarantine, owners=[address(0)])
        subprocess.run(["cp", site / original, site / copy], check=True)
    assert copy in erase(site, 0, status=1).stderr
    erase(site, 1)
    (site / copy).unlink()
    erase(site, 0)


def test_a_long_reader_makes_it_fail_and_a_second_try_finishes(site, monkeypatch):
    traces = fill(site, users=2, each=10)
    monkeypatch.setattr("nbmilter.store.sql.sqlite.READER_SECONDS", 0.1, raising=False)
    with Engine.open(site) as reader:
        with reader.store.database.snapshot():
            reader.store.quarantine.size()
            assert "may be left" in erase(site, 0, status=1).stderr
        erase(site, 0)
        assert files_with(site, traces[0]) == []
