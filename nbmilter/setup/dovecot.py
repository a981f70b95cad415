"""How this machine's Dovecot is set up, as `doveconf` tells it. Nothing here changes it."""

import glob
import pwd
import re
import tempfile
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Self

from nbmilter.errors import NbmilterError
from nbmilter.system import programs

_SECONDS = 30.0
_BANNER = re.compile(r"# (\d+\.\d+)\S* .*?: (/\S+)")
_IMAP_PORT = 143
_VERSIONS = ("2.3", "2.4")


@dataclass(frozen=True)
class DovecotConfig:
    version: str
    file: Path
    settings: tuple[tuple[str, str], ...]  # ("service lmtp/unix_listener lmtp/mode", "0666")

    @classmethod
    def survey(cls, *, without: Path | None = None) -> Self | None:
        """`without` is a file that it may include, and whose settings are to be left out."""
        if not programs.find("doveconf"):
            return None
        live = cls._read()
        if not without:
            return live
        with tempfile.NamedTemporaryFile("w", errors="surrogateescape") as main:
            main.write(_not_including(live.file, without))
            main.flush()
            return replace(cls._read("-c", main.name), file=live.file)

    @classmethod
    def _read(cls, *options: str) -> Self:
        listing = programs.output(("doveconf", *options, "-a"), _SECONDS)
        banner = _BANNER.match(listing)
        if not banner or banner[1] not in _VERSIONS:
            raise NbmilterError(
                f"Only Dovecot {' and '.join(_VERSIONS)} can be set up. Use --no-dovecot to leave it alone."
            )
        # 2.4 leaves these out of the full listing.
        listing += programs.output(("doveconf", *options, "base_dir", "libexec_dir", "listen"), _SECONDS)
        blocks: list[str] = []
        settings = []
        for line in map(str.strip, listing.splitlines()):
            name, equals, value = line.partition(" =")
            if equals:
                settings.append(("/".join([*blocks, name]), value.strip()))
            elif line.endswith("{"):
                blocks.append(line.removesuffix(" {"))
                settings.append(("/".join(blocks), ""))
            elif line == "}":
                blocks.pop()
        return cls(banner[1], Path(banner[2]), tuple(settings))

    def __getitem__(self, path: str) -> str:
        return dict(self.settings).get(path, "")

    def _matching(self, pattern: str) -> list[tuple[str, str]]:
        return [(path, value) for path, value in self.settings if re.fullmatch(pattern, path)]

    def lists(self, path: str, word: str) -> bool:
        """Whether a list such as `protocols` has the word. 2.4 may write it as a block of flags."""
        return word in self[path].split() or self[f"{path}/{word}"] == "yes"

    @property
    def system_users(self) -> bool:
        """Whether its only users are those of the operating system, whose logins have no domain."""
        return self._userdb_drivers == {"passwd"}

    @property
    def refused_accounts(self) -> list[str]:
        """System accounts to which it will not deliver, such as root and www-data, which get cron's mail."""
        first = max(int(self["first_valid_uid"] or 0), 1)
        names = {account.pw_name for account in pwd.getpwall() if account.pw_uid < first}
        return sorted(filter(re.compile(r"[\w.-]+").fullmatch, names))

    @property
    def static_users(self) -> bool:
        """Whether it has no list of its users."""
        return self._userdb_drivers == {"static"}

    @property
    def _userdb_drivers(self) -> set[str]:
        drivers = {value for _, value in self._matching("userdb/driver")}
        for block, _ in self._matching("userdb [^/]+"):  # 2.4 names them, by default after their driver
            drivers.add(self[f"{block}/driver"] or block.split()[1])
        return drivers

    @property
    def has_acl(self) -> bool:
        return self.lists("mail_plugins", "acl") or self.lists("protocol imap/mail_plugins", "acl")

    @property
    def missing_packages(self) -> list[str]:
        """Debian's names for what filing spam needs and is not installed."""
        present = {
            "dovecot-lmtpd": Path(self["libexec_dir"], "lmtp").exists(),
            "dovecot-sieve": programs.find("sievec"),
        }
        return [package for package, found in present.items() if not found]

    @property
    def imap_port(self) -> int:
        """The port of plain IMAP on 127.0.0.1, or 0 if there is none."""
        listener = "service imap-login/inet_listener imap"
        hosts = self[f"{listener}/address"] or self[f"{listener}/listen"] or self["listen"]
        reachable = {"*", "0.0.0.0", "127.0.0.1", "localhost"} & set(re.split(r"[\s,]+", hosts))
        usable = reachable and self[f"{listener}/haproxy"] != "yes"
        return int(self[f"{listener}/port"] or _IMAP_PORT) if usable else 0

    @property
    def inbox_namespace(self) -> str:
        found = [path for path, value in self._matching(r"namespace [^/]+/inbox") if value == "yes"]
        return found[0].partition("/")[0].split()[1] if found else "inbox"

    @property
    def junk_folder(self) -> str:
        """The folder that is marked for junk, or "" if none is."""
        marked = self._matching(r"namespace [^/]+/mailbox .+/special_use")
        for path, value in marked:
            if "\\junk" in value.lower():
                namespace, _, name = path.rpartition("/")[0].partition("/mailbox ")
                return self[f"{namespace}/prefix"] + name.strip('"')
        return ""

    @property
    def free_sieve_setting(self) -> str:
        """2.3 numbers the scripts that run before the user's, and stops at the first gap."""
        names = (f"sieve_before{number if number > 1 else ''}" for number in count(1))
        return next(name for name in names if not self._matching(rf"(?:.*/)?plugin/{name}"))

    @property
    def drop_in(self) -> Path | None:
        """A file that the main one would include without being edited."""
        includes = re.search(
            r"^!include(?:_try)? conf\.d/\*\.conf", self.file.read_text(errors="replace"), re.M
        )
        return self.file.parent / "conf.d/99-nbmilter.conf" if includes else None


def _not_including(main: Path, unwanted: Path) -> str:
    """The main file's text, fit to be read from another folder."""

    def spelt_out(line: re.Match[str]) -> str:
        paths = sorted(glob.glob(str(main.parent / line[2].strip())))  # noqa: PTH207
        return "\n".join(f"{line[1]} {path}" for path in paths if Path(path).resolve() != unwanted.resolve())

    return re.sub(
        r"(?m)^[ \t]*(!include(?:_try)?)[ \t]+(.*)", spelt_out, main.read_text(errors="surrogateescape")
    )
