import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nbmilter.message.envelope import Envelope, Recipient
from nbmilter.mta.milter import wire
from nbmilter.mta.milter.wire import Message, MilterFault, MilterReader, MilterReply, Quit, packet

POSTFIX_OFFER = packet(b"O", struct.pack(">III", 6, 0x1FF, 0x1FFFFF))
CONNECT = packet(b"C", b"client.test\x004\x30\x39192.0.2.7\0") + packet(b"H", b"helo.test\0")
ENVELOPE = packet(b"M", b"<a@b.test>\0") + packet(b"R", b"<ann@example.test>\0")
END = packet(b"E")


def read(*pieces, max_size=10_000):
    reader = MilterReader(max_size=max_size)
    return [event for piece in pieces for event in reader.feed(piece)]


def messages(*pieces, **limits):
    return [event for event in read(POSTFIX_OFFER, *pieces, **limits) if isinstance(event, Message)]


def test_a_message_is_rebuilt_as_it_was_sent_with_its_envelope():
    [message] = messages(
        CONNECT,
        packet(b"M", b"<>\0RET=HDRS\0ENVID=x\0"),
        packet(b"R", "<Änn@example.test>\0NOTIFY=NEVER\0".encode()),
        packet(b"L", b"Subject\0  caf\xe9\n\tfolded\0") + packet(b"L", b"X-Empty\0\0"),
        packet(b"B", b"one\0\r\n") + packet(b"D", b"Ei\x00ABC123\0") + packet(b"E", b"two\r\n"),
    )
    assert message.raw == b"Subject:  caf\xe9\r\n\tfolded\r\nX-Empty:\r\n\r\none\0\r\ntwo\r\n"
    recipients = (Recipient("Änn@example.test", "NOTIFY=NEVER"),)
    assert message.envelope == Envelope(
        "", recipients, "RET=HDRS ENVID=x", "192.0.2.7", "helo.test", "ABC123"
    )


def test_a_message_without_headers_starts_with_its_empty_line():
    [message] = messages(ENVELOPE, packet(b"B", b"Subject: body\r\n"), END)
    assert message.raw == b"\r\nSubject: body\r\n"


def test_an_ipv6_client_is_a_plain_address():
    [message] = messages(packet(b"C", b"c.test\x006\0\x19IPv6:2001:db8::1\0"), ENVELOPE, END)
    assert message.envelope.client == "2001:db8::1"


def test_nothing_of_one_message_reaches_the_next_but_the_client():
    login = packet(b"D", b"M{auth_authen}\0ann\0")
    aborted = login + ENVELOPE + packet(b"L", b"X-Lost\0 1\0") + packet(b"A")
    first, second = messages(CONNECT, login, ENVELOPE, END, aborted, ENVELOPE, END)
    assert (first.envelope.authenticated, second.envelope.authenticated) == (True, False)
    assert (second.raw, len(second.envelope.recipients), second.envelope.client) == (b"\r\n", 1, "192.0.2.7")


def test_only_steps_that_the_mail_server_waits_for_get_a_reply():
    assert len(read(POSTFIX_OFFER, CONNECT, ENVELOPE)) == 1
    always_waits = packet(b"O", struct.pack(">III", 6, 0x1FF, wire.LEADING_SPACE))
    assert read(always_waits, CONNECT, ENVELOPE)[1:] == [MilterReply(wire.CONTINUE)] * 4


def test_past_the_size_limit_only_the_start_is_kept():
    [message] = messages(ENVELOPE, *[packet(b"B", b"x" * 400)] * 9, END, max_size=1000)
    assert (message.raw, message.whole) == (b"\r\n" + b"x" * 800, False)


@pytest.mark.parametrize(
    ("sent", "reason"),
    [
        (b"EHLO client.test\r\n", "is this a milter client"),
        (b"\0\0\0\0O", "a packet of 0 bytes"),
        (packet(b"O", b"\0\0\0\6"), "short negotiation"),
        (packet(b"O", struct.pack(">III", 2, 0x3F, 0x7F)), "milter_protocol = 6"),
        (ENVELOPE, "before the negotiation"),
        (POSTFIX_OFFER + packet(b"?"), "unknown command"),
        (POSTFIX_OFFER + END, "before its MAIL"),
        (POSTFIX_OFFER + packet(b"M", b"<>\0") + END, "without recipients"),
        (POSTFIX_OFFER + ENVELOPE + packet(b"L", b"Subject") + END, "not a name and a value"),
        (POSTFIX_OFFER + ENVELOPE + packet(b"R", b"<a@b>\0") * 2000, "too many recipients"),
        (POSTFIX_OFFER + ENVELOPE + struct.pack(">Ic", wire.MAX_PACKET + 1, b"B"), "the limit is"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_packet_is_the_last_event(sent, reason):
    last = read(sent, POSTFIX_OFFER + ENVELOPE + END)[-1]
    assert isinstance(last, MilterFault)
    assert reason in last.reason


def test_nothing_is_read_after_quit():
    assert read(POSTFIX_OFFER, packet(b"Q") + ENVELOPE + END, b"junk!")[1:] == [Quit()]


fields = st.lists(st.binary(max_size=8), max_size=3).map(lambda words: b"".join(w + b"\0" for w in words))
packets = st.builds(packet, st.sampled_from([bytes([letter]) for letter in b"DCHMRTLLNBBEAKU"]), fields)
dialogues = st.lists(packets | st.sampled_from([ENVELOPE, END]), max_size=20).map(b"".join)


@given(dialogues, st.binary(max_size=12), st.lists(st.integers(0, 400)))
def test_the_events_are_the_same_however_the_bytes_are_split(dialogue, noise, cuts):
    sent = POSTFIX_OFFER + ENVELOPE + dialogue + END + noise
    edges = [0, *sorted(cuts), None]
    whole = read(sent, max_size=40)
    assert read(*(sent[a:b] for a, b in zip(edges, edges[1:], strict=False)), max_size=40) == whole  # noqa: RUF007
    assert read(*(bytes([byte]) for byte in sent), max_size=40) == whole
