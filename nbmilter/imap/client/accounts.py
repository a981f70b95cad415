"""The accounts that the settings name, and their secrets. A secret is read when needed and never kept."""

import os
import shlex
from dataclasses import dataclass
from pathlib import Path

from nbmilter.config.imap import Folders, ImapSettings, Login, Security, SingleAccount
from nbmilter.errors import NbmilterError, SettingsError
from nbmilter.system import programs
from nbmilter.text import printable
from nbmilter.users.addresses import Users

DEFAULT_USERS_COMMAND = "doveadm user '*'"
_COMMAND_SECONDS = 60.0


@dataclass(frozen=True)
class ImapServer:
    host: str
    port: int
    security: Security
    authority: str | None

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


@dataclass(frozen=True)
class Account:
    name: str  # what messages and the database call it
    owner: str
    login: str
    server: ImapServer
    folders: Folders
    credentials: Login
    master: str | None = None

    @property
    def token_command(self) -> str | None:
        return self.credentials.token_command if isinstance(self.credentials, SingleAccount) else None

    def problem(self, cause: str) -> str:
        return printable(f"IMAP account {self.name}: {cause}.")

    def secret(self) -> str:
        """Return the password or token."""
        given = self.credentials
        if self.token_command:
            place, text = "the output of token_command", _run("token_command", self.token_command).strip()
        elif given.password_file:
            path = Path(os.environ.get("CREDENTIALS_DIRECTORY", ""), given.password_file)
            place, text = str(path), _read("password_file", path)
        else:
            place, text = f"the variable {given.password_env}", os.environ.get(given.password_env or "", "")
        secret = text.strip("\r\n")
        if not secret.strip() or not secret.isprintable():
            raise SettingsError(f"{place} should hold the secret, on one line")
        return secret


def site_server(imap: ImapSettings) -> ImapServer:
    return _server(imap.host, imap.port, imap.security, imap.authority)


def _server(host: str, port: int | None, security: Security, authority: str | None) -> ImapServer:
    return ImapServer(host, port or (993 if security == "tls" else 143), security, authority)


def single_accounts(imap: ImapSettings, users: Users) -> list[Account]:
    accounts = []
    for given in imap.accounts:
        if given.host:
            name = f"{given.login} at {given.host}"
            server = _server(given.host, given.port, given.security or "tls", given.authority)
        else:
            name = given.login
            port = given.port or (None if given.security else imap.port)
            server = _server(
                imap.host, port, given.security or imap.security, given.authority or imap.authority
            )
        owner = users.name(given.user) if given.user else users.mailbox(given.login)
        accounts.append(Account(name, owner, given.login, server, given.folders or imap.folders, given))
    return accounts


def master_accounts(imap: ImapSettings, users: Users) -> list[Account]:
    """List the users anew. One who also has a single account on the same server is left to that."""
    if not imap.master:
        return []
    lines = list(imap.users)
    if imap.users_file:
        lines += _read("users_file", Path(imap.users_file)).splitlines()
    if imap.users_command or not (imap.users or imap.users_file):
        lines += _run("users_command", imap.users_command or DEFAULT_USERS_COMMAND).splitlines()
    # Only what precedes a colon is read, so that Dovecot's passwd-file can serve as the list.
    logins = (line.partition("#")[0].partition(":")[0].strip() for line in lines)
    distinct = {login.lower(): login for login in logins if login}
    for given in imap.accounts:
        if not given.host:
            distinct.pop(given.login.lower(), None)
    server = site_server(imap)
    return [
        Account(name, users.mailbox(login), login, server, imap.folders, imap, imap.master)
        for name, login in distinct.items()
    ]


def all_accounts(imap: ImapSettings, users: Users) -> tuple[list[Account], list[str]]:
    """Return the accounts that could be listed, and a line for what could not."""
    accounts = single_accounts(imap, users)
    try:
        accounts += master_accounts(imap, users)
    except NbmilterError as error:
        return accounts, [
            f"Cannot list the IMAP users: {error}. Check imap.users_command or imap.users_file."
        ]
    return accounts, [] if accounts else [
        "There is no IMAP account to learn from. Set imap.master and its users, or imap.accounts."
    ]


def _read(setting: str, path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except OSError as error:
        raise SettingsError(f"cannot read the {setting} {path}: {error.strerror}") from None
    except UnicodeError:
        raise SettingsError(f"the {setting} {path} is not UTF-8 text") from None


def _run(setting: str, command: str) -> str:
    try:
        program, *arguments = shlex.split(command)
    except ValueError:
        raise SettingsError(f"{setting} is empty or has an unclosed quote") from None
    return programs.output([program, *arguments], _COMMAND_SECONDS)
