"""The engine that commands, the daemon and other programs use. Any thread may call it."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Self

from nbmilter.bayes.calibration import SLOPE
from nbmilter.bayes.model import Model
from nbmilter.config import Settings, load
from nbmilter.engine import repair
from nbmilter.engine.learning.addresses import mailbox_at, teacher_at
from nbmilter.engine.learning.coach import Coach
from nbmilter.engine.learning.lesson import ASKED_FOR, Lesson, Outcome, PreparedLesson, Result, Source
from nbmilter.engine.learning.teacher import Teacher
from nbmilter.engine.profiles import Profile, Profiles
from nbmilter.engine.reading import Reading
from nbmilter.engine.replica import STEPS_PER_CHECKPOINT, Replica
from nbmilter.engine.upkeep import expire_all
from nbmilter.engine.verdict import Verdict, decide, log_odds
from nbmilter.errors import NbmilterError
from nbmilter.message.headers import Arrival, as_arrived
from nbmilter.store import Store
from nbmilter.store.lessons.ledger import LessonRow
from nbmilter.store.selection import Selection
from nbmilter.system.parallel import spread
from nbmilter.users.addresses import Users
from nbmilter.users.rules import Policy, is_listed

# The agreed test string for spam filters. It proves the path on a site that has learnt nothing yet.
GTUBE = b"XJS*C4JDBQADN1.NSBN3*2IDNEN*GTUBE-STANDARD-ANTI-UBE-TEST-EMAIL*C.34X"
_CERTAIN = 40.0  # log-odds beyond any threshold
_BATCH = 500  # lessons in one transaction; other writers wait for about a tenth of a second


@dataclass(frozen=True, slots=True)
class Explanation:
    """Why a message scores as it does. Numbers are log-odds: above 0 speaks for spam."""

    verdict: Verdict
    groups: dict[str, float]
    words: list[tuple[str, float]]  # the most telling first


class Engine:
    def __init__(
        self, settings: Settings, *, store: Store | None = None, clock: Callable[[], float] = time.time
    ) -> None:
        self.settings = settings
        self.store = store or Store.open(settings)
        self.clock = clock
        self.users = Users(settings)
        self.policy = Policy(settings, self.users.mailbox)
        self.profiles = Profiles(self.store, self.users, self.policy)
        self._verifiers = frozenset(name.lower() for name in settings.trusted_verifiers)
        self._replica = Replica(self.store, settings.model)
        self._coach = Coach(self.store.ledger, self._replica)
        self._teacher = Teacher(self.store.ledger, self.store.sender_history, self._coach, clock)
        repair.bring_up_to_date(self.store, settings)
        self.refresh()

    @classmethod
    def open(cls, data_dir: str | Path | None = None, *, config: str | Path | None = None) -> Self:
        """Open a site as the command line would with `--data-dir` and `--config`."""
        return cls(load(Path(config) if config else None, Path(data_dir) if data_dir else None))

    @classmethod
    def scratch(cls, settings: Settings | None = None, *, clock: Callable[[], float] = time.time) -> Self:
        """Make an empty engine that keeps everything in memory, for use by one thread."""
        settings = settings or Settings()
        return cls(settings, store=Store.in_memory(settings), clock=clock)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.store.close()

    @property
    def model(self) -> Model:
        return self._replica.model

    @property
    def trained(self) -> bool:
        """Whether there are enough lessons of both kinds to tag anything."""
        return self._replica.head.calibration.trained

    def refresh(self) -> None:
        """Take in what other processes have learnt and forgotten."""
        self._replica.catch_up()
        self.profiles.follow(self._replica.head)

    def unload(self) -> None:
        """Free the counts, in a process that scores nothing. Learning or `refresh` loads them again."""
        with self._replica.lock:
            self._replica.model, self._replica.sound = self._replica.empty_model(), False
            self._coach.unload()

    # Checking

    def read(self, raw: bytes | Reading) -> Reading:
        """Read a message from a file or mailbox, as it was when it arrived."""
        if isinstance(raw, Reading):
            return raw
        return Reading(as_arrived(raw), self.model.featurize, self._verifiers)

    def read_in_transit(self, arrival: Arrival, *, verifier_ran: bool) -> Reading:
        """Read a message that is arriving, with forged verdicts removed already."""
        return Reading(arrival, self.model.featurize, self._verifiers if verifier_ran else frozenset())

    def check(self, raw: bytes | Reading, user: str = "") -> Verdict:
        """Score a message for the site, or for the user behind an address."""
        reading = self.read(raw)
        return self.verdicts(reading, [self.profiles.look_up(user, reading)])[0]

    def verdicts(self, reading: Reading, profiles: Iterable[Profile]) -> list[Verdict]:
        """Give each recipient their verdict. This does no I/O and waits for no lock."""
        calibration, classifier = self._replica.head.calibration, self.model.classifier
        raw_parts = classifier.parts(reading.features)
        site_score = calibration.log_odds(classifier.scale * sum(raw_parts))
        parts = tuple([SLOPE * classifier.scale * part for part in raw_parts])
        is_test = GTUBE in reading.extract.text
        verdicts = []
        for profile in profiles:
            score, reason, trained = site_score, "", True
            if is_test:
                score, reason = _CERTAIN, "test string"
            elif profile.allowed:
                score, reason = -_CERTAIN, "allow list"
            elif profile.rules.block and is_listed(reading.origin.sender, profile.rules.block):
                score, reason = _CERTAIN, "block list"
            else:
                trained = self.trained
                if profile.layer:
                    threshold = log_odds(profile.rules.threshold)
                    score, reason = profile.layer.adjust(
                        score, reading.origin_keys, reading.extract.text, threshold
                    )
            verdicts.append(decide(score, profile.rules, trained=trained, reason=reason, parts=parts))
        return verdicts

    def explain(self, raw: bytes | Reading, user: str = "", *, most: int = 15) -> Explanation:
        reading, model = self.read(raw), self.model
        verdict = self.check(reading, user)
        pulls = model.classifier.contributions(reading.features) * SLOPE * model.classifier.scale
        by_name: defaultdict[str, float] = defaultdict(float)
        for name, pull in zip(model.describe(reading.extract), pulls.tolist(), strict=True):
            by_name[name] += pull
        words = sorted((pair for pair in by_name.items() if pair[1]), key=lambda pair: -abs(pair[1]))
        return Explanation(verdict, dict(zip(model.groups, verdict.parts, strict=True)), words[:most])

    # Learning

    def learn(
        self, raw: bytes | Reading, *, spam: bool, user: str = "", source: Source = Source.COMMAND
    ) -> Outcome:
        return self.learn_all([Lesson(raw, spam, user, source)])[0].outcome

    def learn_all(self, lessons: Iterable[Lesson], *, processes: int = 1) -> list[Result]:
        """Teach lessons in order, and return a result for each once all are committed.

        More than one process means forking, which is only safe in a program without threads.
        """
        first = self._replica.head.last_lesson + 1
        results: list[Result] = []
        prepared = spread(self._prepare, self._with_owners(lessons), _size, processes)
        batch = list(islice(prepared, _BATCH))
        while batch:
            following = list(islice(prepared, 1))
            results += self._teacher.teach(batch, first, more=bool(following))
            self.profiles.follow(self._replica.head)
            batch = following + list(islice(prepared, _BATCH - 1))
        return results

    def checkpoint(self) -> None:
        """Save the counts if many lessons have come since they were saved, to keep start-up quick."""
        head = self._replica.head
        if head.position - head.checkpointed > STEPS_PER_CHECKPOINT:
            with self._coach.revising() as revision:
                revision.checkpoint()

    def _with_owners(self, lessons: Iterable[Lesson]) -> Iterator[tuple[Lesson, str]]:
        for lesson in lessons:
            # A sync names the mailbox that it read, to which no alias applies.
            resolve = self.users.name if lesson.source in ASKED_FOR else self.users.mailbox
            yield lesson, lesson.user and resolve(lesson.user)

    def _prepare(self, item: tuple[Lesson, str]) -> PreparedLesson:
        lesson, owner = item
        return PreparedLesson.of(lesson, self.read(lesson.raw), owner)

    # Forgetting

    def forget(
        self,
        messages: Iterable[bytes] | None = None,
        *,
        user: str | None = None,
        since: float | None = None,
        until: float | None = None,
        preview: bool = False,
    ) -> list[LessonRow]:
        """Unlearn the lessons that meet every condition given, erase their extracts, and return them.

        `user=None` is anybody, and `user=""` the admin. Times are those at which lessons were learnt.
        """
        identities = None if messages is None else [self.read(raw).identity for raw in messages]
        teacher = user and teacher_at(user, self.users, self.store.sender_history)
        selection = Selection(user=teacher, since=since, until=until)
        if identities is None and selection == Selection():
            raise NbmilterError("Say what to forget: messages, a user or a period.")
        if preview:
            return self.store.ledger.select(selection, identities)
        lessons = self._unlearn(selection, identities)
        self.store.database.scrub()
        return lessons

    def erase(self, user: str) -> int:
        """Remove everything about a user, held mail included. Return the number of lessons unlearnt.

        No alias is followed: the address of someone who has left often leads to a colleague.
        """
        owner = mailbox_at(user, self.users)
        lessons = self._unlearn(Selection(user=owner))
        with self._coach.revising() as revision:
            revision.checkpoint(reload=True)
        with self.store.ledger.writing():
            self.store.ledger.drop_retired(owner=owner)
        self.store.erase(owner)
        self.store.erase_in_copies(owner, lambda copy: Engine(self.settings, store=copy).erase(user))
        return len(lessons)

    def _unlearn(self, selection: Selection, identities: list[str] | None = None) -> list[LessonRow]:
        lessons = self._teacher.forget(selection, identities)
        self.refresh()
        return lessons

    def upkeep(self, now: float | None = None) -> None:
        """Expire old lessons, verdicts and held spam. Of several hosts, one at a time does it."""
        if expire_all(self.store, self._coach, self.settings.keep, self.clock() if now is None else now):
            self.refresh()
            self.checkpoint()


def _size(item: tuple[Lesson, str]) -> int:
    raw = item[0].raw
    return len(raw.raw if isinstance(raw, Reading) else raw)
