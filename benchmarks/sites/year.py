"""Replays a corpus as a year in the mailboxes of users who correct late, seldom, or wrongly.

The sync, its rules and the engine are the real ones, with default settings. Only the IMAP server and the
clock are simulated.
"""

import heapq
import itertools
import random
import zlib
from contextlib import nullcontext
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from benchmarks.sites.mailboxes import MemoryMailbox, StoredMessage
from nbmilter.config import Settings
from nbmilter.config.imap import ImapSettings
from nbmilter.config.storage import Retention
from nbmilter.engine import Engine, Reading
from nbmilter.filter.judgement import verdict_fields
from nbmilter.imap.sweep import Sweep
from nbmilter.message import headers

DAY = 86400
START, DAYS = 1_700_000_000, 365
FIRST_SYNC = 0.1 * DAYS

# What users do. Delays are drawn from an exponential distribution with these means.
READ_DAYS, CORRECTION_DAYS, TIDY_DAYS = 0.5, 3, 5
HAM_READ, HAM_ANSWERED, HAM_ARCHIVED, HAM_DELETED = 0.85, 0.1, 0.2, 0.25
MISSED_SPAM_LEFT_READ = 0.1
JUNK_LEFT_READ = 0.03  # good mail that was tagged and never rescued, too
JUNK_DAYS = 30
CARELESS_FROM = 0.4 * DAYS


@dataclass(frozen=True)
class Behaviour:
    """How a site's users behave. The first of them is the careless one."""

    users: int = 5
    archiving: bool = True  # else good mail is only read: never archived or answered
    corrected: float = 0.05  # share of mistakes
    full_junk: bool = True  # else no filter ran before, and Junk holds only what users put there
    binned: int = 0  # good messages that the careless user moves to Junk
    backwards: bool = False  # the careless user files every message on the wrong side
    lesson_days: float = Retention().lesson_days


class Arrived(NamedTuple):
    day: float
    user: int
    spam: bool
    tagged: bool


class RememberingEngine(Engine):
    """It reads each message once for all the years, which halves their time."""

    readings: ClassVar[dict] = {}

    def read(self, raw):
        if isinstance(raw, Reading):
            return raw
        if (arrival := headers.as_arrived(raw)) not in self.readings:
            self.readings[arrival] = super().read(raw)
        return self.readings[arrival]


class Year:
    def __init__(self, behaviour, seed):
        self.now = START
        self.behaviour, self.seed = behaviour, seed
        self.users = [f"user{number}@example.test" for number in range(behaviour.users)]
        imap = ImapSettings(master="learner", password_env="UNUSED", users=tuple(self.users))
        settings = Settings(imap=imap, keep=Retention(lesson_days=behaviour.lesson_days))
        self.engine = RememberingEngine.scratch(settings, clock=lambda: self.now)
        self.mailboxes = {user: MemoryMailbox() for user in self.users}
        self.verdicts = []
        self._to_bin = behaviour.binned
        self._events, self._order = [], itertools.count()

    def run(self, mail):
        for nth, (path, spam) in enumerate(mail):
            self._at(START + DAYS * nth / len(mail) * DAY, self._deliver, nth, path, spam)
        for day in range(int(DAYS - FIRST_SYNC) + 1):
            self._at(START + (FIRST_SYNC + day) * DAY - 1, self._sync)
        while self._events:
            self.now, _, action, arguments = heapq.heappop(self._events)
            action(*arguments)
        return self.verdicts

    def _at(self, time, action, *arguments):
        heapq.heappush(self._events, (time, next(self._order), action, arguments))

    def _after(self, start, mean_days, action, *arguments):
        time = start + self.random.expovariate(1 / mean_days) * DAY
        self._at(time, action, *arguments)
        return time

    def _sync(self):
        def opener(account):
            return nullcontext(self.mailboxes[account.login])

        tally = Sweep(self.engine, self.engine.store, opener=opener, threads=1).run()
        assert not tally.problems, tally.problems
        self.engine.upkeep(self.now)

    def _deliver(self, nth, path, spam):
        # Each message has its own chances, so that two sites differ only where their users do.
        self.random = random.Random(f"{self.seed} {nth}")
        reading, day = self.engine.read(path.read_bytes()), (self.now - START) / DAY
        source = reading.origin.mailing_list or reading.origin.sender or str(nth)
        number = zlib.crc32(f"{self.seed} {source}".encode(errors="replace")) % len(self.users)
        raw, tagged = reading.raw, spam and self.behaviour.full_junk
        if day >= FIRST_SYNC:
            verdict = self.engine.check(reading, self.users[number])
            raw = headers.stamp(raw, [*verdict_fields(verdict), headers.marker(reading.header, "")])
            tagged = verdict.label == "spam"
            self.verdicts.append(Arrived(day, number, spam, tagged))
        mailbox, message = self.mailboxes[self.users[number]], StoredMessage(raw, self.now)
        mailbox.file(message, "Junk" if tagged else "INBOX")
        careless = number == 0 and day >= CARELESS_FROM
        if careless and self._to_bin and not (spam or tagged):
            self._to_bin -= 1
            self._after(self.now, READ_DAYS, mailbox.file, message, "Junk")
        elif careless and self.behaviour.backwards:
            self._after(self.now, READ_DAYS, mailbox.file, message, "Archive" if spam else "Junk")
        else:
            self._react(mailbox, message, spam, tagged)

    def _react(self, mailbox, message, spam, tagged):
        chance, start = self.random.random(), self.now
        if spam != tagged and chance < self.behaviour.corrected:
            if spam and self.random.random() < 0.5:  # opened first, so it may pass for good for a while
                start = self._after(start, READ_DAYS, mailbox.flag, message, "\\seen")
            start = self._after(start, CORRECTION_DAYS, mailbox.file, message, "Junk" if spam else "INBOX")
            if not spam:
                self._use(mailbox, message, start)
        elif tagged:
            if self.random.random() < JUNK_LEFT_READ:
                self._after(start, READ_DAYS, mailbox.flag, message, "\\seen")
            self._at(start + JUNK_DAYS * DAY, mailbox.file, message, "Trash")
        elif not spam:
            self._use(mailbox, message, start)
        elif chance > 1 - MISSED_SPAM_LEFT_READ:
            self._after(start, READ_DAYS, mailbox.flag, message, "\\seen")
        elif self.random.random() < 0.5:
            self._after(start, TIDY_DAYS, mailbox.file, message, "Trash")

    def _use(self, mailbox, message, start):
        if self.random.random() >= HAM_READ:
            return
        answered = self.random.random() < HAM_ANSWERED and self.behaviour.archiving
        start = self._after(start, READ_DAYS, mailbox.flag, message, "\\seen", *["\\answered"] * answered)
        fate = self.random.random()
        if fate < HAM_DELETED:
            self._after(start, TIDY_DAYS, mailbox.file, message, "Trash")
        elif fate < HAM_DELETED + HAM_ARCHIVED and self.behaviour.archiving:
            self._after(start, TIDY_DAYS, mailbox.file, message, "Archive")
