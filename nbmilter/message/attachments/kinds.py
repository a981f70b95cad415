"""Tells what a part holds by its first bytes, as the sender chooses its type and name."""

import re
from enum import Enum, auto

from nbmilter.message.decoding import words_decoded
from nbmilter.message.mime import Part, content, line_after

MAX_MEMBERS = 12  # kinds of file in one archive
_SNIFFED = 1400  # undecoded; a PDF may have 1,024 bytes of anything before it
_ARCHIVE_ENDS = 32 * 1024


class Kind(Enum):
    TEXT = auto()
    HTML = auto()  # and SVG
    CALENDAR = auto()
    PDF = auto()
    ZIP = auto()
    PROGRAM = auto()
    OTHER = auto()


_SIGNATURES = {
    Kind.ZIP: re.compile(rb"PK\x03\x04"),
    # Windows, ELF and Mach-O programs, and Windows shortcuts.
    Kind.PROGRAM: re.compile(
        rb"MZ.{0,62}[\0\x80]{2}|\x7fELF|[\xce\xcf]\xfa\xed\xfe|L[\0\x80]{3}\x01\x14\x02", re.S
    ),
    Kind.CALENDAR: re.compile(rb"(?:\xef\xbb\xbf)?\s*+BEGIN:VCALENDAR", re.I),
}
_PAGE = re.compile(
    rb"(?:\xef\xbb\xbf)?\s*+(?:<\?xml[^>]*+>\s*+)?<(?:!doctype (?:html|svg)|html|svg|body)", re.I
)
_BY_TYPE = {
    **dict.fromkeys((b"text/html", b"application/xhtml+xml", b"image/svg+xml"), Kind.HTML),
    **dict.fromkeys((b"text/calendar", b"application/ics"), Kind.CALENDAR),
}
_BY_EXTENSION = {
    **dict.fromkeys((b"htm", b"html", b"shtml", b"xhtml", b"xht", b"hta", b"svg"), Kind.HTML),
    b"ics": Kind.CALENDAR,
    b"txt": Kind.TEXT,
}
_PROGRAM_EXTENSIONS = frozenset(b"exe dll sys scr com cpl ocx lnk so o bin dylib".split())
_EXTENSION = re.compile(rb"\.([a-z0-9]{1,8})[\s.]*\Z")
# A file's own header, or its entry in the directory: the flags, and the length of the name.
_MEMBER = re.compile(rb"PK(?:\x03\x04..(.).{19}(..)..|\x01\x02....(.).{19}(..).{16})", re.S)


def kind_of(raw: bytes, part: Part) -> Kind:
    if part.is_text and not part.filename:
        return declared_kind(part)
    start = content(raw, part, _SNIFFED)
    for kind, signature in _SIGNATURES.items():
        if signature.match(start):
            return kind
    if named := _BY_TYPE.get(part.kind) or _BY_EXTENSION.get(_extension(part.filename)):
        return Kind.PDF if start.startswith(b"%PDF-") else named
    if b"%PDF-" in start:
        return Kind.PDF
    return Kind.HTML if _PAGE.match(start) else Kind.TEXT if part.is_text else Kind.OTHER


def declared_kind(part: Part) -> Kind:
    """Of a part whose type is text. A mail program shows it as this, whatever its first bytes."""
    return _BY_TYPE.get(part.kind, Kind.TEXT)


def notes_on_file(raw: bytes, part: Part, kind: Kind) -> list[bytes]:
    if kind is Kind.PROGRAM:
        extension = _extension(part.filename)
        return [b"program" if extension in _PROGRAM_EXTENSIONS else b"program " + (extension or b"none")]
    if kind is Kind.ZIP:
        return _members(raw, part)
    is_attached = part.filename or not part.kind.startswith(b"text/")
    return [b"page"] if kind is Kind.HTML and is_attached else []


def _members(raw: bytes, part: Part) -> list[bytes]:
    """Nothing is unpacked. Names stand before each file, and again at the end, which a lesson may lack."""
    archive = content(raw, part, _ARCHIVE_ENDS)
    if part.end - part.start > _ARCHIVE_ENDS:
        end = part._replace(start=line_after(raw, part.end - _ARCHIVE_ENDS))
        archive += content(raw, end, _ARCHIVE_ENDS)
    notes = set()
    for member in _MEMBER.finditer(archive):
        flags, size = member[1] or member[3], member[2] or member[4]
        if extension := _extension(
            archive[member.end() : member.end() + min(int.from_bytes(size, "little"), 300)]
        ):
            notes.add(b"zipped " + extension)
        if flags[0] & 1:
            notes.add(b"encrypted")
    return sorted(notes)[:MAX_MEMBERS]


def _extension(filename: bytes) -> bytes:
    found = _EXTENSION.search(words_decoded(filename[-1000:])[-60:].lower())
    return found[1] if found else b""
