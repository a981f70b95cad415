"""250 means kept: each recipient's copy, whatever the next hop and the database do."""

import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from nbmilter.config import Settings
from nbmilter.config.mta import Listener
from nbmilter.engine import Engine
from nbmilter.errors import NbmilterError
from nbmilter.mta.sending import RefusedError
from nbmilter.quarantine.release import release
from tests.rig.mail import ham, spam
from tests.rig.proxied import (
    DAVE,
    LMTP_PLACEMENTS,
    RELAYING_PLACEMENTS,
    Proxied,
    below_our_fields,
    is_tagged,
)
from tests.rig.scripted import HANG_UP, stuffed
from tests.rig.site import ANN, BOB, CAROL, OUTSIDE, SENDER, read_maildir


@pytest.fixture(scope="module")
def daemon(new_trained_dir):
    with Proxied(new_trained_dir(), limits={"next_hop_seconds": 30}) as server:
        yield server


@pytest.fixture
def site(daemon):
    return daemon.clear()


def at(step, reply, recipient=None):
    """A script that gives `reply` at one step, for one recipient or for all."""

    def script(now, detail):
        concerned = recipient is None or recipient in getattr(detail, "recipients", detail)
        return reply if now == step and concerned else None

    return script


def outcome(site):
    """Who got an untagged copy, who a tagged one, and whose is held."""
    copies = [(to, is_tagged(one.message)) for one in site.hop.accepted for to in one.recipients]
    delivered, tagged = ([to for to, flag in copies if flag == wanted] for wanted in (False, True))
    return delivered, tagged, sorted(copy.recipient for copy in site.held())


def test_each_group_of_recipients_gets_one_copy_that_names_no_other(site):
    assert site.send("relay", ham(1, to="list@partner.example"), ANN, DAVE, BOB) == [250]
    assert sorted((one.recipients, is_tagged(one.message)) for one in site.hop.accepted) == [
        ([ANN, BOB], False),
        ([DAVE], True),
    ]
    assert not any(b"example.test" in one.message for one in site.hop.accepted)


def test_one_recipients_copy_is_held_and_the_others_is_tagged(site):
    assert site.send("relay", spam(2), ANN, BOB) == [250]
    assert outcome(site) == ([], [ANN], [BOB])


def test_a_recipient_who_is_named_twice_gets_two_lmtp_replies(site):
    assert site.send("lmtp", ham(3), ANN, BOB, ANN) == [250, 250, 250]


@pytest.mark.parametrize("placement", ["front", "proxy-filter"])
def test_spam_is_refused_before_the_queue(site, placement):
    assert site.send(placement, spam(4), CAROL) == [550]
    assert not site.hop_of(placement).accepted
    assert not site.held()


def test_spam_is_tagged_when_a_refusal_would_also_hit_another_recipient(site):
    assert site.send("proxy-filter", spam(5), CAROL, ANN) == [250]
    assert outcome(site) == ([], [CAROL, ANN], [])


@pytest.mark.parametrize("placement", ["content-filter", *LMTP_PLACEMENTS])
class TestAfterTheQueue:
    def test_spam_is_tagged_instead_of_refused_while_the_quarantine_is_off(self, site, placement):
        assert site.send(placement, spam(6), CAROL) == [250]
        assert outcome(site) == ([], [CAROL], [])

    @pytest.mark.parametrize(
        ("forwarded", "sender", "code"),
        [
            ("", "double-bounce@mx.example.test", "550"),
            ("", "", "550"),
            ("SOURCE=LOCAL", "postmaster@example.test", "550"),
            ("ADDR=192.0.2.9", "double-bounce@victim.test", "250"),
        ],
    )
    def test_an_address_probe_hears_the_next_hops_refusal(self, site, placement, forwarded, sender, code):
        site.hop.script = at("RCPT", "550 5.1.1 No")
        with site.client(placement) as client:
            client.say(f"XFORWARD {forwarded}" if forwarded else "NOOP")
            client.say(f"MAIL FROM:<{sender}>")
            assert client.say(f"RCPT TO:<{ANN}>").startswith(code)

    def test_the_sender_of_good_mail_hears_of_a_full_mailbox(self, site, placement):
        site.hop.script = at("message", "552 5.2.2 Quota exceeded")
        assert site.send(placement, ham(8), ANN) == [552]
        assert not site.held()

    @pytest.mark.parametrize("step", ["RCPT", "DATA", "message"])
    def test_spam_that_the_next_hop_refuses_is_held_and_ham_bounces(self, site, placement, step):
        site.hop.script = at(step, "550 5.1.1 No")
        assert site.send(placement, spam(7), ANN) == [250]
        assert site.send(placement, ham(7), BOB) == [550]
        assert outcome(site) == ([], [], [ANN])

    @pytest.mark.parametrize("reply", ["552 5.3.4 Too big", "550 5.2.3 Too long", "552 Too big"])
    def test_mail_that_our_fields_made_too_large_does_not_bounce(self, site, placement, reply):
        site.hop.script = at("message", reply)
        assert site.send(placement, ham(8), ANN) == [250]
        assert [copy.refused for copy in site.held()] == [True]

    def test_an_address_that_we_cannot_read_waits(self, site, placement):
        with site.client(placement) as client:
            commands = ('MAIL FROM:<"a@b.test>', f"MAIL FROM:<{SENDER}>", 'RCPT TO:<"a@b.test>')
            assert [client.say(command)[:3] for command in commands] == ["451", "250", "451"]

    def test_a_refused_sender_waits(self, site, placement):
        site.hop.script = at("MAIL", "550 5.7.1 No")
        with site.client(placement) as client:
            assert client.say(f"MAIL FROM:<{SENDER}>").startswith("451")


@pytest.mark.parametrize("reply", ["550 5.1.1 Unknown user", "450-4.2.0 Greylisted\r\n450 4.2.0 Come back"])
def test_the_next_hops_answer_to_rcpt_reaches_the_sender(site, reply):
    site.hop.script = at("RCPT", reply, BOB)
    with site.client() as client:
        client.say(f"MAIL FROM:<{SENDER}>")
        assert client.say(f"RCPT TO:<{BOB}>") == reply.replace("\r", "")


def test_a_refusal_for_everybody_is_passed_back(site):
    site.hop.script = at("message", "554 5.7.1 Virus")
    assert site.send("relay", ham(9), ANN, DAVE) == [554]
    assert outcome(site) == ([], [], [])


def test_a_refusal_for_one_group_holds_that_copy_for_the_admin(site):
    site.hop.script = at("message", "554 5.7.1 Not for Ann", ANN)
    assert site.send("relay", ham(10), ANN, DAVE) == [250]
    assert outcome(site) == ([], [DAVE], [ANN])
    assert "554 5.7.1 Not for Ann" in site.held()[0].reason


@pytest.mark.parametrize("fault", ["451 4.3.0 Later", "421 4.3.0 Bye", "354 What", "nonsense", HANG_UP])
@pytest.mark.parametrize("failing", [ANN, DAVE])
def test_trouble_with_either_groups_copy_defers_the_message(site, fault, failing):
    site.hop.script = at("message", fault, failing)
    with site.client() as client:
        assert client.send(ham(11), [ANN, DAVE]) == [451]
        site.clear()
        assert client.send(ham(11), [ANN, DAVE]) == [250]
    assert outcome(site) == ([ANN], [DAVE], [])


@pytest.mark.parametrize(
    ("step", "fault"), [("DATA", "250 Ok"), ("DATA", "354 Go\r\n250 Ok"), ("kept", HANG_UP)]
)
def test_an_acceptance_that_is_early_or_missing_is_not_believed(site, step, fault):
    site.hop.script = at(step, fault)
    assert site.send("relay", ham(12), ANN) == [451]


def test_nothing_is_held_while_the_sender_has_to_come_back(site):
    site.hop.script = at("message", "451 4.3.0 Later")
    assert site.send("relay", spam(13), BOB, ANN) == [451]
    assert outcome(site) == ([], [], [])


@pytest.mark.parametrize("placement", RELAYING_PLACEMENTS)
def test_next_hop_down_defers_instead_of_bouncing(site, placement):
    hop = site.hop_of(placement)
    hop.stop()
    try:
        with site.client(placement) as client:
            assert client.say(f"MAIL FROM:<{SENDER}>").startswith("451")
    finally:
        hop.start()
    assert site.send(placement, ham(14), ANN) == [250]


def test_a_next_hop_that_restarts_during_the_upload_gets_the_envelope_again(site):
    with site.client() as client:
        client.begin([ANN, BOB])
        site.hop.stop()
        site.hop.start()
        site.send("relay", ham(15), CAROL)  # by now the proxy has seen the first connection end
        client.socket.sendall(stuffed(ham(16)))
        assert client.reply().startswith("250")
    assert outcome(site) == ([CAROL, ANN, BOB], [], [])


@pytest.mark.parametrize(
    ("fault", "codes"),
    [("452 4.2.2 Full", [250, 452, 250]), ("550 5.2.1 Gone", [250, 550, 250]), (HANG_UP, [250, 451, 451])],
)
def test_lmtp_answers_each_recipient_in_order(site, fault, codes):
    site.hop.script = at("message", fault, BOB)
    assert site.send("lmtp", ham(17), ANN, BOB, CAROL) == codes


def test_lmtp_keeps_the_order_across_groups(site):
    site.hop.script = at("message", "451 4.3.0 Later", DAVE)
    assert site.send("content-filter-lmtp", ham(18), ANN, DAVE, BOB) == [250, 451, 250]


def test_a_delivery_is_finished_when_the_client_hangs_up(site):
    reached, left = threading.Event(), threading.Event()
    site.hop.script = lambda step, _: (reached.set(), left.wait(60), None)[2] if step == "DATA" else None
    with site.client() as client:
        client.begin([ANN, BOB])
        client.socket.sendall(stuffed(spam(19)))
        assert reached.wait(60)
        client.vanish()
    left.set()
    site.wait_for(lambda: outcome(site) == ([], [ANN], [BOB]), "both copies")


def test_spam_is_tagged_and_delivered_when_the_quarantine_is_full(trained_dir):
    with Proxied(trained_dir, ["relay"], keep={"quarantine_megabytes": 0}) as site:
        assert site.send("relay", spam(20), BOB) == [250]
        assert outcome(site) == ([], [BOB], [])


def test_spam_is_held_while_the_database_is_locked(site):
    (file,) = site.data_dir.glob("*.db")
    lock = sqlite3.connect(file, timeout=60, isolation_level=None)
    lock.execute("BEGIN IMMEDIATE")
    try:
        assert site.send("relay", ham(21), ANN) == site.send("relay", spam(21), BOB) == [250]
    finally:
        lock.close()
    assert site.send("relay", spam(22), BOB) == [250]
    assert outcome(site) == ([ANN], [], [BOB, BOB])


class TestRelease:
    @pytest.fixture
    def engine(self, site):
        with Engine.open(site.data_dir) as engine:
            yield engine
            engine.forget(user=BOB)

    @pytest.mark.parametrize("placement", RELAYING_PLACEMENTS)
    def test_it_reaches_only_that_recipient_as_it_came_and_not_as_spam(self, site, engine, placement):
        message = spam(100 + RELAYING_PLACEMENTS.index(placement))
        with site.client(placement, source=OUTSIDE) as client:
            client.say(f"XFORWARD ADDR={OUTSIDE}")
            assert set(client.send(message, [ANN, BOB])) == {250}
        release(engine, engine.store.quarantine, engine.store.secret, site.held()[0].id)
        _, released = site.hop_of(placement).accepted
        assert (released.mail, released.recipients) == (f"MAIL FROM:<{SENDER}>", [BOB])
        assert OUTSIDE in " ".join(released.before)
        assert below_our_fields(released.message) == message
        assert b"X-Spam-Status: No" in released.message
        assert not is_tagged(released.message)
        assert not site.held()
        assert engine.check(released.message, BOB).label != "spam"

    def test_it_reaches_the_maildir(self, site, engine):
        assert site.send("maildir", spam(110), BOB) == [250]
        release(engine, engine.store.quarantine, engine.store.secret, site.held()[0].id)
        (copy,) = read_maildir(site.maildir)
        assert copy.endswith(spam(110))

    def test_it_takes_the_new_way_after_a_change_of_placement(self, site, engine):
        site.send("relay", spam(120), BOB)
        listener = Listener(placement="maildir", address="127.0.0.1:1", maildir=str(site.maildir))
        with Engine(Settings(data_dir=str(site.data_dir), listen=(listener,))) as changed:
            release(changed, changed.store.quarantine, changed.store.secret, site.held()[0].id)
        assert read_maildir(site.maildir)[-1].endswith(spam(120))

    def test_a_copy_stays_held_until_the_next_hop_has_it(self, site, engine):
        site.send("relay", spam(111), BOB)
        (copy,) = site.held()
        site.hop.script = at("message", "451 4.3.0 Later")
        with pytest.raises(NbmilterError, match="Later"):
            release(engine, engine.store.quarantine, engine.store.secret, copy.id)
        site.hop.script = at("RCPT", "550 5.1.1 Unknown")
        with pytest.raises(RefusedError):
            release(engine, engine.store.quarantine, engine.store.secret, copy.id)
        assert site.held() == [copy]

    def test_two_people_releasing_at_once_deliver_once(self, site, engine):
        site.send("relay", spam(112), BOB)
        (copy,) = site.held()

        def attempt(_):
            with Engine.open(site.data_dir) as own:
                release(own, own.store.quarantine, own.store.secret, copy.id)

        with ThreadPoolExecutor() as pool:
            errors = [future.exception() for future in [pool.submit(attempt, n) for n in range(2)]]
        assert sorted(isinstance(error, NbmilterError) for error in errors) == [False, True]
        assert outcome(site) == ([BOB], [], [])
