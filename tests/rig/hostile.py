"""Messages made to exhaust a mail parser's stack, memory or time. Each is spam where it can be read."""

import base64
import zlib

from tests.rig.disguises import pdf_of
from tests.rig.mail import spam

_HEADER, _TEXT = spam(0).split(b"\r\n\r\n")
_HEADER = _HEADER.partition(b"Content-Type")[0]


def _multipart(boundary: bytes) -> bytes:
    return b'Content-Type: multipart/mixed; boundary="%s"\r\n\r\n' % boundary


def _nested(depth=20_000):
    return (
        b"".join(_multipart(b"b%d" % level) + b"--b%d\r\n" % level for level in range(depth))
        + b"\r\n"
        + _TEXT
    )


def _html(markup):
    return _HEADER + b"Content-Type: text/html\r\n\r\n" + _TEXT + markup + b"\r\n"


def _encoded(inner):
    fields = b"Content-Type: message/rfc822\r\nContent-Transfer-Encoding: base64\r\n\r\n"
    return _HEADER + fields + base64.encodebytes(inner).replace(b"\n", b"\r\n")


def endless_pdf():
    """Its page unpacks to millions of operators."""
    stream = zlib.compress(b"BT /F 9 Tf " + b"(a) ' " * 10_000_000, 1)
    head, _, rest = pdf_of("a").partition(b"4 0 obj")
    fields = b"4 0 obj<</Filter/FlateDecode/Length %d>>stream\n" % len(stream)
    return head + fields + stream + rest[rest.index(b"\nendstream") :]


def _with_pdf(pdf):
    fields = b"Content-Type: application/pdf\r\nContent-Transfer-Encoding: base64\r\n\r\n"
    parts = (b"\r\n" + _TEXT, fields + base64.encodebytes(pdf).replace(b"\n", b"\r\n"))
    return _HEADER + _multipart(b"b") + b"".join(b"--b\r\n" + part for part in parts) + b"--b--\r\n"


HOSTILE = {
    "20,000 nested multiparts": lambda: _HEADER + _nested(),
    "the same in a base64 message/rfc822": lambda: _encoded(_nested()),
    "a million parts": lambda: (
        _HEADER + _multipart(b"b") + b"--b\r\n\r\nx\r\n" * 10**6 + b"--b\r\n\r\n" + _TEXT
    ),
    "100,000 nested <div>": lambda: _html(b"<div>" * 100_000),
    "30 KB of unclosed <a": lambda: _html(b"<a " * 10_000),
    "400 unclosed <b>, reopened 20,000 times": lambda: _html(
        b"".join(b"<p><b id=%d>" % number for number in range(400)) + b"</p><p>x" * 20_000
    ),
    "selectors that backtrack": lambda: _html(b"<style>u~i~i~i~i{color:red}</style>" + b"<i>x</i> " * 9000),
    "25,000 different styles": lambda: _html(
        b"".join(b'<i style="color:hsl(%d,9%%,9%%)">x</i> ' % number for number in range(25_000))
    ),
    "a PDF of ten million operators": lambda: _with_pdf(endless_pdf()),
    "a 5 MB header field": lambda: b"X-Padding: " + b"word\r\n " * 730_000 + b"\r\n" + spam(0),
    "5 MB of forged verdicts": lambda: b"X-Spam-Flag: NO\r\n" * 300_000 + spam(0),
    "1 MB of bare line ends and dots": lambda: spam(0) + b"\n." * 500_000 + b"\r\n",
}
