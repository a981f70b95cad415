"""Every address that the web interface answers, and who may use it. A GET never changes anything."""

from collections.abc import Callable
from enum import Enum, auto
from typing import Literal, NamedTuple

from aiohttp import web

from nbmilter.web.pages import assets, dashboard, explain, login, monitoring, quarantine, trace, users
from nbmilter.web.request import PageRequest


class Access(Enum):
    PUBLIC = auto()
    MONITOR = auto()  # for programs, which have no session; the page checks what it needs
    USER = auto()  # any login; the page keeps to `Visit.owner`
    ADMIN = auto()


class Route(NamedTuple):
    method: Literal["GET", "POST"]
    path: str
    access: Access
    page: Callable[[PageRequest], web.Response]


_HELD = "/quarantine/{id:[a-z0-9]+}"

ROUTES = (
    Route("GET", "/style.css", Access.PUBLIC, assets.style),
    Route("GET", "/icon.svg", Access.PUBLIC, assets.icon),
    Route("GET", "/login", Access.PUBLIC, login.form),
    Route("POST", "/login", Access.PUBLIC, login.by_password),
    Route("GET", "/link/{token}", Access.PUBLIC, login.by_link),
    Route("GET", "/health", Access.MONITOR, monitoring.health),
    Route("GET", "/metrics", Access.MONITOR, monitoring.metrics),
    Route("GET", "/", Access.USER, login.home),
    Route("POST", "/logout", Access.USER, login.log_out),
    Route("GET", "/quarantine", Access.USER, quarantine.listing),
    Route("POST", "/quarantine/release", Access.USER, quarantine.release_chosen),
    Route("POST", "/quarantine/delete", Access.USER, quarantine.delete_chosen),
    Route("POST", "/quarantine/empty", Access.USER, quarantine.delete_listed),
    Route("GET", _HELD, Access.USER, quarantine.message),
    Route("GET", f"{_HELD}/original", Access.USER, quarantine.original),
    Route("GET", "/dashboard", Access.ADMIN, dashboard.show),
    Route("GET", "/users", Access.ADMIN, users.listing),
    Route("GET", "/trace", Access.ADMIN, trace.search),
    Route("GET", "/explain", Access.ADMIN, explain.form),
    Route("POST", "/explain", Access.ADMIN, explain.result),
)
