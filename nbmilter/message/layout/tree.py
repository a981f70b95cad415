"""Finds which element each run of text lies in, by the rules of the HTML Standard 13.2.6.

They matter because mail leaves elements open and closes them out of order, and a browser's repair decides
what is hidden. Only parents are kept, and nodes stay in the order written.
"""

import re
from collections.abc import Callable, Container
from functools import lru_cache
from typing import Any, final

from nbmilter.message.html import RAW_TEXT, name_of, raw_text
from nbmilter.message.layout.budget import TAG_STEPS, Budget

MAX_DEPTH = 450  # Chromium stops nesting at 512
_BATCH = 2 * 50  # tokens and their texts, between two looks at the limits
_START = 12
_SPACERS = frozenset((b"&nbsp;", "\xa0".encode(), b"&#160;"))


def _names(names: str) -> frozenset[bytes]:
    return frozenset(names.encode().split())


HEADINGS = _names("h1 h2 h3 h4 h5 h6")
BLOCKS = HEADINGS | _names(
    "address article aside blockquote center details dialog dir div dl fieldset figcaption figure footer "
    "form header hgroup listing main menu nav ol p plaintext pre search section summary ul li dd dt"
)
_FORMATTING = _names("a b big code em font i nobr s small strike strong tt u")
_VOID = _names(
    "area base basefont bgsound br embed hr image img input keygen link meta param source track wbr"
)
_SECTIONS = _names("tbody thead tfoot")
_TABLE_FRAME = _SECTIONS | _names("table tr")  # holds only cells; anything else goes before the table
TABLE_PARTS = _SECTIONS | _names("tr td th caption")
_MARKERS = _names("td th caption applet marquee object template")  # formatting does not cross these
_SCOPE = _MARKERS | _names("table select foreignobject")
_BUTTON_SCOPE = _SCOPE | {b"button"}
_LIST_SCOPE = _SCOPE | _names("ol ul")
_SPECIAL = BLOCKS - {b"dialog"} | TABLE_PARTS | _BUTTON_SCOPE | {b"noscript"}
_ITEM_SCOPE = _SPECIAL - _names("address div p")
_ENDS_SVG = HEADINGS | _names(
    "b big blockquote br center code dd div dl dt em embed hr i img li listing menu meta nobr ol p pre ruby "
    "s small span strong strike sub sup table tt u ul var"
)
# A shorter form of the standard's list of doctypes that leave a browser in quirks mode.
_STANDARD = re.compile(
    rb"\s*+(?:<(?:\?[^>]*+|!--[^>]*+)>\s*+){0,9}<!doctype\s++html"
    rb'(?![^>]*//dtd (?:w3 )?html (?:[23]|4\.0 [tf]|4\.01 [tf][^">]*+"\s*+>))',
    re.I,
)


@final
class Element:
    __slots__ = ("name", "parent", "setting", "tag")

    def __init__(self, name: bytes, tag: bytes, parent: "Element | None") -> None:
        self.name = name
        self.tag = tag
        self.parent = parent
        self.setting: Any = None  # for whoever styles it


Run = tuple[Element, bytes]


def has_quirks(source: bytes) -> bool:
    return not _STANDARD.match(source[:2000])


class Tree:
    def __init__(self, quirks: bool, budget: Budget) -> None:
        self.root = Element(b"html", b"html>", None)
        self.body = Element(b"body", b"body>", self.root)
        self.nodes: list[Element | Run] = [self.body]
        self.sheets: list[tuple[bytes, bytes]] = []  # each one's start tag and content
        self._quirks = quirks
        self._budget = budget
        self._open = [self.body]
        self._formatting: list[Element] = []  # what is opened again when a block closes it
        self._outer_formatting: list[list[Element]] = []
        self._lapsed = False  # some of `_formatting` may be closed
        self._had_paragraph = False
        self._svg: Element | None = None

    def grow(self, pieces: list[bytes]) -> int:
        """Take in text and tokens. Return how many were taken before a limit was reached."""
        budget, stack, nodes = self._budget, self._open, self.nodes
        # The start of a token tells what it is, unless its name is very long.
        known = {token: _meaning_of_start(token[:_START]) or _meaning(token) for token in set(pieces[1::2])}
        if pieces[0]:
            self._text(pieces[0])
        for first in range(1, len(pieces), _BATCH):
            batch = pieces[first : first + _BATCH]
            budget.left -= TAG_STEPS * len(batch) // 2
            if budget.left < 0 or len(stack) > MAX_DEPTH:
                return first
            for token, text in zip(batch[::2], batch[1::2], strict=True):
                handler, name, ends_simply = known[token]
                if ends_simply and stack[-1].name == name:
                    stack.pop()
                elif not (self._svg and self._in_svg(name, token)):
                    handler(self, name, token)
                if not text:
                    continue
                if not text.isspace() and text not in _SPACERS:
                    self._text(text)
                elif stack[-1].name not in _TABLE_FRAME:
                    nodes.append((stack[-1], b" "))
        return len(pieces)

    def _text(self, text: bytes) -> None:
        if self._lapsed:
            self._reopen()
        parent = self._open[-1]
        self.nodes.append((self._place(parent) if parent.name in _TABLE_FRAME else parent, text))

    def _place(self, parent: Element) -> Element:
        """Where content goes that is written in `parent`."""
        while parent.name in _TABLE_FRAME and parent.parent:
            parent = parent.parent
        return parent

    def _push(self, name: bytes, token: bytes) -> Element:
        parent = self._open[-1]
        element = Element(name, token, self._place(parent) if parent.name in _TABLE_FRAME else parent)
        self._open.append(element)
        self.nodes.append(element)
        return element

    def _find(self, names: Container[bytes], scope: Container[bytes]) -> int:
        """Where the innermost of these is open, or 0 if an element of `scope` comes first."""
        stack = self._open
        at = len(stack) - 1
        while at and stack[at].name not in names and stack[at].name not in scope:
            at -= 1
        self._budget.left -= len(stack) - at
        return at if stack[at].name in names else 0

    def _close(self, at: int) -> None:
        """Close the element that is open at `at`, and all inside it. The body stays open."""
        stack = self._open
        while at and len(stack) > at:
            if stack.pop().name in _MARKERS:
                self._formatting = self._outer_formatting.pop()
        if self._formatting:
            self._lapsed = True

    def _reopen(self) -> None:
        self._lapsed = False
        self._budget.left -= len(self._formatting) * (1 + len(self._open) // 4)
        for at, element in enumerate(self._formatting):
            if element not in self._open:
                self._budget.left -= TAG_STEPS
                self._formatting[at] = self._push(element.name, element.tag)

    def _mark(self) -> None:
        self._outer_formatting.append(self._formatting)
        self._formatting = []

    # Start tags

    def _ignore(self, name: bytes, token: bytes) -> None:
        pass

    def _inline(self, name: bytes, token: bytes) -> None:
        if self._lapsed:
            self._reopen()
        self._push(name, token)

    def _marker(self, name: bytes, token: bytes) -> None:
        self._inline(name, token)
        self._mark()

    def _unnested(self, name: bytes, token: bytes) -> None:
        self._close(self._find((name,), _SCOPE))
        self._inline(name, token)

    def _void(self, name: bytes, token: bytes) -> None:
        if name == b"hr":
            self._close_paragraph()
        elif self._lapsed:
            self._reopen()
        self.nodes.append(Element(name, token, self._place(self._open[-1])))

    def _raw(self, name: bytes, token: bytes) -> None:
        if name in (b"script", b"title"):
            return
        tag, content = raw_text(token)
        if name != b"style":
            self.nodes.append((self._push(name, tag), content))
            self._open.pop()
        elif not self._find((b"template",), ()):
            self.sheets.append((tag, content))

    def _root(self, name: bytes, token: bytes) -> None:
        """A second <html> or <body> adds its attributes to the first."""
        element = self.body if name == b"body" else self.root
        self._budget.left -= len(element.tag) // 100
        element.tag = element.tag[:-1] + b" " + token[len(name) :]

    def _close_paragraph(self) -> None:
        if self._had_paragraph:
            self._close(self._find((b"p",), _BUTTON_SCOPE))

    def _block(self, name: bytes, token: bytes) -> None:
        self._close_paragraph()
        self._had_paragraph |= name == b"p"
        self._push(name, token)

    def _heading(self, name: bytes, token: bytes) -> None:
        self._close_paragraph()
        if self._open[-1].name in HEADINGS:
            self._open.pop()
        self._push(name, token)

    def _item(self, name: bytes, token: bytes) -> None:
        self._close(self._find((name,) if name == b"li" else (b"dd", b"dt"), _ITEM_SCOPE))
        self._block(name, token)

    def _form(self, name: bytes, token: bytes) -> None:
        if self._open[-1].name not in _TABLE_FRAME and not self._find((name,), ()):
            self._block(name, token)

    def _format(self, name: bytes, token: bytes) -> None:
        if self._formatting and name in (b"a", b"nobr"):
            self._end_format(name, token)
        self._inline(name, token)
        if len(self._formatting) > 2:
            self._budget.left -= len(self._formatting)
            alike = [each for each in self._formatting if each.tag == token]
            if len(alike) > 2:
                self._formatting.remove(alike[0])
        self._formatting.append(self._open[-1])

    def _table(self, name: bytes, token: bytes) -> None:
        if self._open[-1].name != b"td":
            self._close(self._find((name,), _MARKERS))
            if not self._quirks:
                self._close_paragraph()
        self._push(name, token)

    def _table_part(self, name: bytes, token: bytes) -> None:
        stack, holders = self._open, _HOLDERS[name]
        if stack[-1].name not in holders:
            at = self._find(holders, (b"template",))
            if not at:
                return  # outside a table the tag means nothing
            self._close(at + 1)
        if implied := _IMPLIED[stack[-1].name].get(name):
            self._table_part(implied, implied + b">")
        element = Element(name, token, stack[-1])
        stack.append(element)
        self.nodes.append(element)
        if name in _MARKERS:
            self._mark()

    def _start_svg(self, name: bytes, token: bytes) -> None:
        if not token.endswith(b"/>"):
            self._inline(name, token)
            self._svg = self._open[-1]

    def _in_svg(self, name: bytes, token: bytes) -> bool:
        """Take a start tag by the rules of SVG, if they apply."""
        self._budget.left -= len(self._open) // 4
        if self._svg not in self._open:
            self._svg = None
        if not self._svg or token.startswith(b"/") or not name or name in RAW_TEXT:
            return False
        if name in _ENDS_SVG:
            self._close(self._find((b"svg",), _SCOPE))
        elif self._find((b"svg",), _SCOPE):
            if not token.endswith(b"/>") and name not in _SPECIAL - {b"foreignobject"}:
                self._push(name, token)
            return True
        return False

    # End tags

    def _end_inline(self, name: bytes, token: bytes) -> None:
        self._close(self._find((name,), () if name == b"svg" and self._svg else _SPECIAL))

    def _end_block(self, name: bytes, token: bytes) -> None:
        if self._open[-1].name == name:  # a cell, most often
            self._open.pop()
            self._formatting = self._outer_formatting.pop()
            self._lapsed = bool(self._formatting)
        elif at := self._find(HEADINGS if name in HEADINGS else (name,), _SCOPES.get(name, _SCOPE)):
            self._close(at)
        elif name == b"p":
            self._push(name, b"p>")
            self._open.pop()

    def _end_format(self, name: bytes, token: bytes) -> None:
        stack, formatting = self._open, self._formatting
        if formatting and formatting[-1] is stack[-1] and stack[-1].name == name:
            del stack[-1], formatting[-1]
            return None
        for _ in range(8):
            self._budget.left -= len(stack) + len(formatting)
            element = next((each for each in reversed(formatting) if each.name == name), None)
            if not element:
                return self._end_inline(name, token) if token.startswith(b"/") else None
            if element not in stack:
                return formatting.remove(element)
            at = stack.index(element)
            block = next((i for i in range(at, len(stack)) if stack[i].name in _SPECIAL), 0)
            if not block:
                formatting.remove(element)
                return self._close(at)
            if any(each.name in _SCOPE for each in stack[block:]):
                return None
            self._adopt(at, block)
        return None

    def _adopt(self, at: int, block_at: int) -> None:
        """The standard's adoption agency: <b><p>x</b> becomes <b></b><p><b>x</b>."""
        stack, formatting = self._open, self._formatting
        element, block, parent = stack[at], stack[block_at], self._place(stack[at - 1])
        copies = []
        for between in stack[at + 1 : block_at]:
            if between in formatting:
                self._budget.left -= TAG_STEPS + len(formatting)
                parent = formatting[formatting.index(between)] = Element(between.name, between.tag, parent)
                copies.append(parent)
        moved = Element(block.name, block.tag, parent)
        self.nodes.append(moved)
        # The block's content keeps its parent, which turns into the copy of the formatting element.
        block.name, block.tag, block.parent = element.name, element.tag, moved
        formatting.insert(formatting.index(copies[-1] if copies else element) + 1, block)
        formatting.remove(element)
        stack[at:block_at] = [*copies, moved]


_Handler = Callable[[Tree, bytes, bytes], None]
_HOLDERS = {
    **dict.fromkeys(TABLE_PARTS, frozenset({b"table"})),
    b"tr": _TABLE_FRAME - {b"tr"},
    b"td": _TABLE_FRAME,
    b"th": _TABLE_FRAME,
}
# In each holder, the parent that is supplied for a part that lacks it.
_IMPLIED: dict[bytes, dict[bytes, bytes]] = {
    **{section: {b"td": b"tr", b"th": b"tr"} for section in _SECTIONS},
    b"table": {b"tr": b"tbody", b"td": b"tr", b"th": b"tr"},
    b"tr": {},
}
_SCOPES: dict[bytes, Container[bytes]] = {
    **dict.fromkeys(TABLE_PARTS | {b"table"}, (b"table", b"template")),
    b"p": _BUTTON_SCOPE,
    b"li": _LIST_SCOPE,
    b"template": (),
}
_HANDLERS: dict[bytes, _Handler] = {
    **dict.fromkeys(BLOCKS, Tree._block),
    **dict.fromkeys(HEADINGS, Tree._heading),
    **dict.fromkeys(_names("li dd dt"), Tree._item),
    **dict.fromkeys(_FORMATTING, Tree._format),
    **dict.fromkeys(_VOID | {b"/br"}, Tree._void),
    **dict.fromkeys(RAW_TEXT, Tree._raw),
    **dict.fromkeys(_MARKERS, Tree._marker),
    **dict.fromkeys(TABLE_PARTS, Tree._table_part),
    **dict.fromkeys(_names("button select"), Tree._unnested),
    **dict.fromkeys(_names("html body"), Tree._root),
    **dict.fromkeys(_names("head frame frameset col colgroup /head /body /html") | {b""}, Tree._ignore),
    **dict.fromkeys((b"/" + name for name in BLOCKS | TABLE_PARTS | _BUTTON_SCOPE), Tree._end_block),
    **dict.fromkeys((b"/" + name for name in _FORMATTING), Tree._end_format),
    b"form": Tree._form,
    b"table": Tree._table,
    b"svg": Tree._start_svg,
}

_ENDS_WITH_MORE = _MARKERS | _FORMATTING | {b"body"}


def _meaning(token: bytes) -> tuple[_Handler, bytes, bool]:
    """A token's handler and name, and whether all that it may have to do is close the innermost element."""
    name = name_of(token)
    is_end, bare = name.startswith(b"/"), name.removeprefix(b"/")
    handler = _HANDLERS.get(name, Tree._end_inline if is_end else Tree._inline)
    return handler, bare, is_end and bare not in _ENDS_WITH_MORE


@lru_cache(maxsize=2048)
def _meaning_of_start(start: bytes) -> tuple[_Handler, bytes, bool] | None:
    meaning = _meaning(start)
    return meaning if len(meaning[1]) < _START - 1 else None
