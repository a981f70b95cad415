"""A pass lets one message that we send through Postfix go by our own milter without being filtered again.

It is signed with the site's secret and holds for one recipient, one content and a few minutes, so a pass
that leaks is of no use for other mail.
"""

import hashlib
import hmac
import time

from nbmilter.message.envelope import Envelope
from nbmilter.message.headers import Header, render

PASS_FIELD = "X-Nbmilter-Release"
VALID_SECONDS = 600  # Postfix calls the milter while we are still connected; the rest is for clock skew
_REWRITTEN = b" \t\r\n\x00"  # what Postfix may change on the way


def with_pass(secret: bytes, raw: bytes, recipient: str, now: float | None = None) -> bytes:
    terms = f"{int(now or time.time()) + VALID_SECONDS}.{_content(raw, Header(raw))}"
    return render([(PASS_FIELD, f"{terms}.{_signature(secret, terms, recipient)}")]) + raw


def has_pass(secret: bytes, raw: bytes, envelope: Envelope) -> bool:
    header = Header(raw)
    terms, _, signature = header.first(PASS_FIELD.lower()).decode("latin-1").rpartition(".")
    if len(envelope.recipients) != 1:
        return False
    expected = _signature(secret, terms, envelope.recipients[0].address)
    if not hmac.compare_digest(signature.encode(), expected.encode()):
        return False  # before the body is hashed, so that a forgery costs us nothing
    expiry, _, content = terms.partition(".")
    return time.time() <= int(expiry) and content == _content(raw, header)


def _content(raw: bytes, header: Header) -> str:
    # Postfix adds and completes other fields for mail from loopback.
    parts = (header.first("subject"), raw[header.end :])
    return hashlib.sha256(b"\n".join(part.translate(None, _REWRITTEN) for part in parts)).hexdigest()[:32]


def _signature(secret: bytes, terms: str, recipient: str) -> str:
    signed = f"release\n{terms}\n{recipient}".encode("utf-8", "surrogateescape")
    return hmac.new(secret, signed, "sha256").hexdigest()[:32]
