"""Held mail that came while the database was busy: a synced file for each message, until it is collected.

A file goes only after the database has committed its rows. Taking the same rows twice changes nothing.
"""

import fcntl
import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec

from nbmilter.errors import StoreError
from nbmilter.system.files import make_folder, sync, write_durably

log = logging.getLogger(__name__)

FOLDER = "spool"
_WHOLE, _DRAFT, _DAMAGED = ".held", ".draft", ".damaged"
_DRAFT_SECONDS = 60  # an older draft was left by a crash, and its sender got no 250


class Parcel(msgspec.Struct, frozen=True):
    """One message's rows in `held_messages` and `held_copies`. The fields are part of the data format."""

    stored: str
    envelope: str
    raw: bytes
    copies: list[dict[str, Any]]


class Spool:
    def __init__(self, data_dir: str | Path) -> None:
        self.folder = Path(data_dir, FOLDER)

    def add(self, parcel: Parcel) -> None:
        path = self.folder / f"{parcel.stored}.{len(parcel.raw)}{_WHOLE}"
        try:
            if not self.folder.is_dir():
                make_folder(self.folder.parent)
                make_folder(self.folder)
                sync(self.folder.parent)
            write_durably(path.with_suffix(_DRAFT), path, [msgspec.msgpack.encode(parcel)])
        except OSError as error:
            raise StoreError(f"Cannot write in {self.folder}: {error.strerror}.") from error

    def names(self, suffix: str = _WHOLE) -> list[str]:
        try:
            return [name for name in os.listdir(self.folder) if name.endswith(suffix)]  # noqa: PTH208
        except (FileNotFoundError, NotADirectoryError):
            return []
        except OSError as error:
            raise StoreError(f"Cannot read {self.folder}: {error.strerror}. Run as its owner.") from error

    def size(self) -> int:
        """Return the bytes of mail that wait."""
        return sum(int(size) for name in self.names() if (size := name.split(".")[-2]).isdecimal())

    @contextmanager
    def locked(self, *, wait: bool) -> Iterator[list[str]]:
        """Name the files, which nobody else will remove meanwhile. Without `wait`, none if they are taken."""
        if not self.names(""):
            yield []
            return
        descriptor = os.open(self.folder, os.O_RDONLY)
        try:
            names = []
            with suppress(BlockingIOError):
                fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
                names = self.names()
            yield names
        finally:
            os.close(descriptor)

    def parcels(self, names: list[str]) -> Iterator[tuple[Path, Parcel]]:
        for path in (self.folder / name for name in names):
            try:
                yield path, msgspec.msgpack.decode(path.read_bytes(), type=Parcel)
            except msgspec.DecodeError:
                log.error("The held message in %s is damaged.", path.rename(path.with_suffix(_DAMAGED)))

    def damaged(self) -> list[Path]:
        return [self.folder / name for name in self.names(_DAMAGED)]

    def drop_drafts(self, older: float = _DRAFT_SECONDS) -> None:
        """This loses nothing: a writer whose draft has gone fails, and says so."""
        for path in (self.folder / name for name in self.names(_DRAFT)):
            with suppress(FileNotFoundError):
                if abs(time.time() - path.stat().st_mtime) >= older:
                    path.unlink()
