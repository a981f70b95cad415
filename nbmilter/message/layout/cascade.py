"""Finds the styles that apply to an element, in the order of the cascade."""

from collections import defaultdict
from functools import cached_property, lru_cache
from operator import attrgetter
from typing import NamedTuple

from nbmilter.message.html import attributes
from nbmilter.message.layout.budget import STYLE_STEPS, Budget
from nbmilter.message.layout.declarations import Style
from nbmilter.message.layout.sheets import Condition, Rule, RuleIndex, Selector, suits_screen
from nbmilter.message.layout.tags import MAX_TAG, Tag, tag_of
from nbmilter.message.layout.tree import Element, Tree

MAX_SHEETS = 256 * 1024  # bytes, from the end: later rules win
_LONGEST_CACHED = 16 * 1024
_MATCH_STEPS = 8
_RANK, _PARENT = attrgetter("rank"), attrgetter("parent")
# Each of these is a turn of a loop in Python, and a bracket may be many.
_UNMARKED = bytes(set(range(256)) - set(b"\\\"'&;:("))

_cached_index = lru_cache(maxsize=128)(RuleIndex)


class _Candidates(NamedTuple):
    """The rules that may apply to elements with certain keys and lineage, the weakest first."""

    rules: list[Rule]
    painting: list[Rule]
    places: bool
    steps: int


class Cascade:
    def __init__(self, tree: Tree, quirks: bool, budget: Budget) -> None:
        self._tree, self._quirks, self._budget = tree, quirks, budget
        self._tags: dict[bytes, Tag] = {}
        self._candidates: dict[tuple[frozenset[str], frozenset[str]], _Candidates] = {}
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
        tag, index, budget = self._tags.get(element.tag) or self.tag(element), self._rules, self._budget
        self.looked_around = False
        places, applying = tag.places, []
        if index.keys and (keys := tag.keys & index.keys):
            found = self._candidates.get((keys, lineage)) or self._find_candidates(keys, lineage)
            budget.left -= found.steps
            places = places or found.places
            for _, selector, declarations in found.rules if places else found.painting:
                if selector.is_simple or self._matches(element, selector, 0):
                    applying.append(declarations)
        if places:
            styles = tuple([each.whole for each in (tag.hints, *applying, tag.inline)])
            budget.left -= sum([style.steps for style in styles])
        else:
            ruled = tuple([each.paint[0] for each in applying]) if applying else ()
            styles = tag.hints.paint + ruled + tag.inline.paint
        budget.left -= STYLE_STEPS + 8 * len(styles)
        if index.context_keys and (added := (tag.keys & index.context_keys) - lineage):
            budget.left -= len(lineage) + len(added)
            lineage |= added
        return styles, lineage

    def _find_candidates(self, keys: frozenset[str], lineage: frozenset[str]) -> _Candidates:
        keyed: list[Rule] = []
        for key in keys:
            keyed += self._rules.under(key)
        rules = [rule for rule in keyed if rule.selector.above <= lineage]
        rules.sort(key=_RANK)
        painting, places = [], False
        for rule in rules:
            places |= rule.declarations.places
            if rule.declarations.paint:
                painting.append(rule)
        found = self._candidates[keys, lineage] = _Candidates(rules, painting, places, 2 * len(keyed))
        return found

    def _matches(self, element: Element, selector: Selector, at: int) -> bool:
        conditions, combinator = selector.compounds[at]
        if self._budget.left < 0 or not self._meets(element, conditions):
            return False
        if not combinator:
            return True
        self.looked_around = True
        step = self._previous if combinator in "+~" else _PARENT
        other: Element | None = step(element)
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
    marks = css.translate(None, _UNMARKED)
    brackets = marks.count(b"(")
    return STYLE_STEPS * (1 + brackets) + 8 * (len(marks) - brackets) + len(css) // 8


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
