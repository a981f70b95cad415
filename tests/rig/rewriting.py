"""Edits the readable text of a message, and leaves the rest as it was."""

import base64
import email
import quopri
import re
import zlib
from collections.abc import Callable
from email.header import Header
from email.message import Message

from nbmilter.message.decoding import to_utf8
from nbmilter.message.extract import extract, field

_MARKUP_OR_WORD = re.compile(r"<style.*?</style>|<[^>]*>|&#?\w+;|https?://\S+|([A-Za-z]{3,})", re.S | re.I)
_BODY = re.compile(r"<body[^>]*>", re.I)
_END_OF_PAGE = re.compile(r"(?=</body|</html)|\Z", re.I)


def rewritten(raw: bytes, edit: Callable[[str, bool], str], **fields: str) -> bytes:
    """Apply `edit(text, is_html)` to each text part, and replace the given header fields."""
    message = email.message_from_bytes(raw)
    for part in message.walk():
        if part.get_content_maintype() == "text":
            _edit_part(part, edit)
    for name, value in fields.items():
        _set(message, name.replace("_", "-"), value if value.isascii() else Header(value, "utf-8").encode())
    return message.as_bytes(policy=message.policy.clone(max_line_length=None))


def _edit_part(part: Message, edit: Callable[[str, bool], str]) -> None:
    charset = (part.get_content_charset() or "").encode()
    text = to_utf8(part.get_payload(decode=True), charset).decode()
    content = edit(text, part.get_content_subtype() == "html").encode()
    if not content.isascii():
        part.set_param("charset", "utf-8", replace="Content-Type" in part)
    encoders = {"base64": base64.encodebytes, "quoted-printable": quopri.encodestring}
    encode = encoders.get(str(part["Content-Transfer-Encoding"]).strip().lower(), bytes)
    part.set_payload(encode(content).decode("ascii", "surrogateescape"))


def _set(message: Message, name: str, value: str) -> None:
    if name in message:
        message.replace_header(name, value)
    else:
        message[name] = value


def subject(raw: bytes) -> str:
    return field(extract(raw), "subject") or ""


def has_html(raw: bytes) -> bool:
    return any(part.get_content_type() == "text/html" for part in email.message_from_bytes(raw).walk())


def each_word(text: str, change: Callable[[str], str]) -> str:
    """Change the words that a reader sees, but not tags, entities or links."""
    return _MARKUP_OR_WORD.sub(lambda found: change(found[1]) if found[1] else found[0], text)


def appended(text: str, is_html: bool, addition: str, style: str = "") -> str:
    if not is_html:
        return f"{text}\n\n{addition}\n"
    opening = f'<div style="{style}">' if style else "<div>"
    return _END_OF_PAGE.sub(lambda _: f"{opening}{addition}</div>\n", text, count=1)


def prepended(text: str, is_html: bool, addition: str) -> str:
    at = found.end() if is_html and (found := _BODY.search(text)) else 0
    return f"{text[:at]}{addition}\n{text[at:]}"


def rebuilt(raw: bytes, subtype: str, parts: Callable[[Message], list[Message]]) -> bytes:
    """Make the message a multipart of `parts(its old body)`."""
    message, body = email.message_from_bytes(raw), email.message_from_bytes(raw)
    for name in set(body.keys()):
        del (message if name.lower().startswith("content-") else body)[name]
    message["Content-Type"] = f'multipart/{subtype}; boundary="{zlib.crc32(raw):x}"'
    message.set_payload(parts(body))
    message.preamble = message.epilogue = None
    return message.as_bytes(policy=message.policy.clone(max_line_length=None))
