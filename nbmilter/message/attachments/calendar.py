"""What a calendar shows of an invitation (RFC 5545)."""

import re

from nbmilter.message.html import split_html

_FOLD = re.compile(rb"\r?\n[ \t]")
_SHOWN = re.compile(
    rb"\n(?:SUMMARY|DESCRIPTION|X-ALT-DESC|LOCATION|URL|COMMENT)(?=[;:])"
    rb'(?>(?:[^":\n]++|"[^"\n]*+"){0,40}):([^\n]*+)',
    re.I,
)
_ESCAPE = re.compile(rb"\\(?:[nN]|(.))")


def text_of(calendar: bytes) -> bytes:
    text = b"\n".join(_SHOWN.findall(_FOLD.sub(b"", calendar)))
    values = _ESCAPE.sub(lambda escape: escape[1] or b" ", text).split(b"\n")
    return b" ".join(split_html(each)[0] if b"</" in each else each for each in values)  # some show HTML
