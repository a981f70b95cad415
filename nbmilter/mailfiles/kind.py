"""Tells mail from the other files that people point a spam filter at."""

import re

_SIGNATURES = {
    b"\xd0\xcf\x11\xe0": "an Outlook .msg or another Office file. Save the message as .eml",
    b"!BDN": "an Outlook .pst file. Convert it to mbox, with readpst for example",
    b"PK\x03\x04": "a zip archive. Unpack it first",
    b"\xfd7zXZ": "an xz archive. Unpack it first",
    b"BZh9": "a bzip2 archive. Unpack it first",
    b"Dovecot-LZ4": "a message that Dovecot compressed with LZ4. Learn it by IMAP, or export it with doveadm",
    b"%PDF": "a PDF. Save the message's source as .eml",
    b"\xff\xfe": "UTF-16 text. Save the message's source as .eml",
    b"\xfe\xff": "UTF-16 text. Save the message's source as .eml",
}
_SEARCHED = 65_536
_MAIL_FIELD = re.compile(
    rb"^(?:\xef\xbb\xbf)?(?:from|to|subject|date|received|message-id|content-type)[ \t]*:",
    re.IGNORECASE | re.MULTILINE,
)
_FIELD = re.compile(rb"(?:\xef\xbb\xbf)?\s*+(?:>?From [^\n]*+\n)?[!-9;-~]++[ \t]*+:")


def why_unreadable(raw: bytes) -> str:
    """Say what the bytes are if they are surely not mail, or return ""."""
    for signature, kind in _SIGNATURES.items():
        if raw.startswith(signature):
            return f"not a mail message but {kind}."
    if raw.startswith(b"ustar", 257):
        return "not a mail message but a tar archive. Unpack it first."
    if b"\0" in raw[:512] and not _FIELD.match(raw, 0, _SEARCHED):
        return "not a mail message but a binary file. Give an .eml file, an mbox or a Maildir."
    return ""


def why_not_mail(raw: bytes) -> str:
    """Be stricter, for learning: text with no header can be scored, but is more likely a stray file."""
    if _FIELD.match(raw, 0, _SEARCHED) and _MAIL_FIELD.search(raw, 0, _SEARCHED):
        return ""
    return why_unreadable(raw) or "not a mail message: it has no header such as From or Subject."
