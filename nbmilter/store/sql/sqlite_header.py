"""Reads the header of a SQLite file that is in use (sqlite.org/fileformat.html, section 1.3).

Closing any descriptor of a file drops all the locks that SQLite holds on it in this process. So there is one
descriptor for each file, which lasts while anything refers to it.
"""

import os
import threading
import weakref
from pathlib import Path

_MAGIC = b"SQLite format 3\0"
_JOURNAL, _WAL = b"\1", b"\2"  # the byte at offset 18


class FileHeader:
    def __init__(self, path: Path) -> None:
        self.descriptor = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self.descriptor)
        self.inode = os.fstat(self.descriptor).st_ino

    def uses_log(self) -> bool:
        return os.pread(self.descriptor, 1, 18) == _WAL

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
