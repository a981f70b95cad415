"""Logins made only to see whether they work."""

from nbmilter.config import Settings
from nbmilter.errors import NbmilterError
from nbmilter.imap.client.accounts import all_accounts, site_server
from nbmilter.imap.client.connection import connected, log_in, session
from nbmilter.imap.client.mailbox import ImapError, Mailbox, RefusedLoginError
from nbmilter.imap.folders import roles
from nbmilter.users.addresses import Users

_TRIED_MESSAGES = 3
_LONGEST_LOGIN = 320
_LONGEST_PASSWORD = 1024


def check_logins(settings: Settings) -> list[str]:
    """Read in every single account, and in one through the master login. Return a line for each problem."""
    if not settings.imap:
        return []
    accounts, problems = all_accounts(settings.imap, Users(settings))
    sample = [account for account in accounts if account.master][:1]
    for account in sample + [account for account in accounts if not account.master]:
        try:
            with session(account) as mailbox:
                teaching, problem = roles(mailbox.folders(), account.folders)
                _read_a_message(mailbox, list(teaching))
        except NbmilterError as error:
            problem = str(error)
        if problem:
            problems.append(account.problem(problem))
    return problems


def _read_a_message(mailbox: Mailbox, folders: list[str]) -> None:
    positions = mailbox.positions(folders)
    if not positions:
        raise ImapError("the login sees no folder to learn from")
    folder = max(positions, key=lambda name: positions[name].messages)
    mailbox.open(folder, positions[folder].validity)
    newest = mailbox.uids(1)[-_TRIED_MESSAGES:]
    if newest and not mailbox.fetch(newest, content=True):
        raise ImapError(f'the newest messages in "{folder}" cannot be read. The IMAP server\'s log says why')


def check_password(settings: Settings, login: str, password: str) -> str | None:
    """Return the user if the site's IMAP server takes their password, and None if it does not.

    Raises NbmilterError when the server cannot say.
    """
    # With "*" a master login could be spelt; quotes and brackets would name someone else's mailbox.
    plain = login.isprintable() and not set(login) & set('* "<>') and not login.endswith(".")
    if not (
        settings.imap
        and plain
        and 0 < len(login) <= _LONGEST_LOGIN
        and 0 < len(password) <= _LONGEST_PASSWORD
    ):
        return None
    try:
        with connected(site_server(settings.imap)) as client:
            log_in(client, login, password)
    except RefusedLoginError:
        return None
    users = Users(settings)
    for account in settings.imap.accounts:
        if account.user and not account.host and account.login.lower() == login.lower():
            return users.name(account.user)
    user, bare = users.mailbox(login), login.lower().rpartition("@")[0]
    # A server whose logins have no domain may take any, and ann would pass for ann@ another site.
    if bare and settings.local_domains and user != users.mailbox(bare):
        logins = {account.login.lower() for account in all_accounts(settings.imap, users)[0]}
        if bare in logins and login.lower() not in logins:
            return None
    return user
