"""One forked process, from both sides: `Child` is the supervisor's view and `Heartbeat` the child's own.

A child writes to a pipe: a beat when it is ready and steadily after that, or the reason why it gives up.
The pipe's end tells the supervisor that the child is gone. No child outlives the supervisor.
"""

import asyncio
import contextlib
import ctypes
import logging
import os
import signal
import time
from collections.abc import Callable
from typing import NoReturn

from nbmilter.errors import NbmilterError
from nbmilter.system.parallel import die_with

log = logging.getLogger(__name__)

BEAT = b"\0"
BEAT_SECONDS = 0.5
SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
PR_SET_NAME = 15  # prctl(2)
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # mallopt(3)
LARGE_BLOCK = 1 << 20


class Heartbeat:
    def __init__(self, pipe: int) -> None:
        self._pipe = pipe

    def start(self) -> None:
        """Report readiness. The beats come from the event loop, so they cease when it is stuck."""
        os.write(self._pipe, BEAT)
        asyncio.get_running_loop().call_later(BEAT_SECONDS, self.start)


def stop_event() -> asyncio.Event:
    """An event that is set when the supervisor asks this child to finish."""
    stop = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
    return stop


async def stops_within(stop: asyncio.Event, seconds: float) -> bool:
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(stop.wait(), seconds)
    return stop.is_set()


class Child:
    def __init__(self, name: str, main: Callable[[Heartbeat], None], disown: Callable[[], None]) -> None:
        """Fork and run `main`. `disown` first closes, in the child, what belongs to the supervisor."""
        self.name = name
        self.ready = False
        self.complaint = ""  # why it gave up, if it could say
        self.started = self.last_beat = time.monotonic()
        self.asked_to_stop: float | None = None
        self._pipe, childs_end = os.pipe()
        supervisor = os.getpid()
        # Blocked across the fork, or an early signal would run the supervisor's handler in the child.
        signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
        try:
            self.pid = os.fork()
            if self.pid == 0:
                self._become(main, disown, childs_end, supervisor)
        except OSError:
            os.close(self._pipe)
            raise
        finally:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)
            os.close(childs_end)

    def fileno(self) -> int:
        return self._pipe

    def listen(self) -> bool:
        """Take in what the child wrote. False when it has ended."""
        said = os.read(self._pipe, 4096)
        if BEAT in said:
            self.ready, self.last_beat = True, time.monotonic()
        self.complaint += said.replace(BEAT, b"").decode(errors="replace")
        return bool(said)

    def stop(self) -> None:
        if self.asked_to_stop is None:
            self.asked_to_stop = time.monotonic()
            os.kill(self.pid, signal.SIGTERM)

    def kill(self, reason: str) -> None:
        self.complaint = reason
        os.kill(self.pid, signal.SIGKILL)

    def reap(self) -> str:
        """Collect an ended child, and say how it ended."""
        os.close(self._pipe)
        code = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        return self.complaint or (f"killed by signal {-code}" if code < 0 else f"exit status {code}")

    def _become(
        self, main: Callable[[Heartbeat], None], disown: Callable[[], None], pipe: int, supervisor: int
    ) -> NoReturn:
        status = 1
        try:
            libc = ctypes.CDLL(None)
            libc.prctl(PR_SET_NAME, f"nbm-{self.name}".encode())
            if hasattr(libc, "mallopt"):
                # Left to itself, glibc keeps the memory of every model and large message that was freed.
                libc.mallopt(M_MMAP_THRESHOLD, LARGE_BLOCK)
                libc.mallopt(M_TRIM_THRESHOLD, 4 * LARGE_BLOCK)
            # An orphan would keep the ports from the next supervisor. Nothing unanswered is lost by a kill.
            if die_with(supervisor):
                os.close(self._pipe)
                disown()
                # A terminal signals the whole process group, but only the supervisor is to act on it.
                signal.signal(signal.SIGINT, signal.SIG_IGN)
                signal.signal(signal.SIGHUP, signal.SIG_IGN)
                signal.signal(signal.SIGTERM, signal.SIG_DFL)
                signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)
                main(Heartbeat(pipe))
                status = 0
        except NbmilterError as error:
            os.write(pipe, str(error).encode(errors="replace"))
        except BaseException:
            log.exception("%s failed", self.name)
        finally:
            os._exit(status)  # never return into the supervisor's code
