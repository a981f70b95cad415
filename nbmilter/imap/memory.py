"""What one visit to an account knows of its messages, and the step from a message to a lesson.

Lessons are committed before the progress that they stand for. After a crash they are found again, and the
engine knows them already: none is lost or doubled.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from nbmilter.engine import Engine, Lesson, Outcome, Result, Source
from nbmilter.imap import attached, delivery, rules
from nbmilter.imap.client.mailbox import Stored
from nbmilter.imap.delivery import DeliveryTrace
from nbmilter.imap.folders import Role
from nbmilter.imap.rules import Level, Seen, Teaching
from nbmilter.imap.tally import SyncTally
from nbmilter.store.sync import Progress, Sighting, SyncState
from nbmilter.store.verdicts import VerdictLog

_DAY = 86400
_LONGEST_IN_QUEUE = 5 * _DAY  # between our verdict and delivery; Postfix's default


class Found(NamedTuple):
    folder: str
    role: Role
    stored: Stored
    delivery: DeliveryTrace


class Memory:
    def __init__(
        self,
        engine: Engine,
        sync: SyncState,
        verdicts: VerdictLog,
        progress: Progress,
        tally: SyncTally,
        *,
        dry_run: bool,
    ) -> None:
        assert engine.settings.imap
        self.progress = progress
        self.now = engine.clock()
        self.read_seconds = engine.settings.imap.read_days * _DAY
        self._engine = engine
        self._sync = sync
        self._verdicts = verdicts
        self._tally = tally
        self._dry_run = dry_run
        self._changed: dict[int, Sighting] = {}
        self._lessons: list[Lesson] = []

    @cached_property
    def sightings(self) -> dict[int, Sighting]:
        return {each.copy: each for each in self._sync.sightings(self.progress.account)}

    def recognize(self, folder: str, role: Role, messages: Sequence[Stored]) -> list[Found]:
        found = [Found(folder, role, each, delivery.read(each.raw)) for each in messages]
        # Exim and spamc's callers write their own headers, so only our log can tell that a tag is ours.
        unsure = [f for f in found if not f.delivery.filtered and (role.holds_spam or f.delivery.flagged)]
        if not unsure:
            return found
        since = min(each.stored.received for each in unsure) - _LONGEST_IN_QUEUE
        ours = self._verdicts.tagged([each.delivery.message for each in unsure], since)
        return [
            each._replace(delivery=each.delivery._replace(tagged=True))
            if not each.delivery.filtered and each.delivery.message in ours
            else each
            for each in found
        ]

    def meet(
        self,
        found: Found,
        *,
        read_at: float,
        moved: bool = False,
        too_old: bool = False,
        is_backlog: bool = False,
    ) -> None:
        """Note where a message is, and queue the lesson that it gives.

        `read_at` and `moved` are the caller's best guesses, for a message that we have not seen before.
        One that is `too_old` teaches only by being moved. Of a backlog we do not know where it has been.
        """
        folder, role, stored, about = found
        taught: int = Level.NOTHING
        junk, refiled = role.holds_spam, is_backlog or "\\seen" in stored.flags or about.flagged
        if last := self.sightings.get(about.copy):
            about = about._replace(tagged=about.tagged or last.tagged)  # the log may have dropped it
            moved = rules.crossed(role, tagged=about.tagged, was_junk=last.junk, taught=last.taught)
            refiled = (last.folder, last.uid) != (folder, stored.uid)
            if role is Role.UNKNOWN:
                junk = last.junk  # so that a move on to INBOX is still a rescue
            if last.junk == junk:
                taught, read_at, too_old = last.taught, last.read_at or read_at, False
        left = self.now >= read_at + self.read_seconds
        seen = Seen(role, stored.flags, about.tagged, moved, left, about.local, refiled)
        teaching = rules.teaches(seen)
        if (about.local and not teaching) or (too_old and not moved):
            taught = Level.FULL
        elif teaching and teaching.level > taught:
            taught, owner = teaching.level, self.progress.owner
            messages = (
                attached.forwarded(stored.raw, owner, submitted_here=about.local) if role.dedicated else []
            )
            self._lessons += [
                Lesson(
                    raw, teaching.spam, owner, Source.FOLDER if messages else teaching.source, stored.received
                )
                for raw in messages or [attached.unwrapped(stored.raw)]
            ]
        elif role is Role.UNKNOWN and refiled:
            taught = max(taught, Level.WEAK)  # it can never give a weak lesson here
        waits = read_at if not taught and rules.teaches(seen._replace(left=True)) else None
        self.note(Sighting(about.copy, folder, stored.uid, junk, about.tagged, int(taught), self.now, waits))

    def note(self, sighting: Sighting) -> None:
        if self.sightings.get(sighting.copy) != sighting:
            self.sightings[sighting.copy] = self._changed[sighting.copy] = sighting

    def lose(self, sighting: Sighting) -> None:
        """Note that a message has left its folder. It may still turn up in another."""
        self.note(sighting._replace(folder="", noticed=self.now))

    def due(self, sighting: Sighting) -> float | None:
        """Say when a read message will have been left long enough to teach."""
        return sighting.read_at + self.read_seconds if sighting.folder and sighting.read_at else None

    def commit(self) -> list[Result]:
        """Teach the queued lessons, then save the progress. Return the results of those that were new."""
        lessons, self._lessons = self._lessons, []
        if self._dry_run:
            self._tally.lessons.update(Teaching(lesson.spam, lesson.source) for lesson in lessons)
            return []
        new = []
        for lesson, result in zip(lessons, self._engine.learn_all(lessons), strict=True):
            if result.outcome in (Outcome.LEARNT, Outcome.RELABELLED):
                self._tally.lessons[Teaching(lesson.spam, lesson.source)] += 1
                new.append(result)
        self._sync.save(self.progress, list(self._changed.values()))
        self._changed.clear()
        return new

    def finish(self) -> None:
        """End a visit that has dealt with every folder."""
        self.progress.synced = self.now
        looked = "sightings" in vars(self)
        if looked:
            self.progress.due = min(filter(None, map(self.due, self.sightings.values())), default=None)
        self.commit()
        if looked and not self._dry_run:
            self._sync.trim(self.progress.account)
