"""The three ways in: the admin's password, a user's IMAP password, and the link in a digest."""

import logging

from aiohttp import web

from nbmilter.errors import NbmilterError
from nbmilter.imap.checks import check_password
from nbmilter.text import printable
from nbmilter.web.sessions import new_cookie
from nbmilter.web.throttle import WINDOW_SECONDS
from nbmilter.web.tokens import link_signer, same
from nbmilter.web.visit import Visit

log = logging.getLogger(__name__)

ADMIN = "admin"
_LONGEST_NAME = 254  # of an address, by RFC 5321 4.5.3.1.3


def home(visit: Visit) -> web.Response:
    return visit.redirect("/dashboard" if visit.owner is None else "/quarantine")


def form(visit: Visit, *, status: int = 200, error: str = "") -> web.Response:
    response = visit.page(
        "login.html",
        status=status,
        error=error,
        name=visit.entered("name"),
        has_imap=visit.engine.settings.imap is not None,
    )
    # A cookie that is there may be a session, which merely looking at this page must not end.
    is_new = visit.cookie not in visit.headers.get("Cookie", "")
    return visit.with_cookie(response, visit.cookie) if is_new else response


def by_password(visit: Visit) -> web.Response:
    name = visit.entered("name").strip().lower()[:_LONGEST_NAME]
    attempt = visit.site.throttle.begin(visit.client, name, visit.now)
    if attempt is None:
        error = f"Too many failed logins. Try again in {WINDOW_SECONDS // 60} minutes."
        response = form(visit, status=429, error=error)
        response.headers["Retry-After"] = str(WINDOW_SECONDS)
        return response
    try:
        account = _account(visit, name, visit.entered("password"))
    except NbmilterError as failure:
        log.warning("web: cannot check a password: %s", failure)
        return form(visit, status=503, error="The mail server is not answering. Try again in a few minutes.")
    if not account:
        # Without the name: people type their password there.
        log.warning("web: failed login from %s", printable(visit.client))
        return form(visit, status=403, error="That name and password do not match.")
    visit.site.throttle.forgive(attempt)
    return _enter(visit, None if name == ADMIN else account, "/")


def by_link(visit: Visit) -> web.Response:
    user = link_signer(visit.engine.store.secret).verify(visit.path["token"], visit.now)
    if not user:
        error = "This link has expired or was not copied whole. Use the one in your latest digest."
        return form(visit, status=403, error=error)
    held_id = visit.text("open")
    return _enter(
        visit, user, f"/quarantine/{held_id}" if held_id.isalnum() and held_id.isascii() else "/quarantine"
    )


def log_out(visit: Visit) -> web.Response:
    assert visit.session
    visit.site.sessions.end(visit.session, visit.now)
    return visit.with_cookie(visit.redirect("/login"), new_cookie())


def _account(visit: Visit, name: str, password: str) -> str | None:
    """Return whose password it is, or None if it is wrong."""
    if name == ADMIN:
        return ADMIN if same(password, visit.site.settings.password) else None
    settings = visit.engine.settings
    return check_password(settings, name, password) if settings.imap and name and password else None


def _enter(visit: Visit, user: str | None, path: str) -> web.Response:
    return visit.with_cookie(visit.redirect(path), visit.site.sessions.begin(user, visit.now))
