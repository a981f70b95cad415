"""What a calendar shows of an invitation (RFC 5545)."""

import re

from nbmilter.message.html import split_html

_FOLD = re.compile(rb"\r?\n[ \t]")
_SHOWN = re.compile(
    rb'\n(?:SUMMARY|DESCRIPTION|LOCATION|URL|COMMENT)(?=[;:])(?>(?:[^":\n]++|"[^"\n]*+"){0,40}):([^\n]*+)',
    re.I,
)
_ESCAPE = re.compile(rb"\\(?:[nN]|(.))")


def text_of(calendar: bytes) -> bytes:
    text = b" ".join(_SHOWN.findall(_FOLD.sub(b"", calendar)))
    text = _ESCAPE.sub(lambda escape: escape[1] or b" ", text)
    return split_html(text)[0] if b"</" in text else text  # some calendars show HTML there
