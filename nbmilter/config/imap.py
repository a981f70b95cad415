"""Which mailboxes to learn from, and how to log in to them."""

from typing import Annotated, Literal

from nbmilter.config.mta import Address
from nbmilter.config.section import Section, about

Security = Literal["tls", "starttls", "none"]
Names = str | tuple[str, ...]


def names(value: Names) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else value


class Folders(Section, frozen=True, kw_only=True):
    """Each takes a name or a list, with `/` between levels. A name covers the folders inside it."""

    junk: Annotated[Names, about("Folders where spam is filed, by Sieve or by the user.")] = ()
    archive: Annotated[Names, about("Folders where good mail is kept.")] = ()
    spam: Annotated[Names, about("Folders that people fill only to teach spam.")] = ()
    ham: Annotated[Names, about("Folders that people fill only to teach good mail.")] = ()
    ignore: Annotated[Names, about("Folders that teach nothing, as Trash and Sent do.")] = ()


class Login(Section, frozen=True, kw_only=True):
    """What the master login and a single account have in common."""

    port: Annotated[
        Annotated[int, about("A TCP port.", least=1, most=65535)] | None,
        about("The IMAP port: 993 for `tls`, otherwise 143."),
    ] = None
    authority: Annotated[
        str | None, about("A PEM file of certificates to trust instead of the system's authorities.")
    ] = None
    password_file: Annotated[
        str | None, about("A file that holds the password. A bare name is a systemd credential.")
    ] = None
    password_env: Annotated[str | None, about("An environment variable that holds the password.")] = None


class SingleAccount(Login, frozen=True, kw_only=True):
    login: Annotated[str, about("The name to log in with.")]
    user: Annotated[str | None, about("The address whose lessons these are, if it is not the login.")] = None
    host: Annotated[str | None, about("The account's server, if it is not `imap.host`.")] = None
    security: Annotated[
        Security | None, about("As `imap.security`. With a `host` of its own the default is `tls`.")
    ] = None
    token_command: Annotated[
        str | None, about("A command that prints an OAuth2 access token, in place of a password.")
    ] = None
    folders: Annotated[Folders | None, about("This account's folders, in place of `imap.folders`.")] = None

    def __post_init__(self) -> None:
        if sum(map(bool, (self.password_file, self.password_env, self.token_command))) != 1:
            raise ValueError(f"{self.login} needs one of password_file, password_env and token_command")


class ImapSettings(Login, frozen=True, kw_only=True):
    host: Annotated[str, about("The IMAP server, by a name that is on its certificate.")] = "localhost"
    security: Annotated[
        Security, about("`tls`, `starttls`, or `none`, which is allowed only on loopback.")
    ] = "tls"
    master: Annotated[str | None, about("A Dovecot master login, which opens every user's mailbox.")] = None
    users: Annotated[tuple[str, ...], about("The logins that the master opens.")] = ()
    users_file: Annotated[str | None, about("A file of more logins, one on each line.")] = None
    users_command: Annotated[
        str | None, about("A command that prints more logins. With no users given: `doveadm user '*'`.")
    ] = None
    accounts: Annotated[tuple[SingleAccount, ...], about("Accounts with a password of their own.")] = ()
    folders: Annotated[Folders, about("Folders that are not found by attribute or by name.")] = Folders()
    interval: Annotated[float, about("Seconds between two looks at each mailbox.", least=0.1)] = 60
    read_days: Annotated[
        float, about("Days that a read message must be left in place to be a weak lesson.", least=0, most=20)
    ] = 3
    first_sync: Annotated[
        int, about("The most messages that a user's first sync learns.", least=2, most=100_000)
    ] = 2000

    def __post_init__(self) -> None:
        if self.master and bool(self.password_file) == bool(self.password_env):
            raise ValueError("the master login needs one of password_file and password_env")
        for name in ("users", "users_file", "users_command", "password_file", "password_env"):
            if getattr(self, name) and not self.master:
                raise ValueError(f"{name} belongs to a master login: set master, or use accounts")
        servers = [(self.host, self.security), *((a.host or self.host, a.security) for a in self.accounts)]
        for host, security in servers:
            if host.count(":") == 1:
                raise ValueError(f'"{host}" is not a host name: give the port as `port`')
            if security == "none" and not Address(host).is_local:
                raise ValueError(f"security: none would send passwords to {host} in the clear: use tls")
