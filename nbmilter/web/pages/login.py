"""The three ways in: the admin's password, a user's IMAP password, and the link in a digest."""

import logging

from aiohttp import web

from nbmilter.errors import NbmilterError
from nbmilter.imap.client.checks import check_password
from nbmilter.text import printable
from nbmilter.users.tokens import link_signer, same
from nbmilter.web.request import PageRequest
from nbmilter.web.sessions import new_cookie
from nbmilter.web.throttle import WINDOW_SECONDS

log = logging.getLogger(__name__)

ADMIN = "admin"
_LONGEST_NAME = 254  # of an address, by RFC 5321 4.5.3.1.3


def home(request: PageRequest) -> web.Response:
    return request.redirect("/dashboard" if request.owner is None else "/quarantine")


def form(request: PageRequest, *, status: int = 200, error: str = "") -> web.Response:
    response = request.page(
        "login.html",
        status=status,
        error=error,
        name=request.entered("name"),
        has_imap=request.engine.settings.imap is not None,
    )
    # A cookie that is there may be a session, which merely looking at this page must not end.
    is_new = request.cookie not in request.headers.get("Cookie", "")
    return request.with_cookie(response, request.cookie) if is_new else response


def by_password(request: PageRequest) -> web.Response:
    name = request.entered("name").strip().lower()[:_LONGEST_NAME]
    attempt = request.site.throttle.begin(request.client, name, request.now)
    if attempt is None:
        error = f"Too many failed logins. Try again in {WINDOW_SECONDS // 60} minutes."
        response = form(request, status=429, error=error)
        response.headers["Retry-After"] = str(WINDOW_SECONDS)
        return response
    try:
        account = _account(request, name, request.entered("password"))
    except NbmilterError as failure:
        log.warning("web: cannot check a password: %s", failure)
        return form(
            request, status=503, error="The mail server is not answering. Try again in a few minutes."
        )
    if not account:
        # Without the name: people type their password there.
        log.warning("web: failed login from %s", printable(request.client))
        return form(request, status=403, error="That name and password do not match.")
    request.site.throttle.forgive(attempt)
    return _enter(request, None if name == ADMIN else account, "/")


def by_link(request: PageRequest) -> web.Response:
    user = link_signer(request.store.secret).verify(request.path["token"], request.now)
    if not user:
        error = "This link has expired or was not copied whole. Use the one in your latest digest."
        return form(request, status=403, error=error)
    held_id = request.text("open")
    return _enter(
        request, user, f"/quarantine/{held_id}" if held_id.isalnum() and held_id.isascii() else "/quarantine"
    )


def log_out(request: PageRequest) -> web.Response:
    assert request.session
    request.site.sessions.end(request.session, request.now)
    return request.with_cookie(request.redirect("/login"), new_cookie())


def _account(request: PageRequest, name: str, password: str) -> str | None:
    """Return whose password it is, or None if it is wrong."""
    if name == ADMIN:
        return ADMIN if same(password, request.site.settings.password) else None
    settings = request.engine.settings
    return check_password(settings, name, password) if settings.imap and name and password else None


def _enter(request: PageRequest, user: str | None, path: str) -> web.Response:
    return request.with_cookie(request.redirect(path), request.site.sessions.begin(user, request.now))
