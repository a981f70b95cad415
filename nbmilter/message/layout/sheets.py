"""Reads a style sheet into the rules that hold on a reader's screen, and the selectors of those rules."""

import re
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from nbmilter.message.layout.declarations import Style, cleaned, style_of
from nbmilter.message.layout.values import MEDIUM, SCREEN_HEIGHT, SCREEN_WIDTH, length

MAX_SELECTOR = 200  # characters

_BRACE = re.compile(r"([{}])")
_STATEMENTS = re.compile(r"(?:\s++|<!--|-->|@[^;]*+;){0,100}")
_FEATURE = re.compile(r"\(\s*(min-|max-|)(?:device-)?([\w-]+)\s*(?:(:|[<>]=?)\s*([^()]*?)\s*)?\)")
_SCREEN = {"width": SCREEN_WIDTH, "height": SCREEN_HEIGHT}
_SETTINGS = {"prefers-color-scheme": "light", "orientation": "landscape", "hover": "hover", "pointer": "fine"}
_IDENT = r"(?:--|-?[^\W\d])[\w\ufffd-]*+"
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
    """One simple selector: "name", "#", ".", an attribute's operator, or a pseudo-class."""

    kind: str
    name: str = ""
    value: str = ""
    step: tuple[int, int] = (0, 0)  # of :nth-child(an+b)
    options: "tuple[tuple[Condition, ...], ...]" = ()  # of :is() and :not()


class Selector(NamedTuple):
    specificity: int
    # From the subject leftward: its conditions, and the combinator that leads to the next.
    compounds: tuple[tuple[tuple[Condition, ...], str], ...]


def rules_of(sheet: str, quirks: bool) -> list[tuple[Selector, Style]]:
    rules: list[tuple[Selector, Style]] = []
    pieces = [*_BRACE.split(cleaned(sheet)), "}"]  # the end closes what is open
    selectors, declarations, stray = "", "", False
    depth = groups = 0  # `groups` of the open blocks are such as @media, and hold
    for text, brace in zip(pieces[::2], pieces[1::2], strict=True):
        if brace == "{":
            if depth == groups:
                selectors, declarations = "" if stray else text[_STATEMENTS.match(text).end() :], ""  # type: ignore[union-attr]
                stray = False
                groups += selectors.startswith("@") and _holds(selectors.lower())
            elif depth == groups + 1:
                declarations += text.rpartition(";")[0] + ";"  # a nested rule follows, which is passed over
            depth += 1
        elif depth == groups:
            stray = not depth  # it becomes part of the next selector, which is then invalid
            depth = groups = max(depth - 1, 0)
        else:
            depth -= 1
            if depth == groups and selectors[:1] != "@" and (style := style_of(declarations + text, quirks)):
                with suppress(ValueError):
                    found = [_selector(each.strip(), quirks) for each in _COMMA.findall(selectors)]
                    rules += [(each, style) for each in found if each]
    return rules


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
    return _short_selector(text, quirks) if len(text) <= MAX_SELECTOR else None


@lru_cache(maxsize=4096)
def _short_selector(text: str, quirks: bool) -> Selector | None:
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
        elif word[:1] in (".", "#"):
            conditions.append(Condition(word[0], word[1:].lower() if quirks else word[1:]))
        elif word:
            conditions.append(Condition("*" if word == "*" else "name", word.lower()))
        elif attribute:
            conditions.append(Condition(f"[{operator}{any_case}", attribute.lower(), value.strip("\"'")))
        else:
            conditions += _pseudo_class(pseudo.lower(), argument, quirks)
    compounds.append((tuple(conditions), leftward))
    if not all(conditions for conditions, _ in compounds):
        raise ValueError(text)
    everything = [each for conditions, _ in compounds for each in conditions]
    if any(each.kind == "never" for each in everything):
        return None
    return Selector(sum(map(_specificity, everything)), tuple(reversed(compounds)))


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
    return {"#": 1 << 16, "name": 1, "*": 0, ":where": 0}.get(condition.kind, 1 << 8)
