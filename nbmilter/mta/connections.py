"""The limits that every protocol shares: who may connect, how many, for how long, and with how many bytes.

One `Connections` serves all listeners of a worker. A protocol asks it for a `Slot` when a client connects
and reports its progress there. One sweep a second enforces the times, so no connection pays for a timer.
"""

import asyncio
import functools
import ipaddress
import time
from collections import Counter
from collections.abc import Callable

from nbmilter.config.mta import LOOPBACK, Limits, Listener

# So much of a message is always taken, so that large ones cannot shut ordinary mail out.
FREE_BYTES = 128 * 1024
# When room runs out, a client that has finished no message for this long gives way to a newcomer.
SLOW_CLIENT_SECONDS = 10.0
SWEEP_SECONDS = 1.0
# At a stop or reload, a client that spoke this recently may still begin its transaction.
GRACE_SECONDS = 1.0


class NotAdmittedError(Exception):
    """The connection cannot be served now. The text is fit to send to the client."""


@functools.lru_cache(maxsize=4096)
def is_within(client: str, networks: tuple[str, ...]) -> bool:
    """Whether a client is in one of the networks. The client of a Unix socket is "", its network "unix"."""
    if not client:
        return "unix" in networks
    address = ipaddress.ip_address(client)
    return any(address in ipaddress.ip_network(net, strict=False) for net in networks if net != "unix")


class Slot:
    """One admitted connection."""

    __slots__ = (
        "_all",
        "busy",
        "client",
        "hang_up",
        "heard",
        "held",
        "origin",
        "patient",
        "since",
        "working",
    )

    def __init__(
        self, connections: "Connections", client: str, origin: str, hang_up: Callable[[str], None]
    ) -> None:
        self._all = connections
        self.client = client  # the peer's IP address, or "" on a Unix socket
        self.origin = origin  # what the limit for each client counts; "" for our own mail servers
        self.hang_up = hang_up
        self.heard = self.since = time.monotonic()
        self.held = 0
        self.busy = False  # a transaction is open, and a shutdown waits for it
        self.working = False  # the client waits for us, so it is never cut off
        self.patient = False  # silence is normal, as in a milter while Postfix receives the message

    def touch(self) -> None:
        """Bytes have arrived."""
        self.heard = time.monotonic()

    def begin(self) -> None:
        """A transaction opens."""
        self.busy = True

    def hold(self, size: int) -> bool:
        """Account for `size` more bytes of a message. If there is no room, the message is to be deferred."""
        if self.held + size > FREE_BYTES and not self._all.make_room(size, self):
            return False
        self.held += size
        self._all.in_flight += size
        return True

    def drop(self) -> None:
        """The bytes that were held have been freed."""
        self._all.in_flight -= self.held
        self.held = 0

    def finish(self, *, progress: bool = True) -> None:
        """The transaction is over. Only `progress`, a message that was answered, earns more time."""
        self.drop()
        self.busy = self.working = False
        self.touch()
        if progress:
            self.since = self.heard

    def leave(self) -> None:
        """The connection is gone, and so is any work for it. Calling this twice does no harm."""
        self.drop()
        self._all.remove(self)


class Connections:
    """All open connections of one worker."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._slots: set[Slot] = set()
        self._by_origin: Counter[str] = Counter()
        self.in_flight = 0

    def __len__(self) -> int:
        return len(self._slots)

    def admit(
        self, listener: Listener, transport: asyncio.BaseTransport, hang_up: Callable[[str], None]
    ) -> Slot:
        """Take a new connection, or raise `NotAdmittedError`.

        `hang_up(reason)` is called when its time is up: it sends the protocol's own temporary error, if
        there is one, and closes the transport without waiting for the client.
        """
        peer = transport.get_extra_info("peername")
        if peer is None and not listener.endpoint.path:
            raise NotAdmittedError("The connection was lost")  # else it would pass for a local client
        client = peer[0] if isinstance(peer, tuple) else ""
        limits = self._limits
        origin = ""
        if client and not is_within(client, LOOPBACK + listener.clients):
            if not listener.traits.public:
                raise NotAdmittedError(f"{client} is not among this listener's clients")
            origin = str(ipaddress.ip_network((client, 64), strict=False)) if ":" in client else client
            if self._by_origin[origin] >= limits.client_connections:
                raise NotAdmittedError("Too many connections from your address")
        if len(self._slots) >= limits.connections:
            slowest = min(self._slow_clients(), key=lambda slot: slot.since, default=None)
            if slowest is None:
                raise NotAdmittedError("Too many connections")
            self._end(slowest, "Too slow while others are waiting")
        slot = Slot(self, client, origin, hang_up)
        self._slots.add(slot)
        self._by_origin[origin] += 1
        return slot

    def remove(self, slot: Slot) -> None:
        if slot in self._slots:
            self._slots.remove(slot)
            self._by_origin[slot.origin] -= 1
            if not self._by_origin[slot.origin]:
                del self._by_origin[slot.origin]

    def make_room(self, size: int, asking: Slot) -> bool:
        """Whether `size` more bytes fit, once slow clients that hold more than this are cut off."""
        while self.in_flight + size > max(self._limits.bytes_in_flight, asking.held + size):
            largest = max(self._slow_clients(), key=lambda slot: slot.held, default=None)
            if largest is None or largest.held <= max(asking.held, FREE_BYTES):
                return False
            self._end(largest, "Too slow while others are waiting")
        return True

    async def watch(self) -> None:
        """Enforce the time limits until cancelled."""
        while True:
            await asyncio.sleep(SWEEP_SECONDS)
            limits, now = self._limits, time.monotonic()
            for slot in [slot for slot in self._slots if not slot.working]:
                if now - slot.heard > limits.idle_seconds and not slot.patient:
                    self._end(slot, "Idle for too long")
                elif now - slot.since > limits.total_seconds:
                    self._end(slot, "The message took too long")

    async def drain(self, seconds: float) -> None:
        """Close connections as their transactions end. After `seconds`, close the rest."""
        started = time.monotonic()
        while True:
            await asyncio.sleep(0.02)  # first, as a connection may be accepted and not yet admitted
            now = time.monotonic()
            for slot in list(self._slots):
                about_to_begin = now - started < 2 * GRACE_SECONDS and now - slot.heard < GRACE_SECONDS
                if now - started > seconds or not (slot.busy or slot.working or about_to_begin):
                    self._end(slot, "Shutting down")
            if not self._slots:
                return

    def _slow_clients(self) -> list[Slot]:
        before = time.monotonic() - SLOW_CLIENT_SECONDS
        return [slot for slot in self._slots if slot.since < before and not slot.working]

    def _end(self, slot: Slot, reason: str) -> None:
        slot.leave()
        slot.hang_up(reason)
