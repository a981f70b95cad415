"""What stands between a request and its page: the login, the form's token, limits and safe headers.

Pages block on the database and the next hop, so they run in threads. No page runs unless its route's
access is met and, for a POST, the form came from our own page in the same browser.
"""

import asyncio
import functools
import logging
import time
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from aiohttp import web
from multidict import MultiDict

from nbmilter.config.web import WebSettings
from nbmilter.engine import Engine
from nbmilter.errors import NbmilterError, StoreError
from nbmilter.store import Store
from nbmilter.store.logouts import Logouts
from nbmilter.store.quarantine import NotHeldError
from nbmilter.users.tokens import same
from nbmilter.web.request import PageRequest, WebSite
from nbmilter.web.routes import ROUTES, Access, Route
from nbmilter.web.sessions import Sessions, new_cookie

log = logging.getLogger(__name__)

FORM_BYTES = 64 * 1024  # only the admin may send more: a whole message to explain
FORM_SECONDS = 120
THREADS = 4  # for each kind of work; every one holds a database connection

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; "
    "base-uri 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-Robots-Tag": "noindex",
}


def build(engine: Engine, store: Store, settings: WebSettings) -> web.Application:
    sessions = Sessions(store.secret, settings.password, Logouts(store.database))
    site = WebSite(engine, store, settings, sessions)
    # Apart, so that neither a slow IMAP server nor busy pages hold up the others or the health check.
    pools = {kind: ThreadPoolExecutor(THREADS, f"web-{kind}") for kind in ("logins", "monitoring", "pages")}

    async def end_threads(_: web.Application) -> AsyncIterator[None]:
        yield
        for pool in pools.values():
            pool.shutdown(wait=False, cancel_futures=True)

    app = web.Application()
    app.cleanup_ctx.append(end_threads)
    app.on_response_prepare.append(_add_headers)
    for route in (*ROUTES, Route("GET", "/{rest:.*}", Access.USER, _not_found)):
        path, pool = settings.prefix + route.path, pools["pages"]
        if route.access is Access.MONITOR:
            path, pool = route.path, pools["monitoring"]
        elif route.access is Access.PUBLIC and route.method == "POST":
            pool = pools["logins"]
        app.add_routes([web.route(route.method, path, functools.partial(_handle, site, route, pool))])
    if settings.prefix:
        for path in ("/", settings.prefix):
            app.router.add_get(path, functools.partial(_to_start, settings))
    return app


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers["Server"] = "nbmilter"
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)


async def _to_start(settings: WebSettings, _: web.Request) -> web.Response:
    raise web.HTTPSeeOther(f"{settings.prefix}/")


def _not_found(request: PageRequest) -> web.Response:
    return request.problem(404, "No such page", "Check the address.")


async def _handle(site: WebSite, route: Route, pool: ThreadPoolExecutor, http: web.Request) -> web.Response:
    in_thread = functools.partial(asyncio.get_running_loop().run_in_executor, pool)
    cookie = http.cookies.get(site.cookie_name) or new_cookie()
    client = _client(http, site.settings)
    request = PageRequest(
        site, time.time(), client, cookie, http.headers, http.match_info, http.query, MultiDict()
    )
    try:
        if route.access in (Access.USER, Access.ADMIN):
            session = await in_thread(site.sessions.find, cookie, request.now)
            if session is None:
                return request.redirect("/login")
            request = replace(request, session=session)
            if route.access is Access.ADMIN and not session.is_admin:
                return request.problem(403, "This page is the admin's", "Log out, then log in as admin.")
        if route.method == "POST":
            most = site.engine.settings.limits.message_size if route.access is Access.ADMIN else 0
            request = replace(request, form=await _read_form(http, most + FORM_BYTES))
            if not _is_our_form(request):
                advice = "Nothing was changed. Allow cookies, go back, reload the page and try again."
                return request.problem(403, "This form is out of date", advice)
        return await in_thread(route.page, request)
    except web.HTTPRequestEntityTooLarge:
        return request.problem(413, "That is too large", "Send no more than `limits.message_size` allows.")
    except NotHeldError as error:
        return request.problem(404, "That message is not here", str(error))
    except StoreError as error:
        log.error("web: %s", error)
        advice = str(error) if request.session and request.session.is_admin else "Try again in a few minutes."
        return request.problem(503, "The database is not answering", advice)
    except NbmilterError as error:
        return request.problem(400, "That did not work", str(error))


def _client(http: web.Request, settings: WebSettings) -> str:
    """A proxy puts the address that it saw last; anything before that is the client's own claim."""
    forwarded = http.headers.getall("X-Forwarded-For", []) if settings.proxied else []
    return forwarded[-1].rpartition(",")[2].strip()[:64] if forwarded else http.remote or ""


async def _read_form(http: web.Request, most_bytes: int) -> MultiDict[str | bytes]:
    try:
        async with asyncio.timeout(FORM_SECONDS):
            posted = await http.clone(client_max_size=most_bytes).post()
    except (ValueError, LookupError, TimeoutError, ConnectionError) as error:
        raise NbmilterError("The form did not arrive whole. Go back and send it again.") from error
    form: MultiDict[str | bytes] = MultiDict()
    for name, value in posted.items():
        if isinstance(value, web.FileField):
            with value.file as upload:
                form.add(name, upload.read())
        else:
            form.add(name, value if isinstance(value, str) else bytes(value))
    return form


def _is_our_form(request: PageRequest) -> bool:
    from_here = request.headers.get("Sec-Fetch-Site", "same-origin") in ("same-origin", "none")
    return from_here and same(request.entered("token"), request.site.sessions.form_token(request.cookie))
