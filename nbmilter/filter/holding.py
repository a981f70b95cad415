"""Puts copies of a judged message into the quarantine."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from nbmilter.engine import Engine
from nbmilter.errors import StoreError
from nbmilter.filter.judgement import Decision, Judgement
from nbmilter.filter.judging import read
from nbmilter.message import headers
from nbmilter.store.quarantine import Copy, Quarantine
from nbmilter.text import shown

_HOLD_SECONDS = 5.0  # then the message is tagged and delivered, or deferred


class Holder:
    def __init__(self, engine: Engine, quarantine: Quarantine) -> None:
        self._engine = engine
        self._quarantine = quarantine
        # Apart from asyncio's own threads, which would otherwise all end up waiting for a locked database.
        self._writers = ThreadPoolExecutor(4)

    async def hold(self, judgement: Judgement, decisions: Sequence[Decision], reason: str = "spam") -> None:
        """Return once the copies are synced to disk, or raise `StoreError` with none kept."""

        def keep() -> None:
            # Mail for a shared address is held under that address, so that its readers get the digest.
            name = self._engine.users.name
            copies = [
                Copy(d.recipient, d.user or name(d.recipient.address), d.verdict.score) for d in decisions
            ]
            reading = judgement.reading or read(self._engine, judgement.raw, judgement.envelope)
            self._quarantine.hold(
                judgement.raw,
                judgement.envelope,
                copies,
                message=reading.identity,
                author=shown(reading.origin.sender),
                subject=shown(headers.readable(reading.header.first("subject"))),
                reason=reason,
                now=self._engine.clock(),
            )

        try:
            await asyncio.wait_for(asyncio.wrap_future(self._writers.submit(keep)), _HOLD_SECONDS)
        except TimeoutError:  # if it is committed after all, that is a duplicate and no loss
            raise StoreError("The database did not take the message in time.") from None
