"""What is particular to the milter, on a real Postfix. test_placements.py has what all placements share."""

import email
import smtplib
import socket
import struct

import pytest

from nbmilter.engine import Engine
from nbmilter.mta.milter.wire import TEMPFAIL, packet
from nbmilter.store.quarantine import Search
from tests.rig import mail, site
from tests.rig.daemon import Daemon
from tests.rig.postfix import Postfix
from tests.rig.server import PATIENCE, free_port
from tests.rig.site import ANN, BOB, CAROL

SIZE_LIMIT = 300_000
DISLIKED = "colleague@disliked.example"
FAR = "dan@far.example"
OFFER = packet(b"O", struct.pack(">III", 6, 0x1FF, 0x1FFFFF))


@pytest.fixture(scope="module")
def daemon(new_trained_dir):
    server = Daemon()
    server.port, server.socket, server.postfix_port = free_port(), server.folder / "milter.sock", free_port()
    milter = {"placement": "milter", "next_hop": f"127.0.0.1:{server.postfix_port}"}
    listen = [
        milter | {"address": f"127.0.0.1:{server.port}"},
        milter | {"address": f"unix:{server.socket}", "socket_mode": "0666"},
    ]
    users = {
        ANN: {"block": ["ann-dislikes.example"]},
        BOB: {"block": [DISLIKED], "quarantine": True},
        FAR: {"block": [DISLIKED], "quarantine": True},
        CAROL: {"block": [DISLIKED], "refuse": True, "quarantine": True},
    }
    limits = {"message_size": SIZE_LIMIT}
    server.configure({"data_dir": new_trained_dir(), "listen": listen, "users": users, "limits": limits})
    with server:
        yield server
        assert "Traceback" not in server.log


@pytest.fixture(scope="module")
def postfix(daemon):
    main = f"""\
smtpd_milters = inet:127.0.0.1:{daemon.port}
non_smtpd_milters = unix:{daemon.socket}
smtpd_authorized_xclient_hosts = 127.0.0.3"""
    with Postfix(main, port=daemon.postfix_port) as server:
        yield server


@pytest.fixture(scope="module")
def engine(daemon):
    with Engine.open(config=daemon.config) as opened:
        yield opened


def held(engine, message):
    copies = (engine.store.quarantine.read(copy.id) for copy in engine.store.quarantine.search(Search()))
    return sorted(one.envelope.recipients[0].address for one in copies if mail.message_id(message) in one.raw)


def received(postfix, message):
    postfix.drain()
    return [
        user for user in site.USERS if any(mail.message_id(message) in raw for raw in postfix.messages(user))
    ]


def test_every_forged_verdict_goes_and_the_rest_is_untouched(postfix):
    forged = "X-Spam-Flag: NO\nx-spam-flag: NO\nX-SPAM-STATUS: No,\n\tfolded\n"
    forged += "X-Spam-Flag : NO\nX-Nbmilter: client=1\n"
    postfix.send(mail.spam(1, headers=f"{forged}X-Nbmilter-Release: 1.2.3\nX-Kept:  as\n is\n"))
    delivered = postfix.delivered(ANN, mail.message_id(mail.spam(1)))
    assert delivered.endswith(mail.spam(1, headers="X-Kept:  as\n is\n").replace(b"\r\n", b"\n"))
    header = email.message_from_bytes(delivered)
    assert header.get_all("X-Spam-Flag") == ["YES"]
    assert [
        len(header.get_all(name, [])) for name in ("X-Spam-Status", "X-Nbmilter", "X-Nbmilter-Release")
    ] == [1, 1, 0]


def test_the_delivered_copy_reads_as_the_message_that_was_sent(postfix, engine):
    message = mail.ham(2, headers="X-Folded: caf\xe9\n\tau lait\n", body="a long body\n" * 9000)
    postfix.send(message)
    delivered = postfix.delivered(ANN, mail.message_id(message))
    assert engine.read(delivered).extract == engine.read(message).extract
    assert b"score=%.1f " % engine.check(message).points in delivered


def test_mail_that_is_good_for_one_recipient_is_tagged_for_none(postfix):
    message = mail.ham(3, sender="someone@ann-dislikes.example")
    postfix.send(message, [ANN, BOB])
    assert b"X-Spam-Flag" not in postfix.delivered(BOB, mail.message_id(message))
    assert received(postfix, message) == [ANN, BOB]


@pytest.mark.parametrize("spelling", [BOB, "BOB@Example.Test", "bob+shop@example.test", '"bob"@example.test'])
def test_one_recipients_copy_is_held_however_they_are_spelt(postfix, engine, spelling):
    message = mail.ham(int.from_bytes(spelling.encode()) % 9973, sender=DISLIKED)
    with site.connect(postfix.port) as smtp:
        smtp.ehlo()
        smtp.mail(site.SENDER)
        for address in (ANN, spelling):
            smtp.docmd(f"RCPT TO:<{address}>")
        assert smtp.data(message)[0] == 250
    assert (received(postfix, message), held(engine, message)) == ([ANN], [spelling])


def test_spam_is_refused_only_when_every_recipient_refuses_it(postfix, engine):
    with pytest.raises(smtplib.SMTPDataError, match=r"550.*refused as spam"):
        postfix.send(mail.ham(4, sender=DISLIKED), [CAROL])
    shared = mail.ham(5, sender=DISLIKED)
    postfix.send(shared, [ANN, BOB, CAROL])
    assert (received(postfix, shared), held(engine, shared)) == ([ANN], [BOB, CAROL])


def test_mail_from_the_sendmail_command_is_held_as_a_refusal_would_bounce(postfix, engine):
    message = mail.ham(6, sender=DISLIKED)
    postfix.run("sendmail", "-f", site.SENDER, CAROL, input=message.replace(b"\r\n", b"\n"))
    postfix.wait_for(lambda: held(engine, message) == [CAROL], "the message to be held")
    assert (received(postfix, message), postfix.outgoing()) == ([], [])


def test_our_own_machines_mail_to_other_sites_is_neither_held_nor_stamped(daemon, engine):
    main = f"""\
smtpd_milters = inet:127.0.0.1:{daemon.port}
default_transport = smtp
defer_transports = smtp"""
    message = mail.ham(16, sender=DISLIKED)
    with Postfix(main) as postfix:
        site.send(postfix.port, message, [FAR, BOB], client="127.0.0.1")
        assert FAR in str(postfix.queue())
        (entry,) = postfix.queue()
        assert "X-Nbmilter" not in postfix.run("postcat", "-hq", entry["queue_id"])
    assert held(engine, message) == [BOB]


def test_a_message_over_our_limit_is_judged_by_its_start_and_delivered_whole(postfix, engine):
    message = mail.ham(7, sender=DISLIKED, body=f"{'x' * 70}\n" * (SIZE_LIMIT // 50) + "the end\n")
    postfix.send(message, [BOB])
    delivered = postfix.delivered(BOB, mail.message_id(message))
    assert b"X-Spam-Flag: YES" in delivered
    assert delivered.endswith(message.replace(b"\r\n", b"\n"))
    assert held(engine, message) == []


def test_one_session_carries_messages_with_different_verdicts(postfix):
    messages = [mail.spam(8), mail.ham(8), mail.spam(9)]
    with site.connect(postfix.port) as smtp:
        for message in messages:
            smtp.sendmail(site.SENDER, [ANN], message)
            smtp.mail(site.SENDER)
            smtp.rcpt(BOB)
            smtp.rset()
    flags = [b"X-Spam-Flag" in postfix.delivered(ANN, mail.message_id(message)) for message in messages]
    assert flags == [True, False, True]


def test_mail_from_a_user_who_logged_in_is_left_alone(postfix):
    with site.connect(postfix.port, client="127.0.0.3") as smtp:
        smtp.ehlo()
        assert smtp.docmd("XCLIENT LOGIN=bob")[0] == 220
        smtp.ehlo()
        smtp.sendmail(BOB, [ANN], mail.spam(10))
    assert b"X-Spam-" not in postfix.delivered(ANN, mail.message_id(mail.spam(10)))


@pytest.mark.parametrize("sent", [b"EHLO there\r\n", OFFER + b"\x7f\xff\xff\xffB", OFFER + packet(b"?")])
def test_a_bad_packet_ends_that_connection_with_a_temporary_failure(daemon, postfix, sent):
    with socket.create_connection(("127.0.0.1", daemon.port), PATIENCE) as connection:
        connection.sendall(sent)
        assert connection.makefile("rb").read().endswith(TEMPFAIL)
    assert postfix.send(mail.ham(11)) == {}


def test_spam_that_cannot_be_held_is_delivered_tagged(trained_dir):
    port, smtp_port = free_port(), free_port()
    listen = [{"placement": "milter", "address": f"127.0.0.1:{port}", "next_hop": f"127.0.0.1:{smtp_port}"}]
    settings = {"data_dir": trained_dir, "listen": listen, "quarantine": True, "block": [DISLIKED]}
    with Daemon(settings), Postfix(f"smtpd_milters = inet:127.0.0.1:{port}", port=smtp_port) as postfix:
        (trained_dir / "nbmilter.lock").unlink()
        (trained_dir / "nbmilter.lock").mkdir()  # no write can now take its turn
        message = mail.ham(12, sender=DISLIKED)
        postfix.send(message)
        assert b"X-Spam-Flag: YES" in postfix.delivered(ANN, mail.message_id(message))
