"""The first process. It owns the sockets, keeps the children running, and handles no mail itself.

A reload starts a new generation of workers on the same sockets. Only when all of them are ready are the
old ones asked to finish, so no connection is refused and bad settings never displace good ones.
"""

import contextlib
import functools
import logging
import select
import signal
import socket
import time
from collections.abc import Callable

from nbmilter.config import Settings
from nbmilter.daemon.child import BEAT_SECONDS, SIGNALS, Child
from nbmilter.daemon.generation import Generation, WorkerSlot
from nbmilter.daemon.notify import Notifier
from nbmilter.errors import NbmilterError
from nbmilter.mta.listeners import DRAIN_SECONDS, unbind

log = logging.getLogger(__name__)

# A child whose event loop has stood still for this long is killed. Mail servers wait longer than that.
STUCK_SECONDS = 60.0
# A worker that was heard this lately counts as healthy for systemd's watchdog.
HEALTHY_SECONDS = 4 * BEAT_SECONDS
STOP_SECONDS = DRAIN_SECONDS + 5


class Supervisor:
    def __init__(self, read_settings: Callable[[], Settings]) -> None:
        self._read_settings = read_settings
        self._systemd = Notifier()
        self._children: list[Child] = []  # every live one, those that are finishing too
        self._current: Generation | None = None
        self._next: Generation | None = None  # its workers are starting
        self._reload_wanted = self._stop_wanted = False
        self._signals, self._signal_writer = socket.socketpair()

    def run(self) -> None:
        """Serve until SIGTERM or SIGINT. Raises NbmilterError if the service cannot start."""
        self._signal_writer.setblocking(False)
        signal.set_wakeup_fd(self._signal_writer.fileno())
        for number in SIGNALS:
            signal.signal(number, lambda *_: None)  # the number arrives on `_signals`
        try:
            self._next = Generation(self._read_settings())
            while not self._stop_wanted:
                if self._reload_wanted and not self._next:
                    self._reload()
                self._fill_slots()
                self._wait()
                self._promote()
                self._report_health()
        finally:
            self._shut_down()

    def _reload(self) -> None:
        assert self._current
        self._reload_wanted = False
        self._systemd.reloading()
        try:
            self._next = Generation(self._read_settings(), self._current)
        except NbmilterError as error:
            self._give_up_reload(str(error))
        except Exception as error:
            log.exception("reloading failed")
            self._give_up_reload(repr(error))

    def _give_up_reload(self, reason: str) -> None:
        if self._current is None:
            raise NbmilterError(reason)
        if self._next:
            self._retire(self._next, keeping=self._current)
            self._next = None
        log.error("not reloaded, so the old settings stay in force: %s", reason)
        self._systemd.ready(f"Not reloaded: {reason}")

    def _promote(self) -> None:
        if self._next and all(slot.ready for slot in self._next.workers):
            old, self._current, self._next = self._current, self._next, None
            if old:
                self._retire(old, keeping=self._current)
            log.info("%s: %s", "reloaded" if old else "ready", self._current)
            self._systemd.ready(str(self._current))

    def _retire(self, generation: Generation, keeping: Generation | None) -> None:
        for slot in generation.slots:
            if slot.child:
                slot.child.stop()
        kept = [each.socket for each in keeping.bound] if keeping else []
        unbind([each for each in generation.bound if each.socket not in kept])

    def _slots(self) -> list[WorkerSlot]:
        starting = self._next.workers if self._next else []
        if starting and not starting[0].ready:
            starting = starting[:1]  # the first may have to rebuild the model, which is done once
        return (self._current.slots if self._current else []) + starting

    def _fill_slots(self) -> None:
        now = time.monotonic()
        for slot in self._slots():
            if slot.child or now < slot.due:
                continue
            # The old background process must first let go of the web interface's port.
            if slot.name == "background" and any(child.name == slot.name for child in self._children):
                continue
            try:
                slot.child = Child(slot.name, slot.main, functools.partial(self._disown, slot))
            except OSError as error:
                log.error("cannot start %s: %s", slot.name, error.strerror)
                slot.vacate(now)
            else:
                self._children.append(slot.child)

    def _disown(self, slot: WorkerSlot) -> None:
        """In a new child. A socket that it held without serving would stay open when a reload drops it."""
        signal.set_wakeup_fd(-1)
        self._signals.close()
        self._signal_writer.close()
        generations = [generation for generation in (self._current, self._next) if generation]
        served = [each.socket for own in generations if slot in own.workers for each in own.bound]
        for each in [each for generation in generations for each in generation.bound]:
            if each.socket not in served:
                each.socket.close()

    def _wait(self) -> None:
        """Sleep until a child, a signal or a client that nobody can serve needs attention."""
        sources: list[Child | socket.socket] = [self._signals, *self._children, *self._unattended_sockets()]
        for source in select.select(sources, [], [], BEAT_SECONDS)[0]:
            if isinstance(source, Child):
                if not source.listen():
                    self._bury(source)
            elif source is self._signals:
                numbers = set(source.recv(256))
                self._reload_wanted |= signal.SIGHUP in numbers
                self._stop_wanted |= bool(numbers - {signal.SIGHUP})
            else:
                with contextlib.suppress(OSError):
                    source.setblocking(False)
                    source.accept()[0].close()
        self._kill_overdue()

    def _unattended_sockets(self) -> list[socket.socket]:
        """While no worker can start, hanging up makes mail servers defer at once instead of timing out."""
        if self._current and all(slot.failing for slot in self._current.workers):
            return [each.socket for each in self._current.bound]
        return []

    def _bury(self, child: Child) -> None:
        self._children.remove(child)
        how = child.reap()
        slot = next((slot for slot in self._slots() if slot.child is child), None)
        if slot is None:
            return
        slot.vacate(time.monotonic())
        if self._next and slot in self._next.workers:
            self._give_up_reload(child.complaint or f"{child.name} did not start: {how}")
        else:
            log.error("%s ended and will be replaced: %s", child.name, how)

    def _kill_overdue(self) -> None:
        now = time.monotonic()
        for child in self._children:
            if child.complaint:
                continue  # it is on its way out
            if child.asked_to_stop is not None:
                if now - child.asked_to_stop > STOP_SECONDS:
                    log.warning("%s did not finish in %.0f s and is killed", child.name, STOP_SECONDS)
                    child.kill("too slow to stop")
            elif child.ready and now - child.last_beat > STUCK_SECONDS:
                child.kill(f"it was stuck for {STUCK_SECONDS:.0f} s")

    def _report_health(self) -> None:
        if self._current:
            heard = [slot.child.last_beat for slot in self._current.workers if slot.child and slot.ready]
            lately = time.monotonic() - HEALTHY_SECONDS
            self._systemd.health(not self._current.workers or any(beat > lately for beat in heard))

    def _shut_down(self) -> None:
        self._systemd.stopping()
        current, following, self._current, self._next = self._current, self._next, None, None
        if following:
            self._retire(following, keeping=current)
        if current:
            self._retire(current, keeping=None)
        while self._children:
            self._wait()
        if current:
            log.info("stopped")
