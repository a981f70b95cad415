"""Reads the messages behind a PATH: a file of mail, a Maildir, a folder of those, or `-`."""

import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from nbmilter.errors import NbmilterError
from nbmilter.mailfiles.formats import BLOCK, DAMAGE, messages_in

STANDARD_INPUT = "-"

# What Thunderbird and Apple Mail keep beside their mail.
_INDEX_FILE = re.compile(
    r".*\.(?:msf|plist|emlxpart)|(?:msgFilterRules|popstate)\.dat|filterlog\.html|table_of_contents"
)
_TRASHED = re.compile(r"[:;!]2,[A-S]*T[U-Za-z]*\Z")  # a Maildir's flag


class FoundMessage(NamedTuple):
    source: str  # the file, and for an mbox the message's number in it
    raw: bytes


class MailFiles:
    """The messages of several paths. A file that cannot be read goes to `report` and stops nothing."""

    def __init__(
        self,
        paths: Iterable[str | Path],
        report: Callable[[str, str], None],
        skip: Callable[[Path], bool] = lambda _: False,
        *,
        with_deleted: bool = True,
        skip_message: Callable[[Path, bytes], bool] = lambda _path, _raw: False,
    ) -> None:
        """`skip` is asked about each file and folder that is found inside a path, and `skip_message` about
        each message of an mbox that has several.
        """
        self._report = report
        self._skip = skip
        self._skip_message = skip_message
        self._with_deleted = with_deleted
        self._files: list[tuple[str, int]] = []
        self.bytes_read = 0
        for path in map(str, paths):
            if path == STANDARD_INPUT:
                self._files.append((path, 0))
                continue
            try:
                size = Path(path).stat().st_size
            except OSError as error:
                raise NbmilterError(f"Cannot read {path}: {error.strerror}.") from error
            self._files += self._walk(path) if Path(path).is_dir() else [(path, size)]
        self.bytes_in_all = sum(size for _, size in self._files)

    def __iter__(self) -> Iterator[FoundMessage]:
        for path, size in self._files:
            before = self.bytes_read
            try:
                with ExitStack() as stack:
                    file = (
                        sys.stdin.buffer
                        if path == STANDARD_INPUT
                        else stack.enter_context(Path(path).open("rb"))
                    )
                    for raw, number in messages_in(file, with_deleted=self._with_deleted):
                        if size > BLOCK:
                            self.bytes_read = before + file.tell()
                        if not (number and self._skip_message(Path(path), raw)):
                            yield FoundMessage(f"{path}:{number}" if number else path, raw)
            except DAMAGE as error:
                self._report(path, getattr(error, "strerror", None) or str(error))
            self.bytes_read = before + size

    def _walk(self, folder: str) -> Iterator[tuple[str, int]]:
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            self._report(folder, error.strerror or str(error))
            return
        # Beside cur/ and new/ lie the server's own files, and tmp/ holds half-written mail.
        maildir = any(entry.name in ("cur", "new") and entry.is_dir() for entry in entries)
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                if not (maildir and entry.name == "tmp") and not self._skip(Path(entry.path)):
                    yield from self._walk(entry.path)
            elif (
                entry.name.startswith(".")
                or (maildir and _is_server_file(entry.name))
                or self._passes_over(entry)
            ):
                continue
            elif entry.is_file():
                try:
                    if size := entry.stat().st_size:  # an empty file is an mbox with no mail
                        yield entry.path, size
                except OSError as error:  # a mail client moved it meanwhile
                    self._report(entry.path, error.strerror or str(error))
            else:
                self._report(entry.path, "not a regular file. Name a linked folder as a path of its own.")

    def _passes_over(self, entry: os.DirEntry[str]) -> bool:
        if _INDEX_FILE.fullmatch(entry.name) or (not self._with_deleted and _TRASHED.search(entry.name)):
            return True
        return self._skip(Path(entry.path))


def _is_server_file(name: str) -> bool:
    return name.startswith(("dovecot", "courier", "maildir", "subscriptions"))
