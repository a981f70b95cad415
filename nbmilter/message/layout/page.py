"""HTML to what its reader sees, and how much it hides from them."""

from math import inf
from typing import NamedTuple

from nbmilter.message.html import split_html, tokenized, unescaped
from nbmilter.message.layout.budget import MAX_TAGS, STYLE_STEPS, Budget
from nbmilter.message.layout.cascade import Cascade
from nbmilter.message.layout.looks import GONE, PAGE, Look, as_body, look_of
from nbmilter.message.layout.tree import Element, Tree, has_quirks

LAST_RESORT = 64 * 1024  # bytes at the end of a page that is past the limits, whose text is all read
_PREVIEW = 300  # bytes that good mail hides, for the list of messages to show


class ShownPage(NamedTuple):
    text: bytes
    hidden: bytes  # the text that is not shown
    tokens: list[bytes]
    links: dict[str, bytes]  # the text of each link that is shown, by its target
    images: list[str]  # the sources of those that are shown
    tangled: bool  # it was past a limit, so some of `text` may be hidden


class Box(NamedTuple):
    """What holds for the text directly inside an element."""

    look: Look
    block: Element | None  # the nearest whose edges part words
    link: str  # its target
    room: list[float] | None  # how many more characters fit, in the nearest that cuts the rest off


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
    return ShownPage(text, hidden, tokens, view.links, view.images, tangled)


def _buried(tree: Tree) -> set[bytes]:
    """The tags that occur only inside elements that are not displayed. They are filler as the text is."""
    inside, outside = set(), set()
    for node in tree.nodes:
        if isinstance(node, Element):
            if node.parent and node.parent.box and node.parent.box.look is GONE:
                node.box = node.parent.box
                inside.add(node.tag)
            else:
                outside.add(node.tag)
    return inside - outside


class _View:
    """Sorts a tree's text into shown and hidden. Only elements with text in or next to them are styled."""

    def __init__(self, tree: Tree, quirks: bool, budget: Budget) -> None:
        self.shown: list[bytes] = []
        self.hidden: list[bytes] = []
        self.links: dict[str, bytes] = {}
        self.images: list[str] = []
        self.cascade = Cascade(tree, quirks, budget)
        self._quirks, self._budget = quirks, budget
        self._looks: dict[tuple[Look, object], Look] = {}
        self._outermost = Box(PAGE, None, "", None)
        self._sort(tree)

    def _sort(self, tree: Tree) -> None:
        shown = self.shown
        in_word, block = False, None  # whether what is shown next may continue a word, and in which block
        for node in tree.nodes:
            if isinstance(node, Element):
                if node.name == b"img":
                    self._image(node)
                if in_word and (node.box or self._box(node)).look.breaks:
                    in_word = False
                continue
            element, text = node
            if text == b" " and not in_word:
                continue
            look, own_block, link, room = element.box or self._box(element)
            if room and look.shown:
                text = self._fitted(text, room)
            if look.shown:
                if not in_word or own_block is not block:
                    shown.append(b" ")
                shown.append(text)
                in_word, block = text[-1:] > b" ", own_block
                if link:
                    self.links[link] = (self.links.get(link, b"") + text)[:1000]
            else:
                self.hidden.append(text)
                in_word = in_word and not look.takes_room

    def _image(self, image: Element) -> None:
        box = self._box(image)
        if not box.look.inherited.gone and not box.look.inherited.clipped:
            self.images.append(self._attribute(image, "src"))
            self.links.setdefault(box.link, b"")

    def _attribute(self, element: Element, name: str) -> str:
        return self.cascade.tag(element).value(name) if self._budget.left > 0 else ""

    def _fitted(self, text: bytes, room: list[float]) -> bytes:
        characters = b" ".join(text.split()).decode(errors="ignore")
        fits = max(int(room[0]), 0)
        room[0] -= len(characters)
        if len(characters) <= fits:
            return text
        self.hidden.append(characters[fits:].encode())
        return characters[:fits].encode()

    def _box(self, element: Element) -> Box:
        unstyled = [element]
        while (parent := unstyled[-1].parent) and not parent.box:
            unstyled.append(parent)
        box: Box = parent.box if parent else self._outermost
        for each in reversed(unstyled):
            look = self._look(each, box.look)
            if look is not box.look or look.breaks or each.name == b"a":
                box = Box(
                    look,
                    each if look.breaks else box.block,
                    self._attribute(each, "href") if each.name == b"a" else box.link,
                    [look.room] if look.room < (box.room[0] if box.room else inf) else box.room,
                )
            each.box = box
        return box

    def _look(self, element: Element, outer: Look) -> Look:
        if self._budget.left < 0:
            return PAGE
        parent = element.parent
        if outer.inherited.gone and not (element.name == b"summary" and parent and self._is_folded(parent)):
            return outer
        if outer.inherited.gone and parent and parent.parent:
            outer = self._styled(parent, parent.parent.box.look)
        if self._is_folded(element):
            return GONE
        look = self._styled(element, outer)
        return as_body(look) if element.name == b"body" else look

    def _is_folded(self, element: Element) -> bool:
        """A <details> shows only its <summary> until it is opened."""
        return element.name == b"details" and "open" not in self.cascade.tag(element).attributes

    def _styled(self, element: Element, outer: Look) -> Look:
        key = outer, self.cascade.styles(element)
        look = self._looks.get(key)
        if look is None:
            self._budget.left -= STYLE_STEPS + sum(style.steps for style in key[1])
            look = self._looks[key] = look_of(*key, self._quirks)
        return look
