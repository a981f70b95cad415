"""One look at one account: its first sync, or what has changed since the last."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from msgspec.structs import replace

from nbmilter.config.imap import Folders
from nbmilter.engine import Result
from nbmilter.imap import period, rules
from nbmilter.imap.client.mailbox import DOWNLOAD_BYTES, FolderError, Mailbox, Stored
from nbmilter.imap.folders import roles
from nbmilter.imap.gaps import Gaps
from nbmilter.imap.memory import Found, Memory
from nbmilter.imap.rules import Level, Seen
from nbmilter.store.sync import Position, Sighting

T = TypeVar("T")

_BATCH = 200  # messages in memory at once, and the most that is downloaded again after a crash
_SURVEY_FACTOR = 10  # a first sync chooses among this many times its bound, in each folder
_BULK = 500  # more arrivals than this in one folder are an import or a renamed folder
_WRAPS = re.compile(rb"message/(?:rfc822|global)|\.eml\b", re.I)
_WRAPPER_BYTES = 16 << 20


def _batches(items: Sequence[T]) -> Iterator[Sequence[T]]:
    return (items[start : start + _BATCH] for start in range(0, len(items), _BATCH))


class AccountVisit:
    """`step(share)` hears before each batch how much is done. It may raise to end the visit."""

    def __init__(
        self, mailbox: Mailbox, wanted: Folders, memory: Memory, step: Callable[[float], None]
    ) -> None:
        self._mailbox = mailbox
        self._memory = memory
        self._progress = memory.progress
        self._step = step
        self._roles, missing = roles(mailbox.folders(), wanted)
        self.problems = [missing] if missing else []
        # Whatever arrives after this is left to the next visit, so a move is never seen in both places.
        found = mailbox.positions(list(self._roles))
        self._positions = {name: replace(at, role=self._roles[name].value) for name, at in found.items()}

    def first(self, most: int, *, share: float = 1.0) -> list[Result]:
        """Learn the oldest `share` of the mail that is already there. A later call goes on from there."""
        memory = self._memory
        survey = list(self._survey(most * _SURVEY_FACTOR))
        plan = period.plan(survey, most, memory.now)
        present = {(each.folder, each.uid) for each in survey}
        self._progress.since = plan.since
        for sighting in list(memory.sightings.values()):
            if not (self._is_as_known(sighting.folder) and (sighting.folder, sighting.uid) in present):
                memory.lose(sighting)
        self._progress.folders = dict(self._positions)
        done = {(each.folder, each.uid) for each in memory.sightings.values()}
        wanted = plan.lessons[: int(share * len(plan.lessons))] if share < 1 else plan.lessons + plan.watched
        wanted = [each for each in wanted if (each.folder, each.uid) not in done]
        unchosen = {each for each in plan.watched if each.teaches}
        results = []
        for nth, batch in enumerate(_batches(wanted)):
            self._step(nth * _BATCH / len(wanted))
            found: dict[tuple[str, int], Found] = {}
            for folder in dict.fromkeys(each.folder for each in batch):
                with self._surviving(folder):
                    uids = sorted(each.uid for each in batch if each.folder == folder)
                    found |= {(folder, each.stored.uid): each for each in self._download(folder, uids)}
            for each in batch:
                if (message := found.get((each.folder, each.uid))) and not self._was_left_behind(message):
                    memory.meet(message, read_at=each.received, too_old=each in unchosen, is_backlog=True)
            results += memory.commit()
        return results

    def _survey(self, most: int) -> Iterator[period.Candidate]:
        read_by = self._memory.now - self._memory.read_seconds
        for folder, position in self._positions.items():
            if not position.messages:
                continue
            self._step(0)
            with self._surviving(folder):
                role = self._roles[folder]
                for each in self._mailbox.fetch(self._uids(folder, 1)[-most:], content=False):
                    teaches = rules.teaches(
                        Seen(role, each.flags, left=each.received <= read_by, refiled=True)
                    )
                    yield period.Candidate(each.received, folder, each.uid, role, bool(teaches))

    def changes(self) -> None:
        """Learn from what has arrived, moved, been answered or been left read since the last visit."""
        memory, known = self._memory, self._progress.folders
        is_due = self._progress.due is not None and self._progress.due <= memory.now
        if known == self._positions and not is_due:
            return
        watched: dict[str, list[Sighting]] = defaultdict(list)
        for sighting in list(memory.sightings.values()):
            if self._is_as_known(sighting.folder):
                watched[sighting.folder].append(sighting)
            elif sighting.folder:
                memory.lose(sighting)
        rebuilt = {name for name in known if not self._is_as_known(name)}
        for name in rebuilt:
            # The folder starts over. Until it has been read through, nothing in it counts as a new arrival.
            if position := self._positions.get(name):
                known[name] = Position(position.validity, 1, messages=-1, role=position.role)
            elif name not in self._roles:
                del known[name]

        arrivals: dict[str, list[int]] = {}
        gaps = Gaps(self._progress, self._roles)
        for folder, position in self._positions.items():
            last = known.get(folder, Position(position.validity, 1))
            with self._surviving(folder):
                self._review(folder, watched[folder], last)
                if position != last:
                    arrivals[folder] = self._uids(folder, last.next_uid) if position.messages else []
                    if position.messages < last.messages + position.next_uid - last.next_uid:
                        gaps.emptied.add(folder)
                    if last.messages >= 0 and position.next_uid - last.next_uid <= _BULK:
                        gaps.found[folder] = position.next_uid - last.next_uid - len(arrivals[folder])
        # Junk comes last: a message that was copied there, and is still in INBOX too, is spam.
        for folder in sorted(arrivals, key=lambda name: self._roles[name].holds_spam):
            with self._surviving(folder):
                self._take_in(folder, arrivals[folder], gaps)
        for folder in arrivals.keys() & known.keys():
            known[folder] = replace(known[folder], passed=gaps.found[folder])

    def _review(self, folder: str, sightings: list[Sighting], last: Position) -> None:
        """Look again at messages that we know: they may have gone, or been read or answered."""
        memory, role, position = self._memory, self._roles[folder], self._positions[folder]
        by_uid = {each.uid: each for each in sightings}
        again = {each.uid for each in sightings if (due := memory.due(each)) and due <= memory.now}
        if sightings and position != last:
            present = changed = set(self._uids(folder, min(by_uid)))
            for uid in by_uid.keys() - present:
                memory.lose(by_uid.pop(uid))
            if last.modseq and last.modseq <= position.modseq:
                changed = set(self._mailbox.uids(min(present, default=1), last.modseq))
            may_teach = sorted(uid for uid in changed & by_uid.keys() if by_uid[uid].taught < Level.FULL)
            for stored in self._mailbox.fetch(may_teach, content=False):
                sighting = by_uid[stored.uid]
                seen = Seen(role, stored.flags, sighting.tagged)
                if rules.teaches(seen):
                    again.add(stored.uid)
                elif not sighting.taught:
                    waits = rules.teaches(seen._replace(left=True))
                    memory.note(
                        sighting._replace(read_at=(sighting.read_at or memory.now) if waits else None)
                    )
                    if waits and not memory.read_seconds:
                        again.add(stored.uid)
        for batch in _batches(sorted(again & by_uid.keys())):
            self._step(0)
            found = self._download(folder, batch)
            for uid in set(batch) - {each.stored.uid for each in found}:
                memory.lose(by_uid[uid])
            for each in found:
                memory.meet(each, read_at=memory.now)
            memory.commit()

    def _take_in(self, folder: str, uids: list[int], gaps: Gaps) -> None:
        memory, known, position = self._memory, self._progress.folders, self._positions[folder]
        last = known.get(folder, Position(position.validity, 1, role=position.role))
        in_bulk = last.messages < 0 or len(uids) > _BULK
        may_be_moves = not in_bulk and gaps.could_explain(folder, len(uids))
        for batch in _batches(uids):
            self._step(0)
            found = self._download(folder, batch)
            gaps.found[folder] += len(batch) - len(found)
            for each in found:
                if in_bulk and self._was_left_behind(each):
                    continue
                is_new = each.delivery.copy not in memory.sightings
                too_old = in_bulk and each.stored.received < self._progress.since and not each.role.dedicated
                moved = is_new and may_be_moves and gaps.was_moved(each)
                memory.meet(each, read_at=memory.now, moved=moved, too_old=too_old, is_backlog=in_bulk)
            known[folder] = replace(last, next_uid=batch[-1] + 1, messages=-1 if in_bulk else last.messages)
            memory.commit()
        known[folder] = replace(position, passed=gaps.found[folder])

    def _was_left_behind(self, found: Found) -> bool:
        """Say whether this is the original of a message that a person has copied across the line.

        When a whole folder is read, the order in which we meet the two says nothing.
        """
        twin = self._memory.sightings.get(found.delivery.copy)
        if not (twin and twin.folder) or twin.junk == found.role.holds_spam or found.role.dedicated:
            return False
        filed_by_hand = rules.misplaced(found.role, tagged=found.delivery.tagged, flagged=False)
        return self._roles[twin.folder].dedicated or not filed_by_hand

    def _is_as_known(self, folder: str) -> bool:
        """Say whether what we noted about a folder's UIDs still holds."""
        last, position = self._progress.folders.get(folder), self._positions.get(folder)
        if not (last and position):
            return bool(last) and folder in self._roles  # it gave no status this time
        return (last.validity, last.role) == (position.validity, position.role)

    def _uids(self, folder: str, first: int) -> list[int]:
        position = self._positions[folder]
        if first >= position.next_uid:
            return []
        self._mailbox.open(folder, position.validity)
        return [uid for uid in self._mailbox.uids(first) if uid < position.next_uid]

    def _download(self, folder: str, uids: Sequence[int]) -> list[Found]:
        self._mailbox.open(folder, self._positions[folder].validity)
        role, stored = self._roles[folder], self._mailbox.fetch(uids, content=True)
        return self._memory.recognize(
            folder, role, [self._whole(each) for each in stored] if role.dedicated else stored
        )

    def _whole(self, stored: Stored) -> Stored:
        """Fetch the rest of a message that was cut short, if it may wrap others."""
        if len(stored.raw) < DOWNLOAD_BYTES or not _WRAPS.search(stored.raw):
            return stored
        return next(iter(self._mailbox.fetch([stored.uid], content=True, most=_WRAPPER_BYTES)), stored)

    @contextmanager
    def _surviving(self, folder: str) -> Iterator[None]:
        """One folder that cannot be read does not keep the others from teaching. It is tried again."""
        try:
            yield
        except FolderError as error:
            self.problems.append(str(error))
            if self._progress.synced is None:
                self._positions = {name: at for name, at in self._positions.items() if name != folder}
                self._progress.folders.pop(folder, None)
