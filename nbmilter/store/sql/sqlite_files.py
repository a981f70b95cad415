"""The files beside a site's SQLite database: its locks, its log, and disk space kept in reserve.

SQLite goes on writing to a file that was deleted or replaced, and applies the old file's log to the new one.
This notices the first and prevents the second.
"""

import fcntl
import os
import shutil
import time
import weakref
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from nbmilter.errors import StoreError
from nbmilter.store.sql.database import WAIT_SECONDS, BusyError
from nbmilter.store.sql.sqlite_header import header_of
from nbmilter.system.files import open_private, write_durably

LOGS = ("-wal", "-shm")
_FIRST_PAUSE, _LONGEST_PAUSE = 0.001, 0.01
# Enough to empty a full log into the file, and then to delete. A small disk gets a smaller log.
_RESERVE_BYTES = 24_000_000
_RESERVE_SHARE = 1 / 8
_LOG_SHARE = 2 / 3
_COPY_BYTES = 1 << 20
_NEARLY_FULL = 1_000_000


class SQLiteFiles:
    def __init__(self, path: Path) -> None:
        """Bind to the file that is at `path` now, or to a new one."""
        self.path = path
        with suppress(FileExistsError):  # closing an open database's file would drop SQLite's locks
            os.close(_open(path, os.O_EXCL))
        try:
            rehouse(path)
            self.header = header_of(path)
        except OSError as error:
            raise StoreError(f"Cannot open {path}: {error.strerror}. Run as its owner.") from error
        self._inode = self.header.inode
        self._log_names = [f"{path.resolve()}{suffix}" for suffix in LOGS]  # SQLite follows a link
        self._logs: dict[str, int] = {}
        self._reserve = path.with_suffix(".reserve")
        self._reserve_bytes = min(_RESERVE_BYTES, int(shutil.disk_usage(path).total * _RESERVE_SHARE))
        self.log_bytes = int((self._reserve_bytes or _RESERVE_BYTES) * _LOG_SHARE)
        self._announce()

    def _announce(self) -> None:
        """Hold a mark that names our file. If another's mark is held, the log is that file's, and goes."""
        ours = self.path.with_suffix(f".{self._inode}.open")
        descriptor = _open(ours)
        weakref.finalize(self, os.close, descriptor)
        fcntl.flock(descriptor, fcntl.LOCK_SH)

        def others() -> set[Path]:
            return set(self.path.parent.glob(f"{self.path.stem}.*.open")) - {ours}

        if not others():
            return
        with sole_writer(self.path):
            self.check()
            for mark in others():
                try:
                    with _flock(mark, deadline=0):
                        pass
                except BusyError:
                    _drop_logs(self.path)
                mark.unlink()

    def await_logs(self) -> None:
        """Wait while others use a log that was deleted. With two logs, each undoes the other's writes."""
        deadline = time.monotonic() + WAIT_SECONDS
        while not all(map(_inode, self._log_names)) and self.header.uses_log() and self.header.is_in_use():
            if time.monotonic() > deadline:
                raise StoreError(
                    f"The log of {self.path} was deleted while a program had it open. End that program."
                )
            time.sleep(_LONGEST_PAUSE)

    def note_logs(self) -> None:
        """Remember the log that is open. SQLite makes a new one whenever all connections have closed."""
        self._logs = {name: inode for name in self._log_names if (inode := _inode(name))}

    def forget_logs(self) -> None:
        self._logs = {}

    def is_in_place(self) -> bool:
        return _inode(str(self.path)) == self._inode

    def displaced(self) -> bool:
        """Say whether a new process would open other files than this one has."""
        return not self.is_in_place() or any(_inode(name) != inode for name, inode in self._logs.items())

    def check(self, *, salvaging: bool = False) -> None:
        if self._log_names[0] in self._logs and not self.header.uses_log():
            raise StoreError(
                f"The database {self.path} was overwritten while it was open. "
                "Use `nbmilter restore` with a backup."
            )
        if not salvaging and self.displaced():
            raise StoreError(
                f"The database {self.path} was deleted or replaced while it was open. "
                "If it is missing, use `nbmilter restore` with a backup."
            )

    def keep_reserve(self) -> None:
        """Set disk space aside, unless it is scarce already."""
        with suppress(OSError):
            kept = self._reserve.stat().st_size if self._reserve.exists() else 0
            if kept < self._reserve_bytes < shutil.disk_usage(self.path).free / 2:
                with os.fdopen(open_private(self._reserve), "wb") as file:
                    os.posix_fallocate(file.fileno(), 0, self._reserve_bytes)

    def spend_reserve(self, size: int = _RESERVE_BYTES) -> None:
        with suppress(OSError), os.fdopen(os.open(self._reserve, os.O_WRONLY | os.O_NOFOLLOW), "wb") as file:
            file.truncate(max(os.fstat(file.fileno()).st_size - size, 0))


def rehouse(path: Path) -> None:
    """If a backup was copied over the database, part it from the old log and from that log's users."""

    def is_needed() -> bool:
        return bool(_inode(f"{path}-wal")) and header.is_whole_backup()

    header = header_of(path)
    if is_needed():
        with sole_writer(path):
            if is_needed() and header is header_of(path):
                offsets = range(0, os.fstat(header.descriptor).st_size, _COPY_BYTES)
                (draft := path.with_suffix(".draft")).unlink(missing_ok=True)
                write_durably(draft, path, (os.pread(header.descriptor, _COPY_BYTES, at) for at in offsets))
                _drop_logs(path)


def databases_with(text: bytes, folder: Path, but: Collection[Path]) -> Iterator[Path]:
    """Find the databases and logs under `folder` that have `text` in them, `but` for these and their logs."""
    known = {f"{path.resolve()}{suffix}" for path in but for suffix in ("", *LOGS)}
    for path in sorted(folder.rglob("*")):
        with suppress(FileNotFoundError, PermissionError):
            if path.is_file() and str(path.resolve()) not in known and header_of(path).is_database_with(text):
                yield path


def _drop_logs(path: Path) -> None:
    for suffix in LOGS:
        Path(f"{path}{suffix}").unlink(missing_ok=True)


@contextmanager
def sole_writer(path: Path, patience: float = WAIT_SECONDS) -> Iterator[None]:
    """Keep writes and WAL checkpoints apart: before SQLite 3.51.3 their race can corrupt the file.

    Waiters hold a second lock, the queue, so that a bulk job cannot take turn after turn.
    """
    with ExitStack() as turn:
        deadline = time.monotonic() + patience
        with _flock(path.with_suffix(".queue"), deadline):
            turn.enter_context(_flock(path.with_suffix(".lock"), deadline))
        yield


@contextmanager
def _flock(path: Path, deadline: float) -> Iterator[None]:
    descriptor = _open(path)
    try:
        pause = _FIRST_PAUSE
        while True:
            with suppress(BlockingIOError):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            if time.monotonic() > deadline:
                raise BusyError(
                    f"The database in {path.parent} is locked by another nbmilter process. Try again."
                )
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)
        yield
    finally:
        fcntl.flock(descriptor, fcntl.LOCK_UN)  # a forked child may still hold the descriptor
        os.close(descriptor)


def _open(path: Path, flags: int = 0) -> int:
    try:
        return open_private(path, flags)
    except FileExistsError:
        raise
    except OSError as error:
        fix = "Free some disk space" if is_full(path.parent) else "Run as its owner, or choose another place"
        raise StoreError(f"Cannot write in {path.parent}: {error.strerror}. {fix}.") from error


def is_full(folder: Path) -> bool:
    try:
        disk = os.statvfs(folder)
    except OSError:
        return False
    return disk.f_bavail * disk.f_frsize < _NEARLY_FULL or (disk.f_files > 0 and not disk.f_favail)


def _inode(name: str) -> int | None:
    try:
        return os.stat(name).st_ino  # noqa: PTH116 - on the path of every query, and twice as quick
    except OSError:
        return None
