"""Gives an arriving message a decision for each recipient. Judging never fails for want of a database."""

import asyncio
import logging
import time
from collections.abc import Callable

from nbmilter.engine import Engine, Reading
from nbmilter.engine.profiles import Profile
from nbmilter.engine.verdict import Action, Verdict
from nbmilter.errors import NbmilterError
from nbmilter.filter.judgement import Decision, Judgement
from nbmilter.message import headers
from nbmilter.message.envelope import Envelope
from nbmilter.message.extract import may_block
from nbmilter.message.headers import Arrival, Header
from nbmilter.placements import placement_named

log = logging.getLogger(__name__)

_LOOK_UP_SECONDS = 5.0  # then the message is judged without the user's aliases or layer
_LARGE = 1 << 20  # bytes from which a message is read in a thread
_UNFILTERED = Verdict(0.0, "unsure", Action.DELIVER, 0.0, "authenticated", ())
# How SpamAssassin, rspamd and bogofilter mark spam.
_RIVALS = {"x-spam-flag": b"yes", "x-spam-status": b"yes", "x-spam": b"yes", "x-bogosity": b"spam"}


class Judge:
    def __init__(self, engine: Engine, database_is_away: Callable[[], bool]) -> None:
        self._engine = engine
        self._database_is_away = database_is_away  # mail then waits for no look-up

    async def judge(self, raw: bytes, envelope: Envelope) -> Judgement:
        started = time.perf_counter()
        if envelope.authenticated:
            passed = tuple(Decision(each, "", _UNFILTERED, Action.DELIVER) for each in envelope.recipients)
            return Judgement(raw, envelope, passed, None, False, None, started)
        if len(raw) < _LARGE and not may_block(raw):
            reading = read(self._engine, raw, envelope)
        else:
            reading = await asyncio.to_thread(read, self._engine, raw, envelope)
        profiles = await self._profiles(reading, envelope)
        dry_run = self._engine.settings.dry_run
        decisions = tuple(
            Decision(recipient, profile.user, verdict, Action.DELIVER if dry_run else verdict.action)
            for recipient, profile, verdict in zip(
                envelope.recipients, profiles, self._engine.verdicts(reading, profiles), strict=True
            )
        )
        if dry_run:
            return Judgement(raw, envelope, decisions, reading, False, _rival_verdict(Header(raw)), started)
        return Judgement(reading.raw, envelope, decisions, reading, True, None, started)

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


def _rival_verdict(header: Header) -> bool:
    return any(header.first(name).lower().startswith(mark) for name, mark in _RIVALS.items())
