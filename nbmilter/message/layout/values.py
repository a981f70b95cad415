"""CSS values: lengths, numbers and colours. What a browser would reject raises ValueError."""

import re
from functools import lru_cache
from math import prod
from typing import NamedTuple

from tinycss2.color4 import parse_color

SCREEN_WIDTH, SCREEN_HEIGHT = 1000.0, 800.0  # of the reader's window, in pixels
MEDIUM = 16.0  # the size of text that has no other

Colour = tuple[float, float, float, float]  # red, green, blue and opacity, from 0 to 1

_PIXELS = {
    **{"px": 1.0, "pt": 4 / 3, "pc": 16.0, "in": 96.0, "cm": 37.8, "mm": 3.78, "q": 0.945, "rem": MEDIUM},
    **{"vw": SCREEN_WIDTH / 100, "vmax": SCREEN_WIDTH / 100},
    **{"vh": SCREEN_HEIGHT / 100, "vmin": SCREEN_HEIGHT / 100},
}
_EMS = {"em": 1.0, "ex": 0.5, "ch": 0.5, "lh": 1.2}
_DIMENSION = re.compile(r"([+-]?(?:\d*\.\d+|\d+)(?:e[+-]?\d{1,2})?)([a-z]*|%)", re.A)
_FUNCTION = re.compile(r"(calc|min|max|clamp|)\(([^()]*)\)")
_HEX = re.compile(r"[0-9a-f]{3}|[0-9a-f]{6}")
_NOT_HEX = re.compile(r"[^0-9a-f]")


class Length(NamedTuple):
    pixels: float = 0.0
    ems: float = 0.0
    share: float = 0.0

    def resolved(self, em: float, whole: float) -> float:
        return self.pixels + self.ems * em + self.share * whole


def length(value: str, quirks: bool = False) -> Length:
    if "(" in value:
        return Length(_calculated(value))
    amount, unit = _dimension(value)
    if unit in _PIXELS or (not unit and (quirks or not amount)):
        return Length(amount * _PIXELS.get(unit, 1))
    if unit in _EMS:
        return Length(ems=amount * _EMS[unit])
    if unit == "%":
        return Length(share=amount / 100)
    raise ValueError(value)


def number(value: str) -> float:
    amount, unit = (_calculated(value), "") if "(" in value else _dimension(value)
    if unit not in ("", "%"):
        raise ValueError(value)
    return amount / 100 if unit else amount


def colour(value: str, quirks: bool = False) -> Colour | str:
    """A colour, or "currentcolor"."""
    if value[:1] == "#" and _HEX.fullmatch(value, 1):  # nearly all are; the library takes ten times as long
        digits = value[1:] if len(value) == 7 else value[1] * 2 + value[2] * 2 + value[3] * 2
        rgb = bytes.fromhex(digits)
        return rgb[0] / 255, rgb[1] / 255, rgb[2] / 255, 1.0
    return _any_colour(value, quirks)


@lru_cache(maxsize=1024)
def _any_colour(value: str, quirks: bool) -> Colour | str:
    if value.count("(") > 1:
        raise ValueError(value)
    parsed = parse_color("#" + value if quirks and _HEX.fullmatch(value) else value)
    if parsed is None:
        raise ValueError(value)
    if isinstance(parsed, str):
        return "currentcolor"
    if parsed.space in ("lab", "lch", "oklab", "oklch"):  # the lightness is near enough
        channels = [(parsed.coordinates[0] or 0) / (1 if parsed.space.startswith("ok") else 100)] * 3
    else:
        channels = (parsed.to("srgb") if parsed.space in ("hsl", "hwb") else parsed).coordinates
    red, green, blue = (min(max(channel or 0.0, 0.0), 1.0) for channel in channels)
    return red, green, blue, parsed.alpha


def legacy_colour(value: str) -> str:
    """An attribute such as `bgcolor` as CSS. A browser makes a colour of any text (HTML Standard 2.3.6)."""
    return _legacy_colour(value.strip().lower()[:128])


@lru_cache(maxsize=1024)
def _legacy_colour(value: str) -> str:
    if not value or value == "transparent":
        return ""
    if (value[0] == "#" and _HEX.fullmatch(value, 1)) or (value.isalpha() and parse_color(value)):
        return value
    digits = _NOT_HEX.sub("0", value.removeprefix("#"))
    size = max(-(-len(digits) // 3), 1)
    channels = [digits.ljust(3 * size, "0")[at * size : (at + 1) * size][-8:] for at in range(3)]
    while len(channels[0]) > 2 and all(channel[0] == "0" for channel in channels):
        channels = [channel[1:] for channel in channels]
    return "#" + "".join(channel[:2].zfill(2) for channel in channels)


def _dimension(value: str) -> tuple[float, str]:
    found = _DIMENSION.fullmatch(value)
    if not found:
        raise ValueError(value)
    return float(found[1]), found[2]


def _calculated(value: str) -> float:
    """calc() and its kin, in pixels. Relative units are taken for those of ordinary text."""
    replaced = 1
    while replaced:
        value, replaced = _FUNCTION.subn(_result, value)
    return _dimension(value)[0]


def _result(call: re.Match[str]) -> str:
    results = [
        sum(_product(term) for term in argument.replace(" - ", " + -1*").split(" + "))
        for argument in call[2].split(",")
    ]
    result = sorted(results)[{"max": -1, "clamp": len(results) // 2}.get(call[1], 0)]
    return f"{min(max(result, -1e9), 1e9):f}"


def _product(term: str) -> float:
    factors = []
    for factor in term.replace("/", "*/").split("*"):
        amount = length(factor.strip("/ "), quirks=True).resolved(MEDIUM, MEDIUM)
        factors.append(1 / (amount or 1e-9) if factor.startswith("/") else amount)
    return prod(factors)
