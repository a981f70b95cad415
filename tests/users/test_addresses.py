import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nbmilter.config import Settings
from nbmilter.config.filtering import Override
from nbmilter.engine import Engine
from nbmilter.users import addresses, aliases
from nbmilter.users.addresses import Users
from tests.rig.mail import ham

VIRTUAL = """\
# Who gets what
x.test            anything
Sales@X.test      Ann@x.test   # since May

info@x.test       sales@x.test
team@x.test       ann@x.test,
# while Carol is away
    bob@x.test
twice@x.test      ann@x.test info@x.test
tagged@x.test     ann+lists@x.test
sales+eu@x.test   bob@x.test
sales@x.test      bob@x.test
ping@x.test       pong@x.test
pong@x.test       ping@x.test
@catch.test       carol@catch.test
dave@catch.test   dave@catch.test
@old.test         @x.test
"""
OWNERS = {
    "ANN@X.test": "ann@x.test",
    "ann+shop@x.test": "ann@x.test",
    '<"ann"@x.test.>': "ann@x.test",
    "+1@x.test": "+1@x.test",
    "-q@x.test": "-q@x.test",
    "sales@x.test": "ann@x.test",
    "SALES+x@x.test": "ann@x.test",
    "sales+eu@x.test": "bob@x.test",
    "info@x.test": "ann@x.test",
    "team@x.test": "",
    "twice@x.test": "ann@x.test",
    "tagged@x.test": "ann@x.test",
    "ping@x.test": "ping@x.test",
    "anyone@catch.test": "carol@catch.test",
    "dave+a@catch.test": "dave@catch.test",
    "info@old.test": "ann@x.test",
}
SYSTEM = """\
postmaster: root
root:\tann
"help desk" : Bob Jones <bob>
bob: \\bob, "|/usr/bin/vacation bob, please"
list: "|/usr/lib/mailman/post list"
staff: :include:/etc/staff
"""


def site(tmp_path, text, encoding="utf-8", **settings):
    (tmp_path / "aliases").write_bytes(text.encode(encoding))
    return Users(Settings(aliases=(str(tmp_path / "aliases"),), **settings))


def owners(users, addresses):
    return {address: users.owner(address) for address in addresses}


@pytest.mark.parametrize("text", [VIRTUAL, "\ufeff" + VIRTUAL.replace("\n", "\r\n"), VIRTUAL.rstrip()])
def test_case_tags_and_aliases_lead_to_the_mailboxs_owner(tmp_path, text):
    assert owners(site(tmp_path, text), OWNERS) == OWNERS


def test_an_address_for_several_mailboxes_has_one_name_unless_its_tag_leads_elsewhere(tmp_path):
    known = site(tmp_path, f"{VIRTUAL}team+heads@x.test bob@x.test carol@x.test\n")
    names = {
        "sales+x@x.test": "ann@x.test",
        "TEAM@x.test": "team@x.test",
        "team+1@x.test": "team@x.test",
        "team+heads@x.test": "team+heads@x.test",
    }
    assert {address: known.name(address) for address in names} == names


def test_a_tag_does_not_get_round_the_rules_of_an_address_for_several_mailboxes(tmp_path, trained_dir):
    (tmp_path / "aliases").write_text(VIRTUAL)
    rules = {"team@x.test": Override(block=("pest.example",))}
    with Engine(
        Settings(data_dir=str(trained_dir), aliases=(str(tmp_path / "aliases"),), users=rules)
    ) as engine:
        message = ham(1, sender="news@pest.example")
        assert [engine.check(message, to).label for to in ("team+1@x.test", "ann@x.test")] == ["spam", "ham"]


def test_system_aliases_apply_to_the_local_domains(tmp_path):
    expected = {
        "postmaster@mail.x.test": "ann@x.test",
        "Postmaster": "ann@x.test",
        '"help desk"@x.test': "bob@x.test",
        "list@x.test": "list@x.test",
        "staff@x.test": "",
        "root@hosted.test": "root@hosted.test",
    }
    users = site(tmp_path, SYSTEM, local_domains=("X.test", "mail.x.test"))
    assert owners(users, expected) == expected
    assert users.mailbox("Ann") == "ann@x.test"
    assert site(tmp_path, SYSTEM).owner("postmaster@y.test") == "ann@y.test"


def test_a_mailbox_whose_name_holds_the_delimiter_is_its_own_user(tmp_path):
    users = site(tmp_path, "mary-ann@x.test mary-ann@x.test", recipient_delimiter="+-")
    assert users.owner("mary-ann@x.test") == users.mailbox("Mary-Ann@x.test") == "mary-ann@x.test"
    assert users.owner("mary-shop@x.test") == "mary@x.test"


def test_a_changed_file_is_read_again_and_a_lost_one_keeps_its_entries(tmp_path, monkeypatch):
    monkeypatch.setattr(aliases, "_RECHECK_SECONDS", 0)
    users = site(tmp_path, "sales@x.test ann@x.test")
    assert users.owner("sales@x.test") == users.known("sales@x.test") == "ann@x.test"
    (tmp_path / "aliases").write_text("sales@x.test carol@x.test\n")
    assert users.known("sales@x.test") is None
    assert users.owner("sales@x.test") == "carol@x.test"
    (tmp_path / "aliases").unlink()
    assert users.owner("sales@x.test") == "carol@x.test"
    assert "No such file" in users.problems()[0]


def test_a_file_that_is_not_text_is_named(tmp_path):
    assert "is not UTF-8 text" in site(tmp_path, VIRTUAL, "utf-16").problems()[0]


@given(st.text(), st.text(st.characters(codec=None)))
def test_any_file_and_any_address_give_a_user_that_can_be_stored(tmp_path_factory, text, address):
    assert site(tmp_path_factory.mktemp("aliases"), text).owner(address).isprintable()


@pytest.fixture
def postmap(postfix, monkeypatch):
    for name, value in postfix.environment.items():
        monkeypatch.setenv(name, value)
    return postfix


def test_postfixs_own_tables_give_the_same_owners_and_are_cached(postmap, tmp_path):
    (tmp_path / "virtual").write_text(VIRTUAL)
    postmap.run("postmap", f"hash:{tmp_path}/virtual")
    users = Users(Settings(aliases=(f"hash:{tmp_path}/virtual",)))
    assert users.known("info@x.test") is None
    assert owners(users, OWNERS) == OWNERS
    assert users.known("INFO@x.test") == "ann@x.test"
    assert users.problems() == []


def test_a_pattern_table_is_asked_for_whole_addresses_only(postmap, tmp_path):
    (tmp_path / "patterns").write_text("/^shop-(.*)@x\\.test$/ $1@x.test\n/^bob$/ carol@x.test\n")
    assert Users(Settings(aliases=(f"regexp:{tmp_path}/patterns",))).owner("shop-bob@x.test") == "bob@x.test"


def test_when_a_table_fails_an_address_stands_for_itself(postmap, tmp_path):
    users = Users(Settings(aliases=(f"hash:{tmp_path}/missing",)))
    assert users.owner("Sales+x@x.test") == "sales@x.test"
    assert f"Cannot look up aliases in hash:{tmp_path}/missing" in users.problems()[0]


def test_a_table_that_hangs_is_given_up_on(postmap, tmp_path, monkeypatch):
    monkeypatch.setattr(addresses, "_LOOKUP_SECONDS", 0.2)
    os.mkfifo(tmp_path / "stuck")
    stuck = Users(Settings(aliases=(f"texthash:{tmp_path}/stuck",)))
    assert stuck.owner("sales@x.test") == "sales@x.test"
    assert "did not answer in time" in stuck.problems()[0]
