"""From an address to the user whose mailbox it leads to, by the rules that Postfix delivers by.

A look-up never fails: when a table cannot answer, the address stands for itself.
"""

import threading
import time
from contextlib import suppress

from nbmilter.config import Settings
from nbmilter.errors import NbmilterError
from nbmilter.text import printable
from nbmilter.users import aliases

_LOOKUP_SECONDS = 3.0  # for one address, chains and all
_MOST_EXPANSIONS = 100
_CACHE_SECONDS = 300.0
_MOST_CACHED = 20_000
_LONGEST_ADDRESS = 320


class Users:
    """Any thread may call."""

    def __init__(self, settings: Settings) -> None:
        self._delimiters = settings.recipient_delimiter
        self._local_domains = [domain.lower() for domain in settings.local_domains]
        self._tables = [aliases.table(name) for name in settings.aliases]
        self._files = [table for table in self._tables if isinstance(table, aliases.AliasFile)]
        self._cache: dict[str, tuple[str, float]] = {}
        self._lock = threading.Lock()

    def mailbox(self, login: str) -> str:
        """Return the user who has this IMAP login. A login is a mailbox, so no alias or tag applies."""
        local, domain = _split(login)
        if local and self._local_domains and (not domain or domain in self._local_domains):
            domain = self._local_domains[0]
        return _joined(local, domain)

    def itself(self, address: str) -> str:
        """Return the user that an address would name if there were no aliases."""
        local, domain = _split(address)
        return self.mailbox(_joined(self._untagged(local), domain))

    def known(self, address: str) -> str | None:
        """Return `owner(address)` if that takes no slow look-up, or else None."""
        if any(file.stale() for file in self._files):
            return None
        if len(self._files) == len(self._tables):
            return self._resolve(address)
        owner, until = self._cache.get(address.lower(), ("", float("-inf")))
        return owner if time.monotonic() < until else None

    def owner(self, address: str) -> str:
        """Return the one user behind an address, or "" if it stands for several mailboxes. May block."""
        if (owner := self.known(address)) is not None:
            return owner
        self._read_changed_files()
        try:
            owner = self._resolve(address)
        except NbmilterError:
            return self._cache.get(address.lower(), (self.itself(address),))[0]
        with self._lock:
            self._cache[address.lower()[: _LONGEST_ADDRESS + 1]] = owner, time.monotonic() + _CACHE_SECONDS
            if len(self._cache) > _MOST_CACHED:
                del self._cache[next(iter(self._cache))]
        return owner

    def name(self, address: str) -> str:
        """Return the name that an address's mail and lessons are kept under. May block.

        That is its owner, or the address itself if it stands for several mailboxes. It keeps its tag only
        where the tag leads to other people, or each tag that a sender makes up would be a user.
        """
        if owner := self.owner(address):
            return owner
        tagged, plain = _joined(*_split(address)), self.itself(address)
        deadline = time.monotonic() + _LOOKUP_SECONDS
        with suppress(NbmilterError):
            if self._expand(tagged, deadline) == self._expand(plain, deadline):
                return plain
        return self.mailbox(address)

    def problems(self) -> list[str]:
        """Try every table, and return a line for each that cannot be used."""
        self._read_changed_files()
        for table in self._tables:
            with suppress(NbmilterError):
                table.look_up(["postmaster"], time.monotonic() + _LOOKUP_SECONDS)
        return [table.problem for table in self._tables if table.problem]

    def _read_changed_files(self) -> None:
        with self._lock:
            for file in self._files:
                if file.stale():
                    file.read()
                    self._cache.clear()

    def _resolve(self, address: str) -> str:
        if not (self._tables and 0 < len(address) <= _LONGEST_ADDRESS):
            return self.itself(address)
        deadline = time.monotonic() + _LOOKUP_SECONDS
        waiting = [_joined(*_split(address))]
        expanded: set[str] = set()
        mailboxes: set[str] = set()
        while waiting:
            if len(mailboxes) > 1 or len(expanded) > _MOST_EXPANSIONS or aliases.SEVERAL in waiting:
                return ""
            name = waiting.pop()
            if name in expanded:
                continue
            expanded.add(name)
            onward = self._expand(name, deadline)
            if onward is None:
                mailboxes.add(self.itself(name))
            for target in onward or ():
                # An alias that names itself, or a name after a backslash, is delivered there.
                if target == name or target.startswith("\\"):
                    mailboxes.add(self.mailbox(target.lstrip("\\")))
                else:
                    waiting.append(target)
        if not mailboxes:  # a loop, or only commands and files
            return self.itself(address)
        return mailboxes.pop() if len(mailboxes) == 1 else ""

    def _expand(self, address: str, deadline: float) -> list[str] | None:
        """Return where an alias leads, or None for an address that is no alias."""
        local, domain = _split(address)
        plain = self._untagged(local)
        # The order of virtual(5). Names without a domain belong to the local domains.
        keys = [address, _joined(plain, domain)]
        if not self._local_domains or not domain or domain in self._local_domains:
            keys += [local, plain]
        if domain:
            keys.append(f"@{domain}")
        keys = list(dict.fromkeys(keys))
        found = [table.look_up(keys, deadline) for table in self._tables]
        value = next((entries[key] for key in keys for entries in found if key in entries), None)
        if value is None:
            return None
        home = self._local_domains[0] if self._local_domains else domain
        return [_completed(target, plain, home) for target in aliases.targets(value)]

    def _untagged(self, local: str) -> str:
        for delimiter in self._delimiters:
            local = local.partition(delimiter)[0] or local
        return local


def _split(address: str) -> tuple[str, str]:
    address = printable(address)  # no database takes a NUL or bytes that are not UTF-8
    local, at, domain = address.strip(" <>").lower().replace('"', "").rpartition("@")
    return (local, domain.rstrip(".")) if at else (domain, "")


def _joined(local: str, domain: str) -> str:
    return f"{local}@{domain}" if domain else local


def _completed(target: str, local: str, domain: str) -> str:
    """Fill in the half that `@domain` or a bare name leaves out."""
    if target.startswith("@"):
        return local + target
    return target if "@" in target or target == aliases.SEVERAL else _joined(target, domain)
