import json

import pytest

from nbmilter.engine import Engine
from nbmilter.mta.smtp.maildir import Maildir
from tests.rig.command import run
from tests.rig.mail import ham, spam
from tests.rig.records import hold
from tests.rig.site import ANN, BOB


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def quarantine(data):
    with Engine.open(data) as engine:
        yield engine.store.quarantine


@pytest.fixture
def maildir(tmp_path):
    Maildir(tmp_path / "mail").create()
    return tmp_path / "mail"


def records(data, *arguments):
    return [json.loads(line) for line in run(data, *arguments, "--json").stdout.splitlines()]


def held(data, *search):
    return {copy["id"] for copy in records(data, "quarantine", "list", *search)}


def test_a_release_delivers_once_to_one_recipient_and_teaches_ham(data, quarantine, maildir):
    anns, bobs = hold(quarantine, ham(1, to="list@example.test"), (ANN, BOB), maildir=maildir)
    assert "Released 1 message." in run(data, "quarantine", "release", bobs, bobs.upper()).stdout
    assert "may have been released" in run(data, "quarantine", "release", bobs, status=1).stderr
    [delivered] = (path.read_text() for path in (maildir / "new").iterdir())
    assert BOB in delivered
    assert ANN not in delivered
    assert held(data) == {anns}
    assert [(each["owner"], each["label"]) for each in records(data, "lessons")] == [(BOB, "ham")]


@pytest.mark.parametrize("verb", ["release", "delete"])
def test_a_search_is_acted_on_only_when_confirmed(data, quarantine, maildir, verb):
    bills = {*hold(quarantine, ham(1), (ANN, BOB), subject="Your bill", maildir=maildir)}
    others = {*hold(quarantine, spam(1), maildir=maildir)}
    command = ("quarantine", verb, "--search", "BILL")
    assert "--yes" in run(data, *command, status=1).stderr
    assert f"Would {verb} 2 messages." in run(data, *command, "--dry-run", "--yes").stdout
    assert held(data) == bills | others
    run(data, *command, "--yes")
    assert held(data) == others
    assert len(list((maildir / "new").iterdir())) == (2 if verb == "release" else 0)


@pytest.mark.parametrize("options", [(), ("--search", " "), ("--user", ""), ("--domain", ""), ("x", "--all")])
def test_an_empty_search_never_means_everything(data, quarantine, options):
    ids = hold(quarantine)
    run(data, "quarantine", "delete", "--yes", *options, status=2)
    assert held(data) == {*ids}


def test_one_unknown_id_stops_the_command_before_it_acts(data, quarantine):
    ids = hold(quarantine)
    assert '"typo"' in run(data, "quarantine", "delete", *ids, "typo", status=1).stderr
    assert held(data) == {*ids}


def test_mail_that_cannot_be_delivered_stays_held_and_the_rest_goes(data, quarantine, maildir, tmp_path):
    (tmp_path / "file").touch()
    hold(quarantine, ham(1), maildir=maildir, now=1.0)
    [stuck] = hold(quarantine, ham(2), maildir=tmp_path / "file", now=2.0)
    result = run(data, "quarantine", "release", "--all", "--yes", status=1)
    assert (result.stdout, stuck in result.stderr) == ("Released 1 message.\n", True)
    assert held(data) == {stuck}


def test_a_bulk_release_gives_up_when_the_next_hop_is_down(data, quarantine, tmp_path):
    (tmp_path / "file").touch()
    ids = hold(quarantine, owners=[f"u{n}@example.test" for n in range(10)], maildir=tmp_path / "file")
    errors = run(data, "quarantine", "release", "--all", "--yes", status=1).stderr
    assert errors.count("did not take") == 3
    assert held(data) == {*ids}


def test_export_writes_the_exact_bytes_for_the_owner_only(data, quarantine, tmp_path):
    raw = spam(1) + b"\xff\x00\n"
    anns, _ = hold(quarantine, raw, (ANN, BOB))
    assert run(data, "quarantine", "export", anns).stdout_bytes == raw
    run(data, "quarantine", "export", "--all", status=2)
    run(data, "quarantine", "export", "--user", "Ann+x@example.test", "--to", tmp_path / "out")
    [file] = (tmp_path / "out").iterdir()
    assert (file.name, file.read_bytes(), file.stat().st_mode & 0o777) == (f"{anns}.eml", raw, 0o600)
    assert len(held(data)) == 2


def test_the_admin_sees_why_the_next_hop_refused(data, quarantine):
    hold(quarantine)
    [refused] = hold(quarantine, reason="refused: 552 over quota")
    assert held(data, "--refused") == {refused}
    assert "552 over quota" in run(data, "quarantine", "show", refused).stdout
