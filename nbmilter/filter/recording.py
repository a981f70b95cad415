"""Logs what was done with each message: a line at once, and rows for the database in batches."""

import logging
import struct
import time
from collections import deque
from collections.abc import Callable, Mapping

from nbmilter.errors import NbmilterError
from nbmilter.filter.judgement import Decision, Judgement
from nbmilter.message import headers
from nbmilter.store.verdicts import BLOCK_ROWS, LoggedVerdict, VerdictLog
from nbmilter.text import shown

log = logging.getLogger(__name__)

_BACKLOG = 20_000  # verdicts kept while the database is away; the oldest go first


class Recorder:
    def __init__(self, verdicts: VerdictLog, clock: Callable[[], float]) -> None:
        self._verdicts = verdicts
        self._clock = clock
        self._unlogged: deque[LoggedVerdict] = deque(maxlen=_BACKLOG)

    def record(self, judgement: Judgement, done: Mapping[Decision, str] | None = None) -> None:
        """Log the message. `done` names the actions that turned out otherwise than decided."""
        reading, envelope = judgement.reading, judgement.envelope
        if reading is None:
            return
        milliseconds = (time.perf_counter() - judgement.started) * 1000
        queue_id, header = shown(envelope.queue_id), reading.header
        about_message = (
            self._clock(),
            reading.identity,
            shown(header.first("message-id").decode(errors="replace")),
            queue_id,
            shown(envelope.sender),
            shown(reading.origin.sender),
            shown(headers.readable(header.first("subject"))),
            shown(envelope.client),
            envelope.placement,
        )
        for decision in judgement.decisions:
            verdict, recipient = decision.verdict, shown(decision.recipient.address)
            action = str(
                done.get(decision, verdict.action) if done and judgement.rewrites else verdict.action
            )
            parts = struct.pack(f"<{len(verdict.parts)}f", *verdict.parts)
            about_recipient = (recipient, shown(decision.user), verdict.score, verdict.label, action)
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

    def write(self) -> None:
        waiting = len(self._unlogged)
        for start in range(0, waiting, BLOCK_ROWS):  # a transaction each, so that none is written twice
            batch = [self._unlogged.popleft() for _ in range(min(BLOCK_ROWS, waiting - start))]
            try:
                self._verdicts.add(batch)
            except NbmilterError:
                self._unlogged.extendleft(reversed(batch))
                raise
