"""What a stored message's header says of how it was delivered."""

import hashlib
import re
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


class DeliveryTrace(NamedTuple):
    copy: int  # the same after a move, but not when the same message is delivered again
    message: str  # its identity
    filtered: bool  # it bears our marker
    tagged: bool  # by us
    flagged: bool  # by another filter
    local: bool  # our own digest, or mail of the site's own that did not pass the filter


def read(raw: bytes) -> DeliveryTrace:
    header = Header(raw)
    arrival = as_arrived(raw)
    message = identity(arrival.raw, Header(arrival.raw))
    digest = hashlib.blake2b(message.encode() + header.first("received").replace(b" ", b""), digest_size=8)
    filtered = bool(header.first(MARKER.lower()))
    tagged = filtered and any(flag.lower() == b"yes" for flag in header.all(FLAG.lower()))
    flagged = bool(spam_flags(header))
    local = arrival.ours or (not filtered and _submitted_here(header))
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
