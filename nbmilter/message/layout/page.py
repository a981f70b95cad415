"""HTML to what its reader sees, and how much it hides from them."""

import re
from collections.abc import Callable
from math import inf
from typing import NamedTuple

from nbmilter.message.html import split_html, tokenized, unescaped
from nbmilter.message.layout.budget import MAX_TAGS, Budget
from nbmilter.message.layout.cascade import Cascade
from nbmilter.message.layout.looks import GONE, PAGE, Look, as_body, look_of
from nbmilter.message.layout.tree import Element, Tree, has_quirks

LAST_RESORT = 64 * 1024  # bytes at the end of a page that is past the limits, whose text is all read
_ADDRESS = re.compile(rb"\s*+(?:[hH][tT]{2}[pP][sS]?://)?[\w-]++\.\w")
_PREVIEW = 300  # bytes that good mail hides, for the list of messages to show


class ShownPage(NamedTuple):
    text: bytes
    hidden: bytes  # the text that is not shown
    tokens: list[bytes]
    labels: list[tuple[bytes, bytes]]  # the start tag and the text of each link whose text may be an address
    tangled: bool  # it was past a limit, so some of `text` may be hidden


class Setting:
    """What an element hands to those inside it. Most elements share a few, and are styled by one look-up."""

    __slots__ = ("children", "limited", "lineage", "look", "unfolded")

    def __init__(self, look: Look, lineage: frozenset[str], limited: bool) -> None:
        self.look = look
        self.lineage = lineage
        self.limited = limited  # it lies in a box that cuts off what does not fit
        self.unfolded: Look | None = None  # of a closed <details>, which shows only its <summary>
        self.children: dict[bytes, Setting] = {}  # by start tag


def page_of(source: bytes, budget: Budget) -> ShownPage:
    pieces = tokenized(source, MAX_TAGS)
    quirks = has_quirks(source)
    tree = Tree(quirks, budget)
    cut = len(pieces) > 2 * MAX_TAGS
    taken = tree.grow(pieces[:-2] if cut else pieces)
    view = _View(tree, quirks, budget)
    text = unescaped(b"".join(view.shown))
    if taken < len(pieces):
        rest = b"".join(b"<" + each if at % 2 == 0 else each for at, each in enumerate(pieces[taken:]))
        text += b" " + split_html(rest[-LAST_RESORT:].decode(errors="ignore").encode())[0]
    tangled = taken < len(pieces) or budget.left < 0 or not view.cascade.is_whole
    hidden = unescaped(b" ".join(view.hidden))
    tokens = pieces[1::2]
    if len(hidden) > _PREVIEW:
        buried = _buried(tree)
        tokens = [token for token in tokens if token not in buried]
    return ShownPage(text, hidden, tokens, view.labels, tangled)


def _buried(tree: Tree) -> set[bytes]:
    """The tags that occur only inside elements that are not displayed. They are filler as the text is."""
    inside, outside = set(), set()
    for node in tree.nodes:
        if isinstance(node, Element):
            if node.parent and node.parent.setting and node.parent.setting.look is GONE:
                node.setting = node.parent.setting
                inside.add(node.tag)
            else:
                outside.add(node.tag)
    return inside - outside


class _View:
    """Sorts a tree's text into shown and hidden. Only elements with text in or next to them are styled."""

    def __init__(self, tree: Tree, quirks: bool, budget: Budget) -> None:
        self.shown: list[bytes] = []
        self.hidden: list[bytes] = []
        self.labels: list[tuple[bytes, bytes]] = []
        self.cascade = Cascade(tree, quirks, budget)
        self._quirks, self._budget = quirks, budget
        self._settings: dict[tuple[Look, frozenset[str], bool], Setting] = {}
        self._room: dict[Element, float] = {}  # characters that still fit
        self._outermost = Setting(PAGE, frozenset(), False)
        self._sort(tree)
        for setting in self._settings.values():
            setting.children.clear()  # they refer to each other in circles

    def _sort(self, tree: Tree) -> None:
        shown = self.shown
        word_in: Element | None = None  # where the text lies that the next may continue
        for node in tree.nodes:
            if type(node) is Element:  # much quicker than isinstance, when it is not
                if word_in and (node.setting or self._setting(node)).look.breaks:
                    word_in = None
                continue
            element, text = node
            if not word_in and text == b" ":
                continue
            setting = element.setting or self._setting(element)
            if not setting.look.shown:
                self.hidden.append(text)
                word_in = None if setting.look.takes_room else word_in
            elif text == b" ":
                word_in = None
            else:
                if setting.limited:
                    text = self._fitted(text, element)
                if not word_in or (
                    word_in is not element and self._block(word_in) is not self._block(element)
                ):
                    shown.append(b" ")
                shown.append(text)
                word_in = element if text[-1:] > b" " else None
                if _ADDRESS.match(text) and (link := self._around(element, lambda each: each.name == b"a")):
                    self.labels.append((link.tag, text))

    def _around(self, element: Element | None, is_it: Callable[[Element], bool]) -> Element | None:
        while element and self._budget.left > 0:
            if is_it(element):
                return element
            self._budget.left -= 2
            element = element.parent
        return None

    def _block(self, element: Element) -> Element | None:
        return self._around(element, lambda each: each.setting.look.breaks)

    def _fitted(self, text: bytes, element: Element) -> bytes:
        box = self._around(element, lambda each: each.setting.look.room < inf)
        if not box:
            return text
        characters = b" ".join(unescaped(text).split()).decode(errors="ignore")
        room = self._room.get(box, box.setting.look.room)
        self._room[box] = max(room - len(characters), 0)
        if len(characters) <= room:
            return text
        self.hidden.append(characters[int(room) :].encode())
        return characters[: int(room)].encode()

    def _setting(self, element: Element) -> Setting:
        unstyled = [element]
        parent = element.parent
        while parent and not parent.setting:
            unstyled.append(parent)
            parent = parent.parent
        setting: Setting = parent.setting if parent else self._outermost
        for each in reversed(unstyled):
            setting = each.setting = setting.children.get(each.tag) or self._styled(each, setting)
        return setting

    def _styled(self, element: Element, outer: Setting) -> Setting:
        around = (outer.unfolded if element.name == b"summary" else None) or outer.look
        if self._budget.left < 0:
            return self._outermost
        if around is GONE:
            return self._shared(GONE, frozenset(), False)
        styles, lineage = self.cascade.styles(element, outer.lineage)
        look = look_of(around, styles, self._quirks)
        if element.name == b"body":
            look = as_body(look)
        if element.name == b"details" and "open" not in self.cascade.tag(element).attributes:
            setting = Setting(GONE, lineage, outer.limited)
            setting.unfolded = look
        else:
            setting = self._shared(look, lineage, outer.limited or look.room < inf)
        if not self.cascade.looked_around:
            outer.children[element.tag] = setting
        return setting

    def _shared(self, look: Look, lineage: frozenset[str], limited: bool) -> Setting:
        key = look, lineage, limited
        return self._settings.get(key) or self._settings.setdefault(key, Setting(*key))
