"""What an earlier `init` left in the folder, and how Postfix would be set up without it.

Its scripts are the record, in every version: connect.sh has the values that it set, and disconnect.sh those
that it found. Whatever else differs now is the admin's, and stays.
"""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from nbmilter.config import Settings, load
from nbmilter.config.mta import Listener
from nbmilter.setup.postfix import PostfixConfig, PostfixLines, items, names

STAGED, SAVED = "next", "previous"  # folders for the files that connect.sh will put in force, and the old
_LISTS = ("smtpd_milters", "master_service_disable", "header_checks", "mailbox_transport_maps")
_OPTION = re.compile(r" -o (?:\{[^{}]*\}|\S+)")
_FIXED_COLUMNS = 8  # of an entry in master.cf; the last is its command


@dataclass(frozen=True)
class PreviousInstall:
    settings: Settings
    account: str
    has_dovecot: bool
    live: PostfixConfig
    before: PostfixLines
    after: PostfixLines

    @classmethod
    def find(cls, config: Path, live: PostfixConfig) -> Self | None:
        folder = config.parent
        unit, disconnect = folder / "nbmilter.service", folder / "disconnect.sh"
        # While files are staged, the connect.sh beside the settings is a new one that has not run yet.
        connect = folder / (SAVED if (folder / STAGED).exists() else "") / "connect.sh"
        if not all(path.exists() for path in (config, unit, connect, disconnect)):
            return None
        account = re.search(r"(?m)^User=(\S+)", unit.read_text())
        has_dovecot = (folder / "dovecot.conf").exists()
        before, after = _lines_of(disconnect), _lines_of(connect)
        return cls(load(config), account[1] if account else "root", has_dovecot, live, before, after)

    @property
    def listener(self) -> Listener | None:
        """The one that `init` wrote. Further ones of other placements are the admin's."""
        return next(iter(self.settings.listen), None)

    @property
    def without_us(self) -> PostfixLines:
        """The lines that take us out of Postfix as it is now."""
        main = {name: self._parameter(name) for name in self.before.main}
        master = {key: self._service(key) for key in self.before.master}
        return PostfixLines(main, master).differing_from(self.live)

    @property
    def connected(self) -> bool:
        """Exim's lines are added by hand, so there it is assumed."""
        return bool(self.without_us) or not (self.before and self.live.found)

    def milter_item(self) -> str | None:
        """Our entry in Postfix's list of milters, with any options that the admin gave it."""
        listed = items(self.live.in_force("smtpd_milters"))
        return next((item for item in listed if self._names_us(item)), None)

    def with_admins_edits(self, key: str, entry: str) -> str:
        """A new entry for a service of our own, with the limits and options that the admin gave the old."""
        now, ours = self.live.services.get(key), self.after.master.get(key)
        if not (now and ours) or self.before.master.get(key):
            return entry
        columns = now.split()[:_FIXED_COLUMNS]
        if columns[-1] != entry.split()[_FIXED_COLUMNS - 1]:
            return entry
        theirs = [option for option in _OPTION.findall(now) if option not in _OPTION.findall(ours)]
        named = {option.partition("=")[0] for option in theirs}
        new = [option for option in _OPTION.findall(entry) if option.partition("=")[0] not in named]
        return " ".join(columns) + "".join(new + theirs)

    def _names_us(self, item: str) -> bool:
        return bool(self.listener and names(item, self.listener.endpoint))

    def _parameter(self, name: str) -> str | None:
        now, before = self.live.written.get(name), self.before.main[name]
        after = self.after.main.get(name, now)  # an admin who pasted the lines has deleted them there
        if now is None or now == before:
            return now
        if now == after or now.startswith("nbmilter:") or name.startswith("nbmilter_"):
            return before
        if name not in _LISTS:
            return now
        added = set(items(after or "")) - set(items(before or ""))
        return " ".join(item for item in items(now) if item not in added and not self._names_us(item))

    def _service(self, key: str) -> str | None:
        now, before = self.live.services.get(key), self.before.master[key]
        if now is None or before is None:
            return None
        for option in _OPTION.findall((self.after.master.get(key) or now).removeprefix(before)):
            now = now.replace(option, "")
        return now


def _lines_of(script: Path) -> PostfixLines:
    lines = PostfixLines()
    for command in re.findall(
        r"(?m)^(?:# Without your edits: )?postconf (-(?:e|X|M|MX) .*)", script.read_text()
    ):
        option, argument = shlex.split(command)[:2]
        name, _, value = (part.strip() for part in argument.partition("="))
        (lines.master if "M" in option else lines.main)[name] = None if "X" in option else value
    return lines
