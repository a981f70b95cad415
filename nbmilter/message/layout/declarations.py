"""Reads the CSS declarations that bear on whether text is seen, and drops those that a browser rejects.

Shorthands become longhands, so that the cascade is a matter of updating a dictionary. The value None
undoes an earlier declaration.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any

from nbmilter.message.layout.budget import STYLE_STEPS
from nbmilter.message.layout.values import MEDIUM, Colour, Length, colour, length, number

MAX_VALUE = 400  # characters, without blanks in a row, comments and the insides of url()
PICTURE = "picture"  # a background whose colours are unknown

Properties = dict[str, Any]
_Declared = tuple[tuple[str, Any], ...]

_NOISE = re.compile(
    r"""/\*.*?(?:\*/|\Z)|"[^"\n]*+"?|'[^'\n]*+'?|\((?<=[uU][rR][lL]\()(?!\s*+["'])[^)]*+"""
    r"|\\(?:[0-9a-fA-F]{1,6}\s?|.)",
    re.S,
)
_PUNCTUATION = str.maketrans("{};()", "     ")
_WORD = re.compile(r"[^\s(,]++(?:\((?:[^()]|\([^()]*+\))*\))?")
_LONGEST_CACHED = 1000
# Three patterns, as one that has a fixed start is searched for much faster.
_CLIPPING = re.compile(r"overflow(?:-[xy])?\s*+:")
_POSITIONING = re.compile(r"position(?<!-position)\s*+:")
_WIDE_MARGIN = re.compile(  # it may push text off the page
    r"margin[a-z-]{0,7}+\s*+:\s*+(?:[^;]{80}|[^;]{0,80}?(?:[-(]|\d{3}|\d(?!p[xt]|[\d.\s;!]|\Z)))"
)
_IMPORTANT = re.compile(r" ?! ?important$")
_BLOCK_DISPLAYS = "block flex grid list-item flow-root -webkit-box -webkit-flex table-caption"
_TABLE_DISPLAYS = (
    "table inline-table table-row table-row-group table-header-group table-footer-group table-cell"
)
_DISPLAYS = {
    **dict.fromkeys(_BLOCK_DISPLAYS.split(), "block"),
    **dict.fromkeys(_TABLE_DISPLAYS.split(), "table"),
    **dict.fromkeys(("inline-block", "inline-flex", "inline-grid", "-webkit-inline-box"), "inline-block"),
    **dict.fromkeys(("none", "table-column", "table-column-group"), "none"),
    **dict.fromkeys(("inline", "ruby"), "inline"),
    "contents": "contents",
}
FONT_SIZES = {
    **{"xx-small": Length(9), "x-small": Length(10), "small": Length(13), "medium": Length(MEDIUM)},
    **{"large": Length(18), "x-large": Length(24), "xx-large": Length(32), "xxx-large": Length(48)},
    **{"smaller": Length(ems=1 / 1.2), "larger": Length(ems=1.2)},
}
_INITIAL = {"color": "black", "font-size": "medium", "font": "medium serif", "visibility": "visible"}
_NO_LENGTH = ("auto", "none", "normal", "fit-content", "max-content", "min-content")
_OVERFLOWS = ("visible", "hidden", "clip", "auto", "scroll", "overlay")
_BACKGROUND_WORDS = re.compile(
    r"none|(?:no-)?repeat(?:-[xy])?|space|round|scroll|fixed|local|left|right|top|bottom|center|cover|contain"
    r"|auto|\w+-box|text|[-+.\d/].*|.*/.*"
)


class Style:
    """The values of a list of declarations. It is compared by identity, which makes it a quick key."""

    __slots__ = ("important", "normal", "steps", "varies")

    def __init__(self, normal: _Declared, important: _Declared, varies: bool = False) -> None:
        self.normal: Properties = dict(normal)
        self.important: Properties = dict(important)
        self.varies = varies  # it may set or use variables
        self.steps = (len(self.normal) + len(self.important)) * (
            10 * STYLE_STEPS if varies else 1
        )  # to apply


class Declarations:
    """A `style` attribute, or the inside of a rule.

    Sizes and offsets, in which styles differ most, hide nothing unless something clips or moves the element.
    So they are read only then, and most elements share the few styles that are left.
    """

    def __init__(self, css: str, quirks: bool) -> None:
        self._css = css = cleaned(css).lower()
        self._quirks = quirks
        self._varies = "--" in css or "var(" in css
        self.places = bool(
            self._varies or _CLIPPING.search(css) or _POSITIONING.search(css) or _WIDE_MARGIN.search(css)
        )
        self.paint: tuple[Style, ...] = ()
        if not self.places and (found := _PAINTING.findall(";" + css)):
            self.paint = (_cached_paint if len(css) < _LONGEST_CACHED else _paint)(";".join(found), quirks)

    @cached_property
    def whole(self) -> Style:
        return Style(*_declared(self._css, self._quirks), self._varies)


_cached_declarations = lru_cache(maxsize=4096)(Declarations)


def declarations_of(css: str, quirks: bool) -> Declarations:
    return (_cached_declarations if len(css) < _LONGEST_CACHED else Declarations)(css, quirks)


def _paint(css: str, quirks: bool) -> tuple[Style, ...]:
    return _shared(*_declared(css, quirks))


_cached_paint = lru_cache(maxsize=2048)(_paint)


@lru_cache(maxsize=4096)
def _shared(normal: _Declared, important: _Declared) -> tuple[Style, ...]:
    return (Style(normal, important),)


def cleaned(css: str) -> str:
    """Without comments and escapes, and with no punctuation of CSS inside strings and url()."""
    is_plain = "(" not in css and "'" not in css and '"' not in css and "/" not in css and "\\" not in css
    return css if is_plain else _NOISE.sub(_clean, css)


def _clean(found: re.Match[str]) -> str:
    text = found[0]
    if text[0] == "\\":
        character = text[1]
        with suppress(ValueError):
            character = chr(int(text[1:], 16))
        return character if character.isalnum() or character in "-_" else "\ufffd"
    if text[0] in "/(":
        return " " if text[0] == "/" else "("
    return text[:60].translate(_PUNCTUATION).rstrip(text[0]) + text[0] if len(text) > 2 else text


def _declared(css: str, quirks: bool) -> tuple[_Declared, _Declared]:
    """The normal ones and the important ones."""
    both: tuple[Properties, Properties] = ({}, {})
    for declaration in css.split(";"):
        if len(declaration) > MAX_VALUE:
            declaration = " ".join(declaration.split())[:MAX_VALUE]
        properties, important = _declaration(declaration, quirks)
        both[important].update(properties)
    return tuple(both[0].items()), tuple(both[1].items())


@lru_cache(maxsize=8192)
def _declaration(declaration: str, quirks: bool) -> tuple[Properties, bool]:
    name, _, value = declaration.partition(":")
    name = name.strip(" \t\r\n\f")
    if name not in _READERS and not name.startswith("--"):
        return {}, False
    value, important = _IMPORTANT.subn("", " ".join(value.split()))
    if name.startswith("--"):
        return {name: value}, bool(important)
    if "var(" in value:  # it is read when the variables are known
        return dict.fromkeys(_READERS[name][0], Pending(f"{name}:{value}")), bool(important)
    return longhands(name, value, quirks), bool(important)


class Pending(str):
    """A declaration that uses a variable."""


def longhands(name: str, value: str, quirks: bool) -> Properties:
    names, read = _READERS[name]
    if value == "initial" and name in _INITIAL:
        value = _INITIAL[name]
    if value in ("initial", "inherit", "unset", "revert", "revert-layer"):
        return dict.fromkeys(names)
    try:
        found = read(value, quirks)
    except (ValueError, LookupError, ArithmeticError):
        return {}
    return dict(zip(names, found, strict=True)) if len(names) > 1 else {names[0]: found}


def _one_of(*words: str) -> Callable[[str, bool], str]:
    return lambda value, _: words[words.index(value)]


def _display(value: str, _: bool) -> str:
    outer, _space, inner = value.partition(" ")
    if outer in ("block", "inline") and inner in ("flow", "flow-root", "flex", "grid", "table"):
        value = outer
    return _DISPLAYS[value]


def _offset(value: str, quirks: bool) -> Length | None:
    return None if value in _NO_LENGTH else length(value, quirks)


def _size(value: str, quirks: bool) -> Length | None:
    if value.startswith("-"):
        raise ValueError(value)
    return _offset(value, quirks)


def _line_height(value: str, _: bool) -> Length | None:
    with suppress(ValueError):
        return Length(ems=abs(number(value)))
    return _size(value, False)


def _font_size(value: str, quirks: bool) -> Length | None:
    return FONT_SIZES.get(value) or _size(value if value not in _NO_LENGTH else "", quirks)


def _font(value: str, _: bool) -> Length | None:
    """The size is the first length, and a family must follow it."""
    for word in _WORD.findall(value.replace(" /", "/").replace("/ ", "/"))[:-1]:
        with suppress(ValueError):
            return _font_size(word.partition("/")[0], False)
    raise ValueError(value)


def _sides(read: Callable[[str, bool], Any]) -> Callable[[str, bool], list[Any]]:
    def top_right_bottom_left(value: str, quirks: bool) -> list[Any]:
        given = [read(word, quirks) for word in _WORD.findall(value)]
        return [given[at] for at in ((0, 0, 0, 0), (0, 1, 0, 1), (0, 1, 2, 1), (0, 1, 2, 3))[len(given) - 1]]

    return top_right_bottom_left


def _overflow(value: str, _: bool) -> tuple[str, str]:
    across, down = (value.split() * 2)[:2]
    return _OVERFLOWS[_OVERFLOWS.index(across)], _OVERFLOWS[_OVERFLOWS.index(down)]


def _image(value: str, _: bool) -> Colour | str | None:
    """A gradient of one colour is that colour."""
    if value == "none":
        return None
    kind, _bracket, inside = value.partition("(")
    if not kind.endswith(("url", "gradient", "image-set")):
        raise ValueError(value)
    stops = set()
    for word in _WORD.findall(inside[:-1]) if kind.endswith("gradient") else ():
        with suppress(ValueError):
            stops.add(colour(word))
    return stops.pop() if len(stops) == 1 else PICTURE


def _background(value: str, _: bool) -> tuple[Colour | str | None, Colour | str | None]:
    plain = image = None
    for word in _WORD.findall(value):
        if word.partition("(")[0].endswith(("url", "gradient", "image-set")):
            image = _image(word, False)
        elif "(" in word or not _BACKGROUND_WORDS.fullmatch(word):
            plain = colour(word)
    return plain, image


def _transform(value: str, _: bool) -> tuple[float, float, float]:
    """The least scale, and how far it moves right and down."""
    scale, right, down = 1.0, 0.0, 0.0
    for word in _WORD.findall(value) if value != "none" else ():
        name, inside = word.split("(", 1)
        arguments = _WORD.findall(inside[:-1])
        if name.startswith("scale"):
            scale *= min(abs(number(each)) for each in arguments[:2])
        elif name.startswith("translate"):
            moves = [length(each).resolved(MEDIUM, 100) for each in arguments] + [0.0]
            right, down = (right, down + moves[0]) if name[-1] == "y" else (right + moves[0], down + moves[1])
        elif name == "matrix":
            a, b, c, d, e, f = map(number, arguments)
            scale, right, down = scale * abs(a * d - b * c) ** 0.5, right + e, down + f
        elif name in ("rotatex", "rotatey") and arguments[0].lstrip("-") in ("90deg", "270deg"):
            scale = 0.0
    return scale, right, down


def _clips_all(value: str, _: bool) -> bool:
    """Of `clip` and `clip-path`: whether the shape leaves next to nothing."""
    shape, _bracket, inside = value.partition("(")
    words = [word for word in _WORD.findall(inside.rstrip(")")) if word[0] in "+-.0123456789"]
    sizes = [length(word, quirks=True).resolved(MEDIUM, 10_000) for word in words]
    if shape == "rect" and len(sizes) == 4:
        return min(sizes[2] - sizes[0], sizes[1] - sizes[3]) <= 2
    if shape == "inset":
        top, right, bottom, left = (sizes * 4)[:4] if len(sizes) != 3 else (*sizes, sizes[1])
        return max(top + bottom, left + right) >= 9900
    if shape == "polygon":
        return len(set(sizes[::2])) == 1 or len(set(sizes[1::2])) == 1
    return shape in ("circle", "ellipse") and not inside.startswith("at") and bool(sizes) and sizes[0] <= 2


def _filter(value: str, _: bool) -> float:
    return number(value.partition("opacity(")[2].partition(")")[0] or "1")


_SIDES = ("top", "right", "bottom", "left")
_SINGLE: dict[str, Callable[[str, bool], Any]] = {
    "display": _display,
    "visibility": _one_of("visible", "hidden", "collapse"),
    "content-visibility": _one_of("visible", "hidden", "auto"),
    "position": _one_of("static", "relative", "absolute", "fixed", "sticky"),
    "float": _one_of("none", "left", "right"),
    "opacity": lambda value, _: number(value),
    "filter": _filter,
    "zoom": lambda value, _: abs(number(value)) or 1.0,
    "scale": lambda value, _: min(abs(number(word)) for word in value.split()[:2]),
    "translate": lambda value, _: _transform(f"translate({value})", False),
    "transform": _transform,
    "font-size": _font_size,
    "line-height": _line_height,
    "text-indent": length,
    "text-shadow": lambda value, _: value != "none",
    "background-image": _image,
    **dict.fromkeys(("color", "-webkit-text-fill-color", "background-color"), colour),
    **dict.fromkeys(("clip", "clip-path"), _clips_all),
    **dict.fromkeys(("overflow-x", "overflow-y"), _one_of(*_OVERFLOWS)),
    **dict.fromkeys(("width", "height", "max-width", "max-height", "min-width", "min-height"), _size),
    **dict.fromkeys((f"padding-{side}" for side in _SIDES), _size),
    **dict.fromkeys((*_SIDES, "margin-top", "margin-left"), _offset),
}
# For each property, the longhands that it sets and what reads them.
_READERS: dict[str, tuple[tuple[str, ...], Callable[[str, bool], Any]]] = {
    **{name: ((name,), read) for name, read in _SINGLE.items()},
    # Ours, for what browsers do outside CSS: links have a colour, and old tables take the body's.
    "-link-colour": (("-link-colour",), colour),
    "-use-colour": (("color",), _one_of("link", "body")),
    "font": (("font-size",), _font),
    "background": (("background-color", "background-image"), _background),
    "overflow": (("overflow-x", "overflow-y"), _overflow),
    "inset": (_SIDES, _sides(_offset)),
    "margin": (tuple(f"margin-{side}" for side in _SIDES), _sides(_offset)),
    "padding": (tuple(f"padding-{side}" for side in _SIDES), _sides(_size)),
}
_SIZING = ("margin", "padding", "inset", "width", "height", "min-", "max-", "line-height", *_SIDES)
_PAINTING = re.compile(
    r";\s*+((?:%s)\s*+:[^;]*+)" % "|".join(name for name in _READERS if not name.startswith(_SIZING))  # noqa: UP031
)
