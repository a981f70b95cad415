"""Who is logged in, and the token that ties a form to their browser.

One cookie does both. Before a login it is a random value, so that the login form is protected too.
"""

import secrets
from dataclasses import dataclass

from nbmilter.store.logouts import Logouts
from nbmilter.users.tokens import Signer

SESSION_SECONDS = 12 * 3600


@dataclass(frozen=True, slots=True)
class LoginSession:
    id: str
    user: str | None  # None is the admin, who sees everyone's mail

    @property
    def is_admin(self) -> bool:
        return self.user is None


class Sessions:
    def __init__(self, secret: bytes, admin_password: str, logouts: Logouts) -> None:
        self._users = Signer(secret, "user")
        self._admin = Signer(secret, f"admin {admin_password}")  # a new password ends the old sessions
        self._forms = Signer(secret, "form")
        self._logouts = logouts

    def begin(self, user: str | None, now: float) -> str:
        """Return the cookie of a new session."""
        signer = self._admin if user is None else self._users
        return signer.sign(f"{new_cookie()} {user or ''}", now + SESSION_SECONDS)

    def find(self, cookie: str, now: float) -> LoginSession | None:
        admin = self._admin.verify(cookie, now)
        text = admin or self._users.verify(cookie, now)
        if not text:
            return None
        session_id, _, user = text.partition(" ")
        return None if session_id in self._logouts else LoginSession(session_id, None if admin else user)

    def end(self, session: LoginSession, now: float) -> None:
        self._logouts.add(session.id, now, now + SESSION_SECONDS)

    def form_token(self, cookie: str) -> str:
        return self._forms.signature(cookie)


def new_cookie() -> str:
    return secrets.token_urlsafe(16)
