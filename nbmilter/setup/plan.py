"""What `init` writes and prints: the settings, the unit, Dovecot's lines, and scripts that put them in force.

Only the scripts change the system, and only when the admin runs them.
"""

import base64
import grp
import hashlib
import os
import re
import secrets
import shlex
import stat
import sysconfig
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import jinja2
import msgspec
import yaml

from nbmilter.config import DEFAULT_FILE, Settings
from nbmilter.config.mta import Listener
from nbmilter.errors import NbmilterError
from nbmilter.placements import Placement, PlacementName, Way
from nbmilter.setup.bundled import bundled
from nbmilter.setup.dovecot import DovecotConfig
from nbmilter.setup.postfix import PostfixConfig, items
from nbmilter.setup.wiring import LMTP_SOCKET, Wiring, by_lmtp, mailbox_transports
from nbmilter.store.site import DATABASE_FILE
from nbmilter.system import programs

MASTER_LOGIN = "nbmilter"
_OWN_IMAP_PORT = 10143  # for a Dovecot that has no plain IMAP on loopback
# Other delimiters also occur in names. Postfix knows that ann-marie is a mailbox; we and Dovecot would not.
_TAG_ONLY = "+"
_PRIVATE = ("imap-password",)
# These go into shell, systemd, Postfix and Dovecot files, which each quote in their own way.
_PLAIN_WORD = re.compile(r"[\w./+@-]+")
_TEXT_TABLE = re.compile(r"(?:proxy:)?(?:hash|btree|lmdb|cdb|dbm|sdbm|texthash):(/.*)")


def recommend(postfix: PostfixConfig, dovecot: DovecotConfig | None) -> tuple[PlacementName, str]:
    """The placement for this machine, and why."""
    if dovecot and (transports := mailbox_transports(postfix, dovecot)):
        if not by_lmtp(transports) and postfix["recipient_delimiter"].strip(_TAG_ONLY):
            return "milter", "Dovecot would cut a mailbox's name short at Postfix's recipient_delimiter"
        return "lmtp", "Dovecot holds the mailboxes, and this way each one gets its own verdict"
    if not postfix.found and (programs.find("exim4") or programs.find("exim")):
        return "spamd", "this machine runs Exim"
    return "milter", "it needs the least change to Postfix"


@dataclass(frozen=True)
class InstallPlan:
    config: Path
    data_dir: Path
    account: str
    wiring: Wiring
    postfix: PostfixConfig
    dovecot: DovecotConfig | None

    def __post_init__(self) -> None:
        for word in (str(self.config), str(self.data_dir), self.account):
            if not _PLAIN_WORD.fullmatch(word) or word.startswith("-"):
                raise NbmilterError(
                    f'"{word}" cannot go into service files. Use only letters, digits and ./+@_-'
                )
        if (names := {path.name for path in self.data_dir.glob("*")}) and DATABASE_FILE not in names:
            raise NbmilterError(f"{self.data_dir} holds other files. Give the service an empty --data-dir.")

    @property
    def folder(self) -> Path:
        return self.config.parent

    @property
    def placement(self) -> PlacementName:
        return self.wiring.listeners[0].placement

    @property
    def traits(self) -> Placement:
        return self.wiring.listeners[0].traits

    @property
    def for_exim(self) -> bool:
        return self.traits.inward is Way.SPAMD

    @cached_property
    def files(self) -> dict[Path, str]:
        """Each file to write, with its text."""
        texts = {self.config.name: self._render("config.yaml"), "nbmilter.service": self._unit()}
        if self.dovecot:
            password = secrets.token_urlsafe(32)
            # The password is too long to guess, so a quick hash that Dovecot's account can read is safe.
            digest = base64.b64encode(hashlib.sha256(password.encode()).digest()).decode()
            texts |= {
                "imap-password": f"{password}\n",
                "dovecot-master": f"{MASTER_LOGIN}:{{SHA256}}{digest}::::::allow_nets=127.0.0.1\n",
                "dovecot.conf": self._render(f"dovecot-{self.dovecot.version}.conf"),
                "junk.sieve": self._render("junk.sieve"),
            }
        texts |= {name: self._render(name) for name in ("connect.sh", "disconnect.sh")}
        return {self.folder / name: text for name, text in texts.items()}

    def write(self) -> None:
        """Write all the files, or none if one exists."""
        for path in self.files:
            if os.path.lexists(path):
                raise NbmilterError(
                    f"{path} exists, and init overwrites nothing. Move it away, or name another folder with "
                    "--config. With --dry-run it only prints."
                )
        mask = os.umask(0o022)  # Dovecot's accounts must be able to read their files
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            for path, text in self.files.items():
                private = path == self.config or path.name in _PRIVATE
                path.touch(0o640 if private else 0o644, exist_ok=False)
                path.write_text(text)
        except PermissionError as error:
            raise NbmilterError(
                f"Cannot write in {self.folder}. Run init as root, or name another file with --config."
            ) from error
        finally:
            os.umask(mask)

    def report(self, *, written: bool) -> str:
        return self._render("report.txt", files=self.files, written=written)

    @property
    def program(self) -> Path:
        return Path(sysconfig.get_path("scripts"), "nbmilter")

    @property
    def standard(self) -> bool:
        """Whether commands find the settings without --config."""
        return self.config == DEFAULT_FILE

    @property
    def imap_port(self) -> int:
        return (self.dovecot and self.dovecot.imap_port) or _OWN_IMAP_PORT

    @property
    def needs_lmtp_socket(self) -> bool:
        return self.wiring.listeners[0].route.endswith(LMTP_SOCKET)

    @property
    def missing_packages(self) -> list[str]:
        missing = self.dovecot.missing_packages if self.dovecot else []
        return [name for name in missing if name != "dovecot-lmtpd" or self.needs_lmtp_socket]

    @property
    def dovecot_delivers(self) -> bool:
        ways = [*mailbox_transports(self.postfix, self.dovecot).values(), self.postfix["mailbox_command"]]
        return self.traits.last_hop or any("lmtp:" in way or "dovecot" in way for way in ways)

    @property
    def tls_files(self) -> list[str]:
        listener = self.wiring.listeners[0]
        return [path for path in (listener.certificate, listener.key) if path]

    @property
    def tls_groups(self) -> set[str]:
        """Groups that exist to read the certificate's key, such as Debian's ssl-cert."""
        found = [Path(path).stat() for path in self.tls_files]
        return {
            grp.getgrgid(file.st_gid).gr_name for file in found if file.st_gid and file.st_mode & stat.S_IRGRP
        }

    @property
    def delimiter(self) -> str:
        """What is sure to start a tag. A wrong guess would show one user another's held mail."""
        postfixs = self.postfix["recipient_delimiter"]
        if not (self.traits.last_hop and self.dovecot):
            return _TAG_ONLY if _TAG_ONLY in postfixs else ""
        return (self.wiring.takes_over and postfixs) or self.dovecot["recipient_delimiter"] or _TAG_ONLY

    @property
    def addressing(self) -> dict[str, Any]:
        """The settings that lead from a recipient to a mailbox as Postfix does."""
        postfix = self.postfix
        if not postfix.found:
            return {}
        domains = [name for name in items(postfix["mydestination"]) if not set(name) & set(":/")]
        domains.sort(key=lambda name: (name != postfix["mydomain"], name.startswith("localhost")))
        # Tables that Postfix has applied before we see the address must not be applied again.
        tables = [table for name in self.traits.pending_aliases for table in items(postfix[name])]
        aliases = [_TEXT_TABLE.sub(r"\1", table) for table in tables if not table.startswith("nis:")]
        lists = {"local_domains": list(dict.fromkeys(domains)), "aliases": aliases}
        return {"recipient_delimiter": self.delimiter} | {k: v for k, v in lists.items() if v}

    def _unit(self) -> str:
        unit = bundled("systemd/nbmilter.service").read_text()
        command = f"{shlex.quote(str(self.program))} --config {self.config}"
        unit = re.sub(r"(?m)^(Exec\w+=)\S+ --config \S+", lambda line: line[1] + command, unit)
        if str(self.data_dir) != Settings().data_dir:
            unit = unit.replace("\nProtectSystem=", f"\nReadWritePaths={self.data_dir}\nProtectSystem=")
        return re.sub(r"(?m)^Group=.*\n", "", re.sub(r"(?m)^User=.*", f"User={self.account}", unit))

    def _render(self, name: str, **more: object) -> str:
        templates = jinja2.Environment(
            loader=jinja2.PackageLoader(__package__),
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
        )
        templates.filters |= {"shell": lambda word: shlex.quote(str(word)), "yaml": _yaml, "chosen": _chosen}
        parts = {"wiring": self.wiring, "postfix": self.postfix, "dovecot": self.dovecot}
        return templates.get_template(f"{name}.jinja").render(
            plan=self, folder=self.folder, master=MASTER_LOGIN, **parts, **more
        )


def _yaml(value: object) -> str:
    return yaml.safe_dump(value, sort_keys=False, allow_unicode=True).rstrip()


def _chosen(listener: Listener) -> dict[str, object]:
    """The listener's settings that are not defaults."""
    values = ((each, getattr(listener, each.name)) for each in msgspec.structs.fields(listener))
    return {each.name: value for each, value in values if value != each.default}
