import gzip
import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from tests.rig.command import run
from tests.rig.mail import ham, lessons, spam

SEPARATOR = b"From someone@example.test Fri Jan  1 10:00:00 2027\n"
MESSAGES = [ham(1, body="\nFrom here on\nit gets easier\n"), spam(1), spam(2, body="last line\n")]


def lf(raw):
    return raw.replace(b"\r\n", b"\n")


def mbox(messages):
    return b"".join(SEPARATOR + lf(raw).replace(b"\nFrom ", b"\n>From ") + b"\n" for raw in messages)


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def checked(data_dir, *arguments, **options):
    return [
        json.loads(line)
        for line in run(data_dir, "check", "--json", *arguments, **options).stdout.splitlines()
    ]


def scores(data_dir, *arguments, **options):
    return [report["score"] for report in checked(data_dir, *arguments, **options)]


def test_learning_then_checking_tells_ham_from_spam(tmp_path):
    for label in ("ham", "spam"):
        write(tmp_path / label, mbox(raw for raw, is_spam in lessons() if is_spam == (label == "spam")))
    learn = ("learn", "--spam", tmp_path / "spam", "--ham", tmp_path / "ham")
    assert "Learnt 60 spam and 60 ham." in run(tmp_path / "data", *learn).stdout
    assert "Knew 120 messages already." in run(tmp_path / "data", *learn).stdout
    reports = checked(tmp_path / "data", path := write(tmp_path / "new", mbox(MESSAGES)))
    assert [report["verdict"] for report in reports] == ["ham", "spam", "spam"]
    assert reports[1].keys() == {"source", "score", "probability", "verdict"}
    assert reports[1]["source"] == f"{path}:2"
    assert (tmp_path / "data").stat().st_mode & 0o077 == 0


def test_checking_nothing_is_an_error(trained_dir, tmp_path):
    (tmp_path / "folder").mkdir()
    for path in (write(tmp_path / "file", b"\n"), tmp_path / "folder"):
        assert "Error" in run(trained_dir, "check", path, status=1).stderr


def test_the_same_mail_scores_the_same_however_it_is_stored(trained_dir, tmp_path):
    def files(name, change):
        return [write(tmp_path / name / str(n), change(raw)) for n, raw in enumerate(MESSAGES)]

    for place, raw in zip((".Lists/cur/1:2,S", ".Lists.Old/new/2", "cur/3"), MESSAGES, strict=True):
        write(tmp_path / "Maildir" / place, raw)
    for stray in ("dovecot-uidlist", "tmp/4", ".Lists/maildirfolder"):
        write(tmp_path / "Maildir" / stray, b"3 V1 N1\n")
    expected = scores(trained_dir, *files("crlf", bytes))
    for paths in (
        files("lf", lf),
        files("bom", lambda raw: b"\xef\xbb\xbf" + raw),
        files("from", lambda raw: SEPARATOR + lf(raw)),
        files("blank", lambda raw: b"\r\n" + raw),
        [write(tmp_path / "mbox", mbox(MESSAGES))],
        [write(tmp_path / "mbox-crlf", mbox(MESSAGES).replace(b"\n", b"\r\n"))],
        [write(tmp_path / "mbox.gz", gzip.compress(mbox(MESSAGES)))],
        [tmp_path / "Maildir"],
    ):
        assert scores(trained_dir, *paths) == expected, paths
    assert scores(trained_dir, "-", input=mbox(MESSAGES)) == expected


def test_a_large_mbox_is_checked_and_learnt_whole_and_in_order_on_several_cores(trained_dir, tmp_path):
    def nbmilter(*arguments):
        command = [sys.executable, "-m", "nbmilter", "--data-dir", trained_dir, *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    path = write(tmp_path / "mbox", mbox((spam if n % 3 else ham)(n) for n in range(2500)))
    verdicts = [line.split()[0] for line in nbmilter("check", path).splitlines()]
    assert verdicts == ["spam" if n % 3 else "ham" for n in range(2500)]
    assert "Learnt 2,500 spam" in nbmilter("learn", "--spam", write(path, mbox(map(spam, range(2500)))))
    assert "matches the ledger" in nbmilter("verify")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600), "Outlook .msg"),
        (b"\x89PNG\r\n\x1a\n\0\0", "binary file"),
        (b"Shopping list\n\nmilk\n", "no header"),
        (b"", "it is empty"),
        (gzip.compress(mbox(MESSAGES), mtime=0)[:40], "ended before"),
    ],
)
def test_a_file_that_is_not_mail_is_named_and_not_learnt_but_the_rest_is(tmp_path, content, cause):
    paths = write(tmp_path / "a", content), write(tmp_path / "b", spam(1))
    result = run(tmp_path / "data", "learn", "--spam", *paths, status=1)
    assert f"Skipped {paths[0]}: " in result.stderr
    assert cause in result.stderr
    assert "1 file could not be read" in result.stderr
    assert "Learnt 1 spam" in result.stdout


def test_junk_and_trash_inside_a_maildir_are_not_learnt_as_ham(tmp_path):
    for number, folder in enumerate(("", ".Work", ".Junk", ".INBOX.Spam", ".Trash")):
        write(tmp_path / "Maildir" / folder / "cur" / "1", ham(number))
    assert "0 spam and 2 ham" in run(tmp_path / "data", "learn", "--ham", tmp_path / "Maildir").stdout


def test_explain_shows_the_words_that_decided_and_keeps_them_inert(trained_dir, tmp_path):
    path = write(tmp_path / "x\x1b[31m", spam(1, subject="casino \x1b[2J jackpot"))
    output = run(trained_dir, "check", "--explain", path).stdout
    words = checked(trained_dir, "--explain", path)[0]["words"]
    assert all(pull > 0 for _, pull in words[:3])
    assert words[0][0] in output
    assert "\x1b" not in output


def test_forget_previews_and_then_erases_the_text_from_the_file(trained_dir, tmp_path):
    path = write(tmp_path / "m", ham(1, body="the vault code is xqzjvkw7391\n"))
    before = scores(trained_dir, path)
    run(trained_dir, "learn", "--spam", path)
    (packed,) = _newest_extract(trained_dir)
    assert (
        "Would forget 1 lesson"
        in run(trained_dir, "forget", path, "--admin", "--since", "1h", "--dry-run").stdout
    )
    assert scores(trained_dir, path) != before
    assert "Forgot 1 lesson" in run(trained_dir, "forget", path).stdout
    assert scores(trained_dir, path) == before
    assert not any(packed[20:60] in file.read_bytes() for file in trained_dir.iterdir())


def _newest_extract(data_dir):
    with closing(sqlite3.connect(data_dir / "nbmilter.db")) as database:
        return database.execute("SELECT packed FROM extracts ORDER BY lesson DESC").fetchone()


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["check", "--config", "config.yaml", "-"], 2, "Put --config before the command's name."),
        (["check", "/no/such/file"], 1, "Cannot read /no/such/file: No such file"),
        (["forget"], 1, "Say what to forget"),
        (["forget", "--since", "01/02/2027"], 2, "Put the year first"),
        (["forget", "--since", "2027-02-30"], 2, "not a real date"),
        (["forget", "--since", "3m"], 2, "unclear"),
        (["learn"], 2, "Give --spam PATH"),
    ],
)
def test_bad_input_gets_a_line_that_names_the_cause(tmp_path, arguments, status, message):
    assert message in run(tmp_path, *arguments, status=status).stderr


def test_a_data_directory_that_cannot_be_made_is_named():
    failed = run(f"{os.devnull}/data", "learn", "--spam", "-", status=1)
    assert "Cannot create the data directory" in failed.stderr
