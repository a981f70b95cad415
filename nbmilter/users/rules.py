"""The rules in force for a user: their own over their domain's, and those over the site's."""

from collections.abc import Callable

import msgspec

from nbmilter.config import Settings
from nbmilter.config.filtering import Override, Rules


def is_listed(address: str, entries: tuple[str, ...]) -> bool:
    """Say whether the address, its domain or a parent domain is among the lower-case entries."""
    domain = "." + address.rpartition("@")[2]
    return any(address == entry or domain.endswith("." + entry.removeprefix("@")) for entry in entries)


class Policy:
    def __init__(self, settings: Settings, mailbox: Callable[[str], str]) -> None:
        """`mailbox` gives the one name of a user whom the settings may spell in several ways."""
        site = Rules(**{name: getattr(settings, name) for name in Rules.__struct_fields__})
        self._site = _overridden(site, Override())
        self._rules = {
            "@" + domain.lower().removeprefix("@"): _overridden(self._site, override)
            for domain, override in settings.domains.items()
        }
        self._overrides = {mailbox(name): override for name, override in settings.users.items()}
        for name, override in settings.users.items():
            user = mailbox(name)
            self._rules[user] = _overridden(self.rules(user), override)

    def rules(self, user: str, alias: str = "") -> Rules:
        """Return the rules for a lower-case address: the user's, else the domain's, else the site's.

        If the mail came by an alias that has rules, those go over the user's.
        """
        user = user or alias
        rules = self._rules.get(user) or self._rules.get("@" + user.rpartition("@")[2], self._site)
        if alias != user and alias in self._overrides:
            return _overridden(rules, self._overrides[alias])
        return rules


def _overridden(rules: Rules, override: Override) -> Rules:
    changes = {name: value for name, value in msgspec.structs.asdict(override).items() if value is not None}
    for name in ("allow", "block"):
        changes[name] = tuple(entry.lower() for entry in getattr(rules, name) + changes[name])
    return msgspec.structs.replace(rules, **changes)
