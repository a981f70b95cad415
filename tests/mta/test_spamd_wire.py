import random
import zlib
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nbmilter.mta.spamd.wire import MAX_HEAD, Request, SpamdFault, SpamdReader, Status, inflated

LIMIT = 1000


def read(*pieces):
    reader = SpamdReader(LIMIT)
    request = next(filter(None, map(reader.feed, pieces)), None) or reader.end()
    if isinstance(request, SpamdFault) or not request.compressed:
        return request
    *unpacked, last = inflated(request.message, LIMIT)
    return last if isinstance(last, SpamdFault) else replace(request, message=b"".join([*unpacked, last]))


def check(message, headers=b""):
    return b"CHECK SPAMC/1.5\r\n%sContent-length: %d\r\n\r\n%s" % (headers, len(message), message)


def test_a_request_is_complete_with_its_last_byte():
    reader = SpamdReader(LIMIT)
    sent = check(b"A: b\r\n\r\nc", b"USER: ann\r\nX-Novel: 1\r\n")
    assert reader.feed(sent[:-1]) is None
    headers = {"user": "ann", "x-novel": "1", "content-length": "9"}
    assert reader.feed(sent[-1:]) == Request("CHECK", (1, 5), headers, b"A: b\r\n\r\nc")


def test_without_a_length_the_message_runs_to_the_end_of_the_connection():
    assert read(b"REPORT SPAMC/1.2\n\nA: b\n", b"\nc\n").message == b"A: b\n\nc\n"


def test_a_compressed_message_is_unpacked():
    assert read(check(zlib.compress(b"x" * LIMIT), b"Compress: zlib\r\n")).message == b"x" * LIMIT


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 300_000)), max_size=3))
def test_a_large_message_unpacks_to_the_same_bytes_in_pieces(runs):
    message = b"".join(random.Random(size).randbytes(size) if noisy else bytes(size) for noisy, size in runs)
    assert b"".join(inflated(zlib.compress(message), len(message))) == message


@pytest.mark.parametrize(
    ("sent", "status", "reason"),
    [
        (b"GET / HTTP/1.1\r\n\r\n", Status.EX_PROTOCOL, "not a spamd request"),
        (b"DANCE SPAMC/1.5\r\n\r\n", Status.EX_PROTOCOL, "not a spamd request"),
        (b"CHECK SPAMC/1.5\r\nUser ann\r\n\r\n", Status.EX_PROTOCOL, "without a colon"),
        (b"CHECK SPAMC/1.5\r\nContent-length: -1\r\n\r\n", Status.EX_PROTOCOL, "not a number"),
        (
            b"CHECK SPAMC/1.5\r\nContent-length: %s\r\n\r\n" % (b"9" * 5000),
            Status.EX_PROTOCOL,
            "not a number",
        ),
        (b"CHECK SPAMC/1.5\r\nUser: " + b"a" * MAX_HEAD, Status.EX_PROTOCOL, "headers over"),
        (b"CHECK SPAMC/1.5\r\nUser", Status.EX_PROTOCOL, "ended within"),
        (check(b"abc")[:-1], Status.EX_PROTOCOL, "got 2 bytes"),
        (b"CHECK SPAMC/1.5\r\nContent-length: 1001\r\n\r\n", Status.EX_DATAERR, "over the limit"),
        (b"CHECK SPAMC/1.5\r\n\r\n" + b"x" * 1001, Status.EX_DATAERR, "over the limit"),
        (check(zlib.compress(b"x" * 500_000), b"Compress: zlib\r\n"), Status.EX_DATAERR, "over the limit"),
        (check(zlib.compress(b"abc")[:-2], b"Compress: zlib\r\n"), Status.EX_DATAERR, "cut short"),
        (check(b"plain", b"Compress: zlib\r\n"), Status.EX_DATAERR, "not zlib"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_gets_its_status_and_reason(sent, status, reason):
    fault = read(sent)
    assert isinstance(fault, SpamdFault)
    assert (fault.status, reason in fault.reason) == (status, True)


lines = st.sampled_from([b"\r\n", b"\n", b"Content-length: 5\r\n", b"Compress: zlib\n", b"User: a\r\n"])


@given(
    st.sampled_from([b"CHECK SPAMC/1.5\r\n", b"PING SPAMC/1.5\n", b""]),
    st.lists(lines | st.binary(max_size=6)),
)
def test_the_result_is_the_same_whole_and_byte_by_byte(first, rest):
    sent = first + b"".join(rest)
    assert read(*(bytes([byte]) for byte in sent)) == read(sent)
