import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nbmilter.mta.smtp.wire import (
    DataDecoder,
    NextHopError,
    Reply,
    ReplyParser,
    declared_size,
    encode_data,
    from_xtext,
    parse_path,
    proxy_header,
    to_xtext,
)
from tests.rig.scripted import stuffed, with_crlf


def made_of(*pieces):
    return st.lists(st.sampled_from(pieces) | st.binary(max_size=3), max_size=40).map(b"".join)


awkward = made_of(b"\r", b"\n", b"\r\n", b".", b"\r\n.", b"\r\n.\r\n", b"\n.\n", b"a")
reply_like = made_of(b"250", b"451", b"-", b" ", b"\r\n", b"\n", b"250 ok\r\n", b"250-more\r\n")
cuts = st.lists(st.integers(0, 120), max_size=30)


def split(data, cuts):
    edges = sorted({0, len(data), *(cut for cut in cuts if cut < len(data))})
    return [data[start:end] for start, end in zip(edges, edges[1:], strict=False)]  # noqa: RUF007


def decode(pieces):
    decoder = DataDecoder()
    for place, piece in enumerate(pieces):
        if (rest := decoder.feed(piece)) is not None:
            assert decoder.size == len(decoder.message())
            return decoder.message(), rest + b"".join(pieces[place + 1 :])
    return None


def replies(pieces):
    parser, events = ReplyParser(), []
    try:
        for piece in pieces:
            events.extend(parser.feed(piece))
    except NextHopError as error:
        events.append(str(error))
    return events


@given(awkward, awkward, cuts)
def test_any_message_is_decoded_as_it_was_sent(body, following, cuts):
    message = body + b"\r\n"
    assert decode(split(stuffed(message) + following, cuts)) == (message, following)


@given(awkward, cuts)
def test_data_is_decoded_alike_however_it_is_split(data, cuts):
    assert decode([data]) == decode(split(data, cuts)) == decode(split(data, range(len(data))))


def test_an_empty_message_ends_at_once():
    assert decode([b".\r\nQUIT\r\n"]) == (b"", b"QUIT\r\n")
    assert list(encode_data(b"")) == [(b".\r\n", True)]


@given(awkward.filter(bool), st.integers(1, 20))
def test_even_a_lenient_server_reads_one_whole_message(message, slice_bytes):
    pieces, lasts = zip(*encode_data(message, slice_bytes), strict=True)
    *lines, end = re.findall(rb"[^\n]*\n", b"".join(pieces))
    assert lasts == (False,) * (len(pieces) - 1) + (True,)
    assert end == b".\r\n"
    assert not any(line.rstrip(b"\r\n") == b"." for line in lines)
    expected = with_crlf(message) + (b"" if message.endswith(b"\n") else b"\r\n")
    assert b"".join(line.removeprefix(b".") for line in lines) == expected


@given(reply_like, cuts)
def test_replies_are_parsed_alike_however_they_are_split(data, cuts):
    assert replies([data]) == replies(split(data, cuts))


@given(reply_like)
def test_a_reply_that_is_passed_back_stays_one_reply(data):
    for reply in replies([data]):
        if isinstance(reply, Reply):
            assert replies([bytes(reply)]) == [reply]


def test_a_reply_without_end_is_an_error():
    assert replies([b"250-\r\n" * 20_000]) == replies([b"2" * 70_000]) == ["its reply does not end"]


@pytest.mark.parametrize(
    ("argument", "path"),
    [
        ("FROM:<> RET=HDRS ENVID=x AUTH=<>", ("", "RET=HDRS ENVID=x AUTH=<>")),
        ("from: <Ann@Example.test.>", ("Ann@Example.test.", "")),
        ('FROM:<"a> \\" b"@x.test> body=8bitmime', ('"a> \\" b"@x.test', "body=8bitmime")),
        ("FROM:<@relay.test:a,b@x.test>", ("@relay.test:a,b@x.test", "")),
        ("FROM:bare@x.test SIZE=1", ("bare@x.test", "SIZE=1")),
        ("FROM:<zoë@x.test> SMTPUTF8", ("zoë@x.test", "SMTPUTF8")),
        ("FROM:<a@x.test>\rRCPT TO:<b@x.test>", None),
        ("FROM:<a\0@x.test>", None),
        ("FROM:<a@x.test", None),
        ("FROM:", None),
        ("TO:<a@x.test>", None),
    ],
)
def test_paths_are_kept_as_written(argument, path):
    assert parse_path(argument, "FROM:") == path


@given(st.text('<>"\\ \ta@=', max_size=12))
def test_a_path_means_the_same_when_it_is_sent_on(text):
    if path := parse_path(f"TO:{text}", "TO:"):
        assert parse_path(f"TO:<{path[0]}> {path[1]}", "TO:") == path


def test_declared_size():
    assert [declared_size(text) for text in ("BODY=7BIT size=12", "XSIZE=12", "SIZE=x", "")] == [12, 0, 0, 0]


def test_xtext_hides_blanks_and_yields_no_line_ends():
    assert to_xtext("a b+=") == "a+20b+2B+3D"
    assert from_xtext("a+20b+0D+0A") == "a b??"


def test_the_proxy_header_names_the_family():
    assert proxy_header("192.0.2.7", 4, "192.0.2.1", 25) == b"PROXY TCP4 192.0.2.7 192.0.2.1 4 25\r\n"
    assert proxy_header("fe80::1%eth0") == b"PROXY TCP6 fe80::1 ::1 0 25\r\n"
