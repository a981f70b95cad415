"""A read-only IMAP session. This is the only module that speaks IMAP, and every failure is an ImapError."""

import functools
import imaplib
import logging
import re
import socket
import ssl
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from email.utils import mktime_tz, parsedate_tz
from typing import Any

from imapclient import IMAPClient
from imapclient.exceptions import LoginError
from imapclient.imap_utf7 import decode as decode_utf7
from imapclient.response_parser import parse_response

from nbmilter.errors import SettingsError
from nbmilter.imap.client.accounts import Account, ImapServer
from nbmilter.imap.client.mailbox import (
    DOWNLOAD_BYTES,
    FolderError,
    ImapError,
    RefusedLoginError,
    ServerError,
    Stored,
)
from nbmilter.imap.folders import Listed
from nbmilter.store.sync import Position
from nbmilter.text import printable

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 30.0  # Dovecot holds a login back for up to 15 s after failed ones
# RFC 7162 4 asks for command lines under 8,192 bytes.
_UIDS_PER_COMMAND = 700
# imaplib refuses a line over 1 MB, so a search covers at most this many UIDs.
_UIDS_PER_SEARCH = 80_000
# So many unreadable messages in a row are a fault of the storage, which may pass. Each costs a login.
_MOST_UNREADABLE = 25
_STATUS_ITEMS = ("UIDVALIDITY", "UIDNEXT", "MESSAGES", "UNSEEN", "HIGHESTMODSEQ")
_UID = re.compile(rb"\bUID (\d+)", re.I)
_FLAGS = re.compile(rb"\bFLAGS \(([^)]*)\)", re.I)
_DATE = re.compile(rb'\bINTERNALDATE "([^"]*)"', re.I)


@contextmanager
def session(account: Account) -> Iterator["Connection"]:
    secret = account.secret()
    with ExitStack() as clients:

        def logged_in() -> IMAPClient:
            clients.close()
            client = clients.enter_context(connected(account.server))
            log_in(client, account.login, secret, master=account.master, token=bool(account.token_command))
            return client

        yield Connection(logged_in, account.name)


@contextmanager
def connected(server: ImapServer) -> Iterator[IMAPClient]:
    client = _connect(server)
    try:
        yield client
        with suppress(OSError, imaplib.IMAP4.error):
            client.logout()
    except (OSError, imaplib.IMAP4.abort) as error:
        raise ImapError(f"the connection to {server} was lost: {_words(error)}") from error
    except imaplib.IMAP4.error as error:
        raise ImapError(f"{server} answered: {_words(error)}") from error
    finally:
        with suppress(OSError, ValueError):
            client.shutdown()


def _connect(server: ImapServer) -> IMAPClient:
    context = None if server.security == "none" else _tls_context(server.authority)
    try:
        client = IMAPClient(
            server.host,
            server.port,
            ssl=server.security == "tls",
            ssl_context=context,
            timeout=TIMEOUT_SECONDS,
        )
        client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if server.security == "starttls":
            client.starttls(context)
    except ssl.SSLCertVerificationError as error:
        raise ServerError(
            f"the certificate of {server} is not trusted: {_words(error.verify_message)}. "
            "Set `host` to a name on it, or `authority` to the file of its issuer"
        ) from error
    except (OSError, UnicodeError, imaplib.IMAP4.error) as error:
        raise ServerError(
            f"cannot connect to {server}: {_words(error)}. Check `host`, `port` and `security`"
        ) from error
    client._imap.debug = 0  # imapclient turns on a trace of the session, secrets and mail included
    return client


@functools.cache
def _tls_context(authority: str | None) -> ssl.SSLContext:
    """Loading the system's authorities takes longer than a whole sync, so it is done once."""
    try:
        return ssl.create_default_context(cafile=authority)
    except OSError as error:
        raise SettingsError(f"cannot read certificates from {authority}: {_words(error)}") from error


def log_in(
    client: IMAPClient, login: str, secret: str, *, master: str | None = None, token: bool = False
) -> None:
    if not (login + secret).isprintable():
        raise RefusedLoginError("the login or password holds a control character")
    try:
        if token:
            client.oauth2_login(login, secret)
        elif master:
            client.plain_login(master, secret, login)
        elif client.has_capability("AUTH=PLAIN") or not (login + secret).isascii():
            client.plain_login(login, secret)
        else:
            client.login(login, secret)
    except LoginError as error:
        # imapclient calls a dropped connection a login error too.
        if isinstance(error.__context__, imaplib.IMAP4.abort):
            raise error.__context__ from None
        answer = _words(str(error).replace(secret, "..."))
        if "AUTHORIZATIONFAILED" in answer and master:
            raise ImapError(f"the server has no such user, or {master} may not open it: {answer}") from None
        if any(code in answer for code in ("[UNAVAILABLE]", "[LIMIT]", "[SERVERBUG]", "[PRIVACYREQUIRED]")):
            raise ImapError(f"the server cannot log it in: {answer}") from None
        what = "token" if token else f"password of the master login {master}" if master else "password"
        raise RefusedLoginError(f"the login failed: {answer}. Check the {what}") from None


def _words(cause: object) -> str:
    return printable(str(getattr(cause, "strerror", None) or cause))[:200].rstrip(". ")


@contextmanager
def _reading(folder: str) -> Iterator[None]:
    try:
        yield
    except imaplib.IMAP4.abort:
        raise
    except imaplib.IMAP4.error as error:
        raise FolderError(f'cannot read the folder "{printable(folder)}": {_words(error)}') from error


class Connection:
    """A `Mailbox` on a real server."""

    def __init__(self, logged_in: Callable[[], IMAPClient], name: str) -> None:
        self._logged_in = logged_in
        self._name = name
        self._client = client = logged_in()
        self._items = _STATUS_ITEMS if client.has_capability("CONDSTORE") else _STATUS_ITEMS[:-1]
        self._statuses: dict[str, dict[bytes, Any]] = {}
        self._open = ""
        self._selected: dict[bytes, Any] = {}

    def folders(self) -> list[Listed]:
        prefixes: dict[str, bool] = {}  # with whether the namespace is the user's own
        if self._client.has_capability("NAMESPACE"):
            own, others, public = self._client.namespace()
            prefixes = {prefix: False for prefix, _ in (*(others or ()), *(public or ()))}
            prefixes |= {prefix: True for prefix, _ in own or ()}
        listed = [
            Listed(name, (delimiter or b"").decode(), _lower_case(attributes))
            for attributes, delimiter, name in self._list()
        ]
        return [folder for folder in listed if _is_own(folder, prefixes)]

    def _list(self) -> Any:
        if not self._client.has_capability("LIST-STATUS"):
            return self._client.list_folders()
        # RFC 5819 gives every folder's status in the same answer. imapclient has no call for it.
        imap = self._client._imap
        wanted = "SPECIAL-USE " if self._client.has_capability("SPECIAL-USE") else ""
        kind, _ = imap.xatom("LIST", '""', '"*"', f"RETURN ({wanted}STATUS ({' '.join(self._items)}))")
        lines, statuses = imap.untagged_responses.pop("LIST", []), imap.untagged_responses.pop("STATUS", [])
        if kind != "OK":
            return self._client.list_folders()
        parsed: Any = parse_response([line for line in statuses if line])
        for name, items in zip(parsed[::2], parsed[1::2], strict=False):
            name = str(name) if isinstance(name, int) else decode_utf7(name)
            self._statuses[name] = dict(zip(items[::2], items[1::2], strict=False))
        return self._client._proc_folder_list(lines)

    def positions(self, folders: Sequence[str]) -> dict[str, Position]:
        """A folder that gives no status is left out, unless none gives one."""
        positions = {}
        for folder in folders:
            with suppress(FolderError), _reading(folder):
                status = self._statuses.get(folder) or self._client.folder_status(folder, self._items)
                positions[folder] = Position(*(status.get(item.encode(), 0) for item in _STATUS_ITEMS))
        if folders and not positions:
            raise ImapError(
                "the login may read no folder. If Dovecot has the ACL plugin, run `nbmilter init` again"
            )
        return positions

    def open(self, folder: str, validity: int) -> None:
        if folder == self._open:
            return
        self._open = ""
        with _reading(folder):
            self._selected = self._client.select_folder(folder, readonly=True)
        if self._selected.get(b"UIDVALIDITY") != validity:
            raise FolderError(f'the folder "{printable(folder)}" was rebuilt while it was read')
        self._open = folder

    def uids(self, first: int, changed_since: int = 0) -> list[int]:
        changed = ["MODSEQ", changed_since + 1] if changed_since else []
        large = self._selected.get(b"EXISTS", 0) > _UIDS_PER_SEARCH
        starts = range(first, self._selected.get(b"UIDNEXT", 0) if large else 0, _UIDS_PER_SEARCH) or [first]
        found = []
        with _reading(self._open):
            for start in starts:
                last = "*" if start == starts[-1] else start + _UIDS_PER_SEARCH - 1
                found += self._client.search(["UID", f"{start}:{last}", "UNDELETED", *changed])
        # "n:*" includes the last message even when its UID is below n.
        return sorted({uid for uid in found if uid >= first})

    def fetch(self, uids: Sequence[int], *, content: bool, most: int = DOWNLOAD_BYTES) -> list[Stored]:
        items = f"(FLAGS INTERNALDATE BODY.PEEK[]<0.{most}>)" if content else "(FLAGS INTERNALDATE)"
        stored: list[Stored] = []
        for start in range(0, len(uids), _UIDS_PER_COMMAND):
            asked = uids[start : start + _UIDS_PER_COMMAND]
            try:
                found = self._fetch(asked, items)
            except (imaplib.IMAP4.abort, FolderError) as error:
                if not content or _is_lost_connection(error):
                    raise
                found = self._fetch_singly(asked, items)
            stored += [found[uid] for uid in asked if uid in found and (found[uid].raw or not content)]
        return stored

    def _fetch(self, uids: Sequence[int], items: str) -> dict[int, Stored]:
        # imapclient's own parser would take a third of a first sync's time.
        with _reading(self._open):
            kind, answer = self._client._imap.uid("FETCH", ",".join(map(str, uids)), items)
            if kind != "OK":
                raise imaplib.IMAP4.error(answer[-1])
        return {each.uid: each for each in _fetched(answer)}

    def _fetch_singly(self, uids: Sequence[int], items: str) -> dict[int, Stored]:
        """Pass over what the server cannot read. Dovecot hangs up at such a message, and others say NO."""
        found: dict[int, Stored] = {}
        failures = 0
        self._log_in_again()
        for uid in uids:
            try:
                found |= self._fetch([uid], items)
                failures = 0
            except (imaplib.IMAP4.abort, FolderError) as error:
                if _is_lost_connection(error):
                    raise
                folder = printable(self._open)
                if (failures := failures + 1) == _MOST_UNREADABLE:
                    self._log_in_again()
                    raise FolderError(f'cannot read the messages in "{folder}": {_words(error)}') from error
                log.warning(
                    'IMAP account %s: UID %d in "%s" cannot be read.', printable(self._name), uid, folder
                )
                self._log_in_again()
        return found

    def _log_in_again(self) -> None:
        folder, self._open = self._open, ""
        self._client = self._logged_in()
        self.open(folder, self._selected[b"UIDVALIDITY"])


def _is_lost_connection(error: Exception) -> bool:
    """Whether it was the network or a shutdown, which says nothing of the message."""
    return isinstance(error, imaplib.IMAP4.abort) and bool(re.search("socket error|shut", str(error), re.I))


def _is_own(folder: Listed, prefixes: dict[str, bool]) -> bool:
    """The longest prefix decides. Cyrus keeps shared folders under the empty one (RFC 2342 5)."""
    within = [prefix for prefix in prefixes if (folder.name + folder.delimiter).startswith(prefix)]
    return folder.name.upper() == "INBOX" or not within or prefixes[max(within, key=len)]


def _fetched(answer: Sequence[Any]) -> Iterator[Stored]:
    """imaplib gives a line for each message, or a (start of line, content) pair and then the line's rest."""
    pieces = iter(answer)
    for piece in pieces:
        line, raw = (piece[0] + next(pieces), piece[1]) if isinstance(piece, tuple) else (piece or b"", b"")
        uid, flags, date = _UID.search(_FLAGS.sub(b"", line)), _FLAGS.search(line), _DATE.search(line)
        if uid and flags and date:  # without a date it is news of someone else's change
            parsed = parsedate_tz(date[1].decode("latin-1"))
            received = mktime_tz(parsed) if parsed else time.time()
            yield Stored(int(uid[1]), _lower_case(flags[1].split()), received, raw)


def _lower_case(atoms: Sequence[object]) -> frozenset[str]:
    return frozenset(atom.decode("latin-1").lower() for atom in atoms if isinstance(atom, bytes))
