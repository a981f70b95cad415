"""Whose lessons `forget --user` and `erase` take."""

import pytest

from nbmilter.engine import Engine
from nbmilter.store.selection import Selection
from tests.rig.command import run
from tests.rig.mail import spam
from tests.rig.site import ANN, BOB


def teachers(data_dir):
    with Engine.open(data_dir) as engine:
        return {lesson.owner for lesson in engine.store.ledger.select(Selection())}


@pytest.fixture
def with_aliases(trained_dir, tmp_path):
    """Ann has left. Her mail and that of sales now go to Bob."""
    for number, user in enumerate((ANN, BOB)):
        run(trained_dir, "learn", "--spam", "-", "--user", user, input=spam(number))
    (tmp_path / "virtual").write_text(f"{ANN} {BOB}\nsales@example.test {BOB}\n")
    (tmp_path / "config.yaml").write_text(f"aliases: [{tmp_path / 'virtual'}]")
    return lambda *arguments: run(trained_dir, "--config", tmp_path / "config.yaml", *arguments)


@pytest.mark.parametrize("command", [["forget"], ["erase", "--yes"]])
def test_a_user_who_has_left_goes_and_the_colleague_who_gets_their_mail_stays(
    trained_dir, with_aliases, command
):
    for _ in range(2):
        with_aliases(*command, "--user", ANN.upper())
        assert teachers(trained_dir) == {"", BOB}


def test_lessons_lists_what_forget_would_take(with_aliases):
    listed = with_aliases("lessons", "--user", ANN, "--json").stdout
    assert (ANN in listed, BOB in listed) == (True, False)


def test_forget_follows_an_alias_that_never_taught_but_erase_only_says_where_it_leads(
    trained_dir, with_aliases
):
    assert f"goes to {BOB}" in with_aliases("erase", "--yes", "--user", "sales@example.test").stdout
    assert teachers(trained_dir) == {"", ANN, BOB}
    with_aliases("forget", "--user", "sales@example.test")
    assert teachers(trained_dir) == {"", ANN}


@pytest.mark.parametrize(
    ("arguments", "status"),
    [(["forget", "--user", ""], 2), (["forget", "--user", "<>"], 1), (["erase", "--yes", "--user", ""], 1)],
)
def test_an_empty_address_never_means_the_admins_training(trained_dir, arguments, status):
    assert "address" in run(trained_dir, *arguments, status=status).stderr
    assert teachers(trained_dir) == {""}


def test_a_period_that_ends_before_it_starts_is_refused(tmp_path):
    assert "earlier than" in run(tmp_path, "forget", "--since", "1d", "--until", "7d", status=2).stderr
