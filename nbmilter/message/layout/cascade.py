"""Finds the styles that apply to an element, in the order of the cascade."""

from collections import defaultdict
from functools import cached_property, lru_cache
from operator import itemgetter

from nbmilter.message.html import attributes
from nbmilter.message.layout.budget import STYLE_STEPS, Budget
from nbmilter.message.layout.declarations import Style
from nbmilter.message.layout.sheets import Condition, Selector, rules_of, suits_screen
from nbmilter.message.layout.tags import Tag, tag_of
from nbmilter.message.layout.tree import Element, Tree

MAX_SHEETS = 256 * 1024  # bytes, from the end: later rules win
_LONGEST_CACHED = 16 * 1024
_MATCH_STEPS = 8

_Rule = tuple[tuple[int, int], Selector, Style]  # first its rank


def _filed(sheets: tuple[bytes, ...], quirks: bool) -> dict[str, list[_Rule]]:
    """The rules, each under an id, class or name that its subject must have."""
    filed = defaultdict(list)
    rules = (rule for sheet in sheets for rule in rules_of(sheet.decode(errors="replace"), quirks))
    for order, (selector, style) in enumerate(rules):
        keys = (each for each in selector.compounds[0][0] if each.kind in ("#", ".", "name"))
        key = min(keys, default=Condition("*"))
        filed[key.kind.removeprefix("name") + key.name].append(
            ((selector.specificity, order), selector, style)
        )
    return dict(filed)


_cached_filed = lru_cache(maxsize=64)(_filed)


class Cascade:
    def __init__(self, tree: Tree, quirks: bool, budget: Budget) -> None:
        self._tree, self._quirks, self._budget = tree, quirks, budget
        self._tags: dict[bytes, Tag] = {}
        self._settled: dict[bytes, tuple[Style, ...]] = {}  # for tags whose styles are the same anywhere
        self._looked_around = False
        self.is_whole = True  # no style sheet was left out for its size
        sheets: list[bytes] = []
        size = 0
        for tag, sheet in reversed(tree.sheets):
            given = attributes(tag, b"style")
            if given.get("type", "").lower() in ("", "text/css") and suits_screen(given.get("media", "")):
                steps = STYLE_STEPS * (1 + sum(map(sheet.count, b"{;,")))
                if size + len(sheet) <= MAX_SHEETS and steps < budget.left:
                    sheets.append(sheet)
                    size += len(sheet)
                    budget.left -= steps
                else:
                    self.is_whole = False
        self._rules = (_cached_filed if size < _LONGEST_CACHED else _filed)(tuple(sheets[::-1]), quirks)

    def tag(self, element: Element) -> Tag:
        tag = self._tags.get(element.tag)
        if tag is None:
            self._budget.left -= STYLE_STEPS + len(element.tag) // 16 + 8 * element.tag.count(b";")
            tag = self._tags[element.tag] = tag_of(element.name, element.tag, self._quirks)
        return tag

    def styles(self, element: Element) -> tuple[Style, ...]:
        styles = self._settled.get(element.tag)
        if styles is not None:
            return styles
        tag, filed = self.tag(element), self._rules
        rules = [rule for key in tag.keys if key in filed for rule in filed[key]]
        self._budget.left -= len(tag.keys) + len(rules)
        self._looked_around = False
        matched = sorted((rule for rule in rules if self._matches(element, rule[1], 0)), key=itemgetter(0))
        styles = (*tag.hints, *[rule[2] for rule in matched], *tag.inline)
        if not self._looked_around:
            self._settled[element.tag] = styles
        return styles

    def _matches(self, element: Element, selector: Selector, at: int) -> bool:
        conditions, combinator = selector.compounds[at]
        if self._budget.left < 0 or not self._meets(element, conditions):
            return False
        if not combinator:
            return True
        self._looked_around = True
        step = self._previous if combinator in "+~" else _parent
        other = step(element)
        while other and self._budget.left > 0:
            if self._matches(other, selector, at + 1):
                return True
            other = step(other) if combinator in " ~" else None
        return False

    def _meets(self, element: Element, conditions: tuple[Condition, ...]) -> bool:
        for condition in conditions:
            self._budget.left -= _MATCH_STEPS
            kind = condition.kind
            if kind == "name":
                met = element.name == condition.name.encode()
            elif kind == ".":
                met = condition.name in self.tag(element).classes
            elif kind == "#":
                met = condition.name == self.tag(element).id
            elif kind[0] == "[":
                value = self.tag(element).attributes.get(condition.name)
                self._budget.left -= len(value or "") // 8
                met = value is not None and _compares(value, condition)
            elif kind in (":is", ":where", ":not"):
                met = any(self._meets(element, option) for option in condition.options) != (kind == ":not")
            elif kind == ":root":
                met = element.parent is None
            else:
                met = kind == "*" or self._is_nth(element, condition)
            if not met:
                return False
        return True

    def _is_nth(self, element: Element, condition: Condition) -> bool:
        self._looked_around = True
        siblings, at = self._places.get(element, ([element], 0))
        if "of-type" in condition.kind:
            self._budget.left -= len(siblings)
            siblings = [each for each in siblings if each.name == element.name]
            at = siblings.index(element)
        stride, first = condition.step
        distance = (len(siblings) - at if "-last" in condition.kind else at + 1) - first
        return distance == 0 or (stride != 0 and distance % stride == 0 and distance // stride > 0)

    def _previous(self, element: Element) -> Element | None:
        siblings, at = self._places.get(element, ([element], 0))
        return siblings[at - 1] if at else None

    @cached_property
    def _places(self) -> dict[Element, tuple[list[Element], int]]:
        """Each element's siblings, and its place among them."""
        families: defaultdict[Element | None, list[Element]] = defaultdict(list)
        for node in self._tree.nodes:
            if isinstance(node, Element):
                families[node.parent].append(node)
        return {each: (family, at) for family in families.values() for at, each in enumerate(family)}


def _parent(element: Element) -> Element | None:
    return element.parent


def _compares(value: str, condition: Condition) -> bool:
    operator, wanted = condition.kind[1:], condition.value
    if operator.endswith("i"):
        operator, value, wanted = operator[:-1], value.lower(), wanted.lower()
    match operator:
        case "=":
            return value == wanted
        case "~=":
            return wanted in value.split()
        case "|=":
            return (value + "-").startswith(wanted + "-")
        case "^=":
            return bool(wanted) and value.startswith(wanted)
        case "$=":
            return bool(wanted) and value.endswith(wanted)
        case "*=":
            return bool(wanted) and wanted in value
    return True
