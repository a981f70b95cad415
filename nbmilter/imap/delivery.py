"""What a stored message's header says of how it was delivered."""

import hashlib
import re
from email.parser import BytesParser
from itertools import islice
from typing import NamedTuple

from nbmilter.message.headers import FLAG, MARKER, Header, as_arrived, spam_flags
from nbmilter.message.identity import identity

_MOST_HOPS = 20
_COMMENT = re.compile(rb"\([^()]*\)")
# RFC 3848 names the protocols. Only what follows "by" is the server's own word; the client chose its HELO.
_LAST_MILE = re.compile(rb" by \S+ +with (?:utf8)?lmtp", re.I)
_AUTHENTICATED = re.compile(rb" by \S+ +with (?:e|utf8)smtps?a\b", re.I)
_COMMAND_LINE = re.compile(rb"by \S+ \(Postfix, from userid|from \S+ by \S+ with local\b")
_LOOPBACK = re.compile(rb"from \S+ \((?:\S+ )?\[(?:127\.0\.0\.1|(?:IPv6:)?::1)\]")
_REPORT_MARK = b"x-spam-type=original"


class DeliveryTrace(NamedTuple):
    copy: int  # the same after a move, but not when the same message is delivered again
    message: str  # its identity
    filtered: bool  # it bears our marker
    tagged: bool  # by us
    flagged: bool  # by another filter
    local: bool  # our own digest, or written by one of the site's users


def read(raw: bytes) -> DeliveryTrace:
    header = Header(raw)
    arrival = as_arrived(raw)
    message = identity(arrival.raw, Header(arrival.raw))
    digest = hashlib.blake2b(message.encode() + header.first("received").replace(b" ", b""), digest_size=8)
    filtered = bool(header.first(MARKER.lower()))
    tagged = filtered and any(flag.lower() == b"yes" for flag in header.all(FLAG.lower()))
    flagged = bool(spam_flags(header))
    from_outside = arrival.client not in ("", "127.0.0.1", "::1")
    local = arrival.ours or (not from_outside and _submitted_here(header))
    return DeliveryTrace(
        int.from_bytes(digest.digest(), signed=True), message, filtered, tagged, flagged, local
    )


def _submitted_here(header: Header) -> bool:
    """Follow the hops down from the top, only as far as this site wrote them."""
    picked_up = False
    for hop in islice(header.all("received"), _MOST_HOPS):
        bare = _COMMENT.sub(b"", _COMMENT.sub(b"", hop))
        if _AUTHENTICATED.search(bare):
            return True
        if _COMMAND_LINE.match(hop):
            picked_up = True  # or a content filter handed it back, and then an outside hop follows
        elif not (_LAST_MILE.search(bare) or _LOOPBACK.match(hop)):
            return False
    return picked_up


def unwrapped(raw: bytes) -> bytes:
    """Return the original from inside SpamAssassin's report (`report_safe`), and other mail as it is."""
    header = Header(raw)
    if not header.first("x-spam-checker-version") or _REPORT_MARK not in raw:
        return raw
    if header.first(MARKER.lower()):  # it reached us like this, so the sender may have made the report
        return raw
    kind = BytesParser().parsebytes(b"Content-Type: " + header.first("content-type")[:1000], headersonly=True)
    boundary = kind.get_boundary("").encode(errors="replace")
    for part in raw.split(b"\n--" + boundary, 3)[1:3] if boundary else ():
        part = part.partition(b"\n")[2]
        about = Header(part)
        if _REPORT_MARK in about.first("content-type"):
            return part[about.end :].lstrip(b"\r\n").removesuffix(b"\r")
    return raw
