"""Looks into a SQLite file that may be in use, without SQLite (sqlite.org/fileformat.html).

Closing any descriptor of a file drops all the locks that SQLite holds on it in this process. So there is one
descriptor for each file, which lasts while anything refers to it.
"""

import fcntl
import os
import struct
import threading
import weakref
from pathlib import Path

_MAGIC = b"SQLite format 3\0"
_JOURNAL, _WAL = b"\1", b"\2"  # the byte at offset 18
_LOG_MAGIC = b"\x37\x7f\x06"  # section 4.1
_SHARED_RANGE = (0x40000002, 510)  # which each connection to a file with a log keeps locked (os_unix.c)
_FLOCK = struct.Struct("hhqqi4x")  # fcntl(2)
_READ_BYTES = 1 << 20


class FileHeader:
    def __init__(self, path: Path) -> None:
        self.descriptor = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self.descriptor)
        self.inode = os.fstat(self.descriptor).st_ino

    def uses_log(self) -> bool:
        return os.pread(self.descriptor, 1, 18) == _WAL

    def is_in_use(self) -> bool:
        """Say whether any process, this one too, has a connection to the file."""
        wanted = _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, *_SHARED_RANGE, 0)
        found: int = _FLOCK.unpack(fcntl.fcntl(self.descriptor, fcntl.F_OFD_GETLK, wanted))[0]
        return found != fcntl.F_UNLCK

    def is_database_with(self, text: bytes) -> bool:
        """Say whether the file is a database or a log, with `text` among its bytes."""
        starts = range(0, os.fstat(self.descriptor).st_size, _READ_BYTES)
        return os.pread(self.descriptor, len(_MAGIC), 0).startswith((_MAGIC, _LOG_MAGIC)) and any(
            text in os.pread(self.descriptor, _READ_BYTES + len(text), start) for start in starts
        )

    def is_whole_backup(self) -> bool:
        """Say whether the file has no log, as a backup has none, and has all its pages."""
        header = os.pread(self.descriptor, 32, 0)
        size = int.from_bytes(header[16:18]) * int.from_bytes(header[28:32])
        whole = header.startswith(_MAGIC) and size == os.fstat(self.descriptor).st_size
        return whole and header[18:19] == _JOURNAL


_open: weakref.WeakValueDictionary[tuple[int, int], FileHeader] = weakref.WeakValueDictionary()
_opening = threading.Lock()


def header_of(path: Path) -> FileHeader:
    with _opening:
        found = path.stat()
        header = _open[found.st_dev, found.st_ino] = _open.get((found.st_dev, found.st_ino)) or FileHeader(
            path
        )
        return header
