"""The ledger: lessons, their extracts, the steps that they added to the counts, and a checkpoint.

At every commit, the checkpoint plus the later steps equals the sum of all steps. Writers hold one lock
across all hosts, so positions are committed in order and a follower can never skip one.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import astuple, dataclass, fields
from enum import IntEnum, StrEnum
from typing import NamedTuple

from nbmilter.store.selection import Selection, taught_by
from nbmilter.store.sql.database import Database, Row, insert, placeholders

LOCK = "ledger"
_CHUNK = 500  # values in one IN list
_LESSON_BYTES, _STEP_BYTES = 300, 100  # a row with its index entries, measured on SQLite


class Rank(IntEnum):
    """How much a lesson says about what its user wants."""

    WEAK = 0
    ORDINARY = 1
    CORRECTION = 2


class Standing(StrEnum):
    LIVE = "live"
    REPLACED = "replaced"
    FORGOTTEN = "forgotten"
    EXPIRED = "expired"


@dataclass(slots=True)
class Head:
    """The row of the `head` table; see the schema."""

    position: int
    checkpointed: int
    horizon: int
    last_lesson: int
    ham: int
    spam: int
    slope: float | None
    shift: float | None
    model: str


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
    strength: float
    list_mark: int | None
    sender_mark: int | None
    route_mark: int | None
    verified_mark: int | None
    sketch: bytes | None
    standing: str
    changed: int


class StepRow(NamedTuple):
    position: int
    lesson: int
    cause: int
    spam: bool
    weight: tuple[int, ...]


_HEAD = [field.name for field in fields(Head)]
_LESSONS = f"SELECT {', '.join(LessonRow._fields)} FROM lessons"
_STEPS = f"SELECT {', '.join(StepRow._fields)} FROM steps"
_REHEARSABLE = "FROM lessons JOIN extracts ON lesson = id WHERE standing = 'live' AND strength >= 1"


class Ledger:
    def __init__(self, database: Database) -> None:
        self._database = database

    def writing(self) -> AbstractContextManager[None]:
        """The transaction in which every change below must be made."""
        return self._database.transaction(lock=LOCK)

    def head(self) -> Head:
        return Head(*self._database.query(f"SELECT {', '.join(_HEAD)} FROM head")[0])

    def set_head(self, head: Head) -> None:
        self._database.execute(f"UPDATE head SET {' = ?, '.join(_HEAD)} = ?", astuple(head))

    # Lessons

    def add_lessons(self, lessons: Sequence[LessonRow]) -> None:
        self._database.execute_many(insert("lessons", LessonRow._fields), lessons)

    def set_standing(self, ids: Iterable[int], standing: Standing, position: int) -> None:
        self._database.execute_many(
            "UPDATE lessons SET standing = ?, changed = ?, sketch = NULL WHERE id = ?",
            [(standing.value, position, lesson) for lesson in ids],
        )

    def set_scores_before(self, scores: dict[int, float]) -> None:
        self._database.execute_many(
            "UPDATE lessons SET score_before = ? WHERE id = ?",
            [(score, lesson) for lesson, score in scores.items()],
        )

    def about(self, messages: Sequence[str]) -> list[LessonRow]:
        """Return every lesson about these messages, whoever taught it and whatever became of it."""
        return [LessonRow(*row) for row in self._among(f"{_LESSONS} WHERE message", messages)]

    def select(self, selection: Selection, messages: Collection[str] | None = None) -> list[LessonRow]:
        """Return the selected live lessons, oldest first: about these messages, or about any."""
        where = taught_by(selection).add("standing = 'live'")
        if messages is None:
            rows = self._database.query(f"{_LESSONS} WHERE {where}", where.parameters)
        else:
            sql = f"{_LESSONS} WHERE {where} AND message"
            rows = list(self._among(sql, list(set(messages)), *where.parameters))
        return sorted(LessonRow(*row) for row in rows)

    def changes(self, since: int, most: int) -> list[LessonRow]:
        """Return up to `most` lessons that were added or retired after a position."""
        rows = self._database.query(f"{_LESSONS} WHERE changed > ? ORDER BY changed LIMIT ?", (since, most))
        return sorted(LessonRow(*row) for row in rows)

    def newest(self, skip: int, most: int) -> list[Row]:
        """Return (id, score_before, spam, rank, strength) of the newest live lessons, oldest first."""
        return self._database.query(
            "SELECT id, score_before, spam, rank, strength FROM lessons WHERE standing = 'live' "
            "ORDER BY id DESC LIMIT ? OFFSET ?",
            (most, skip),
        )[::-1]

    def pool(self, spam: bool, size: int) -> list[int]:
        """Return the ids of the newest lessons of a class that can be rehearsed, oldest first."""
        rows = self._database.query(
            f"SELECT id {_REHEARSABLE} AND spam = ? ORDER BY lesson DESC LIMIT ?", (spam, size)
        )
        return [lesson for (lesson,) in reversed(rows)]

    def oldest(
        self, spam: bool, before: float, corrections_before: float, most: int, *, spare: int
    ) -> list[LessonRow]:
        """Return the oldest live lessons of a class from before the given times, corrections last.

        The `spare` ham lessons that looked most like spam are left out.
        """
        rows = self._database.query(
            f"{_LESSONS} WHERE standing = 'live' AND spam = ? "
            "AND learnt < CASE WHEN rank = 2 THEN ? ELSE ? END AND id NOT IN ("
            " SELECT id FROM lessons WHERE standing = 'live' AND spam = 0 AND strength > 0"
            " ORDER BY score_before DESC, id DESC LIMIT ?) ORDER BY rank / 2, id LIMIT ?",
            (spam, corrections_before, before, 0 if spam else spare, most),
        )
        return [LessonRow(*row) for row in rows]

    # Extracts and steps

    def add_extracts(self, packed: dict[int, bytes]) -> None:
        self._database.execute_many(
            "INSERT INTO extracts SELECT id, ? FROM lessons WHERE id = ? AND standing = 'live'",
            [(blob, lesson) for lesson, blob in packed.items()],
        )

    def extract(self, lesson: int) -> bytes | None:
        packed: bytes | None = self._database.value("SELECT packed FROM extracts WHERE lesson = ?", (lesson,))
        return packed

    def extracted(self) -> set[int]:
        """Return the ids of the lessons that still have their extract."""
        return {lesson for (lesson,) in self._database.query("SELECT lesson FROM extracts")}

    def erase_extracts(self, lessons: Iterable[int]) -> None:
        self._database.execute_many("DELETE FROM extracts WHERE lesson = ?", [(each,) for each in lessons])

    def add_steps(self, steps: Iterable[StepRow]) -> None:
        self._database.execute_many(
            insert("steps", StepRow._fields),
            [(*step[:-1], ",".join(map(str, step.weight))) for step in steps],
        )

    def steps(self, since: int = 0) -> list[StepRow]:
        return [
            _step(row)
            for row in self._database.query(f"{_STEPS} WHERE position > ? ORDER BY position", (since,))
        ]

    def count_steps(self, start: int = 0) -> int:
        return int(self._database.value("SELECT count(*) FROM steps WHERE position >= ?", (start,)))

    def steps_of(self, lessons: Sequence[int]) -> list[StepRow]:
        """Return the steps that counted these lessons, and the rehearsals that they caused."""
        rows = {
            *self._among(f"{_STEPS} WHERE lesson", lessons),
            *self._among(f"{_STEPS} WHERE cause", lessons),
        }
        return [_step(row) for row in sorted(rows)]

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
        return erased + run("DELETE FROM lessons WHERE changed > ? AND standing = 'expired'", (since,)) > 0

    def erase_idle_extracts(self, spam: bool, before: int) -> None:
        """Erase the extracts of lessons that have left the pool without ever moving the model."""
        self._database.execute(
            "DELETE FROM extracts WHERE lesson < ? "
            "AND NOT EXISTS (SELECT 1 FROM steps WHERE steps.lesson = extracts.lesson) "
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
