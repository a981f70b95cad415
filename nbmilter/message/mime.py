"""Walks a message's MIME parts in one flat pass, by offsets, without copying or decoding them.

Any bytes can be walked. Nesting is a list of open boundaries, not recursion, and the time taken is
linear in the message's size.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote_to_bytes

from nbmilter.message.decoding import restored, to_utf8, transfer_decoded

# After this many parts, those with no content are passed over in bulk, so they cannot hide what follows.
MAX_PARTS = 1000
MAX_LATE_PARTS = 100
LAST_RESORT = 4096  # bytes at the end of a message with still more parts, which are taken for text
# A boundary that never comes costs a scan to the end of the message.
MAX_MISSING_BOUNDARIES = 8
# RFC 2046 5.1.1 allows 70 characters. A longer one is known by its start, which no relay folds.
MAX_BOUNDARY = 200
EPILOGUE = b"multipart/"

_FIELD = re.compile(rb"[!-9;-~]{1,200}+[ \t]*+:")
# As in Postfix, a header ends at the first line that is neither a field nor a continuation.
_FIELDS_END = re.compile(rb"\n(?![ \t]|[!-9;-~]{1,200}+[ \t]*+:)")
_CONTENT_FIELD = re.compile(
    rb"\ncontent-(type|transfer-encoding|disposition)[ \t]*+:\s*+([^\n]*+(?:\n[ \t][^\n]*+){0,500}+)", re.I
)
_PARAMETER = re.compile(
    rb'[;\s](boundary|charset|name|filename)(?:\*(\d{1,3}))?(\*)?\s*+=\s*+(?:"([^"]*+)|([^\s;]*+))', re.I
)
_TOKEN = re.compile(rb'(?:\([^)]{0,200}\)\s*+){0,5}"?([\w/.+-]{0,80})')  # after comments, and quoted or not
_CONTENT_AFTER_HEADER = re.compile(rb"\n\r?\n(?!--)[ \t]*+\S")
_MAX_CONTENT_FIELD = 64 * 1024


class Part(NamedTuple):
    """What a part's header says of it, and where its undecoded content lies."""

    kind: bytes
    encoding: bytes
    charset: bytes
    filename: bytes
    start: int
    end: int
    depth: int = 0  # how many multiparts it lies in

    @property
    def is_text(self) -> bool:
        """By its type, which is text/plain if none is given."""
        return not self.kind or self.kind.startswith((b"text/", b"multipart/"))


def fields_end(raw: bytes, start: int) -> int:
    """Where the fields that begin at `start` end, blank line or not; `start` itself if there are none."""
    if not _FIELD.match(raw, start):
        return start
    found = _FIELDS_END.search(raw, start)
    return found.end() if found else len(raw)


def walk(raw: bytes, body: int) -> Iterator[Part]:
    """The parts of the message whose header is raw[:body], containers too, in the order written.

    A container's content is its preamble. What follows its last part has the kind EPILOGUE.
    """
    delimiters: list[bytes] = []
    start = missing = 0
    is_epilogue = False
    for count in range(MAX_PARTS + MAX_LATE_PARTS):
        kind, encoding, parameters = _content_fields(raw, start, body)
        boundary = parameters.get(b"boundary") if kind.startswith(b"multipart/") else None
        end, depth = -1, len(delimiters)
        if boundary and missing < MAX_MISSING_BOUNDARIES:
            delimiter = b"\n--" + boundary.rstrip()[:MAX_BOUNDARY]
            end = raw.find(delimiter, body - 1)
            if end < 0:
                missing += 1
            else:
                delimiters.append(delimiter)
        if end < 0 and kind.startswith(b"multipart/"):
            kind = b"text/plain"  # mail readers show a multipart with no parts as text
        filename = parameters.get(b"filename") or parameters.get(b"name", b"")
        if is_message(kind) and encoding not in (b"base64", b"quoted-printable"):
            yield Part(kind, encoding, b"", filename, body, body, depth)
            start = line_after(raw, body)
            body = fields_end(raw, start)
            continue
        while end < 0 and delimiters:
            end = raw.find(delimiters[-1], body - 1)
            if end < 0:
                missing += 1
                del delimiters[-1 if missing < MAX_MISSING_BOUNDARIES else 0 :]
        charset = parameters.get(b"charset", b"").lower()
        kind = EPILOGUE if is_epilogue else kind
        yield Part(kind, encoding, charset, filename, body, len(raw) if end < 0 else max(end, body), depth)
        if end < 0:
            return
        start = line_after(raw, end + 1)
        is_epilogue = False
        if raw.startswith(b"--", end + len(delimiters[-1])):
            # With more on the line, some mail programs go on showing what follows.
            is_epilogue = not raw[end + len(delimiters.pop()) + 2 : start].strip()
            body = start
            if not delimiters and len(raw) - start < len(b"\r\n\r\n"):
                return
            continue
        if count >= MAX_PARTS:
            filled = _CONTENT_AFTER_HEADER.search(raw, start - 1)
            if not filled:
                return
            end = raw.rfind(b"\n--", end, filled.end())
            start = line_after(raw, end + 1)
            delimiters.append(raw[end:start][:MAX_BOUNDARY].rstrip())
        # A boundary may hold a colon, and then the next delimiter would pass for a field.
        body = start if raw.startswith(b"--", start) else fields_end(raw, start)
    yield Part(b"", b"", b"", b"", max(body, len(raw) - LAST_RESORT), len(raw))


def content(raw: bytes, part: Part, limit: int) -> bytes:
    """What the part's first `limit` bytes decode to."""
    return transfer_decoded(restored(raw, part.start, part.end, limit), part.encoding)


def is_message(kind: bytes) -> bool:
    return kind in (b"message/rfc822", b"message/global")


def line_after(raw: bytes, position: int) -> int:
    return raw.find(b"\n", position) + 1 or len(raw)


def _content_fields(raw: bytes, start: int, end: int) -> tuple[bytes, bytes, dict[bytes, bytes]]:
    """A header's media type, transfer encoding and parameters. Of repeated ones the first counts."""
    if start == 0:
        raw, start, end = b"\n" + raw[:end], 1, end + 1
    tokens: dict[bytes, bytes] = {}
    parameters: dict[bytes, bytes] = {}
    for name, value in _CONTENT_FIELD.findall(raw, start - 1, end):
        name = name.lower()
        if name in tokens:
            continue
        token = _TOKEN.match(value)
        tokens[name] = token[1].lower() if token else b""
        if b"=" in value:
            parameters = _parameters(restored(value, 0, len(value), _MAX_CONTENT_FIELD)) | parameters
    kind = tokens.get(b"type", b"")
    return kind if b"/" in kind else b"", tokens.get(b"transfer-encoding", b""), parameters


def _parameters(value: bytes) -> dict[bytes, bytes]:
    """A long one may come in numbered sections, and be percent-encoded after its charset (RFC 2231)."""
    found: dict[bytes, bytes] = {}
    sections: dict[bytes, dict[int, bytes]] = {}
    charset = b""
    for key, number, is_encoded, quoted, bare in _PARAMETER.findall(value):
        section = (quoted or bare).replace(b"\n", b"")
        if is_encoded:
            if section.count(b"'") >= 2 and not int(number or 0):
                charset, _language, section = section.split(b"'", 2)
            section = unquote_to_bytes(section).translate(None, b"\r\n\0")
        if number:
            sections.setdefault(key.lower(), {}).setdefault(int(number), section)
        else:
            found.setdefault(key.lower(), section)
    for key, numbered in sections.items():
        found.setdefault(key, b"".join(numbered[at] for at in sorted(numbered)))
    return {key: to_utf8(each, charset) for key, each in found.items()} if charset else found
