"""Empties the HTML elements that CSS hides, where spam keeps the prose that is meant for filters.

When in doubt an element stays: dropping what the reader does see would be the worse mistake.
"""

import re

MAX_HIDDEN_CLASSES = 32
MAX_HIDDEN_ELEMENTS = 2000
_MAX_TAG = 2000

_ZERO = rb"\s*+0(?:\.0*+)?+(?![.\d])"
# It starts at the colon, as a pattern that starts with one fixed byte is searched for many times faster.
_DECLARATION = re.compile(
    rb":(?=\s*+[nh01-])(?:(?<=display:)\s*+none|(?<=visibility:)\s*+hidden|(?<=\s:)\s*+(?:none|hidden)"
    rb"|(?<=opacity:)%s|(?<=max-height:)%s|(?:(?<=left:)|(?<=top:)|(?<=text-indent:))\s*+-\d{3}"
    rb"|(?<=font-size:)(?P<size>%s|\s*+[01](?:\.\d++)?p[xt]))" % (_ZERO, _ZERO, _ZERO)
)
_ATTRIBUTE = re.compile(rb" hidden(?=[>=]| \w++=)")
_OPENING = re.compile(rb"<([a-z][a-z0-9]{0,15})[\s/][^<>]*+>")
_SIMPLE_SELECTOR = re.compile(rb"(?:^|,)\s*+\w*+[.#]([\w-]++)\s*+(?=,|$)")
_NAMING = re.compile(rb"""=(?:(?<=\sclass=)|(?<=\sid=))(?:["']([^"'<>]*+)|([\w-]++))""")
_TAG = re.compile(rb"<(/?)([a-z][a-z0-9]*+)")
_NO_CONTENT = frozenset((b"img", b"input", b"br", b"hr", b"meta", b"link", b"body", b"html"))


def without_hidden(source: bytes, *, cut_short: bool = False) -> bytes:
    """With `cut_short`, more follows the source, and an element left open is taken to close there."""
    lower = source.lower()
    kept: list[bytes] = []
    done = scanned = 0
    for position, until_resized in _marks(lower)[:MAX_HIDDEN_ELEMENTS]:
        if position < scanned:
            continue
        tag = _OPENING.match(lower, max(lower.rfind(b"<", max(position - _MAX_TAG, scanned), position), 0))
        if not tag or tag.end() <= position or tag[1] in _NO_CONTENT:
            continue
        # Newsletters set size 0 on their frames, and a real size again on the text inside.
        limit = lower.find(b"font-size", tag.end()) if until_resized else -1
        end = _closing(lower, tag[1], tag.end(), len(lower) if limit < 0 else limit)
        if end >= 0:
            kept.append(source[done : tag.end()])
            done = scanned = end
        elif limit < 0 and cut_short:
            return b"".join([*kept, source[done : tag.end()]])
        elif limit < 0:
            break  # it may be closed by implication, and searching on from each such tag would be quadratic
        else:
            scanned = tag.end()
    return b"".join([*kept, source[done:]])


def _marks(lower: bytes) -> list[tuple[int, bool]]:
    """Places that hide their element if they are in a tag, and whether they do so by font size."""
    marks = [(found.start(), False) for found in _ATTRIBUTE.finditer(lower)]
    names: set[bytes] = set()
    # Rules for some screens only come last in a style sheet, and hide nothing on the others.
    sheet_end = min(lower.rfind(b"</style"), lower.find(b"@media") % (len(lower) + 1))
    for found, _ in zip(_DECLARATION.finditer(lower), range(MAX_HIDDEN_ELEMENTS), strict=False):
        marks.append((found.start(), found["size"] is not None))
        if found.start() < sheet_end and len(names) < MAX_HIDDEN_CLASSES:
            before = lower[max(found.start() - 400, 0) : found.start()]
            selectors, brace, _ = before.rpartition(b">")[2].rpartition(b"}")[2].partition(b"{")
            if brace and found["size"] is None:
                names.update(_SIMPLE_SELECTOR.findall(selectors))
    if names:
        for found in _NAMING.finditer(lower):
            if not names.isdisjoint((found[1] or found[2] or b"").split()):
                marks.append((found.start(), False))
    return sorted(marks)


def _closing(lower: bytes, name: bytes, start: int, limit: int) -> int:
    """Where the element whose content begins at `start` is closed, or -1."""
    depth = 1
    for tag in _TAG.finditer(lower, start, limit):
        if tag[2] == name:
            depth += -1 if tag[1] else 1
            if not depth:
                return tag.start()
    return -1
