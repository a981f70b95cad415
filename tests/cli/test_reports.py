import csv
import io
import json
import struct
import time

import pytest
from rich.cells import cell_len

from nbmilter.engine import Engine, Source
from nbmilter.features.groups import GROUPS
from nbmilter.store.sync import Progress
from tests.rig.command import run
from tests.rig.mail import ham, spam
from tests.rig.records import hold, logged
from tests.rig.site import ANN, BOB

HOSTILE = [
    "=cmd|' /C calc'!A0",
    "\t@SUM(1+1);=1+1",
    '-1+1",=2',
    "\x1b]0;title\x07\x1b[2J\x9b31m\u202e",
    "line\r\nforged line",
    "[bold red]<script>{0}[/]",
]


@pytest.fixture
def engine(tmp_path):
    with Engine.open(tmp_path) as engine:
        yield engine


def test_a_new_site_is_told_what_is_missing(tmp_path, engine):
    for number in range(3):
        engine.learn(ham(number), spam=False)
    said = " ".join(run(tmp_path, "stats").stdout.split())
    assert "47 more of good mail and 5 more of spam" in said
    assert "No mail was filtered" in said
    assert run(tmp_path, "stats", "--csv").stdout.startswith('"start","messages"')


def test_stats_show_each_users_lessons_corrections_and_sync(tmp_path, engine):
    engine.learn(spam(1), spam=True, user=ANN, source=Source.MOVED)
    engine.learn(ham(1), spam=False, user=ANN, source=Source.ARCHIVED)
    engine.store.sync.save(Progress(ANN, ANN, synced=time.time()))
    engine.store.sync.save(Progress(BOB, BOB, error="The password was refused."))
    hold(engine.store.quarantine, reason="refused: 552 over quota")
    said = run(tmp_path, "stats").stdout
    assert f"{BOB}: The password was refused." in said
    assert "failing for 1 of 2 accounts" in said
    assert "The next hop refused 1 message" in said
    bob, ann = csv.DictReader(io.StringIO(run(tmp_path, "stats", "--users", "--csv").stdout))
    assert (ann["lessons"], ann["corrections"], ann["held"], bob["synced"]) == ("2", "1", "1", "")
    assert ann["synced"].startswith(time.strftime("%Y-"))
    assert BOB not in run(tmp_path, "stats", "--user", "ANN+shop@example.test").stdout


def test_trace_tells_the_score_why_what_was_done_and_what_was_learnt(tmp_path, engine):
    message, parts = engine.read(ham(1)).identity, [0.0] * len(GROUPS)
    parts[-1] = 7.5
    verdict = logged(1, action="quarantine", message=message, parts=struct.pack(f"<{len(parts)}f", *parts))
    engine.store.verdicts.add([verdict, verdict._replace(owner=BOB, recipient=BOB)])
    [bobs] = hold(engine.store.quarantine, owners=[BOB], message=message)
    engine.learn(ham(1), spam=False, user=ANN, source=Source.RELEASED)
    said = run(tmp_path, "trace", ANN).stdout
    for fact in ("score +12.0", f"{list(GROUPS)[-1]} +7.5", "no longer held", f"ham, from {ANN} (released)"):
        assert fact in said
    said = run(tmp_path, "trace", "4q1", "--user", BOB).stdout
    assert f"still held as {bobs}" in said
    assert ANN not in said
    shown_id = run(tmp_path, "lessons").stdout.split()[-1]
    assert len(run(tmp_path, "trace", shown_id, "--json").stdout.splitlines()) == 2
    assert "has nothing for" in run(tmp_path, "trace", "4Q2", status=1).stderr


def test_trace_finds_a_system_user_by_login(tmp_path, engine):
    engine.store.verdicts.add([logged(1), logged(2, owner=BOB, recipient=BOB)])
    login, domain = ANN.split("@")
    config = tmp_path / "config.yaml"
    config.write_text(f"local_domains: [{domain}]")
    assert json.loads(run(tmp_path, "--config", config, "trace", login, "--json").stdout)["owner"] == ANN


def test_a_list_is_cut_for_people_and_whole_for_scripts(tmp_path, engine):
    engine.store.verdicts.add([logged(number) for number in range(25)])
    assert "raise --limit" in run(tmp_path, "trace", ANN).stderr
    assert len(run(tmp_path, "trace", ANN, "--json").stdout.splitlines()) == 25
    newest = json.loads(run(tmp_path, "trace", ANN, "--json", "--limit", 1).stdout)
    assert newest["queue_id"] == "4Q24"


def test_lessons_never_show_the_text_of_mail(tmp_path, engine):
    engine.learn(ham(1, subject="diagnosis", body="diagnosis"), spam=False, user=ANN)
    for options in ((), ("--json",), ("--csv",)):
        said = run(tmp_path, "lessons", *options).stdout
        assert "correction" in said
        assert "diagnosis" not in said


@pytest.mark.parametrize("text", HOSTILE)
def test_text_from_mail_stays_inert_on_a_terminal_and_in_csv(tmp_path, engine, text):
    engine.store.verdicts.add([logged(n, subject=text, author=text, message_id=text) for n in range(4)])
    raw = spam(1, subject=text.replace("\r\n", "\r"), body=text.replace("\n", ""))
    [held_id] = hold(engine.store.quarantine, raw, subject=text, author=text)
    engine.store.sync.save(Progress(text, text, error=text))
    lists = [("quarantine", "list"), ("trace", ANN), ("stats", "--users")]
    for command in (*lists, ("stats",), ("trace", "4Q1"), ("quarantine", "show", held_id)):
        lines = run(tmp_path, *command).stdout.split("\n")
        assert all(line.isprintable() and not line.startswith("forged") for line in lines), command
    assert text[-3:-1] in run(tmp_path, "quarantine", "list").stdout
    for command in lists:
        titles, *rows = csv.reader(run(tmp_path, *command, "--csv").stdout.splitlines())
        assert {len(row) for row in rows} == {len(titles)}
        for title, cell in (pair for row in rows for pair in zip(titles, row, strict=True)):
            assert cell.isprintable()
            assert title == "score" or not cell.lstrip().startswith(tuple("=+-@")), command


@pytest.mark.parametrize("width", [80, 120])
def test_tables_fit_the_terminal(tmp_path, engine, monkeypatch, width):
    monkeypatch.setenv("COLUMNS", str(width))
    user, subject = "a-long-name" * 8 + "@example.test", "広告 " * 60
    verdicts = [
        logged(n, user, "quarantine", subject=subject, at=time.time() - n * 86400) for n in range(100)
    ]
    engine.store.verdicts.add(verdicts)
    hold(engine.store.quarantine, owners=[user], subject=subject)
    engine.learn(ham(1), spam=False, user=user)
    engine.store.sync.save(Progress(user, user, synced=time.time()))
    for command in (("stats", "--since", "1y"), ("trace", user), ("lessons",), ("quarantine", "list")):
        lines = run(tmp_path, *command).stdout.splitlines()
        assert max(map(cell_len, lines)) == width, command


@pytest.mark.parametrize(
    "options", [("--since", "1d", "--until", "2d"), ("--user", ""), ("--domain", "@"), ("--since", "3/4/27")]
)
def test_a_senseless_selection_is_refused(tmp_path, options):
    assert options[0] in run(tmp_path, "stats", *options, status=2).stderr


def test_any_period_can_be_asked_for(tmp_path, engine):
    engine.store.verdicts.add([logged(1)])
    for options in (("--since", "99999y"), ("--until", "9999-12-30")):
        assert json.loads(run(tmp_path, "stats", "--json", *options).stdout)["tally"]["messages"] == 1
