"""What `init` writes: the settings, the unit, Dovecot's lines, and scripts that put them in force.

Only the scripts change the system, and only when the admin runs them.
"""

import base64
import hashlib
import re
import secrets
import shlex
import sys
import sysconfig
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import jinja2
import msgspec

from nbmilter.config import DEFAULT_FILE, Settings
from nbmilter.config.mta import Listener
from nbmilter.errors import NbmilterError
from nbmilter.message.headers import verdict_fields_of
from nbmilter.mta.sending import DISCONNECTED_FILE
from nbmilter.placements import Placement, PlacementName, Way
from nbmilter.setup.bundled import bundled
from nbmilter.setup.dovecot import DovecotConfig
from nbmilter.setup.install.access import file_of, is_public, reading_group
from nbmilter.setup.install.earlier_filters import DOOR_CHECKS, find_earlier_filters
from nbmilter.setup.install.previous import PreviousInstall
from nbmilter.setup.install.settings_text import as_yaml, text_of, with_settings
from nbmilter.setup.install.wiring import LMTP_SOCKET, Wiring, bypass, mailbox_transports
from nbmilter.setup.postfix import PostfixConfig, PostfixLines, items
from nbmilter.store.site import DATABASE_FILE

MASTER_LOGIN = "nbmilter"
_OWN_IMAP_PORT = 10143  # for a Dovecot that has no plain IMAP on loopback
# Other delimiters also occur in names. Postfix knows that ann-marie is a mailbox; we and Dovecot would not.
TAG_ONLY = "+"
_ADMINS = ("junk.sieve", "imap-password", "dovecot-master")  # written once, and never again
# These go into shell, systemd, Postfix and Dovecot files, which each quote in their own way.
_PLAIN_WORD = re.compile(r"[\w./+@-]+")
_TEXT_TABLE = re.compile(r"(?:proxy:)?(?:hash|btree|lmdb|cdb|dbm|sdbm|texthash):(/.*)")


@dataclass(frozen=True)
class InstallPlan:
    config: Path
    data_dir: Path
    account: str
    choice: str  # the placement, and why
    wiring: Wiring
    postfix: PostfixConfig  # as it is without us
    dovecot: DovecotConfig | None  # likewise
    previous: PreviousInstall | None

    def __post_init__(self) -> None:
        for word in (str(self.config), str(self.data_dir), self.account):
            if not _PLAIN_WORD.fullmatch(word) or word.startswith("-"):
                raise NbmilterError(
                    f'"{word}" cannot go into service files. Use only letters, digits and ./+@_-'
                )
        names = {path.name for path in self.data_dir.glob("*")} - {DISCONNECTED_FILE}
        was_ours = self.previous and self.previous.settings.data_dir == str(self.data_dir)
        if names and DATABASE_FILE not in names and not was_ours:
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

    @property
    def switches(self) -> bool:
        """Whether another set-up is in force. Its files then stay until connect.sh replaces them."""
        return bool(self.previous and self.previous.connected)

    @property
    def old_traits(self) -> Placement | None:
        """Those of the placement in force, if that is to change."""
        old = self.previous.listener if self.previous and self.switches else None
        return old.traits if old and old.placement != self.placement else None

    @property
    def our_lines(self) -> PostfixLines:
        return PostfixLines(dict(self.wiring.main), dict(self.wiring.master))

    @cached_property
    def lines(self) -> PostfixLines:
        """What connect.sh gives Postfix: the old set-up's lines go, and ours come."""
        old, ours = self.previous.without_us if self.previous else PostfixLines(), self.our_lines
        return PostfixLines(old.main | ours.main, old.master | ours.master | self.edited_services)

    @property
    def expected(self) -> dict[tuple[str, str], list[str]]:
        """What `postconf` may print for each of the `lines`. They would undo any other value."""
        live = self.previous.live if self.previous else self.postfix
        states = (self.lines.as_in(live), self.lines.as_in(self.postfix), self.lines)
        values = {("-nh", name): [each.main[name] for each in states] for name in self.lines.main}
        values |= {("-M", key): [each.master[key] for each in states] for key in self.lines.master}
        return {
            asked: sorted({" ".join((value or "").split()) for value in known})
            for asked, known in values.items()
        }

    @property
    def edited_services(self) -> dict[str, str]:
        """Our entries for master.cf that the admin has edited, with those edits."""
        if not self.previous:
            return {}
        edited = {
            key: self.previous.with_admins_edits(key, entry) for key, entry in self.wiring.master.items()
        }
        return {key: entry for key, entry in edited.items() if entry != self.wiring.master[key]}

    @cached_property
    def earlier_filters(self) -> list[str]:
        return find_earlier_filters(self.postfix, self.traits)

    @cached_property
    def files(self) -> dict[Path, str]:
        """Each file to write, with its text."""
        texts = {self.config.name: self._settings(), "nbmilter.service": self._unit()}
        if DOOR_CHECKS in self.wiring.main:
            texts[DOOR_CHECKS] = self.render(DOOR_CHECKS, fields=verdict_fields_of(self.earlier_filters))
        if self.dovecot:
            password = secrets.token_urlsafe(32)
            # The password is too long to guess, so a quick hash that Dovecot's account can read is safe.
            digest = base64.b64encode(hashlib.sha256(password.encode()).digest()).decode()
            texts |= {
                "imap-password": f"{password}\n",
                "dovecot-master": f"{MASTER_LOGIN}:{{SHA256}}{digest}::::::allow_nets=127.0.0.1\n",
                "dovecot.conf": self.render(f"dovecot-{self.dovecot.version}.conf"),
                "junk.sieve": self.render("junk.sieve"),
            }
        texts |= {name: self.render(name) for name in ("connect.sh", "disconnect.sh")}
        if self.previous:
            texts |= {
                name: (self.folder / name).read_text() for name in _ADMINS if (self.folder / name).exists()
            }
        return {self.folder / name: text for name, text in texts.items()}

    def _settings(self) -> str:
        if not self.previous:
            return self.render("config.yaml")
        old, text = self.previous.settings, text_of(self.config)
        changes: dict[str, object] = {}
        if str(self.data_dir) != old.data_dir:
            changes["data_dir"] = str(self.data_dir)
        if tuple(self.wiring.listeners) != old.listen:
            changes["listen"] = [_chosen(listener) for listener in self.wiring.listeners]
        if self.earlier_filters and not re.search(r"(?m)^earlier_filters:", text):
            changes["earlier_filters"] = self.earlier_filters
        if not old.listen or old.listen[0].placement != self.placement:
            postfixs = self._tables("virtual_alias_maps", "alias_maps")
            aliases = self.addressing.get("aliases", []) + [
                each for each in old.aliases if each not in postfixs
            ]
            if tuple(aliases) != old.aliases:
                changes["aliases"] = aliases
            if self.addressing and self.delimiter != old.recipient_delimiter:
                changes["recipient_delimiter"] = self.delimiter
        return with_settings(text, changes)

    @property
    def program(self) -> Path:
        return Path(sysconfig.get_path("scripts"), "nbmilter")

    @property
    def python(self) -> str:
        return sys.executable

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
        if bypass(self.postfix, self.dovecot).certain:
            return True
        return self.traits.last_hop or any("lmtp:" in way or "dovecot" in way for way in ways)

    @property
    def table_of_users(self) -> str | None:
        """Postfix's list of mailboxes, where Dovecot has none and the service can read that."""
        tables = items(self.postfix["virtual_mailbox_maps"])
        if not (self.dovecot and self.dovecot.static_users and len(tables) == 1):
            return None
        table, file = tables[0].removeprefix("proxy:"), file_of(tables[0])
        usable = file and is_public(file) and _PLAIN_WORD.fullmatch(str(file)) and self.postfix.entries(table)
        return table if usable else None

    @property
    def tls_files(self) -> list[str]:
        listener = self.wiring.listeners[0]
        return [path for path in (listener.certificate, listener.key) if path]

    @property
    def tls_groups(self) -> set[str]:
        """Groups that exist to read the certificate's key, such as Debian's ssl-cert."""
        return {group for path in self.tls_files if (group := reading_group(Path(path)))}

    @property
    def alias_groups(self) -> list[str]:
        """Groups that may read alias tables which others may not, as when one holds a password for SQL."""
        tables = [
            *self.addressing.get("aliases", ()),
            *(self.previous.settings.aliases if self.previous else ()),
        ]
        closed = [file for table in tables if (file := file_of(table)) and not is_public(file)]
        return sorted({group for file in closed if (group := reading_group(file))})

    @property
    def closed_tables(self) -> list[str]:
        """Alias tables that are missing, or that only root may read."""
        files = {table: file_of(table) for table in self._tables(*self.traits.pending_aliases)}
        return [
            table for table, file in files.items() if file and not (is_public(file) or reading_group(file))
        ]

    def _tables(self, *parameters: str) -> list[str]:
        tables = [table for name in parameters for table in items(self.postfix[name])]
        return [_TEXT_TABLE.sub(r"\1", table) for table in tables if not table.startswith("nis:")]

    @property
    def delimiter(self) -> str:
        """What is sure to start a tag. A wrong guess would show one user another's held mail."""
        postfixs = self.postfix["recipient_delimiter"]
        if not (self.traits.last_hop and self.dovecot):
            return TAG_ONLY if TAG_ONLY in postfixs else ""
        return (self.wiring.takes_over and postfixs) or self.dovecot["recipient_delimiter"] or TAG_ONLY

    @property
    def addressing(self) -> dict[str, Any]:
        """The settings that lead from a recipient to a mailbox as Postfix does."""
        postfix = self.postfix
        if not postfix.found:
            return {}
        domains = [name for name in items(postfix["mydestination"]) if not set(name) & set(":/")]
        domains.sort(key=lambda name: (name != postfix["mydomain"], name.startswith("localhost")))
        # Tables that Postfix has applied before we see the address must not be applied again.
        aliases = [
            each for each in self._tables(*self.traits.pending_aliases) if each not in self.closed_tables
        ]
        lists = {"local_domains": list(dict.fromkeys(domains)), "aliases": aliases}
        return {"recipient_delimiter": self.delimiter} | {k: v for k, v in lists.items() if v}

    def _unit(self) -> str:
        unit = bundled("systemd/nbmilter.service").read_text()
        command = f"{shlex.quote(str(self.program))} --config {self.config}"
        unit = re.sub(r"(?m)^(Exec\w+=)\S+ --config \S+", lambda line: line[1] + command, unit)
        if str(self.data_dir) != Settings().data_dir:
            unit = unit.replace("\nProtectSystem=", f"\nReadWritePaths={self.data_dir}\nProtectSystem=")
        if groups := " ".join(self.alias_groups):
            unit = unit.replace(
                "\nExecStart=", f"\n# For Postfix's alias tables.\nSupplementaryGroups={groups}\nExecStart="
            )
        return re.sub(r"(?m)^Group=.*\n", "", re.sub(r"(?m)^User=.*", f"User={self.account}", unit))

    def render(self, name: str, **more: object) -> str:
        templates = jinja2.Environment(
            loader=jinja2.PackageLoader("nbmilter.setup"),
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
        )
        templates.filters |= {
            "shell": lambda word: shlex.quote(str(word)),
            "yaml": as_yaml,
            "chosen": _chosen,
        }
        parts = {"wiring": self.wiring, "postfix": self.postfix, "dovecot": self.dovecot}
        return templates.get_template(f"{name}.jinja").render(
            plan=self,
            folder=self.folder,
            master=MASTER_LOGIN,
            disconnected=self.data_dir / DISCONNECTED_FILE,
            **parts,
            **more,
        )


def _chosen(listener: Listener) -> dict[str, object]:
    """The listener's settings that are not defaults."""
    values = ((each, getattr(listener, each.name)) for each in msgspec.structs.fields(listener))
    return {each.name: value for each, value in values if value != each.default}
