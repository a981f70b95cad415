"""The messages that a stored message stands for, where it only wraps them."""

from email.parser import BytesParser
from itertools import islice

from nbmilter.message.headers import MARKER, Header
from nbmilter.message.mime import Part, content, fields_end, is_message, line_after, walk
from nbmilter.message.origin import origin

MOST_FORWARDED = 200  # messages in one wrapper
_REPORT_MARK = b"x-spam-type=original"


def forwarded(raw: bytes, owner: str, *, submitted_here: bool) -> list[bytes]:
    """Return the messages that one of the site's people attached. A stranger's could be bait."""
    header = Header(raw)
    domain = origin(header, "", ()).sender.rpartition("@")[2]
    kind = header.first("content-type").lower()
    is_colleagues = submitted_here or (domain and domain == owner.rpartition("@")[2])
    if not is_colleagues or kind.startswith(b"multipart/report"):
        return []
    found: list[bytes] = []
    end = 0
    for part in walk(raw, fields_end(raw, 0)):
        if part.start >= end and (is_message(part.kind) or part.filename.lower().endswith(b".eml")):
            if part.start == part.end:  # the walker goes into it; it runs to the wrapper's next delimiter
                part = _whole(raw, part, _boundary(header))
            found.append(content(raw, part, part.end - part.start))
            end = part.end
    return list(islice(filter(None, found), MOST_FORWARDED))


def _whole(raw: bytes, part: Part, boundary: bytes) -> Part:
    start = line_after(raw, part.start)
    end = raw.find(b"\n--" + boundary, start) if boundary else -1
    return part._replace(start=start, end=len(raw) if end < 0 else end)


def _boundary(header: Header) -> bytes:
    kind = BytesParser().parsebytes(b"Content-Type: " + header.first("content-type")[:1000], headersonly=True)
    return kind.get_boundary("").encode(errors="replace")


def unwrapped(raw: bytes) -> bytes:
    """Return the original from inside SpamAssassin's report (`report_safe`), and other mail as it is."""
    header = Header(raw)
    if not header.first("x-spam-checker-version") or _REPORT_MARK not in raw:
        return raw
    if header.first(MARKER.lower()):  # it reached us like this, so the sender may have made the report
        return raw
    boundary = _boundary(header)
    for part in raw.split(b"\n--" + boundary, 3)[1:3] if boundary else ():
        part = part.partition(b"\n")[2]
        about = Header(part)
        if _REPORT_MARK in about.first("content-type"):
            return part[about.end :].lstrip(b"\r\n").removesuffix(b"\r")
    return raw
