"""Postfix's alias tables: text files that we read ourselves, and any other through `postmap -q`."""

import logging
import re
import time
from collections.abc import Sequence
from pathlib import Path

from nbmilter.errors import NbmilterError
from nbmilter.system import programs

log = logging.getLogger(__name__)

# Stands for an `:include:` list, which we do not open.
SEVERAL = ":include:"

_RECHECK_SECONDS = 1.0
_REST_SECONDS = 30.0  # a table that failed is left alone, so that mail does not wait for it again
_TABLE = re.compile(r"(?:proxy:)?([a-z]+):.")
# virtual(5): these are asked for the whole address only.
_PATTERN_TABLES = ("regexp", "pcre", "tcp", "socketmap")
_COMMENT_LINE = re.compile(r"^[ \t]*(?:#.*)?\n", re.MULTILINE)
_ENTRY = re.compile(r'^[ \t]*((?:"[^"\n]*"|[^\s:"])+)[ \t]*:?[ \t]*(.*)', re.MULTILINE)
_REMARK = re.compile(r'("[^"]*")|\([^()]*\)|(?<!\S)#.*')
_NAMED = re.compile(r'(?:"[^"]*"|[^,<"])*<([^<>]*)>')
_TARGET = re.compile(r'\|[^,]*|:include:\s*[^\s,]*|(?:"[^"]*"|[^\s,"])+')


def targets(value: str) -> list[str]:
    """Return the addresses on an alias's right-hand side. Commands and files are no mailboxes."""
    value = _REMARK.sub(r"\1", value.lower())
    if "<" in value:
        value = _NAMED.sub(r"\1,", value)
    found = [target.replace('"', "") for target in _TARGET.findall(value)]
    return [SEVERAL if t.startswith(SEVERAL) else t for t in found if t and not t.startswith(("|", "/"))]


def parse(text: str) -> dict[str, str]:
    """Read the syntax of aliases(5) and virtual(5) alike. As in Postfix, a name's first entry counts."""
    text = re.sub(r"(?<=[ \t])#.*", "", _COMMENT_LINE.sub("", text + "\n"))
    entries = _ENTRY.findall(re.sub(r"\n[ \t]+", " ", text))
    return {name.lower().replace('"', ""): value for name, value in reversed(entries) if value.strip()}


class AliasFile:
    """Follows its file. While that cannot be read, what was last read stands."""

    def __init__(self, name: str) -> None:
        self.problem = ""
        self._path = Path(name)
        self._entries: dict[str, str] = {}
        self._version: object = "unread"
        self._checked = float("-inf")

    def stale(self) -> bool:
        now = time.monotonic()
        if now - self._checked < _RECHECK_SECONDS:
            return False
        if self._on_disk() != self._version:
            return True
        self._checked = now
        return False

    def _on_disk(self) -> object:
        try:
            status = self._path.stat()
        except OSError:
            return None
        return status.st_ino, status.st_ctime_ns, status.st_size

    def read(self) -> None:
        version = self._on_disk()
        try:
            text = self._path.read_text("utf-8-sig", "replace")
        except OSError as error:
            self.problem = f"Cannot read the aliases in {self._path}: {error.strerror}."
        else:
            self.problem = ""
            if "\0" in text:
                self.problem = (
                    f"{self._path} is not UTF-8 text. Name the source file, or the table as type:name."
                )
            else:
                self._entries = parse(text)
        if self.problem:
            log.warning("%s", self.problem)
        self._version = version

    def look_up(self, keys: Sequence[str], deadline: float) -> dict[str, str]:
        return {key: self._entries[key] for key in keys if key in self._entries}


class PostfixTable:
    def __init__(self, name: str, kind: str) -> None:
        self.problem = ""
        self._name = name.removeprefix("proxy:")  # only Postfix's own account can reach proxymap
        self._whole_only = kind in _PATTERN_TABLES
        self._rests_until = float("-inf")

    def look_up(self, keys: Sequence[str], deadline: float) -> dict[str, str]:
        """Return the entries of those keys, the first of which is the whole address."""
        now = time.monotonic()
        if now < self._rests_until:
            raise NbmilterError(self.problem)
        # Keys go by standard input, where none can pass for an option.
        asked = "".join(f"{key}\n" for key in (keys[:1] if self._whole_only else keys))
        try:
            found = programs.output(
                ("postmap", "-q", "-", self._name), deadline - now, given=asked, quiet_status=1
            )
        except NbmilterError as error:
            self.problem = f"Cannot look up aliases in {self._name}: {error}."
            self._rests_until = time.monotonic() + _REST_SECONDS
            log.warning("%s", self.problem)
            raise
        self.problem = ""
        return {key: value for key, _, value in (line.partition("\t") for line in found.splitlines())}


def table(name: str) -> AliasFile | PostfixTable:
    typed = _TABLE.match(name)
    return PostfixTable(name, typed[1]) if typed else AliasFile(name)
