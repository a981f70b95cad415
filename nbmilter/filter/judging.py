"""Gives an arriving message a decision for each recipient. Judging never fails for want of a database."""

import asyncio
import logging
import time
from collections.abc import Callable
from dataclasses import replace

from nbmilter.engine import Engine, Reading
from nbmilter.engine.profiles import Profile
from nbmilter.engine.verdict import REQUIRED_POINTS, Action, Verdict
from nbmilter.errors import NbmilterError
from nbmilter.filter.judgement import EARLIER_FILTER, Decision, Judgement
from nbmilter.message import headers
from nbmilter.message.envelope import Envelope
from nbmilter.message.extract import may_block
from nbmilter.message.headers import Arrival, Header
from nbmilter.placements import placement_named

log = logging.getLogger(__name__)

_LOOK_UP_SECONDS = 5.0  # then the message is judged without the user's aliases or layer
_LARGE = 1 << 20  # bytes from which a message is read in a thread
_UNFILTERED = Verdict(0.0, "unsure", Action.DELIVER, 0.0, "authenticated", ())


class Judge:
    def __init__(self, engine: Engine, database_is_away: Callable[[], bool]) -> None:
        self._engine = engine
        self._database_is_away = database_is_away  # mail then waits for no look-up
        self._trusted = headers.verdict_fields_of(engine.settings.earlier_filters)

    async def judge(self, raw: bytes, envelope: Envelope, *, may_refuse: bool = True) -> Judgement:
        started = time.perf_counter()
        if envelope.authenticated:
            passed = tuple(Decision(each, "", _UNFILTERED, Action.DELIVER) for each in envelope.recipients)
            return Judgement(raw, envelope, passed, None, False, None, started)
        if len(raw) < _LARGE and not may_block(raw):
            reading = read(self._engine, raw, envelope)
        else:
            reading = await asyncio.to_thread(read, self._engine, raw, envelope)
        profiles = await self._profiles(reading, envelope)
        verdicts = self._engine.verdicts(reading, profiles)
        dry_run = self._engine.settings.dry_run
        # A dry run compares the two filters, so there the other's verdict must not pass for ours.
        flags = headers.spam_flags(Header(raw), self._trusted) if self._trusted and not dry_run else ()
        # After the queue a refusal would bounce, and before it one reply serves all recipients.
        refusable = may_refuse and not placement_named(envelope.placement).after_queue
        refusable = refusable and all(verdict.action is Action.REFUSE for verdict in verdicts)
        decisions = []
        for recipient, profile, verdict in zip(envelope.recipients, profiles, verdicts, strict=True):
            if flags and verdict.action is Action.DELIVER and not profile.wants(reading):
                verdict = _flagged(verdict)
            if verdict.action is Action.REFUSE and not refusable:
                instead = Action.QUARANTINE if profile.rules.quarantine else Action.TAG
                verdict = replace(verdict, action=instead)
            action = Action.DELIVER if dry_run else verdict.action
            decisions.append(Decision(recipient, profile.user, verdict, action))
        if dry_run:
            rival = bool(headers.spam_flags(Header(raw)))
            return Judgement(raw, envelope, tuple(decisions), reading, False, rival, started)
        return Judgement(reading.raw, envelope, tuple(decisions), reading, True, None, started, flags)

    async def _profiles(self, reading: Reading, envelope: Envelope) -> list[Profile]:
        profiles = self._engine.profiles
        addresses = [recipient.address for recipient in envelope.recipients]
        found = [profiles.at_hand(address, reading) for address in addresses]
        if None in found and not self._database_is_away():
            look_up = asyncio.to_thread(lambda: [profiles.look_up(address, reading) for address in addresses])
            try:
                return await asyncio.wait_for(look_up, _LOOK_UP_SECONDS)
            except (NbmilterError, TimeoutError) as error:
                log.warning("Judging without the recipients' own lessons: %s", str(error) or "timed out")
        return [
            profile or profiles.fallback(address) for profile, address in zip(found, addresses, strict=True)
        ]


def read(engine: Engine, raw: bytes, envelope: Envelope) -> Reading:
    arrival = Arrival(headers.strip_verdicts(raw), envelope.client)
    # In front of the mail server no verifier has run, so any result in the message is the sender's.
    return engine.read_in_transit(arrival, verifier_ran=not placement_named(envelope.placement).public)


def _flagged(verdict: Verdict) -> Verdict:
    """The earlier filter's word tags, and never holds or refuses. The score stays our own."""
    return replace(verdict, label="spam", action=Action.TAG, points=REQUIRED_POINTS, reason=EARLIER_FILTER)
