"""A message's identity: the same before and after delivery, and not the sender's to choose."""

import hashlib

from nbmilter.message.headers import Header

_FIELDS = ("message-id", "date", "subject")
# Only this much of the body counts, so that a partial download has the identity of the whole.
_BODY_BYTES = 16_384
# Servers fold long lines, change line ends, turn NUL into 0x80 and quote "From " lines with ">".
_UNSTABLE = b" \t\r\n\x00\x80>"
# A folder that is synced by IMAP must supply at least this much after the header.
BODY_WINDOW = 3 * _BODY_BYTES


def identity(raw: bytes, header: Header) -> str:
    """Hash a message as it arrived. `From` is left out because Postfix may complete it."""
    fields = b"\x01".join([header.first(name) for name in _FIELDS]).translate(None, _UNSTABLE)
    body = raw[header.end : header.end + BODY_WINDOW].translate(None, _UNSTABLE)[:_BODY_BYTES]
    return hashlib.sha256(b"%s\x01%s" % (fields, body)).hexdigest()[:32]
