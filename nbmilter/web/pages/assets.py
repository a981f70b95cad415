"""The style sheet and the icon: the only things that a page loads."""

from importlib.resources import files

from aiohttp import web

from nbmilter.report import plots
from nbmilter.web.request import PageRequest

_CACHED = {"Cache-Control": "max-age=3600"}


def style(_: PageRequest) -> web.Response:
    return web.Response(text=str(plots.STYLE) + _read("style.css"), content_type="text/css", headers=_CACHED)


def icon(_: PageRequest) -> web.Response:
    return web.Response(text=_read("icon.svg"), content_type="image/svg+xml", headers=_CACHED)


def _read(name: str) -> str:
    return files("nbmilter.web").joinpath("static", name).read_text("utf-8")
