"""The data directory when things go wrong: a database that is missing or damaged, a full disk, root."""

import json
import lzma
import os
import shlex
import shutil
import sqlite3
import subprocess
from contextlib import closing, suppress

import pytest

from nbmilter.engine import Engine
from nbmilter.errors import StoreError
from nbmilter.store.quarantine import Search
from tests.rig.cache import Unavailable
from tests.rig.command import run
from tests.rig.daemon import NBMILTER
from tests.rig.mail import spam
from tests.rig.records import hold
from tests.rig.server import ACCOUNT, IS_ROOT
from tests.rig.small_disk import SmallDisk
from tests.store.formats import FOLDER


def listed(data_dir):
    return len(run(data_dir, "quarantine", "list", "--json").stdout.splitlines())


@pytest.fixture
def backup(trained_dir, tmp_path):
    run(trained_dir, "backup", tmp_path / "backup")
    return tmp_path / "backup"


@pytest.mark.parametrize(
    "mishap",
    [
        lambda file, backup: file.unlink(),
        lambda file, backup: shutil.rmtree(file.parent),
        lambda file, backup: file.with_suffix(".db-wal").unlink(),
        lambda file, backup: os.truncate(file, 0),
        lambda file, backup: backup.replace(file),
        lambda file, backup: shutil.copyfile(backup, file),
    ],
    ids=["deleted", "folder deleted", "log deleted", "emptied", "replaced", "overwritten"],
)
def test_nothing_is_held_in_a_file_that_a_restart_would_not_open(trained_dir, backup, mishap):
    with Engine.open(trained_dir) as engine:
        hold(engine.store.quarantine)
        mishap(trained_dir / "nbmilter.db", backup)
        with pytest.raises(StoreError):
            hold(engine.store.quarantine)


def test_the_log_of_a_replaced_file_is_not_applied_to_the_new_one(trained_dir, backup):
    with Engine.open(trained_dir) as running:
        running.learn(spam(5000), spam=False)
        hold(running.store.quarantine, b"x" * 100_000)
        backup.replace(trained_dir / "nbmilter.db")
        run(trained_dir, "verify")
        assert (listed(trained_dir), running.store.quarantine.salvage(), listed(trained_dir)) == (0, 1, 1)


def test_nor_to_a_backup_that_was_copied_over_it(trained_dir, backup):
    with Engine.open(trained_dir) as running:
        hold(running.store.quarantine, b"x" * 100_000)
        shutil.copyfile(backup, trained_dir / "nbmilter.db")
        assert listed(trained_dir) == 0
    run(trained_dir, "verify")


@pytest.mark.parametrize("logs", ["*-wal", "*-shm", "*.db-*"])
def test_nobody_starts_a_second_log_beside_one_that_was_deleted_in_use(trained_dir, tmp_path, logs):
    (mail := tmp_path / "spam.eml").write_bytes(spam(5000))
    with Engine.open(trained_dir) as running:
        before = running.store.ledger.head().ham
        hold(running.store.quarantine, b"x" * 100_000)
        for path in trained_dir.glob(logs):
            path.unlink()
        newcomer = subprocess.Popen([NBMILTER, "--data-dir", trained_dir, "learn", "--ham", mail])
        with suppress(subprocess.TimeoutExpired):
            newcomer.wait(2)
        running.store.quarantine.salvage()
    assert newcomer.wait() == 0
    run(trained_dir, "verify")
    with Engine.open(trained_dir) as engine:
        assert (engine.store.ledger.head().ham, listed(trained_dir)) == (before + 1, 1)


def test_a_database_that_is_a_link_can_be_shared(trained_dir, tmp_path):
    file = trained_dir / "nbmilter.db"
    file.symlink_to(file.rename(tmp_path / "elsewhere"))
    with Engine.open(trained_dir) as running:
        hold(running.store.quarantine)
        assert listed(trained_dir) == 1


def test_a_copy_of_a_running_sites_files_is_restored_with_its_log(trained_dir, tmp_path):
    with Engine.open(trained_dir) as running:
        hold(running.store.quarantine)
        copy = shutil.copytree(trained_dir, tmp_path / "copy")
    run(tmp_path / "new", "restore", copy / "nbmilter.db")
    assert listed(tmp_path / "new") == 1


def test_the_log_that_a_crash_left_survives_a_copy_of_the_folder(trained_dir, tmp_path):
    with Engine.open(trained_dir) as running:
        hold(running.store.quarantine)
        assert listed(shutil.copytree(trained_dir, tmp_path / "copy")) == 1


def damage(data_dir):
    with closing(sqlite3.connect(data_dir / "nbmilter.db")) as database:
        [(page,)] = database.execute("SELECT rootpage FROM sqlite_master WHERE name = 'steps_by_cause'")
    with (data_dir / "nbmilter.db").open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(bytes(4096))


@pytest.mark.parametrize("mishap", [lambda _: None, damage], ids=["sound", "damaged"])
def test_mail_that_was_held_after_the_backup_can_be_brought_back(trained_dir, backup, mishap):
    with Engine.open(trained_dir) as engine:
        [held] = hold(engine.store.quarantine, b"good mail", reason="refused: 550 no")
    mishap(trained_dir)
    advice = run(trained_dir, "restore", backup, "--force").stdout.split("`")[1]
    assert listed(trained_dir) == 0
    for count in ("1 message", "0 messages"):
        assert count in run(trained_dir, *shlex.split(advice)[1:]).stdout
    with Engine.open(trained_dir) as engine:
        assert (engine.store.quarantine.read(held).raw, engine.store.quarantine.size()) == (b"good mail", 9)
    run(trained_dir, "verify")


def test_a_partly_damaged_site_is_replaced_only_by_force_and_its_users_notice(trained_dir, backup):
    damage(trained_dir)
    with Engine.open(trained_dir) as running:
        assert "--force" in run(trained_dir, "restore", backup, status=1).stderr
        assert hold(running.store.quarantine)
        assert "before-restore-" in run(trained_dir, "restore", backup, "--force").stdout
        with pytest.raises(StoreError, match="replaced"):
            hold(running.store.quarantine)
    run(trained_dir, "verify")


@pytest.mark.parametrize("mishap", [os.unlink, lambda file: os.truncate(file, 0)], ids=["missing", "empty"])
def test_a_lost_database_is_an_error_and_the_last_backup_stays(trained_dir, backup, mishap):
    good = backup.read_bytes()
    mishap(trained_dir / "nbmilter.db")
    for command in (
        ["verify"],
        ["rebuild"],
        ["backup", backup, "--force"],
        ["erase", "--user=a@b.c", "--yes"],
    ):
        assert "nbmilter restore" in run(trained_dir, *command, status=1).stderr
    Engine.open(trained_dir).close()  # as a restart of the daemon does
    for _ in range(2):
        assert "holds another site" in run(trained_dir, "backup", backup, "--force", status=1).stderr
        run(trained_dir, "learn", "--spam", "-", input=spam(1))  # as the next IMAP sync does
    assert backup.read_bytes() == good
    run(trained_dir, "restore", backup, "--force")
    run(trained_dir, "verify")


@pytest.mark.parametrize("command", ["check -", "stats", "lessons", "quarantine list", "forget --since 1d"])
def test_a_command_that_only_reads_creates_no_site(tmp_path, command):
    assert "There is no database" in run(tmp_path / "typo", *command.split(), input=spam(1)).stderr
    assert not (tmp_path / "typo").exists()


def test_an_empty_postgresql_database_is_not_backed_up(postgresql, tmp_path):
    (config := tmp_path / "config.yaml").write_text(json.dumps({"database": postgresql.new_database()}))
    for _ in range(2):
        assert (
            "no site"
            in run(tmp_path / "data", "--config", config, "backup", tmp_path / "backup", status=1).stderr
        )


def test_two_restores_in_one_second_keep_what_each_replaced(trained_dir, backup, monkeypatch):
    monkeypatch.setattr("time.strftime", lambda pattern: "before-restore-now")
    for _ in range(2):
        run(trained_dir, "restore", backup, "--force")
    assert len(list(trained_dir.glob("before-restore-*"))) == 2


def test_a_data_directory_of_the_first_release_opens_with_its_held_mail(tmp_path):
    (tmp_path / "nbmilter.db").write_bytes(lzma.decompress((FOLDER / "1.db.xz").read_bytes()))
    assert listed(tmp_path) == 2
    assert run(tmp_path, "check", "-", input=spam(2)).stdout.startswith("spam")


@pytest.fixture
def disk():
    with SmallDisk(64) as disk:
        yield disk


def hold_megabytes(data_dir, count):
    with Engine.open(data_dir) as engine:
        for _ in range(count * 10):
            hold(engine.store.quarantine, os.urandom(100_000))


@pytest.mark.parametrize("serving", [False, True])
def test_on_a_full_disk_errors_say_so_and_deleting_makes_room(trained_dir, disk, serving):
    site = shutil.copytree(trained_dir, disk.path / "data")
    hold_megabytes(site, 30)
    with Engine.open(site) as engine:
        if not serving:
            engine.close()
        with disk.full():
            with pytest.raises(StoreError, match="disk is full"):
                hold(engine.store.quarantine, os.urandom(1_000_000))
            if not serving:
                engine.close()
            assert "Deleted 300 " in run(site, "quarantine", "delete", "--all", "--yes").stdout
            assert hold(engine.store.quarantine, os.urandom(100_000))
    run(site, "verify")


def test_a_disk_that_held_mail_has_filled_can_be_cleared(trained_dir, disk):
    site = shutil.copytree(trained_dir, disk.path / "data")
    with Engine.open(site) as engine:
        with pytest.raises(StoreError, match="disk is full"):
            hold_megabytes(site, 100)
        run(site, "quarantine", "delete", "--all", "--yes")
        assert engine.store.quarantine.search(Search()) == []
        hold_megabytes(site, 20)


def test_without_a_reserve_a_full_disk_is_still_named(trained_dir, disk):
    site = shutil.copytree(trained_dir, disk.path / "data")
    with disk.full():
        assert "disk is full" in run(site, "stats", status=1).stderr


def test_backup_and_restore_need_room_for_one_copy_and_check_that_first(trained_dir, disk, tmp_path):
    hold_megabytes(trained_dir, 20)
    backup, site = disk.path / "backup", disk.path / "data"
    for folder, command in ((trained_dir, "backup"), (site, "restore")):
        with disk.full(but=15_000_000):
            assert "needs 2" in run(folder, command, backup, status=1).stderr
        with disk.full(but=25_000_000):
            run(folder, command, backup)
    backup = shutil.move(backup, tmp_path)
    with disk.full(but=25_000_000):  # for the copy of what was there
        run(site, "restore", backup, "--force")
    assert listed(site) == 200


@pytest.fixture
def theirs(tmp_path):
    if not IS_ROOT:
        raise Unavailable("only root can make files for another account")
    (folder := tmp_path / "theirs").mkdir()
    os.chown(folder, ACCOUNT.pw_uid, ACCOUNT.pw_gid)
    return folder


def owners(folder):
    return {path.stat().st_uid for path in (folder, *folder.rglob("*"))}


def test_root_releases_into_a_maildir_as_its_owner(trained_dir, theirs):
    for name in ("tmp", "new"):
        (theirs / name).mkdir()
        os.chown(theirs / name, ACCOUNT.pw_uid, ACCOUNT.pw_gid)
    with Engine.open(trained_dir) as engine:
        run(trained_dir, "quarantine", "release", *hold(engine.store.quarantine, spam(1), maildir=theirs))
    assert (len(list(theirs.glob("new/*"))), owners(theirs)) == (1, {ACCOUNT.pw_uid})


def test_root_restores_into_a_missing_folder_for_the_owner_of_the_one_above(backup, theirs):
    for _ in range(2):
        run(theirs / "lib" / "data", "restore", backup, "--force")
    assert owners(theirs) == {ACCOUNT.pw_uid}


def test_root_restores_into_a_missing_folder_for_the_account_that_reads_the_settings(
    backup, theirs, tmp_path
):
    (config := tmp_path / "config.yaml").write_text("workers: 1\n")
    os.chown(config, 0, ACCOUNT.pw_gid)
    run(tmp_path / "data", "--config", config, "restore", backup)
    assert len(owners(tmp_path / "data")) == 1
    assert (tmp_path / "data").stat().st_gid == ACCOUNT.pw_gid
