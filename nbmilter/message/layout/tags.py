"""What a start tag says for itself: its attributes, and the styles that need no style sheet."""

from functools import lru_cache

from nbmilter.message.html import attributes, unescaped
from nbmilter.message.layout.declarations import declarations_of
from nbmilter.message.layout.tree import BLOCKS, TABLE_PARTS
from nbmilter.message.layout.values import legacy_colour

MAX_TAG = 16 * 1024
_LONGEST_CACHED = 1000
_UNSHOWN = "template iframe noembed noframes video audio select progress meter defs desc metadata symbol"
# What a browser's own style sheet says (HTML Standard 15).
_DEFAULTS = {
    **dict.fromkeys(BLOCKS | {b"html", b"body", b"br", b"hr", b"xmp", b"legend", b"option"}, "display:block"),
    **dict.fromkeys(TABLE_PARTS | {b"table"}, "display:table"),
    **dict.fromkeys((b"datalist", b"rp"), "display:none"),
    **dict.fromkeys(_UNSHOWN.encode().split(), "display:none!important"),
    **dict.fromkeys((b"small", b"sub", b"sup"), "font-size:smaller"),
    **dict.fromkeys(
        (b"button", b"textarea"), "display:inline-block;font-size:13px;color:black;background:#f5f5f5"
    ),
    b"big": "font-size:larger",
    b"h1": "display:block;font-size:2em",
    b"h2": "display:block;font-size:1.5em",
    b"mark": "color:black;background:yellow",
    b"marquee": "display:inline-block",
    # An SVG shows only what is in its <text>, and what lies behind that is unknown.
    b"svg": "visibility:hidden",
    **dict.fromkeys((b"text", b"foreignobject"), "display:block;visibility:visible;background:url()"),
}
_PAINTED = TABLE_PARTS | {b"table", b"body", b"marquee"}
_SVG_HINTS = ("display", "visibility", "opacity", "font-size")
_NO_STYLE = declarations_of("", False)


class Tag:
    __slots__ = ("attributes", "hints", "inline", "keys", "places")

    def __init__(self, name: bytes, token: bytes, quirks: bool) -> None:
        self.attributes = given = attributes(token if len(token) <= MAX_TAG else _ends(token), name)
        # Its name, attributes, classes and id as a selector spells them.
        keys = ["*", name.decode(errors="replace")]
        for each in given:
            keys.append("[" + each)
        if "class" in given:
            classes = _value(given, "class")
            keys += ["." + each for each in (classes.lower() if quirks else classes).split()]
        if "id" in given:
            keys.append("#" + (_value(given, "id").lower() if quirks else _value(given, "id")))
        self.keys = frozenset(keys)
        self.hints = declarations_of(_hints(name, given, quirks), quirks)  # weaker than any rule
        self.inline = declarations_of(_value(given, "style"), quirks) if "style" in given else _NO_STYLE
        self.places = self.hints.places or self.inline.places


_cached_tag = lru_cache(maxsize=4096)(Tag)


def tag_of(name: bytes, token: bytes, quirks: bool) -> Tag:
    return (_cached_tag if len(token) < _LONGEST_CACHED else Tag)(name, token, quirks)


def _ends(token: bytes) -> bytes:
    """A longer tag holds an image, or padding. What matters stands at one of its ends."""
    return token[: MAX_TAG // 2] + token[-MAX_TAG // 2 :]


def _value(given: dict[str, str], name: str) -> str:
    value = given.get(name, "")
    return unescaped(value.encode()).decode() if "&" in value else value


def _hints(name: bytes, given: dict[str, str], quirks: bool) -> str:
    css = _DEFAULTS.get(name, "")
    if name in _PAINTED:
        if "bgcolor" in given:
            css += ";background-color:" + legacy_colour(_value(given, "bgcolor"))
        if given.get("background"):
            css += ";background-image:url()"
        if name == b"body" and "text" in given:
            css += ";color:" + legacy_colour(_value(given, "text"))
        if name == b"table" and quirks:
            css += ";font-size:medium;text-indent:0;-use-colour:body"
    elif name == b"a" and "href" in given:
        css += ";-use-colour:link"
    elif name == b"font":
        css += ";color:" + legacy_colour(_value(given, "color"))
        if given.get("size", "").strip(" +-")[:1].isdigit():
            css += ";font-size:medium"  # even the least is legible
    elif name in (b"text", b"tspan", b"g"):
        css += "".join(
            f";{key}:{given[key]}{'px' * (key == 'font-size' and given[key][-1:].isdigit())}"
            for key in _SVG_HINTS
            if key in given
        )
    if name == b"body" and "link" in given:
        css += ";-link-colour:" + legacy_colour(_value(given, "link"))
    if "hidden" in given or "popover" in given or (name == b"dialog" and "open" not in given):
        css += ";display:none"
    return css
