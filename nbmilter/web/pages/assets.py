"""The style sheet and the icon: the only things that a page loads."""

from importlib.resources import files

from aiohttp import web

from nbmilter import plots
from nbmilter.web.visit import Visit

_CACHED = {"Cache-Control": "max-age=3600"}


def style(_: Visit) -> web.Response:
    return web.Response(text=str(plots.STYLE) + _read("style.css"), content_type="text/css", headers=_CACHED)


def icon(_: Visit) -> web.Response:
    return web.Response(text=_read("icon.svg"), content_type="image/svg+xml", headers=_CACHED)


def _read(name: str) -> str:
    return files("nbmilter.web").joinpath("static", name).read_text("utf-8")
