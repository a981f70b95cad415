"""Finds the styles that apply to an element, in the order of the cascade."""

from collections import defaultdict
from functools import cached_property, lru_cache
from operator import attrgetter

from nbmilter.message.html import attributes
from nbmilter.message.layout.budget import STYLE_STEPS, Budget
from nbmilter.message.layout.declarations import Style
from nbmilter.message.layout.sheets import Condition, RuleIndex, Selector, suits_screen
from nbmilter.message.layout.tags import MAX_TAG, Tag, tag_of
from nbmilter.message.layout.tree import Element, Tree

MAX_SHEETS = 256 * 1024  # bytes, from the end: later rules win
_LONGEST_CACHED = 16 * 1024
_MATCH_STEPS = 8
_RANK = attrgetter("rank")

_cached_index = lru_cache(maxsize=128)(RuleIndex)


class Cascade:
    def __init__(self, tree: Tree, quirks: bool, budget: Budget) -> None:
        self._tree, self._quirks, self._budget = tree, quirks, budget
        self._tags: dict[bytes, Tag] = {}
        self.looked_around = False  # the last styles found depend on more than the tag and its lineage
        self.is_whole = True  # no style sheet was left out for its size
        sheets: list[bytes] = []
        size = 0
        for tag, sheet in reversed(tree.sheets):
            given = attributes(tag, b"style")
            if given.get("type", "").lower() in ("", "text/css") and suits_screen(given.get("media", "")):
                steps = _steps_to_read(sheet) + STYLE_STEPS * (sheet.count(b"{") + sheet.count(b",")) // 2
                if size + len(sheet) <= MAX_SHEETS and steps < budget.left:
                    sheets.append(sheet)
                    size += len(sheet)
                    budget.left -= steps
                else:
                    self.is_whole = False
        self._rules = (_cached_index if size < _LONGEST_CACHED else RuleIndex)(tuple(sheets[::-1]), quirks)

    def tag(self, element: Element) -> Tag:
        tag = self._tags.get(element.tag)
        if tag is None:
            self._budget.left -= _steps_to_read(element.tag[:MAX_TAG])
            tag = self._tags[element.tag] = tag_of(element.name, element.tag, self._quirks)
        return tag

    def styles(self, element: Element, lineage: frozenset[str]) -> tuple[tuple[Style, ...], frozenset[str]]:
        """The element's styles, and its children's lineage: the keys above them that rules ask for."""
        tag, rules = self.tag(element), self._rules
        self.looked_around = False
        applying = [tag.hints, tag.inline]
        places = tag.hints.places or tag.inline.places
        if keys := tag.keys & rules.keys:
            candidates = [rule for key in keys for rule in rules.under(key)]
            self._budget.left -= 2 * len(candidates)
            candidates = [rule for rule in candidates if rule.selector.above <= lineage]
            places = places or any(rule.declarations.places for rule in candidates)
            applying[1:1] = [
                rule.declarations
                for rule in sorted(candidates, key=_RANK)
                if (places or rule.declarations.paint)
                and (rule.selector.is_simple or self._matches(element, rule.selector, 0))
            ]
        if places:
            styles = tuple([each.whole for each in applying])
            self._budget.left -= sum([style.steps for style in styles])
        else:
            styles = tuple([style for each in applying for style in each.paint])
        self._budget.left -= STYLE_STEPS + 8 * len(styles)
        if added := (tag.keys & rules.context_keys) - lineage:
            self._budget.left -= len(lineage) + len(added)
            lineage |= added
        return styles, lineage

    def _matches(self, element: Element, selector: Selector, at: int) -> bool:
        conditions, combinator = selector.compounds[at]
        if self._budget.left < 0 or not self._meets(element, conditions):
            return False
        if not combinator:
            return True
        self.looked_around = True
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
            if kind == "key":
                met = condition.name in self.tag(element).keys
            elif kind[0] == "[":
                value = self.tag(element).attributes.get(condition.name)
                self._budget.left -= len(value or "") // 8
                met = value is not None and _compares(value, condition)
            elif kind in (":is", ":where", ":not"):
                met = any(self._meets(element, option) for option in condition.options) != (kind == ":not")
            elif kind == ":root":
                met = element.name == b"html"
            else:
                met = self._is_nth(element, condition)
            if not met:
                return False
        return True

    def _is_nth(self, element: Element, condition: Condition) -> bool:
        self.looked_around = True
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


def _steps_to_read(css: bytes) -> int:
    marks = len(css) - len(css.translate(None, b"\\\"'&;:"))  # each is a turn of a loop in Python
    return STYLE_STEPS * (1 + css.count(b"(")) + 8 * marks + len(css) // 8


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
