"""One request as a page sees it, and the responses that a page can give."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlencode

from aiohttp import web
from multidict import MultiMapping

from nbmilter.config.web import WebSettings
from nbmilter.engine import Engine
from nbmilter.report.rendering import render
from nbmilter.store import Store
from nbmilter.store.quarantine import Quarantine
from nbmilter.text import printable
from nbmilter.web.sessions import LoginSession, Sessions
from nbmilter.web.throttle import Throttle

PAGE_ROWS = 50
_LAST_PAGE = 1_000_000


@dataclass(frozen=True)
class WebSite:
    """What all requests share."""

    engine: Engine
    store: Store
    settings: WebSettings
    sessions: Sessions
    throttle: Throttle = field(default_factory=Throttle)
    # Apart, so that a scraper with an old token does not lock the admin out from the same machine.
    metrics_throttle: Throttle = field(default_factory=Throttle)

    @property
    def cookie_name(self) -> str:
        # Browsers let no other host, not even a sibling domain, set a cookie with this prefix.
        return "__Host-nbmilter" if self.settings.secure else "nbmilter"


@dataclass(frozen=True)
class PageRequest:
    site: WebSite
    now: float
    client: str
    cookie: str
    headers: Mapping[str, str]
    path: Mapping[str, str]  # the variable parts of the route
    query: Mapping[str, str]
    form: MultiMapping[str | bytes]  # an uploaded file is bytes
    session: LoginSession | None = None

    @property
    def engine(self) -> Engine:
        return self.site.engine

    @property
    def store(self) -> Store:
        return self.site.store

    @property
    def quarantine(self) -> Quarantine:
        return self.site.store.quarantine

    @property
    def owner(self) -> str | None:
        """The only user whose mail may be shown, or None for the admin."""
        if self.session is None:
            raise PermissionError("a page that needs a login was routed as public")
        return self.session.user

    @property
    def page_number(self) -> int:
        return min(max(1, self.number("page")), _LAST_PAGE)

    @property
    def offset(self) -> int:
        return (self.page_number - 1) * PAGE_ROWS

    def text(self, name: str) -> str:
        return printable(self.query.get(name, "")).strip()

    def number(self, name: str) -> int:
        """Return a whole number from the query, or 0."""
        text = self.text(name)
        return int(text) if text.isdecimal() and len(text) < 15 else 0

    def entered(self, name: str) -> str:
        value = self.form.get(name)
        return value if isinstance(value, str) else ""

    def link(self, path: str, **query: object) -> str:
        """Return the address of one of our pages. Empty values are left out."""
        encoded = urlencode({name: value for name, value in query.items() if value}, errors="replace")
        return f"{self.site.settings.prefix}{path}{'?' if encoded else ''}{encoded}"

    def redirect(self, path: str, **query: object) -> web.Response:
        return web.Response(status=303, headers={"Location": self.link(path, **query)})

    def page(self, template: str, *, status: int = 200, **values: object) -> web.Response:
        html = render(
            __package__,
            template,
            link=self.link,
            session=self.session,
            form_token=self.site.sessions.form_token(self.cookie),
            page_number=self.page_number,
            page_rows=PAGE_ROWS,
            **values,
        )
        return web.Response(status=status, text=html, content_type="text/html")

    def problem(self, status: int, title: str, advice: str) -> web.Response:
        return self.page("problem.html", status=status, title=title, advice=advice)

    def with_cookie(self, response: web.Response, cookie: str) -> web.Response:
        # Lax, not Strict: the cookie has to survive the redirect after a link in webmail.
        response.set_cookie(
            self.site.cookie_name, cookie, httponly=True, samesite="Lax", secure=self.site.settings.secure
        )
        return response
