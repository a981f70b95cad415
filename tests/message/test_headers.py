import pytest
from hypothesis import given
from hypothesis import strategies as st

from nbmilter.message import headers
from nbmilter.message.headers import Header
from nbmilter.message.identity import identity
from nbmilter.message.origin import origin

CLEAN = b"From: a@b.example\r\nSubject: hello\r\n\r\nX-Spam-Flag: in the body\r\n"
DELIVERY = b"Return-Path: <a@b.example>\r\nDelivered-To: ann@example.test\r\nReceived: by mx\r\n"


def identify(stored):
    raw = headers.as_arrived(stored).raw
    return identity(raw, Header(raw))


@pytest.mark.parametrize(
    "forged",
    [
        b"X-Spam-Flag: NO\r\n",
        b"x-spam-status : No,\r\n\tscore=-5\r\n",
        b"X-Spam-Flag: NO\r\nX-SPAM-FLAG: NO\r\nX-Spam-Level:\r\n",
        b"X-Nbmilter: client=192.0.2.1\r\nX-Nbmilter-Digest: 1\r\n",
    ],
)
@pytest.mark.parametrize("before", [b"From:", b"Subject:", b"\r\nX-Spam"])
def test_forged_verdicts_go_wherever_they_stand(forged, before):
    at = CLEAN.index(before, 0 if before != b"\r\nX-Spam" else 30)
    assert headers.strip_verdicts(CLEAN[:at] + forged + CLEAN[at:]) == CLEAN


def test_other_filters_fields_stay():
    raw = b"X-Spam-Flagged-By: x\r\nX-Spam-Score: 1\r\n" + CLEAN
    assert headers.strip_verdicts(raw) is raw


@given(st.lists(st.sampled_from([b"\r\n", b"\n", b" ", b"a: b", b"Date: x", b"\xff", b"\r"])).map(b"".join))
def test_delivery_can_be_undone_for_any_message(tail):
    raw = b"Subject: x\r\n" + tail
    stamped = headers.stamp(raw, [(headers.FLAG, "YES"), headers.marker(Header(raw), "2001:db8::1")])
    assert stamped.endswith(raw)
    arrival = headers.as_arrived(DELIVERY + stamped)
    assert (arrival.raw, arrival.client) == (raw, "2001:db8::1")


def test_fields_that_the_server_completed_are_dropped_again():
    stamped = headers.stamp(CLEAN, [headers.marker(Header(CLEAN), "")])
    completed = stamped.replace(b"\r\n\r\n", b"\r\nMessage-Id: <1@mx>\r\nDate: today\r\n\r\n")
    assert headers.as_arrived(DELIVERY + completed).raw == CLEAN


def test_identity_survives_delivery_and_storage():
    raw = b"Message-ID: <1@b>\r\nSubject: x\r\n\r\n" + b"a" * 2000 + b"\x00\r\nFrom here\r\n"
    stored = (
        raw.replace(b"a" * 998, b"a" * 998 + b"\r\n ")
        .replace(b"\x00", b"\x80")
        .replace(b"\nFrom", b"\n>From")
    )
    assert identify(b"\xef\xbb\xbfFrom a@b Fri Jan  1\n" + DELIVERY + stored.replace(b"\r", b"")) == identify(
        raw
    )


def test_copying_a_message_id_does_not_copy_the_identity():
    assert identify(b"Message-ID: <1@b>\n\nhello") != identify(b"Message-ID: <1@b>\n\nbuy pills")


@pytest.mark.parametrize(
    ("field", "sender"),
    [
        (b"From: Ann <ANN@Example.test>", "ann@example.test"),
        (b'From: "<boss@example.test>" <x@evil.example>', "x@evil.example"),
        (b"From: x@evil.example (<boss@example.test>)", "x@evil.example"),
        (b"From: boss@example.test\nFrom: x@evil.example", ""),
    ],
)
def test_the_sender_is_the_address_and_never_the_display_name(field, sender):
    assert origin(Header(field + b"\n\n"), "", ()).sender == sender


def test_the_network_is_that_of_the_first_host_outside_the_site():
    hops = (
        b"Received: from gate (gate [10.0.0.2]) by mx\n"
        b"Received: from x ([2001:db8:1:2::5] helo=[192.0.2.1]) by gate\n"
        b"Received: from y (y [198.51.100.1]) by x\n\n"
    )
    assert origin(Header(hops), "127.0.0.1", ()).network == origin(Header(b""), "2001:db8:1::9", ()).network
    assert origin(Header(hops), "203.0.113.9", ()).network == origin(Header(b""), "203.0.113.1", ()).network
