"""How an element's text looks, from its parent's look and its own styles.

Nothing is laid out, so positions and the room in a box are estimates. When in doubt text counts as shown:
to drop what the reader sees would be the worse mistake.
"""

import re
from functools import lru_cache
from math import inf
from typing import NamedTuple

from nbmilter.message.layout.declarations import MAX_VALUE, PICTURE, Pending, Properties, Style, longhands
from nbmilter.message.layout.values import MEDIUM, SCREEN_HEIGHT, SCREEN_WIDTH, Colour

LEAST_SIZE = 5.0  # pixels, of letters or of the box that they show through
LEAST_CONTRAST = 0.1  # in any one channel: #e6e6e6 on white is just too faint
OFF_PAGE = 300.0  # pixels before the page's left or top edge
FAR_RIGHT, FAR_DOWN = 2 * SCREEN_WIDTH, 6 * SCREEN_HEIGHT
MAX_VARIABLES = 64
_NARROW_LETTER = 0.4  # of the size
_VARIABLE = re.compile(r"var\( ?(--[\w-]+) ?(?:,((?:[^()]|\([^()]*\))*))?\)")
_MOVES = frozenset(("position", "margin-top", "margin-left", "transform", "translate"))


class Inherited(NamedTuple):
    """All that passes from an element to those inside it."""

    gone: bool = False  # nothing inside can be seen or takes up room
    visible: bool = True
    size: float = MEDIUM
    scale: float = 1.0
    opacity: float = 1.0
    colour: Colour = (0.0, 0.0, 0.0, 1.0)
    fill: Colour | None = None
    shadow: bool = False
    background: Colour | None = (1.0, 1.0, 1.0, 1.0)  # None where it is a picture
    right: float = 0.0
    down: float = 0.0
    indent: float = 0.0
    clipped: str = ""  # "flow", which what is positioned absolutely escapes, or "all"
    variables: tuple[tuple[str, str], ...] = ()
    link_colour: Colour = (0.0, 0.0, 0.93, 1.0)
    body_colour: Colour = (0.0, 0.0, 0.0, 1.0)


def _contrast(it: Inherited) -> float:
    if it.shadow or it.background is None:
        return it.opacity  # even clear letters may show a picture or cast a shadow
    red, green, blue, alpha = it.fill or it.colour
    behind = it.background
    return it.opacity * alpha * max(abs(red - behind[0]), abs(green - behind[1]), abs(blue - behind[2]))


class Look:
    """It is compared by identity, which makes it a quick key."""

    __slots__ = ("breaks", "inherited", "room", "shown", "takes_room")

    def __init__(self, inherited: Inherited, breaks: bool, room: float) -> None:
        self.inherited = it = inherited
        self.breaks = breaks and not it.gone  # its edges part words
        self.room = room  # characters that fit in it, if it cuts the rest off
        on_page = -OFF_PAGE < it.right + it.indent < FAR_RIGHT and -OFF_PAGE < it.down < FAR_DOWN
        self.takes_room = not it.gone and not it.clipped and on_page and it.size * it.scale >= LEAST_SIZE
        self.shown = self.takes_room and it.visible and _contrast(it) >= LEAST_CONTRAST


_look = lru_cache(maxsize=4096)(Look)
PAGE = _look(Inherited(), True, inf)
GONE = _look(Inherited(gone=True), False, inf)


def as_body(look: Look) -> Look:
    return _look(look.inherited._replace(body_colour=look.inherited.colour), look.breaks, inf)


@lru_cache(maxsize=8192)
def look_of(parent: Look, styles: tuple[Style, ...], quirks: bool) -> Look:
    """`styles` are in the order of the cascade, the weakest first."""
    outer = parent.inherited
    if outer.gone:
        return parent
    own: Properties = {}
    varies = False
    for style in styles:
        own |= style.normal
        varies |= style.varies
    for style in styles:
        own |= style.important
    variables = _with_variables(own, outer.variables, quirks) if varies else outer.variables
    get = own.get
    display, position = get("display") or "inline", get("position")
    lifted = position in ("absolute", "fixed")
    if display == "inline" and (lifted or get("float") in ("left", "right")):
        display = "inline-block"
    is_box = display not in ("inline", "contents")
    if display == "none" or (is_box and get("content-visibility") == "hidden"):
        return GONE
    if get("clip-path") or (lifted and get("clip")):
        return GONE

    size = font.resolved(outer.size, outer.size) if (font := get("font-size")) else outer.size
    colour = get("color") or outer.colour
    if isinstance(colour, str):
        colour = {"link": outer.link_colour, "body": outer.body_colour}.get(colour, outer.colour)
    fill = get("-webkit-text-fill-color") or outer.fill
    visible = outer.visible if get("visibility") is None else own["visibility"] == "visible"
    opacity, background, scale = outer.opacity, outer.background, outer.scale * (get("zoom") or 1)
    if display != "contents":
        if "opacity" in own or "filter" in own:
            opacity *= _factor(get("opacity")) * _factor(get("filter"))
        for layer in (get("background-color"), get("background-image")):
            if layer and visible:
                background = _over(layer, background, colour)
    if is_box:
        scale *= (get("transform") or (1,))[0] * (1 if get("scale") is None else own["scale"])
    right, down = (0.0, 0.0) if _MOVES.isdisjoint(own) else _moved(own, size, is_box)
    indent = outer.indent
    if is_box and (found := get("text-indent")):
        indent = min(found.resolved(size, SCREEN_WIDTH), 0)

    clipped, room = outer.clipped, inf
    if position == "fixed" or (position == "absolute" and clipped == "flow"):
        clipped = ""
    if display in ("block", "inline-block") and ("overflow-x" in own or "overflow-y" in own):
        room = _room(own, size)
        if not room:
            clipped, room = clipped or "flow", inf
    if clipped and position not in (None, "static"):
        clipped = "all"
    inherited = Inherited(
        False,
        visible,
        size,
        scale,
        opacity,
        colour,
        None if fill == "currentcolor" else fill,
        outer.shadow if get("text-shadow") is None else own["text-shadow"],
        background,
        outer.right + right,
        outer.down + down,
        indent,
        clipped,
        variables,
        found if isinstance(found := get("-link-colour"), tuple) else outer.link_colour,
        outer.body_colour,
    )
    return _look(inherited, display in ("block", "table") and not lifted, room)


def _with_variables(
    own: Properties, outer: tuple[tuple[str, str], ...], quirks: bool
) -> tuple[tuple[str, str], ...]:
    """Fill in the declarations that use variables, and return the variables."""
    texts = [(name, value) for name, value in own.items() if isinstance(value, str)]
    declared = [pair for pair in texts if pair[0].startswith("--")]
    variables = tuple((dict(outer) | dict(declared)).items())[-MAX_VARIABLES:] if declared else outer
    known = dict(variables)
    for longhand, value in texts:
        if isinstance(value, Pending):
            name, _, value = value.partition(":")
            for _level in range(3):  # a variable may name another
                value = _VARIABLE.sub(lambda use: known.get(use[1], use[2] or ""), value)[:MAX_VALUE]
            own[longhand] = longhands(name, value.strip(), quirks).get(longhand)
    return variables


def _factor(value: float | None) -> float:
    return 1.0 if value is None else min(max(value, 0.0), 1.0)


def _over(layer: Colour | str, under: Colour | None, current: Colour) -> Colour | None:
    if layer == PICTURE:
        return None
    *top, alpha = current if isinstance(layer, str) else layer
    if alpha == 1 or under is None:
        return (top[0], top[1], top[2], 1.0) if alpha == 1 else None
    red, green, blue = (alpha * over + (1 - alpha) * below for over, below in zip(top, under, strict=False))
    return red, green, blue, 1.0


def _pixels(own: Properties, name: str, size: float, whole: float = SCREEN_WIDTH) -> float:
    return found.resolved(size, whole) if (found := own.get(name)) else 0.0


def _moved(own: Properties, size: float, is_box: bool) -> tuple[float, float]:
    """How far right and down. A margin counts only where it pulls further than the padding pushes."""
    right = _pixels(own, "margin-left", size)
    down = min(_pixels(own, "margin-top", size), 0) if is_box else 0
    right = min(right + _pixels(own, "padding-left", size), 0) if right < 0 else right
    down = min(down + _pixels(own, "padding-top", size), 0) if down else 0
    if own.get("position") in ("relative", "absolute", "fixed"):
        edge = 0 if own["position"] == "relative" else SCREEN_WIDTH
        if own.get("left"):
            right += _pixels(own, "left", size)
        elif own.get("right") and not 0 <= (inward := _pixels(own, "right", size)) < edge:
            right -= inward
        down += _pixels(own, "top", size) if own.get("top") else -max(_pixels(own, "bottom", size) - edge, 0)
    for name in ("transform", "translate") if is_box else ():
        _, across, along = own.get(name) or (1, 0, 0)
        right, down = right + across, down + along
    return right, down


def _room(own: Properties, size: float) -> float:
    """The most characters that the box can show."""
    overflow = {own.get("overflow-x") or "visible", own.get("overflow-y") or "visible"}
    if overflow == {"visible"}:
        return inf
    width = _extent(own, "width", ("padding-left", "padding-right"), size)
    height = _extent(own, "height", ("padding-top", "padding-bottom"), size)
    line = own.get("line-height")
    if line and line.resolved(size, size) < 1 and not own.get("height") and not own.get("min-height"):
        height = _pixels(own, "padding-top", size) + _pixels(own, "padding-bottom", size)
    if min(width, height) < LEAST_SIZE:
        return 0
    if own.get("overflow-y") not in ("hidden", "clip"):
        return inf  # the reader can scroll
    letter = min(max(size, 8), 12)  # what is inside may be smaller
    return (height / letter) * min(width, SCREEN_WIDTH) / (_NARROW_LETTER * letter)


def _extent(own: Properties, name: str, paddings: tuple[str, str], size: float) -> float:
    limits = [
        found.resolved(size, SCREEN_WIDTH)
        for found in (own.get(name), own.get("max-" + name))
        if found and not (found.share and name == "height")  # a share of a height that is seldom set
    ]
    inside = max(min(limits, default=inf), _pixels(own, "min-" + name, size))
    return inside + sum(_pixels(own, side, size) for side in paddings)
