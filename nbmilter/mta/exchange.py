"""What the milter and spamd protocols share: a client sends a whole question and waits for our answer.

Whatever goes wrong, the client gets the protocol's temporary error or a closed connection, never a
wrong answer. Work that has begun is finished even if the client leaves.
"""

import asyncio
import logging
from abc import ABC, abstractmethod
from collections.abc import Coroutine
from typing import Any, cast

from nbmilter.config.mta import Listener
from nbmilter.errors import NbmilterError
from nbmilter.filter.gate import Gate
from nbmilter.mta.connections import Connections, NotAdmittedError, Slot

log = logging.getLogger(__name__)


class Exchange(asyncio.Protocol, ABC):
    transport: asyncio.Transport
    slot: Slot
    patient = False  # whether a client's silence is normal

    def __init__(self, listener: Listener, gate: Gate, connections: Connections) -> None:
        self.listener, self.gate, self.connections = listener, gate, connections
        self._work: asyncio.Task[None] | None = None
        self._admitted = self._lost = False

    @abstractmethod
    def try_later(self, reason: str) -> bytes:
        """The protocol's temporary error."""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        try:
            self.slot = self.connections.admit(self.listener, transport, self.hang_up)
        except NotAdmittedError as refusal:
            self.give_up(str(refusal))
        else:
            self._admitted = True
            self.slot.patient = self.patient

    def connection_lost(self, exc: Exception | None) -> None:
        self._lost = True
        if self._admitted and not self._work:
            self.slot.leave()

    @property
    def answering(self) -> bool:
        return self._work is not None

    def send(self, data: bytes) -> None:
        if not self.transport.is_closing():
            self.transport.write(data)

    def hang_up(self, reason: str) -> None:
        self.send(self.try_later(reason))
        self.transport.abort()

    def give_up(self, reason: str) -> None:
        log.warning("%s: connection ended: %s", self.listener.placement, reason)
        self.hang_up(reason)

    def answer(self, work: Coroutine[Any, Any, None]) -> None:
        """Run `work`, which sends the answer."""
        self.slot.working = True
        self._work = asyncio.get_running_loop().create_task(self._guarded(work))

    async def _guarded(self, work: Coroutine[Any, Any, None]) -> None:
        try:
            await work
        except Exception as error:
            unexpected = not isinstance(error, NbmilterError)
            log.error("%s: deferred: %s", self.listener.placement, error, exc_info=unexpected)
            self.hang_up("The filter failed; see its log")
        finally:
            self._work = None
            self.slot.working = False
            if self._lost:
                self.slot.leave()
