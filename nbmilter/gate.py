"""The engine as mail servers meet it: judge a message, hold it, log what was done.

Nothing here blocks the event loop on the database, and judging never fails for want of one.
"""

import asyncio
import logging
import struct
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from nbmilter.engine import Engine, Lesson, Outcome, Reading, Result
from nbmilter.engine.profiles import Profile
from nbmilter.envelope import Envelope
from nbmilter.errors import NbmilterError, NotMailError, StoreError
from nbmilter.judgement import Decision, Judgement
from nbmilter.message import headers
from nbmilter.message.headers import Arrival, Header
from nbmilter.message.kind import why_not_mail
from nbmilter.policy import Action, Verdict
from nbmilter.store.quarantine import Copy
from nbmilter.store.verdicts import BLOCK_ROWS, LoggedVerdict
from nbmilter.text import printable

log = logging.getLogger(__name__)

_FOLLOWING = "following"  # while this job fails, mail waits for no look-up
_FOLLOW_SECONDS = 0.25
_LOOK_UP_SECONDS = 5.0  # then the message is judged without the user's aliases or layer
_HOLD_SECONDS = 5.0  # then the message is tagged and delivered, or deferred
_BACKLOG = 20_000  # verdicts kept while the database is away; the oldest go first
_LARGE = 1 << 20  # bytes from which a message is read in a thread
_FIELD_LIMIT = 300
_UNFILTERED = Verdict(0.0, "unsure", Action.DELIVER, 0.0, "authenticated", ())
# How SpamAssassin, rspamd and bogofilter mark spam.
_RIVALS = {"x-spam-flag": b"yes", "x-spam-status": b"yes", "x-spam": b"yes", "x-bogosity": b"spam"}


class Gate:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.settings = engine.settings
        # Apart from asyncio's own threads, which would otherwise all end up waiting for a locked database.
        self._writers = ThreadPoolExecutor(4)
        self._teacher = ThreadPoolExecutor(1)
        self._teaching = asyncio.Lock()
        self._next_batch: tuple[list[Lesson], asyncio.Task[list[Result]]] | None = None
        self._unlogged: deque[LoggedVerdict] = deque(maxlen=_BACKLOG)
        self._trouble: dict[str, str] = {}  # by job, why it is failing

    async def judge(self, raw: bytes, envelope: Envelope) -> Judgement:
        started = time.perf_counter()
        if envelope.authenticated:
            passed = tuple(Decision(each, "", _UNFILTERED, Action.DELIVER) for each in envelope.recipients)
            return Judgement(raw, envelope, passed, None, False, None, started)
        if len(raw) < _LARGE:
            reading = self._read(raw, envelope)
        else:
            reading = await asyncio.to_thread(self._read, raw, envelope)
        profiles = await self._profiles(reading, envelope)
        dry_run = self.settings.dry_run
        decisions = tuple(
            Decision(recipient, profile.user, verdict, Action.DELIVER if dry_run else verdict.action)
            for recipient, profile, verdict in zip(
                envelope.recipients, profiles, self.engine.verdicts(reading, profiles), strict=True
            )
        )
        if dry_run:
            return Judgement(raw, envelope, decisions, reading, False, _rival_verdict(Header(raw)), started)
        return Judgement(reading.raw, envelope, decisions, reading, True, None, started)

    def _read(self, raw: bytes, envelope: Envelope) -> Reading:
        arrival = Arrival(headers.strip_verdicts(raw), envelope.client)
        # In front of the mail server no verifier has run, so any result in the message is the sender's.
        return self.engine.read_in_transit(arrival, verifier_ran=envelope.placement != "front")

    async def _profiles(self, reading: Reading, envelope: Envelope) -> list[Profile]:
        profiles = self.engine.profiles
        addresses = [recipient.address for recipient in envelope.recipients]
        found = [profiles.at_hand(address, reading) for address in addresses]
        if None in found and _FOLLOWING not in self._trouble:
            look_up = asyncio.to_thread(lambda: [profiles.look_up(address, reading) for address in addresses])
            try:
                return await asyncio.wait_for(look_up, _LOOK_UP_SECONDS)
            except (NbmilterError, TimeoutError) as error:
                log.warning("Judging without the recipients' own lessons: %s", str(error) or "timed out")
        return [
            profile or profiles.fallback(address) for profile, address in zip(found, addresses, strict=True)
        ]

    async def hold(self, judgement: Judgement, decisions: Sequence[Decision], reason: str = "spam") -> None:
        """Return once the copies are synced to disk, or raise `StoreError` with none kept."""

        def keep() -> None:
            # Mail for a shared address is held under that address, so that its readers get the digest.
            name = self.engine.users.name
            copies = [
                Copy(d.recipient, d.user or name(d.recipient.address), d.verdict.score) for d in decisions
            ]
            reading = judgement.reading or self._read(judgement.raw, judgement.envelope)
            self.engine.store.quarantine.hold(
                judgement.raw,
                judgement.envelope,
                copies,
                message=reading.identity,
                author=_shown(reading.origin.sender),
                subject=_shown(headers.readable(reading.header.first("subject"))),
                reason=reason,
                now=self.engine.clock(),
            )

        try:
            await asyncio.wait_for(asyncio.wrap_future(self._writers.submit(keep)), _HOLD_SECONDS)
        except TimeoutError:  # if it is committed after all, that is a duplicate and no loss
            raise StoreError("The database did not take the message in time.") from None

    def record(self, judgement: Judgement, done: Mapping[Decision, str] | None = None) -> None:
        """Log the message. `done` names the actions that turned out otherwise than decided."""
        reading, envelope = judgement.reading, judgement.envelope
        if reading is None:
            return
        milliseconds = (time.perf_counter() - judgement.started) * 1000
        queue_id, header = _shown(envelope.queue_id), reading.header
        about_message = (
            self.engine.clock(),
            reading.identity,
            _shown(header.first("message-id").decode(errors="replace")),
            queue_id,
            _shown(envelope.sender),
            _shown(reading.origin.sender),
            _shown(headers.readable(header.first("subject"))),
            _shown(envelope.client),
            envelope.placement,
        )
        for decision in judgement.decisions:
            verdict, recipient = decision.verdict, _shown(decision.recipient.address)
            action = str(
                done.get(decision, verdict.action) if done and judgement.rewrites else verdict.action
            )
            parts = struct.pack(f"<{len(verdict.parts)}f", *verdict.parts)
            about_recipient = (recipient, _shown(decision.user), verdict.score, verdict.label, action)
            self._unlogged.append(
                LoggedVerdict(
                    *about_message, *about_recipient, verdict.reason, parts, judgement.rival, milliseconds
                )
            )
            log.info(
                "%s: to=<%s> score=%.2f verdict=%s %s=%s ms=%.1f",
                *(queue_id or "NOQUEUE", recipient, verdict.score, verdict.label),
                *("action" if judgement.rewrites else "dry_run", action, milliseconds),
            )

    async def tell(self, raw: bytes, user: str, spam: bool | None) -> bool:
        """Learn a message, or with `spam=None` forget it. Return whether anything changed."""
        if reason := why_not_mail(raw):
            raise NotMailError(reason)
        if spam is None:
            return bool(await asyncio.wrap_future(self._teacher.submit(self.engine.forget, [raw], user=user)))
        # Lessons that arrive while the teacher is busy share its next transaction.
        if self._next_batch is None:
            lessons: list[Lesson] = []
            self._next_batch = lessons, asyncio.create_task(self._teach(lessons))
        lessons, taught = self._next_batch
        place = len(lessons)
        lessons.append(Lesson(raw, spam, user))
        return (await asyncio.shield(taught))[place].outcome in (Outcome.LEARNT, Outcome.RELABELLED)

    async def _teach(self, lessons: list[Lesson]) -> list[Result]:
        async with self._teaching:
            self._next_batch = None
            return await asyncio.wrap_future(
                self._teacher.submit(self.engine.learn_all, lessons, settle=False)
            )

    async def run(self, stop: asyncio.Event) -> None:
        """Follow the ledger and write the log until told to stop. Neither job waits for the other."""
        await asyncio.gather(
            self._repeat(_FOLLOWING, self.engine.refresh, stop),
            self._repeat("logging", self._write_log, stop),
        )

    async def _repeat(self, job: str, work: Callable[[], None], stop: asyncio.Event) -> None:
        last_round = False
        while not last_round:
            with suppress(TimeoutError):
                await asyncio.wait_for(stop.wait(), _FOLLOW_SECONDS)
            last_round = stop.is_set()
            try:
                await asyncio.to_thread(work)
            except NbmilterError as error:
                if self._trouble.get(job) != str(error):
                    log.warning("%s Filtering goes on with the model in memory.", error)
                self._trouble[job] = str(error)
            else:
                if self._trouble.pop(job, None):
                    log.info("The database is back for %s.", job)

    def _write_log(self) -> None:
        waiting = len(self._unlogged)
        for start in range(0, waiting, BLOCK_ROWS):  # a transaction each, so that none is written twice
            batch = [self._unlogged.popleft() for _ in range(min(BLOCK_ROWS, waiting - start))]
            try:
                self.engine.store.verdicts.add(batch)
            except NbmilterError:
                self._unlogged.extendleft(reversed(batch))
                raise


def _shown(text: str) -> str:
    return printable(text[:_FIELD_LIMIT])


def _rival_verdict(header: Header) -> bool:
    return any(header.first(name).lower().startswith(mark) for name, mark in _RIVALS.items())
