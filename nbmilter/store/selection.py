"""Whose mail, and from when: the question that the log, the quarantine and the ledger all get asked."""

from dataclasses import dataclass
from typing import Self

from nbmilter.errors import NbmilterError
from nbmilter.text import printable

_SEARCH_LENGTH = 1000  # a header's longest line; SQLite stops at 1,000 conditions


def domain_of(address: str) -> str:
    return address.rpartition("@")[2].lower() if "@" in address else ""


def searchable(text: str) -> str:
    """Fold text as it is stored for searching."""
    return printable(text).casefold()


def like(text: str) -> str:
    """Escape text for `LIKE ? ESCAPE '!'`."""
    return text.replace("!", "!!").replace("%", "!%").replace("_", "!_")


@dataclass(frozen=True, slots=True, kw_only=True)
class Selection:
    """With nothing set, the whole site and all time."""

    user: str | None = None  # "" is not the site: it is mail with no single owner, and the admin's lessons
    domain: str | None = None
    since: float | None = None
    until: float | None = None  # not included


class Where:
    """Conditions that must all hold, and their parameters."""

    def __init__(self) -> None:
        self._conditions: list[str] = []
        self.parameters: list[object] = []

    def add(self, condition: str, *parameters: object) -> Self:
        """Add the condition, unless a parameter is None."""
        if None not in parameters:
            self._conditions.append(condition)
            self.parameters += [printable(each) if isinstance(each, str) else each for each in parameters]
        return self

    def select(self, selection: Selection, time: str = "at") -> Self:
        self.add("owner = ?", selection.user).add("domain = ?", selection.domain)
        return self.add(f"{time} >= ?", selection.since).add(f"{time} < ?", selection.until)

    def containing(self, column: str, text: str) -> Self:
        """Require each word of the text somewhere in a `searchable` column."""
        words = searchable(text).split()
        if len(text) > _SEARCH_LENGTH:
            raise NbmilterError(f"A search can have at most {_SEARCH_LENGTH} characters. Shorten it.")
        for word in words:
            self.add(f"{column} LIKE ? ESCAPE '!'", f"%{like(word)}%")
        return self

    def __str__(self) -> str:
        return " AND ".join(self._conditions) or "1 = 1"


def taught_by(selection: Selection) -> Where:
    """Select lessons by their teacher, and by when they were learnt."""
    where = Where().add("owner = ?", selection.user)
    where.add("owner LIKE ? ESCAPE '!'", selection.domain and f"%@{like(selection.domain)}")
    return where.add("learnt >= ?", selection.since).add("learnt < ?", selection.until)
