"""The proxy's dialogue, and what it does to the bytes of a message."""

import re
import secrets
import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nbmilter.message.headers import strip_verdicts
from nbmilter.mta.tracer import socket_name
from tests.rig.corpora import corpus
from tests.rig.mail import ham, spam
from tests.rig.proxied import RELAYING_PLACEMENTS, Proxied, below_our_fields, is_tagged
from tests.rig.scripted import OFFERS, Client, stuffed, with_crlf
from tests.rig.site import ANN, BOB, OUTSIDE, SENDER, read_maildir


@pytest.fixture(scope="module")
def daemon(new_trained_dir):
    with Proxied(new_trained_dir()) as server:
        yield server


@pytest.fixture
def site(daemon):
    return daemon.clear()


def passed_on(site, message, placement="relay"):
    accepted = site.hop_of(placement).accepted
    accepted.clear()
    assert site.send(placement, message, ANN) == [250]
    (transaction,) = accepted
    return transaction.message


@pytest.mark.parametrize("placement", RELAYING_PLACEMENTS)
def test_mail_is_passed_on_unchanged_below_our_fields(site, placement):
    for message, tagged in ((ham(1), False), (spam(1), True)):
        copy = passed_on(site, message, placement)
        assert below_our_fields(copy) == message
        assert is_tagged(copy) == tagged


def test_the_maildir_gets_a_private_file_for_each_recipient(site):
    assert site.send("maildir", ham(2), ANN, BOB) == [250]
    copies = sorted(copy.split(b"\r\n", 2) for copy in read_maildir(site.maildir))
    assert [(trace, to.decode(), below_our_fields(rest)) for trace, to, rest in copies] == [
        (f"Return-Path: <{SENDER}>".encode(), f"Delivered-To: {user}", ham(2)) for user in (ANN, BOB)
    ]
    assert {path.stat().st_mode & 0o777 for path in site.maildir.glob("new/*")} == {0o600}


@given(st.lists(st.sampled_from([b"\r", b"\n", b"\r\n", b".", b"\r\n.\r\n"]) | st.binary(max_size=9)))
def test_any_body_passes_unchanged(daemon, pieces):
    message = b"Subject: anything\r\n\r\n" + b"".join(pieces) + b"\r\n"
    # A lone dot after a bare CR would end the message for a server that ends lines there.
    expected = re.sub(rb"(?<=\r)\.(?=\r)", b"..", with_crlf(message))
    assert below_our_fields(passed_on(daemon, message)) == expected


def test_every_odd_message_of_the_parsers_test_suites_passes_unchanged(site):
    folder = corpus("mime")
    paths = sorted(path for path in folder.rglob("*") if path.suffix in (".eml", ".txt", ".msg"))
    assert len(paths) == 1038
    with site.client() as client:
        for path in paths:
            message = path.read_bytes()
            message += b"" if message.endswith(b"\r\n") else b"\r\n"
            assert client.send(message) == [250], path
            copy = site.hop.accepted.pop().message
            assert below_our_fields(copy) == with_crlf(strip_verdicts(message)), path


@pytest.mark.parametrize("message", [b"", b"\r\n", b".\r\n", b"no header at all\r\n", b"\0\xff\r\n"])
def test_hardly_a_message_is_still_delivered(site, message):
    assert below_our_fields(passed_on(site, message)) == message


def test_a_line_of_50000_bytes_is_delivered(site):
    message = ham(3, body="<p>news</p>" * 5000 + "\n")
    assert below_our_fields(passed_on(site, message)) == message


def test_a_large_message_is_passed_on_whole(site):
    message = ham(4) + b"".join(b".line %d\r\n" % number for number in range(200_000))
    assert below_our_fields(passed_on(site, message)) == message


@pytest.mark.parametrize("end", [b"\n.\n", b"\n.\r\n", b"\r.\r", b"\r\n.\n", b"\r.\r\n"])
def test_a_smuggled_message_stays_part_of_the_body(site, end):
    smuggled = f"MAIL FROM:<boss@example.test>\r\nRCPT TO:<{BOB}>\r\nDATA\r\nSubject: pay\r\n".encode()
    with site.client() as client:
        client.begin()
        client.socket.sendall(ham(5) + b"x" + end + smuggled + b".\r\n")
        assert client.reply().startswith("250")
        assert client.say("QUIT").startswith("221")
    (transaction,) = site.hop.accepted
    assert transaction.recipients == [ANN]
    assert transaction.message.endswith(smuggled)
    assert b"\r.\r" not in transaction.message


def test_forged_verdicts_are_removed_and_are_no_evidence(site):
    forged = (
        "X-Spam-Flag: NO\nx-spam-status: No,\n\tscore=-9\nX-SPAM-FLAG : NO\nX-Nbmilter: client=10.0.0.1\n"
    )
    assert passed_on(site, spam(6, headers=forged)) == passed_on(site, spam(6))


@pytest.mark.parametrize("placement", RELAYING_PLACEMENTS)
def test_esmtp_parameters_are_passed_on_as_written(site, placement):
    mail = "MAIL FROM:<> RET=HDRS ENVID=MiXed+2B AUTH=<> SMTPUTF8"
    rcpt = 'RCPT TO:<"Zoë, b"@example.test> NOTIFY=NEVER ORCPT=rfc822;' + "a" * 600 + "@b.test"
    with site.client(placement) as client:
        assert [client.say(line)[:3] for line in (mail, rcpt, "DATA")] == ["250", "250", "354"]
        client.socket.sendall(stuffed(ham(7)))
        assert client.reply().startswith("250")
    (transaction,) = site.hop_of(placement).accepted
    assert (transaction.mail, transaction.rcpts) == (mail, [rcpt])


def test_parameters_that_the_next_hop_would_refuse_are_left_out(site):
    """Dovecot's LMTP has neither SIZE nor DSN, and answers them with 555."""
    site.hop.stop()
    site.hop.offers = ("8BITMIME",)
    site.hop.start()
    try:
        with site.client("lmtp") as client:
            client.say("MAIL FROM:<> size=900 BODY=8BITMIME RET=HDRS")
            client.say(f"RCPT TO:<{ANN}> ORCPT=rfc822;{ANN}")
            client.say("DATA")
            assert client.say(".").startswith("250")
    finally:
        site.hop.offers = OFFERS
    (transaction,) = site.hop.accepted
    assert (transaction.mail, transaction.rcpts) == ("MAIL FROM:<> BODY=8BITMIME", [f"RCPT TO:<{ANN}>"])


def test_only_what_the_next_hop_has_is_offered(site):
    def offered(placement):
        site.hop.stop()
        site.hop.start()
        site.send(placement, ham(8), ANN)  # over a new connection, which shows what the next hop has now
        with site.client(placement) as client:
            return [line for line in client.offers if not line.startswith("XFORWARD")]

    site.hop.offers = ("8BITMIME", "SIZE 100000", "CHUNKING", "AUTH PLAIN", "STARTTLS")
    try:
        assert offered("proxy-filter") == ["PIPELINING", "8BITMIME", "SIZE 98976"]
        assert offered("content-filter") == ["PIPELINING", "8BITMIME", "SIZE"]
    finally:
        site.hop.offers = OFFERS
    assert {"DSN", "SMTPUTF8"} <= set(offered("proxy-filter"))


def test_a_pipelined_session_is_answered_in_order_after_the_client_stops_sending(site):
    envelope = f"MAIL FROM:<{SENDER}>\r\nRCPT TO:<a@foreign.test>\r\nRCPT TO:<{ANN}>\r\nDATA\r\n".encode()
    with site.client() as client:
        client.socket.sendall(envelope + stuffed(ham(9)) + envelope + stuffed(ham(10)) + b"QUIT\r\n")
        client.socket.shutdown(socket.SHUT_WR)
        assert [client.reply()[:3] for _ in range(11)] == ["250", "554", "250", "354", "250"] * 2 + ["221"]
    assert [below_our_fields(one.message) for one in site.hop.accepted] == [ham(9), ham(10)]


def test_a_message_that_is_cut_off_is_not_passed_on(site):
    with site.client() as client:
        client.begin()
        client.socket.sendall(ham(11))
        client.socket.shutdown(socket.SHUT_WR)
        with pytest.raises(ConnectionError):
            client.reply()
    assert below_our_fields(passed_on(site, ham(12))) == ham(12)


def test_commands_out_of_order_or_malformed_are_refused_and_the_session_goes_on(site):
    with Client(site.ports["relay"], hello=None) as client:
        dialogue = [
            (f"MAIL FROM:<{SENDER}>", "503"),
            ("LHLO client.test", "500"),
            ("EHLO a\rb", "501"),
            ("HELO client.test", "250"),
            (f"RCPT TO:<{ANN}>", "503"),
            ("MAIL FROM:<a@b.test>\rRSET", "501"),
            ("NOOP " + "x" * 200_000, "500"),
            ("AUTH PLAIN AGEAYg==", "500"),
            (f"MAIL FROM:<{SENDER}>", "250"),
            (f"MAIL FROM:<{SENDER}>", "503"),
            ("RCPT TO:<>", "501"),
            ("DATA", "503"),
            ("RSET", "250"),
        ]
        assert [(line, client.say(line)[:3]) for line, _ in dialogue] == dialogue
        assert client.send(ham(13)) == [250]


_WORDS = [b"EHLO a\r\n", b"MAIL FROM:<a@b>\r\n", f"RCPT TO:<{BOB}>\r\n".encode(), b"DATA\r\n", b"\r\n.\r\n"]
_WORDS += [
    b"LHLO a\r\n",
    b"RSET",
    b"XFORWARD ADDR=",
    b"MAIL FROM:",
    b"RCPT TO:",
    b"STARTTLS",
    b"HELO ",
    b"\r\n",
]


@given(st.sampled_from(RELAYING_PLACEMENTS), st.lists(st.sampled_from(_WORDS) | st.binary(max_size=4)))
def test_whatever_a_client_sends_it_gets_well_formed_replies(daemon, placement, pieces):
    with daemon.client(placement) as client, pytest.raises(ConnectionError):
        client.socket.sendall(b"".join(pieces))
        client.socket.shutdown(socket.SHUT_WR)
        while True:
            assert re.match(r"[2-5]\d\d[ -]", client.reply())
    assert "Traceback" not in daemon.log


def test_the_front_names_its_client_to_the_next_hop_and_lets_nobody_else_do_so(site):
    with site.client("front", source=OUTSIDE) as client:
        assert client.say("XFORWARD ADDR=10.0.0.1").startswith("550")
        assert client.send(ham(14)) == [250]
        ports = f"{client.socket.getsockname()[1]} {site.ports['front']}"
    (transaction,) = site.front_hop.accepted
    assert transaction.before == [f"PROXY TCP4 {OUTSIDE} 127.0.0.1 {ports}", "EHLO client.test"]
    assert f"client={OUTSIDE}".encode() in transaction.message


def test_xforward_is_passed_on_for_its_own_transaction_only(site):
    with site.client("content-filter") as client:
        assert client.say("XFORWARD NAME=[UNAVAILABLE] ADDR=IPv6:2001:db8::7 PORT=9").startswith("250")
        assert client.say("XFORWARD HELO=a+2Bb IDENT=4F2A").startswith("250")
        assert client.send(ham(15)) == client.send(ham(16)) == [250]
    first, second = site.hop.accepted
    assert first.before[1:] == ["XFORWARD NAME=[UNAVAILABLE] ADDR=IPv6:2001:db8::7 HELO=a+2Bb IDENT=4F2A"]
    assert b"client=2001:db8::7" in first.message
    assert second.before[1:] == []
    assert b"2001:db8::7" not in second.message


@pytest.mark.parametrize(
    ("placement", "stamp", "filtered"),
    [
        ("content-filter", "ESMTPSA id 4F2A", False),
        ("proxy-filter", "ESMTPA", False),
        ("content-filter", "ESMTPS id 4F2A", True),
        ("content-filter", "ESMTPSA id FORGED", True),
        ("front", "ESMTPSA id 4F2A", True),
    ],
)
def test_only_our_own_postfix_can_say_that_the_sender_logged_in(site, placement, stamp, filtered):
    received = (
        "Received: from pc (unknown [192.0.2.9])\n\tby mx.example.test (Postfix) with {}\n\tfor <x>; now\n"
    )
    message = spam(17, headers=received.format(stamp) + received.format("ESMTPSA id 4F2A"))
    with site.client(placement) as client:
        client.say("XFORWARD ADDR=192.0.2.9 IDENT=4F2A")
        assert client.send(message) == [250]
    (transaction,) = site.hop_of(placement).accepted
    assert is_tagged(transaction.message) if filtered else transaction.message == message


@pytest.mark.parametrize(
    ("placement", "protocol", "filtered"),
    [("lmtp", "ESMTPSA", False), ("lmtp", "ESMTPS", True), ("relay", "ESMTPSA", True)],
)
def test_colleagues_who_logged_in_are_not_filtered_on_the_way_to_dovecot(site, placement, protocol, filtered):
    received = "Received: from pc (unknown [192.0.2.9])\n\tby mx.example.test (Postfix) with {} id 4F2A\n"
    message = spam(19, headers=received.format(protocol) + received.format("ESMTPSA"))
    assert is_tagged(passed_on(site, message, placement)) == filtered


@pytest.mark.parametrize(
    ("above", "filtered"), [("DKIM-Signature: v=1;\n\tb=x\n", False), ("received: x\n", True)]
)
def test_a_milters_field_above_postfixs_does_not_hide_the_login(site, above, filtered):
    received = (
        "Received: from pc (unknown [192.0.2.9])\n\tby mx.example.test (Postfix) with ESMTPSA id 4F2A\n"
    )
    assert is_tagged(passed_on(site, spam(20, headers=above + received), "lmtp")) == filtered


def test_a_tracer_for_which_nobody_waits_is_ordinary_mail(site):
    message = spam(21).replace(b"\r\nTo:", b"\r\nX-Nbmilter-Tracer: %s examine\r\nTo:" % (b"0" * 32))
    assert below_our_fields(passed_on(site, message)) == spam(21)


def test_mail_that_quotes_a_tracer_is_delivered_while_doctor_waits(site):
    name = secrets.token_hex(16)
    digest = ham(22, body=f"Today's mail:\nX-Nbmilter-Tracer: {name}\n")
    with socket.create_server(socket_name(name), family=socket.AF_UNIX):
        assert below_our_fields(passed_on(site, digest)) == digest


def test_sigterm_lets_an_open_transaction_finish_and_ends_idle_ones(trained_dir):
    with Proxied(trained_dir, ["relay"]) as site, site.client() as busy, site.client() as idle:
        busy.begin()
        busy.socket.sendall(ham(18)[:100])
        site.process.terminate()
        assert idle.reply().startswith("421")
        busy.socket.sendall(stuffed(ham(18)[100:]))
        assert busy.reply().startswith("250")
        assert site.process.wait(60) == 0
        assert below_our_fields(site.hop.accepted[0].message) == ham(18)
