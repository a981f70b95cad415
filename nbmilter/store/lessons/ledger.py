"""The ledger: lessons, their extracts, the steps that they added to the counts, and a checkpoint.

At every commit, the checkpoint plus the later steps equals the sum of all steps. Writers hold one lock
across all hosts, so positions are committed in order and a follower can never skip one.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, fields
from enum import IntEnum, StrEnum
from typing import NamedTuple

from nbmilter.bayes.calibration import Calibration
from nbmilter.store.selection import Selection, taught_by
from nbmilter.store.sql.database import Database, Row, insert, placeholders

LOCK = "ledger"
_SERVER_MEMORY = 20_000  # lessons; bounds the time to load the pool
_CHUNK = 500  # values in one IN list
_LESSON_BYTES, _STEP_BYTES = 300, 100  # a row with its index entries, measured on SQLite


class Rank(IntEnum):
    """How much a lesson says about what its user wants."""

    WEAK = 0
    ORDINARY = 1
    CORRECTION = 2


class Credence(IntEnum):
    """How far the site's model believes a lesson."""

    WAITING = 0
    COUNTED = 1
    BORNE_OUT = 2


class Standing(StrEnum):
    LIVE = "live"
    REPLACED = "replaced"
    FORGOTTEN = "forgotten"
    EXPIRED = "expired"


@dataclass(slots=True)
class Head:
    """The row of the `head` table; see the schema."""

    position: int = 0
    checkpointed: int = 0
    horizon: int = 0
    last_lesson: int = 0
    ham: int = 0
    spam: int = 0
    model: str = ""
    unreviewed: float = 0.0
    calibration: Calibration = Calibration()  # noqa: RUF009


class LessonRow(NamedTuple):
    """A row of the `lessons` table; see the schema."""

    id: int
    owner: str
    message: str
    spam: bool
    source: str
    rank: int
    learnt: float
    received: float
    score_before: float
    surprising: bool
    credence: int
    list_mark: int | None
    sender_mark: int | None
    route_mark: int | None
    verified_mark: int | None
    server: int | None
    filtered: bool
    sketch: bytes | None
    standing: str
    changed: int

    @property
    def counts(self) -> bool:
        """Whether it may move the site's model."""
        return self.standing == Standing.LIVE and self.credence != Credence.WAITING


class StepRow(NamedTuple):
    position: int
    lesson: int
    cause: int
    spam: bool
    weight: tuple[int, ...]


_PLAIN = [field.name for field in fields(Head)][:-1]
_HEAD = [*_PLAIN, *Calibration._fields]
LESSONS = f"SELECT {', '.join(LessonRow._fields)} FROM lessons"
_STEPS = f"SELECT {', '.join(StepRow._fields)} FROM steps"
_IDLE = "NOT EXISTS (SELECT 1 FROM steps WHERE steps.lesson = extracts.lesson)"


class Ledger:
    def __init__(self, database: Database) -> None:
        self._database = database

    def writing(self) -> AbstractContextManager[None]:
        """The transaction in which every change below must be made."""
        return self._database.transaction(lock=LOCK)

    def head(self) -> Head:
        row = self._database.query(f"SELECT {', '.join(_HEAD)} FROM head")[0]
        return Head(*row[: len(_PLAIN)], Calibration(*row[len(_PLAIN) :]))  # type: ignore[call-arg]

    def set_head(self, head: Head) -> None:
        values = [*(getattr(head, name) for name in _PLAIN), *head.calibration]
        self._database.execute(f"UPDATE head SET {' = ?, '.join(_HEAD)} = ?", values)

    # Lessons

    def add(
        self, lessons: Sequence[LessonRow], extracts: Mapping[int, bytes], steps: Sequence[StepRow]
    ) -> None:
        for sql, rows in (
            (insert("lessons", LessonRow._fields), lessons),
            ("INSERT INTO extracts VALUES (?, ?) ON CONFLICT DO NOTHING", list(extracts.items())),
            (
                insert("steps", StepRow._fields),
                [(*step[:-1], ",".join(map(str, step.weight))) for step in steps],
            ),
        ):
            if rows:
                self._database.execute_many(sql, rows)

    def set_standing(self, ids: Iterable[int], standing: Standing, position: int) -> None:
        self._database.execute_many(
            "UPDATE lessons SET standing = ?, changed = ? WHERE id = ?",
            [(standing.value, position, lesson) for lesson in ids],
        )

    def set_credence(self, ids: Iterable[int], credence: Credence, position: int) -> None:
        self._database.execute_many(
            "UPDATE lessons SET credence = ?, changed = ? WHERE id = ?",
            [(credence.value, position, lesson) for lesson in ids],
        )

    def mark_surprising(self, lesson: int) -> None:
        self._database.execute("UPDATE lessons SET surprising = 1 WHERE id = ?", (lesson,))

    def about(self, messages: Sequence[str]) -> list[LessonRow]:
        """Return every lesson about these messages, whoever taught it and whatever became of it."""
        return [LessonRow(*row) for row in self._among(f"{LESSONS} WHERE message", messages)]

    def select(
        self,
        selection: Selection,
        messages: Collection[str] | None = None,
        standing: Standing = Standing.LIVE,
    ) -> list[LessonRow]:
        """Return the selected lessons, oldest first: about these messages, or about any."""
        where = taught_by(selection).add("standing = ?", standing.value)
        if messages is None:
            rows = self._database.query(f"{LESSONS} WHERE {where}", where.parameters)
        else:
            sql = f"{LESSONS} WHERE {where} AND message"
            rows = list(self._among(sql, list(set(messages)), *where.parameters))
        return sorted(LessonRow(*row) for row in rows)

    def changes(self, since: int, most: int) -> list[LessonRow]:
        """Return up to `most` lessons that were added or retired after a position."""
        rows = self._database.query(f"{LESSONS} WHERE changed > ? ORDER BY changed LIMIT ?", (since, most))
        return sorted(LessonRow(*row) for row in rows)

    def pool(self, spam: bool, size: int) -> list[LessonRow]:
        """Return the newest lessons of a class that can be rehearsed, oldest first."""
        rows = self._database.query(
            f"{LESSONS} JOIN extracts ON lesson = id WHERE standing = 'live' AND credence > 0 AND spam = ? "
            "ORDER BY lesson DESC LIMIT ?",
            (spam, size),
        )
        return [LessonRow(*row) for row in reversed(rows)]

    def ham_servers(self) -> Counter[int | None]:
        """Count the newest good mail by the server that received it."""
        rows = self._database.query(
            "SELECT server, count(*) FROM lessons WHERE spam = 0 AND standing = 'live' "
            "AND id > (SELECT last_lesson FROM head) - ? GROUP BY server",
            (_SERVER_MEMORY,),
        )
        return Counter(dict(rows))

    def older_than(self, spam: bool, now: float, life: float, most: int) -> list[LessonRow]:
        """Return the oldest lessons of a class whose time is up, corrections last.

        Theirs is twice `life`. That of any other lies between once and twice `life`, scattered by its id.
        """
        rows = self._database.query(
            f"{LESSONS} WHERE standing = 'live' AND spam = ? "
            "AND learnt < ? - ? * CASE WHEN rank = 2 THEN 2 ELSE 1 + id * 61 % 100 / 100.0 END "
            "ORDER BY rank / 2, id LIMIT ?",
            (spam, now, life, most),
        )
        return [LessonRow(*row) for row in rows]

    # Extracts and steps

    def extract(self, lesson: int) -> bytes | None:
        packed: bytes | None = self._database.value("SELECT packed FROM extracts WHERE lesson = ?", (lesson,))
        return packed

    def extracted(self) -> set[int]:
        """Return the ids of the lessons that still have their extract."""
        return {lesson for (lesson,) in self._database.query("SELECT lesson FROM extracts")}

    def erase_extracts(self, lessons: Sequence[int], *, idle: bool = False) -> None:
        """With `idle`, only of those that never moved the model."""
        if lessons:
            sql = f"DELETE FROM extracts WHERE lesson = ? {f'AND {_IDLE}' if idle else ''}"
            self._database.execute_many(sql, [(each,) for each in lessons])

    def steps(self, since: int = 0) -> list[StepRow]:
        return [
            _step(row)
            for row in self._database.query(f"{_STEPS} WHERE position > ? ORDER BY position", (since,))
        ]

    def count_steps(self, start: int = 0) -> int:
        return int(self._database.value("SELECT count(*) FROM steps WHERE position >= ?", (start,)))

    def own_steps(self, lessons: Sequence[int]) -> list[StepRow]:
        return [_step(row) for row in self._among(f"{_STEPS} WHERE lesson", lessons)]

    def steps_of(self, lessons: Sequence[int]) -> list[StepRow]:
        """Return the steps that counted these lessons, and the rehearsals that they caused."""
        return sorted({*self.own_steps(lessons), *map(_step, self._among(f"{_STEPS} WHERE cause", lessons))})

    def clear_steps(self) -> None:
        self._database.execute("DELETE FROM steps")

    # The checkpoint, and what it makes needless

    def checkpoint(self) -> bytes | None:
        counts: bytes | None = self._database.value("SELECT counts FROM checkpoint")
        return counts

    def set_checkpoint(self, counts: bytes) -> None:
        self._database.execute("DELETE FROM checkpoint")
        self._database.execute("INSERT INTO checkpoint VALUES (?)", (counts,))

    def erase_retired(self, since: int) -> bool:
        """Erase the extracts of lessons retired after a position, and their steps, which sum to nothing.

        Return whether anything went that a follower may still need.
        """
        retired = "(SELECT id FROM lessons WHERE changed > ? AND standing <> 'live')"
        run = self._database.execute
        erased = sum(
            run(f"DELETE FROM steps WHERE {key} IN {retired}", (since,)) for key in ("lesson", "cause")
        )
        run(f"DELETE FROM extracts WHERE lesson IN {retired}", (since,))
        run("UPDATE lessons SET sketch = NULL WHERE changed > ? AND standing <> 'live'", (since,))
        return erased + run("DELETE FROM lessons WHERE changed > ? AND standing = 'expired'", (since,)) > 0

    def erase_idle_extracts(self, spam: bool, before: int) -> None:
        """Erase the extracts of lessons that have left the pool without ever moving the model."""
        self._database.execute(
            f"DELETE FROM extracts WHERE lesson < ? AND {_IDLE} "
            "AND (SELECT spam FROM lessons WHERE id = extracts.lesson) = ?",
            (before, spam),
        )

    def drop_retired(self, *, before: float | None = None, owner: str | None = None) -> int:
        """Delete the records of unlearnt lessons that are older than a time, or are one user's."""
        return self._database.execute(
            "DELETE FROM lessons WHERE standing <> 'live' AND (learnt < ? OR owner = ?) "
            "AND changed <= (SELECT checkpointed FROM head)",
            (before, owner),
        )

    def size(self) -> int:
        """Estimate the bytes that lessons, extracts and steps take up."""
        return int(
            self._database.value(
                f"SELECT (SELECT count(*) FROM lessons) * {_LESSON_BYTES} "
                f"+ (SELECT count(*) FROM steps) * {_STEP_BYTES} "
                "+ (SELECT coalesce(sum(length(packed)), 0) FROM extracts)"
            )
        )

    def _among(self, sql: str, values: Sequence[object], *parameters: object) -> Iterator[Row]:
        for start in range(0, len(values), _CHUNK):
            chunk = values[start : start + _CHUNK]
            yield from self._database.query(f"{sql} IN ({placeholders(chunk)})", (*parameters, *chunk))


def _step(row: Row) -> StepRow:
    position, lesson, cause, spam, weight = row
    return StepRow(position, lesson, cause, bool(spam), tuple(map(int, weight.split(","))))
