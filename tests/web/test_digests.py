import asyncio
import time

import pytest
from click.testing import CliRunner

from nbmilter.cli import cli
from nbmilter.message.envelope import Envelope, Recipient
from nbmilter.quarantine.letter import address_of
from nbmilter.store.quarantine import Copy
from tests.rig import mail
from tests.rig.daemon import Daemon
from tests.rig.scripted import ScriptedHop
from tests.rig.server import free_port, wait_for
from tests.rig.site import ANN, BOB
from tests.web.office import body_of


async def send_due(office, hours_on=0):
    before = office.delivered()
    office.engine.clock = lambda: time.time() + 3600 * hours_on
    await asyncio.to_thread(office.digests.send_due)
    return [raw for raw in office.delivered() if raw not in before]


async def test_with_no_set_up_a_user_is_told_of_held_mail(new_office):
    office = await new_office(web=None)
    held_id = await office.hold(subject="your invoice")
    with Daemon(
        {"data_dir": office.engine.settings.data_dir, "digest": {}}, "--spamd", f"127.0.0.1:{free_port()}"
    ):
        (digest,) = wait_for(office.delivered)
    assert f"To: <{ANN}>".encode() in digest
    assert "your invoice" in body_of(digest)
    assert held_id in body_of(digest)
    assert "http" not in body_of(digest) + body_of(digest, "html")


async def test_each_message_is_listed_once_and_a_user_hears_once_a_day(office):
    await office.hold(subject="first")
    assert len(await send_due(office)) == 1
    await office.hold(subject="second")
    assert await send_due(office, 23) == []
    (digest,) = await send_due(office, 24)
    assert "* second" in body_of(digest)
    assert "* first" not in body_of(digest)
    assert await send_due(office, 72) == []


async def test_the_likeliest_good_mail_comes_first_and_a_flood_is_counted(office):
    envelope = Envelope("", (), placement="maildir", route=str(office.maildir))
    for score in (*range(120, 20, -1), 8, 300, 7):
        about = {
            "message": str(score),
            "author": "",
            "subject": f"scored {score}",
            "reason": "spam",
            "now": 1,
        }
        office.quarantine.hold(mail.spam(), envelope, [Copy(Recipient(ANN), ANN, score)], **about)
    body = body_of(await office.digest())
    subjects = [line for line in body.splitlines() if line.startswith("* ")]
    assert subjects[:3] == ["* scored 7", "* scored 8", "* scored 21"]
    assert len(subjects) == 100
    assert "And 3 more" in body


async def test_a_digest_that_fails_is_tried_again_and_holds_up_nobody_else(office):
    await office.hold(ANN, route=f"127.0.0.1:{free_port()}", subject="older")
    await office.hold(BOB)
    assert [BOB in body_of(raw) for raw in await send_due(office)] == [True]
    await office.hold(ANN)
    assert await send_due(office) == []
    (digest,) = await send_due(office, 0.2)
    assert "* older" in body_of(digest)


async def test_a_user_at_another_site_is_told_through_the_alias_while_it_is_theirs(new_office, tmp_path):
    alias, owner = "away@example.test", "ann@elsewhere.test"
    (tmp_path / "virtual").write_text(f"{alias} {owner}\n")
    office = await new_office(aliases=[str(tmp_path / "virtual")])
    with ScriptedHop() as hop:  # it relays for nobody
        await office.hold(alias, route=hop.address)
        await send_due(office)
        assert [digest.recipients for digest in hop.accepted] == [[alias]]
        assert b"From: Spam filter <postmaster@example.test>" in hop.accepted[0].message
        await office.hold(alias, route=hop.address)
        await send_due(await new_office(), 24)  # the alias is gone
        assert len(hop.accepted) == 1


async def test_only_the_host_with_the_lease_sends(office):
    await office.hold()
    database = office.engine.store.database
    with database.transaction():
        database.execute("INSERT INTO leases VALUES ('digests', 'another host', ?)", (time.time() + 600,))
    assert await send_due(office) == []
    with database.transaction():
        database.execute("UPDATE leases SET until = 0")
    assert len(await send_due(office)) == 1


async def test_mail_that_the_next_hop_refused_is_in_no_digest(office):
    await office.hold(reason="refused: 550 no such user")
    assert await send_due(office) == []


async def test_a_digest_teaches_nothing(office):
    await office.hold()
    digest = await office.digest()
    for spam in (True, False):
        office.engine.learn(digest, spam=spam, user=ANN)
    head = office.engine.store.ledger.head()
    assert (head.ham, head.spam) == (0, 0)


@pytest.mark.parametrize(
    ("user", "address"),
    [
        ("ann", "ann"),
        ("zoë@example.test", "zoë@example.test"),
        ("a@b> c@example.test", '"a@b> c"@example.test'),
    ],
)
def test_an_odd_name_stays_one_address(user, address):
    assert address_of(user) == address


async def test_the_command_sends_at_once(office):
    await office.hold(ANN)
    await office.hold(BOB)
    arguments = ["--data-dir", office.engine.settings.data_dir, "digest", "--user", "ANN@example.test"]
    outputs = [(await asyncio.to_thread(CliRunner().invoke, cli, arguments)).output for _ in range(2)]
    assert outputs == [f"{ANN}: sent a digest of 1\n", "No held mail is waiting for a digest.\n"]
    assert len(office.delivered()) == 1
