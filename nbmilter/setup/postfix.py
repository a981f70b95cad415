"""How this machine's Postfix is set up, as `postconf` tells it. Nothing here changes it."""

import re
from dataclasses import dataclass, field
from typing import Self

from nbmilter.config.mta import Address
from nbmilter.placements import LOCAL_POSTFIX
from nbmilter.system import programs

_SECONDS = 30.0
_STOCK_SERVICES = {"smtp/inet": "smtp inet n - y - - smtpd"}
_ITEM = re.compile(r"(?:\{[^{}]*\}|[^\s,{])+")
_SUBMISSION = re.compile(r"(?:.*:)?(?:submissions?|smtps|465|587)/inet")


def items(value: str) -> list[str]:
    """Split one of Postfix's lists. Braces keep an item together."""
    return _ITEM.findall(value)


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

    def __getitem__(self, name: str) -> str:
        return self.values.get(name, "")

    def _running(self, *commands: str) -> list[str]:
        return [
            key
            for key, entry in self.services.items()
            if entry.split()[7] in commands and not _SUBMISSION.fullmatch(key)
        ]

    @property
    def entrance(self) -> str:
        """The service that listens for other mail servers."""
        listening = [key for key in self._running("smtpd", "postscreen") if key.endswith("/inet")]
        standard = [key for key in listening if re.fullmatch(r"(?:.*:)?(?:smtp|25)/inet", key)]
        return next(iter(standard + listening), "smtp/inet")

    @property
    def entrance_address(self) -> Address:
        """Where this machine reaches `entrance`."""
        name = re.sub(r"\bsmtp$", "25", self.entrance.removesuffix("/inet"))
        if ":" in name:
            return Address.parse(name)
        interfaces = items(self["inet_interfaces"])
        host = Address.parse(LOCAL_POSTFIX).host
        if interfaces and not {"all", "loopback-only", "localhost", host} & set(interfaces):
            host = interfaces[0].strip("[]")
        return Address(host, int(name))

    @property
    def receiver(self) -> str:
        """The smtpd that takes their mail: `entrance` itself, or the one behind postscreen."""
        return "smtpd/pass" if self.entrance in self._running("postscreen") else self.entrance

    def options(self, service: str) -> dict[str, str]:
        """The service's `-o name=value` overrides."""
        found = re.findall(
            r"-o\s*(?:\{\s*(\w+)\s*=\s*(.*?)\s*\}(?=\s+-|$)|(\w+)=(\S*))", self.services.get(service, "")
        )
        return {braced or name: braced_value or value for braced, braced_value, name, value in found}

    def in_force(self, name: str) -> str:
        """A parameter's value for mail from other servers."""
        value = self.options(self.receiver).get(name, f"${name}")
        return re.sub(r"\$\{?(\w+)\}?", lambda match: self[match[1]], value)


def _postconf(option: str) -> list[str]:
    return programs.output(("postconf", option), _SECONDS).splitlines()


def _parameters(option: str) -> dict[str, str]:
    pairs = (line.partition("=") for line in _postconf(option))
    return {name.strip(): value.strip() for name, _, value in pairs}
