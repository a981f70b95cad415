"""How this machine's Postfix is set up, as `postconf` tells it. Nothing here changes it."""

import re
import shlex
import socket
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from nbmilter.config.mta import Address, Listener
from nbmilter.errors import NbmilterError
from nbmilter.system import programs

# Milters, by their sockets' usual names, and the ports of their own samples and of common guides.
VERIFIER = re.compile(r"dkim|dmarc|openarc|:(?:889[1-4]|12301|12345|54321)\b")
_DOMAIN_LISTS = ("mydestination", "virtual_mailbox_domains", "virtual_alias_domains", "relay_domains")
_SECONDS = 30.0
_STOCK_SERVICES = {"smtp/inet": "smtp inet n - y - - smtpd"}
_ITEM = re.compile(r"(?:\{[^{}]*\}|[^\s,{])+")
_SUBMISSION = re.compile(r"(?:.*:)?(?:submissions?|smtps|465|587)/inet")


def items(value: str) -> list[str]:
    """Split one of Postfix's lists. Braces keep an item together."""
    return _ITEM.findall(value)


def names(value: str, address: Address) -> bool:
    """Whether a parameter's value names the address."""
    if address.path:  # inside Postfix's chroot the folders differ
        return address.path.rpartition("/")[2] in value
    return bool(re.search(rf":{address.port}\b", value))


@dataclass(frozen=True)
class PostfixLines:
    """Changes to main.cf by parameter, and to master.cf by "name/type". None takes the line out."""

    main: dict[str, str | None] = field(default_factory=dict)
    master: dict[str, str | None] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.main or self.master)

    @property
    def commands(self) -> str:
        """The shell's lines that make these changes."""
        master = (
            ("-MX", key) if entry is None else ("-M", f"{key}={entry}") for key, entry in self.master.items()
        )
        main = (
            ("-X", name) if value is None else ("-e", f"{name} = {value}")
            for name, value in self.main.items()
        )
        return "\n".join(shlex.join(("postconf", *words)) for words in (*master, *main))

    def differing_from(self, postfix: "PostfixConfig") -> "PostfixLines":
        return PostfixLines(
            {name: value for name, value in self.main.items() if value != postfix.written.get(name)},
            {key: entry for key, entry in self.master.items() if entry != postfix.services.get(key)},
        )

    def as_in(self, postfix: "PostfixConfig") -> "PostfixLines":
        """The changes that give these lines the values that they have there."""
        return PostfixLines(
            {name: postfix.written.get(name) for name in self.main},
            {key: postfix.services.get(key) for key in self.master},
        )


@dataclass(frozen=True)
class PostfixConfig:
    """The defaults describe a machine without Postfix, for which lines are written as for a stock one."""

    found: bool = False
    values: dict[str, str] = field(default_factory=dict)  # every parameter, with $names expanded
    written: dict[str, str] = field(default_factory=dict)  # those in main.cf, as they stand there
    services: dict[str, str] = field(default_factory=_STOCK_SERVICES.copy)  # master.cf, by "name/type"

    @classmethod
    def survey(cls) -> Self:
        if not programs.find("postconf"):
            return cls()
        entries = (" ".join(line.split()) for line in _postconf("-M"))
        services = {"/".join(entry.split()[:2]): entry for entry in entries}
        return cls(True, _parameters("-x"), _parameters("-n"), services)

    def changed(self, lines: PostfixLines) -> "PostfixConfig":
        """How it would be set up with those changes."""
        if not (lines and self.found):
            return self
        defaults = _parameters("-d")
        values = {
            name: defaults.get(name, "") if value is None else value for name, value in lines.main.items()
        }
        overrides = [word for name, value in values.items() for word in ("-o", f"{name}={value}")]
        written = {name: value for name, value in (self.written | lines.main).items() if value is not None}
        services = {key: entry for key, entry in (self.services | lines.master).items() if entry is not None}
        return PostfixConfig(True, _parameters("-x", *overrides), written, services)

    def __getitem__(self, name: str) -> str:
        return self.values.get(name, "")

    def _running(self, *commands: str) -> list[str]:
        return [
            key
            for key, entry in self.services.items()
            if entry.split()[7] in commands and not _SUBMISSION.fullmatch(key)
        ]

    @property
    def entrances(self) -> list[str]:
        """The services that listen for other mail servers. master.cf may have one for each address."""
        listening = [key for key in self._running("smtpd", "postscreen") if key.endswith("/inet")]
        standard = [key for key in listening if re.fullmatch(r"(?:.*:)?(?:smtp|25)/inet", key)]
        public = [key for key in standard if ":" not in key or not _address_of(key).is_local]
        return public or standard or listening[:1] or ["smtp/inet"]

    @property
    def public_addresses(self) -> list[Address]:
        """Where the `entrances` listen."""
        found = []
        for address in map(_address_of, self.entrances):
            found += (
                [address] if address.host else [Address(host, address.port) for host in self._interfaces()]
            )
        return list(dict.fromkeys(found))

    def _interfaces(self) -> list[str]:
        protocols, ipv6 = self["inet_protocols"], Path("/proc/net/if_inet6")
        has_ipv6 = protocols != "ipv4" and ipv6.exists() and bool(ipv6.read_text())
        meanings = {"all": ["0.0.0.0", "::"], "loopback-only": ["127.0.0.1", "::1"]}
        hosts: list[str] = []
        for name in items(self["inet_interfaces"]) or ["all"]:
            hosts += meanings.get(name) or [
                str(found[4][0]) for found in socket.getaddrinfo(name.strip("[]"), 0, type=socket.SOCK_STREAM)
            ]
        return [host for host in hosts if (has_ipv6 if ":" in host else protocols != "ipv6")]

    @property
    def entrance_address(self) -> Address:
        """Where this machine reaches an entrance: on loopback if it can."""
        reachable = [address.from_this_machine for address in self.public_addresses]
        return min(reachable, key=lambda address: (not address.is_local, ":" in address.host))

    @property
    def receivers(self) -> list[str]:
        """The smtpd services that take their mail: the entrances themselves, or the one behind postscreen."""
        screens = self._running("postscreen")
        return list(dict.fromkeys("smtpd/pass" if key in screens else key for key in self.entrances))

    @property
    def own_domains(self) -> list[str]:
        """The domains that it receives for, or none if a table of them cannot be listed."""
        found: list[str] = []
        for item in (item for name in _DOMAIN_LISTS for item in items(self[name])):
            if item.startswith("/"):
                keys: Iterable[str] | None = items(re.sub(r"#.*", "", Path(item).read_text(errors="replace")))
            else:
                keys = self.entries(item) if ":" in item else [item]
            if keys is None:
                return []
            found += [key.rpartition("@")[2].lstrip(".").lower() for key in keys if "." in key or key == item]
        return list(dict.fromkeys(found))

    @staticmethod
    def entries(table: str) -> dict[str, str] | None:
        """All that is in a table, or None for one that cannot be listed, such as SQL or patterns."""
        with suppress(NbmilterError):
            return _postmap("-s", table.removeprefix("proxy:"))
        return None

    @staticmethod
    def look_up(table: str, keys: Iterable[str]) -> dict[str, str]:
        return _postmap("-q", "-", table.removeprefix("proxy:"), given="".join(f"{key}\n" for key in keys))

    def parameter_leading_to(self, listener: Listener) -> str | None:
        leading = (
            name for name in listener.traits.handed_by if names(self.in_force(name), listener.endpoint)
        )
        return next(leading, None)

    def options(self, service: str) -> dict[str, str]:
        """The service's `-o name=value` overrides."""
        found = re.findall(
            r"-o\s*(?:\{\s*(\w+)\s*=\s*(.*?)\s*\}(?=\s+-|$)|(\w+)=(\S*))", self.services.get(service, "")
        )
        return {braced or name: braced_value or value for braced, braced_value, name, value in found}

    def in_force(self, name: str) -> str:
        """A parameter's value for mail from other servers."""
        value = self.options(self.receivers[0]).get(name, f"${name}")
        return re.sub(r"\$\{?(\w+)\}?", lambda match: self[match[1]], value)


def _address_of(service: str) -> Address:
    """The host is empty for a service that listens on all of `inet_interfaces`."""
    name = re.sub(r"\bsmtp$", "25", service.removesuffix("/inet"))
    return Address.parse(name) if ":" in name else Address("", int(name))


def _postmap(*arguments: str, given: str = "") -> dict[str, str]:
    lines = programs.output(("postmap", *arguments), _SECONDS, given=given, quiet_status=1).splitlines()
    return {key: value for key, _, value in (line.partition("\t") for line in lines)}


def _postconf(*options: str) -> list[str]:
    return programs.output(("postconf", *options), _SECONDS).splitlines()


def _parameters(*options: str) -> dict[str, str]:
    pairs = (line.partition("=") for line in _postconf(*options))
    return {name.strip(): value.strip() for name, _, value in pairs}
