"""Where real time enters the daemon. Nothing is deleted on the system clock's word alone.

Records are stamped by a `SteadyClock`, which sits out a brief jump. They expire by the `Witness`, whose time
moves on only as fast as the daemon has seen time pass, across restarts too.
"""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from nbmilter.system.files import make_folder, write_durably

log = logging.getLogger(__name__)

FILE = "clock.json"
DAY = 86400.0
_STEP_SECONDS = 60.0  # a smaller change is followed at once
GRACE_SECONDS = 600.0  # a larger one, once it has lasted this long
_HARMLESS_SECONDS = 3600.0  # a restart; what it makes expire was nearly due
_SHORTEST_PROBATION = 7 * DAY

Clock = Callable[[], float]


def _running() -> float:
    """Seconds that nobody can set, and that go on while the machine sleeps."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


class SteadyClock:
    def __init__(self, not_before: float = 0.0, wall: Clock = time.time, running: Clock = _running) -> None:
        self._wall, self._running = wall, running
        self._offset = max(wall(), not_before) - running()
        self._jumped: float | None = None
        self._lock = threading.Lock()

    def __call__(self) -> float:
        with self._lock:
            wall, running = self._wall(), self._running()
            if abs(step := wall - running - self._offset) > _STEP_SECONDS:
                if self._jumped is None:
                    self._jumped = running
                    log.warning(
                        "The clock has jumped by %+.2f days. That counts only if it lasts %.0f minutes.",
                        *(step / DAY, GRACE_SECONDS / 60),
                    )
                if running - self._jumped < GRACE_SECONDS:
                    return running + self._offset
            self._offset, self._jumped = wall - running, None
            return wall


class _Seen(msgspec.Struct):
    proven: float  # it is at least this late
    lead: float = 0.0  # the least that the clock has been ahead of that, for as long as
    watched: float = 0.0


class Witness:
    """A lead of the clock, after a jump or a long stop, is believed once it has lasted for `probation`.

    With the quarantine's life as that, held mail gets all its days whatever the clock does.
    """

    def __init__(self, data_dir: str, probation: float, running: Clock = _running) -> None:
        self._path = Path(data_dir, FILE)
        self._probation = max(probation, _SHORTEST_PROBATION)
        self._running, self._last = running, running()
        self._told = False
        self._seen: _Seen | None = None
        with suppress(OSError, msgspec.DecodeError):
            self._seen = msgspec.json.decode(self._path.read_bytes(), type=_Seen)

    @property
    def proven(self) -> float:
        return self._seen.proven if self._seen else 0.0

    def begin(self, last_active: Callable[[], float | None], now: float) -> None:
        """Without a note of the time, start from the site's newest record."""
        if not self._seen:
            self._seen = _Seen(min(last_active() or now, now))
            self.save()

    def observe(self, now: float) -> float:
        """Take in what the clock says, and return the time by which things may expire."""
        seen = self._seen
        assert seen
        passed = (running := self._running()) - self._last
        self._last = running
        seen.proven += passed
        lead = now - seen.proven
        if lead <= _HARMLESS_SECONDS:
            seen.proven, seen.lead, seen.watched, self._told = now, 0.0, 0.0, False
            return now
        seen.lead, seen.watched = (min(seen.lead, lead), seen.watched + passed) if seen.lead else (lead, 0.0)
        if seen.watched >= self._probation:
            seen.proven, seen.lead, seen.watched = seen.proven + seen.lead, 0.0, 0.0
        elif not self._told:
            self._told = True
            log.warning(
                "The clock is %.1f days ahead of the time that nbmilter has seen pass. "
                "If it is wrong, set it. Nothing expires on that account for another %.0f days.",
                *(lead / DAY, (self._probation - seen.watched) / DAY),
            )
        return seen.proven

    def save(self) -> None:
        """If this fails, the next start finds an earlier time, which only keeps things for longer."""
        draft = self._path.with_suffix(".draft")
        with suppress(OSError):
            make_folder(self._path.parent)
            draft.unlink(missing_ok=True)
            write_durably(draft, self._path, [msgspec.json.encode(self._seen)])
