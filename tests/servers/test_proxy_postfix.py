"""The proxy before, and as the content filter of, a real Postfix."""

import smtplib
import ssl
from types import SimpleNamespace

import pytest

from nbmilter.config.mta import Listener
from nbmilter.engine import Engine
from nbmilter.mta.smtp.probe import NextHopError, OpenRelayError, probe
from nbmilter.store.quarantine import Search
from tests.rig.daemon import Daemon
from tests.rig.mail import ham, message_id, spam
from tests.rig.postfix import Postfix
from tests.rig.proxied import USERS, is_tagged
from tests.rig.scripted import Client, ScriptedHop, stuffed
from tests.rig.server import free_port
from tests.rig.site import ANN, BOB, CAROL, OUTSIDE, SENDER, UNKNOWN, connect, send

PROXIED = "inet n - n - - smtpd -o smtpd_upstream_proxy_protocol=haproxy"


@pytest.fixture(scope="module")
def site(new_trained_dir, certificates):
    names = ("front", "behind", "trusting", "filtered", "content", "to_mailboxes", "lmtp")
    port = SimpleNamespace(**{name: free_port() for name in names})
    master = f"""
127.0.0.1:{port.behind} {PROXIED} -o smtpd_relay_restrictions=reject_unauth_destination
127.0.0.1:{port.trusting} {PROXIED}
127.0.0.1:{port.filtered} inet n - n - - smtpd -o content_filter=smtp:[127.0.0.1]:{port.content}
127.0.0.1:{port.to_mailboxes} inet n - n - - smtpd -o content_filter=lmtp:inet:127.0.0.1:{port.lmtp}
"""
    main = "header_checks = regexp:{ {/^Subject: unwanted/ REJECT not wanted} }"
    with Postfix(main, master) as postfix, ScriptedHop() as mailboxes:
        tls = {"certificate": certificates.certificate, "key": certificates.key}
        listen = [
            {"placement": placement, "address": f"127.0.0.1:{own}", "next_hop": f"127.0.0.1:{onward}"} | more
            for placement, own, onward, more in [
                ("front", port.front, port.behind, tls),
                ("content-filter", port.content, postfix.port, {}),
                ("lmtp", port.lmtp, mailboxes.port, {}),
            ]
        ]
        users = USERS | {CAROL: USERS[CAROL] | {"quarantine": True}}
        with Daemon({"data_dir": new_trained_dir(), "listen": listen, "users": users}) as daemon:
            yield SimpleNamespace(port=port, postfix=postfix, daemon=daemon, mailboxes=mailboxes)


def through_front(site, message, user=ANN):
    send(site.port.front, message, [user])
    return site.postfix.delivered(user, message_id(message))


def held(site, message):
    with Engine.open(site.daemon.data_dir) as engine:
        quarantine = engine.store.quarantine
        return [
            copy
            for copy in quarantine.search(Search())
            if message_id(message) in quarantine.read(copy.id).raw
        ]


def test_ham_is_delivered_and_postfix_knows_the_real_client(site):
    copy = through_front(site, ham(1))
    assert not is_tagged(copy)
    assert f"Received: from client.outside.test (unknown [{OUTSIDE}])".encode() in copy


def test_spam_is_tagged(site):
    assert is_tagged(through_front(site, spam(2)))


def test_spam_is_quarantined_then_released_untagged_and_learnt_as_ham(site):
    send(site.port.front, spam(3), [BOB])
    site.postfix.drain()
    assert not site.postfix.messages(BOB)
    (copy,) = held(site, spam(3))
    site.daemon.run("quarantine", "release", copy.id)
    assert not is_tagged(site.postfix.delivered(BOB, message_id(spam(3))))
    assert not held(site, spam(3))
    with Engine.open(site.daemon.data_dir) as engine:
        assert [(lesson.owner, lesson.spam) for lesson in engine.forget([spam(3)])] == [(BOB, False)]


@pytest.mark.parametrize("client", [OUTSIDE, "127.0.0.1"])
def test_unknown_and_foreign_recipients_are_refused_at_rcpt(site, client):
    with connect(site.port.front, client) as smtp:
        smtp.ehlo()
        smtp.mail(SENDER)
        assert [smtp.rcpt(to)[0] for to in (UNKNOWN, "somebody@foreign.test", ANN)] == [550, 554, 250]


def test_postfixs_refusal_of_the_content_reaches_the_sender(site):
    with pytest.raises(smtplib.SMTPDataError, match="not wanted"):
        send(site.port.front, ham(4, subject="unwanted"))


def test_the_probe_finds_a_port_that_trusts_loopback_or_lacks_the_proxy_protocol(site):
    def front(port):
        return Listener(
            placement="front", address=f"127.0.0.1:{site.port.front}", next_hop=f"127.0.0.1:{port}"
        )

    with pytest.raises(OpenRelayError, match="reject_unauth_destination"):
        probe(front(site.port.trusting))
    with pytest.raises(NextHopError, match="smtpd_upstream_proxy_protocol"):
        probe(front(site.postfix.port))


def test_starttls_works_and_drops_commands_that_were_slipped_in_before_it(site, certificates):
    context = ssl.create_default_context(cafile=certificates.authority)
    with connect(site.port.front) as smtp:
        smtp.ehlo()
        assert smtp.has_extn("starttls")
        smtp.send(b"STARTTLS\r\nEHLO slipped.in\r\n")
        assert smtp.getreply()[0] == 220
        smtp.sock, smtp.file = context.wrap_socket(smtp.sock, server_hostname="localhost"), None
        assert smtp.docmd(f"MAIL FROM:<{SENDER}>")[0] == 503
        smtp.ehlo()
        assert not smtp.has_extn("starttls") and not smtp.has_extn("auth")
        smtp.sendmail(SENDER, [ANN], ham(5, body="many lines\n" * 100_000))
    assert site.postfix.delivered(ANN, message_id(ham(5))).count(b"many lines") == 100_000


def test_a_failed_handshake_ends_only_that_connection(site):
    with Client(site.port.front) as client, pytest.raises(ConnectionError):
        client.say("STARTTLS")
        while True:
            client.say("this is not TLS")
    assert through_front(site, ham(6))
    assert "Traceback" not in site.daemon.log


def test_dsn_parameters_and_a_long_line_are_accepted(site):
    message = ham(7, body="x" * 50_000 + "\n")
    with connect(site.port.front) as smtp:
        smtp.sendmail(
            "", [ANN], message, ["RET=HDRS", "ENVID=x", "AUTH=<>"], ["NOTIFY=NEVER", "ORCPT=rfc822;a@b"]
        )
    assert b"x" * 50_000 in site.postfix.delivered(ANN, message_id(message))


@pytest.mark.parametrize("end", [b"\n.\n", b"\n.\r\n", b"\r.\r"])
def test_postfix_gets_one_message_when_another_is_smuggled_in_it(site, end):
    carrier = ham(10 + len(end) + end[0])
    smuggled = f"MAIL FROM:<{BOB}>\r\nRCPT TO:<{CAROL}>\r\nDATA\r\nSubject: smuggled\r\n\r\nPay.\r\n".encode()
    with Client(site.port.front, source=OUTSIDE) as client:
        client.begin()
        client.socket.sendall(stuffed(carrier + b"x" + end + smuggled))
        assert client.reply().startswith("250")
    assert b"Subject: smuggled" in site.postfix.delivered(ANN, message_id(carrier))
    site.postfix.drain()
    assert not site.postfix.messages(CAROL)


def test_a_delivered_copy_scores_as_it_did_on_arrival(site):
    copy = through_front(site, spam(8))
    with Engine.open(site.daemon.data_dir) as engine:
        assert engine.check(copy).score == engine.check(spam(8)).score
        assert f"score={engine.check(copy, ANN).points:.1f} ".encode() in copy


def test_spam_that_is_to_be_refused_causes_no_backscatter_in_a_content_filter(site):
    send(site.port.filtered, spam(9), [CAROL], sender="forged@victim.test")
    site.postfix.drain()
    assert [copy.recipient for copy in held(site, spam(9))] == [CAROL]
    assert not site.postfix.outgoing()


@pytest.mark.parametrize(
    ("sender", "tag"),
    [("forged@victim.test", "\x01"), ("forged@victim.test", "=" * 1500), ('"a\x7f"@victim.test', "x")],
    ids=["control code in the recipient", "long recipient", "control code in the sender"],
)
def test_an_odd_address_that_postfix_takes_causes_no_backscatter(site, sender, tag):
    message = spam(30 + len(sender) + len(tag))
    with Client(site.port.filtered) as client:
        assert client.send(message, [CAROL.replace("@", f"+{tag}@")], sender) == [250]
    site.postfix.drain()
    assert not site.postfix.outgoing()
    assert held(site, message)


def test_postfix_keeps_only_the_recipient_that_lmtp_deferred(site):
    def full_for_bob(step, detail):
        return "452 4.2.2 Mailbox full" if step == "message" and detail.recipients == [BOB] else None

    def waiting():
        queued = site.postfix.queue()
        return [
            to["address"] for one in queued if one["queue_name"] == "deferred" for to in one["recipients"]
        ]

    site.mailboxes.script = full_for_bob
    send(site.port.to_mailboxes, ham(20), [ANN, BOB, CAROL])
    assert site.postfix.wait_for(waiting, "the deferral") == [BOB]
    site.mailboxes.script = lambda step, detail: None
    site.postfix.flush()
    site.postfix.wait_for(lambda: len(site.mailboxes.accepted) == 3, "Bob's copy")
    assert [one.recipients for one in site.mailboxes.accepted] == [[ANN], [CAROL], [BOB]]
