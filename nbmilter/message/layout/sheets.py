"""Reads a style sheet into the rules that hold on a reader's screen, and the selectors of those rules."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from nbmilter.message.layout.declarations import Declarations, cleaned, declarations_of
from nbmilter.message.layout.values import MEDIUM, SCREEN_HEIGHT, SCREEN_WIDTH, length

MAX_SELECTOR, MAX_SELECTORS = 200, 2000  # characters of one, and of a list

_BRACE = re.compile(r"([{}])")
_STATEMENTS = re.compile(r"(?:\s++|<!--|-->|@[^;]*+;){0,100}")
_FEATURE = re.compile(r"\(\s*(min-|max-|)(?:device-)?([\w-]+)\s*(?:(:|[<>]=?)\s*([^()]*?)\s*)?\)")
_SCREEN = {"width": SCREEN_WIDTH, "height": SCREEN_HEIGHT}
_SETTINGS = {"prefers-color-scheme": "light", "orientation": "landscape", "hover": "hover", "pointer": "fine"}
_IDENT = r"(?:--|-?[^\W\d])[\w\ufffd-]*+"
_BRACKETED = re.compile(rf"\([^)]*+\)?|(\[)\s*+({_IDENT})?[^\]]*+\]?")
_COMBINATOR = re.compile(r"[\s>+~]++")
_NAME = re.compile(rf"(?:^|[.#[]){_IDENT}")
_NAME_ALONE = re.compile(rf"[.#]?{_IDENT}")
_COMMA = re.compile(r"""(?:[^,(\[]++|\([^)]*+\)?|\[[^\]]*+\]?){1,200}""")
_SIMPLE = re.compile(
    rf"""\s*+([>+~])\s*+|(\s++)|([.#]?{_IDENT}|\*)"""
    rf"""|\[\s*+({_IDENT})\s*+(?:([~|^$*]?=)\s*+("[^"]*+"|'[^']*+'|{_IDENT})\s*+(i)?\s*+)?\]"""
    rf"""|(::?{_IDENT})(?:\(([^()]*+)\))?"""
)
_NTH = re.compile(r"(?:([+-]?\d{0,6})n)?([+-]?\d{1,6})?")
_POSITIONS = {
    f":{word}-{kind}": [(f":nth{end}-{kind}", "1") for end in ends]
    for word, ends in (("first", ("",)), ("last", ("-last",)), ("only", ("", "-last")))
    for kind in ("child", "of-type")
}
# Valid, but not so of a message at rest. Any other name makes a browser drop the whole rule.
_NEVER = re.compile(
    r"::?(?:hover|active|focus.*|visited|target|checked|disabled|empty|before|after|first-l.*|selection|marker"
    r"|placeholder|backdrop|host|has|-webkit-.*)"
)


class Condition(NamedTuple):
    """Its kind is "key" for a name, attribute, class or id; an attribute's operator; or a pseudo-class."""

    kind: str
    name: str = ""
    value: str = ""
    step: tuple[int, int] = (0, 0)  # of :nth-child(an+b)
    options: "tuple[tuple[Condition, ...], ...]" = ()  # of :is() and :not()


Compound = tuple[Condition, ...]


class Selector(NamedTuple):
    specificity: int
    compounds: tuple[tuple[Compound, str], ...]  # from the subject leftward, with the combinator to the next
    key: str  # an id, class or name that its subject must have, or "*"
    above: frozenset[str]  # those that must occur among its ancestors
    is_simple: bool  # `key` and `above` are all that it asks for


class Rule(NamedTuple):
    rank: tuple[int, int]
    selector: Selector
    declarations: Declarations


class RuleIndex:
    """The rules of a page's sheets. Most apply to nothing, so each is parsed only when asked for."""

    def __init__(self, sheets: tuple[bytes, ...], quirks: bool) -> None:
        self._quirks = quirks
        self._unread: defaultdict[str, list[tuple[int, str, str]]] = defaultdict(list)
        self._read: dict[str, list[Rule]] = {}
        named: set[str] = set()
        blocks = (block for sheet in sheets for block in _blocks(sheet.decode(errors="replace")))
        for order, (selectors, declarations) in enumerate(blocks):
            subjects, others = _names_in(selectors, quirks)
            named |= others
            for key in subjects:
                self._unread[key].append((order, selectors, declarations))
        self.keys = frozenset(self._unread)
        self.context_keys = frozenset(named)  # those that a rule may ask of an element's ancestors

    def under(self, key: str) -> list[Rule]:
        if key not in self._read:
            self._read[key] = [
                Rule((selector.specificity, order), selector, declarations_of(declarations, self._quirks))
                for order, selectors, declarations in self._unread[key]
                for selector in _selectors(selectors, self._quirks)
                if selector.key == key
            ]
        return self._read[key]


def _blocks(sheet: str) -> Iterator[tuple[str, str]]:
    """The selectors and the declarations of each rule that holds on the screen."""
    pieces = [*_BRACE.split(cleaned(sheet)), "}"]  # the end closes what is open
    selectors, declarations, stray = "", "", False
    depth = groups = 0  # `groups` of the open blocks are such as @media, and hold
    for text, brace in zip(pieces[::2], pieces[1::2], strict=True):
        if brace == "{":
            if depth == groups:
                selectors = "" if stray else _prelude(text)
                declarations, stray = "", False
                groups += selectors.startswith("@") and _holds(selectors[:MAX_SELECTOR].lower())
            elif depth == groups + 1 and selectors[:1] != "@":
                declarations += text.rpartition(";")[0] + ";"  # a nested rule follows, which is passed over
            depth += 1
        elif depth == groups:
            stray = not depth  # it becomes part of the next selector, which is then invalid
            depth = groups = max(depth - 1, 0)
        else:
            depth -= 1
            if depth == groups and selectors[:1] != "@":
                yield selectors[:MAX_SELECTORS], declarations + text


def _prelude(text: str) -> str:
    """What stands before a block, without the statements that end before it."""
    return _STATEMENTS.sub("", text, 1).rstrip() if ";" in text or "--" in text else text.strip()


@lru_cache(maxsize=2048)
def _names_in(selectors: str, quirks: bool) -> tuple[frozenset[str], frozenset[str]]:
    """At a glance: the key of each selector, and the names, classes and ids that stand before a subject."""
    subjects: set[str] = set()
    others: set[str] = set()
    if "(" in selectors or "[" in selectors:
        selectors = _BRACKETED.sub(lambda found: f"{found[1] or ''}{found[2] or ''}:", selectors)
    for selector in selectors.split(","):
        *before, subject = _COMBINATOR.split(selector.strip())
        subjects.add(min([_key(name, quirks) for name in _NAME.findall(subject)] or "*"))
        for compound in before:
            others.update([_key(name, quirks) for name in _NAME.findall(compound)])
    return frozenset(subjects), frozenset(others)


def _key(word: str, quirks: bool) -> str:
    return word if word[0] in ".#" and not quirks else word.lower()


@lru_cache(maxsize=2048)
def _selectors(text: str, quirks: bool) -> list[Selector]:
    try:
        return list(filter(None, [_selector(each.strip(), quirks) for each in _COMMA.findall(text)]))
    except ValueError:
        return []


@lru_cache(maxsize=256)
def _holds(at_rule: str) -> bool:
    if at_rule.startswith("@media"):
        return suits_screen(at_rule.removeprefix("@media"))
    return at_rule.startswith(("@layer", "@supports")) and "not" not in at_rule.split()[:2]


def suits_screen(media: str) -> bool:
    return not media.strip() or any(map(_suits, media.lower()[:MAX_SELECTOR].split(",")))


def _suits(query: str) -> bool:
    words = set(_FEATURE.sub(" ", query).split())
    features = [_has(*feature) for feature in _FEATURE.findall(query)]
    holds = words <= {"only", "not", "and", "or", "all", "screen"} and (any if "or" in words else all)(
        features
    )
    return holds != ("not" in words)


def _has(bound: str, name: str, operator: str, value: str) -> bool:
    if name not in _SCREEN:
        return _SETTINGS.get(name) == value or name in ("color", "-webkit-min-device-pixel-ratio")
    try:
        limit = length(value).resolved(MEDIUM, 0)
    except ValueError:
        return not value
    return _SCREEN[name] >= limit if bound == "min-" or ">" in operator else _SCREEN[name] <= limit


def _selector(text: str, quirks: bool) -> Selector | None:
    """None for one that matches nothing."""
    if len(text) > MAX_SELECTOR:
        return None
    if _NAME_ALONE.fullmatch(text):  # as most are
        only = Condition("key", _key(text, quirks))
        return Selector(_specificity(only), (((only,), ""),), only.name, frozenset(), True)
    compounds: list[tuple[tuple[Condition, ...], str]] = []
    conditions: list[Condition] = []
    at, leftward = 0, ""
    while at < len(text):
        found = _SIMPLE.match(text, at)
        if not found:
            raise ValueError(text)
        at = found.end()
        combinator, blank, word, attribute, operator, value, any_case, pseudo, argument = found.groups("")
        if combinator or blank:
            compounds.append((tuple(conditions), leftward))
            conditions, leftward = [], combinator or " "
        elif word:
            conditions.append(Condition("key", _key(word, quirks)))
        elif attribute:
            conditions.append(Condition("key", "[" + attribute.lower()))
            if operator:
                conditions.append(Condition(f"[{operator}{any_case}", attribute.lower(), value.strip("\"'")))
        else:
            conditions += _pseudo_class(pseudo.lower(), argument, quirks)
    compounds.append((tuple(conditions), leftward))
    if not all(conditions for conditions, _ in compounds):
        raise ValueError(text)
    everything = [each for conditions, _ in compounds for each in conditions]
    if any(each.kind == "never" for each in everything):
        return None
    compounds.reverse()
    above = [each for (_, way), (found, _) in pairwise(compounds) if way in " >" for each in _keys(found)]
    ways = [way for _, way in compounds]
    is_simple = ways in ([""], [" ", ""]) and all(each.kind == "key" for each in everything)
    return Selector(
        sum(map(_specificity, everything)),
        tuple(compounds),
        min(_keys(compounds[0][0]), default="*"),
        frozenset(above),
        is_simple and len(everything) == len(compounds) and (len(compounds) == 1 or bool(above)),
    )


def _keys(compound: Compound) -> list[str]:
    return [each.name for each in compound if each.kind == "key" and each.name != "*"]


def _pseudo_class(name: str, argument: str, quirks: bool) -> list[Condition]:
    if name in _POSITIONS:
        return [_pseudo_class(*each, quirks)[0] for each in _POSITIONS[name]]
    if name in (":is", ":where", ":not"):
        found = filter(None, (_selector(each.strip(), quirks) for each in argument.split(",")))
        options = [each.compounds for each in found]
        if any(len(compounds) > 1 for compounds in options):
            return [Condition("never")]
        return [Condition(name, options=tuple(compounds[0][0] for compounds in options))]
    formula = {"odd": "2n+1", "even": "2n"}.get(argument.strip(), argument).replace(" ", "")
    if name.startswith(":nth-") and name.endswith(("child", "of-type")) and (nth := _NTH.fullmatch(formula)):
        stride = 0 if nth[1] is None else int(nth[1] if nth[1].strip("+-") else nth[1] + "1")
        return [Condition(name, step=(stride, int(nth[2] or 0)))]
    if name == ":root":
        return [Condition(name)]
    if name in (":link", ":any-link"):
        return [Condition("[", "href")]
    if _NEVER.fullmatch(name):
        return [Condition("never")]
    raise ValueError(name)


def _specificity(condition: Condition) -> int:
    if condition.kind in (":is", ":not"):
        return max((sum(map(_specificity, option)) for option in condition.options), default=0)
    if condition.kind == "key":
        return {"#": 1 << 16, ".": 1 << 8, "[": 1 << 8, "*": 0}.get(condition.name[0], 1)
    return 0 if condition.kind == ":where" or "=" in condition.kind else 1 << 8  # its key counts
