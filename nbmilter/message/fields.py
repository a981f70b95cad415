"""Picks the header fields that are evidence, and writes them one a line in a form that delivery keeps."""

import re

from nbmilter.message.decoding import BLANKS, restored, words_decoded
from nbmilter.message.words.legible import rejoined, visible, words_parted

MAX_HEADER = 8 * 1024
# Signatures and long lists of recipients would otherwise use up the room.
MAX_FIELD = 512
_WINDOW = 32 * 1024

# Added or dropped on the way to the mailbox, or by the mail store: present in lessons, absent on arrival.
_DELIVERY = (
    "return-path delivered-to delivery-date envelope-to bcc resent-bcc content-length status lines "
    "x-original-to x-envelope-to x-delivered-to x-status x-uid x-uidl x-keywords x-imap x-imapbase "
    "x-mozilla-* x-evolution* x-gmail-labels x-gm-thrid x-sieve* x-tuid"
)
# A verdict can be forged, and a model that leans on one fails when that filter is switched off.
_VERDICTS = (
    "x-nbmilter* x-spam* x-rspam* x-bogosity x-dspam-* x-crm114-* x-amavis-* x-virus-* x-quarantine-id "
    "x-barracuda-spam* x-proofpoint-spam* x-forefront-antispam* x-microsoft-antispam* x-gm-spam x-gm-phishy "
    "x-ms-exchange-organization-scl x-yahoofilteredbulk x-mailscanner* x-ham-report"
)


def _any_of(names: list[str]) -> bytes:
    return "|".join(names).replace("*", "[^:]*+").encode()


_NAMES = f"{_DELIVERY} {_VERDICTS}".split()
_IGNORED = b"(?i:x-(?:%s)|%s)" % (
    _any_of([name[2:] for name in _NAMES if name.startswith("x-")]),
    _any_of([name for name in _NAMES if not name.startswith("x-")]),
)
_FIELD = re.compile(rb"\n(?!%s *+:)([!-9;-~]++) *+: *+([^\n]{0,%d})" % (_IGNORED, MAX_FIELD))
_SHOWN = tuple(
    re.compile(rb"\n%s[ \t]*+:" % name, re.I)
    for name in (b"from", b"subject", b"to", b"reply-to", b"list-id")
)
_FIELD_END = re.compile(rb"\n(?![ \t])")
# What follows any tags that filters have put on it.
_SUBJECT = re.compile(
    rb"(\nsubject: )(?:(?:\*++ ?|[\[{(])(?:possible |suspected )?(?:spam|junk)\b"
    rb"[^\]})*\n]{0,20}+[\]})*]++:? *+){0,20}([^\n]*+)",
    re.I,
)


def evidence_fields(raw: bytes, end: int, charset: bytes) -> bytes:
    """The header raw[:end] as lines of `Name: value`, unfolded and in UTF-8. `charset` is the body's."""
    window = restored(raw, 0, end, _WINDOW)
    header = _lines(b"\n" + window)
    if len(header) > MAX_HEADER or len(window) == _WINDOW:
        # What the reader is shown is read wherever it stands, so that padding cannot push it out.
        header = header[:MAX_HEADER]
        for name in _SHOWN:
            if not name.search(header) and (found := name.search(raw, 0, end)):
                after = _FIELD_END.search(raw, found.end(), end)
                header += _lines(restored(raw, found.start(), after.start() if after else end, _WINDOW))
    header = visible(words_decoded(header, charset))
    return _SUBJECT.sub(lambda subject: subject[1] + words_parted(rejoined(subject[2])), header)[1:]


def _lines(header: bytes) -> bytes:
    unfolded = BLANKS.sub(b" ", header.replace(b"\t", b" ").replace(b"\n ", b" "))
    return b"\n".join([b"", *map(b": ".join, _FIELD.findall(unfolded))])
