"""Labelled mail in the order of evaluation, from a TREC index or from folders."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

from nbmilter.errors import NbmilterError
from nbmilter.mailfiles.kind import why_not_mail
from nbmilter.mailfiles.paths import MailFiles
from nbmilter.message.headers import Header, as_arrived
from nbmilter.message.identity import identity
from nbmilter.text import printable

Report = Callable[[str, str], None]  # a source that cannot be read, and why


@dataclass(frozen=True, slots=True, eq=False)
class Labelled:
    spam: bool
    source: str
    read: Callable[[], bytes]  # may raise OSError


def from_index(index: Path) -> list[Labelled]:
    """Read lines of `ham|spam path`. A path starts at the index's folder, and may hold spaces."""
    try:
        with index.open(encoding="utf-8-sig", errors="surrogateescape") as lines:
            stream = [
                _entry(line.strip(), index, number)
                for number, line in enumerate(lines, 1)
                if line.strip() and not line.lstrip().startswith("#")
            ]
    except IsADirectoryError:
        raise NbmilterError(
            f"{index} is a folder, not an index. Give folders with --ham and --spam."
        ) from None
    except OSError as error:
        raise NbmilterError(f"Cannot read the index {index}: {error.strerror}.") from None
    if not stream:
        raise NbmilterError(f'{index} lists no messages. Each line should be "ham PATH" or "spam PATH".')
    if not any((index.parent / message.source).exists() for message in stream):
        raise NbmilterError(
            f"None of the files in {index} exists; the first would be {index.parent / stream[0].source}. "
            "Paths start at the index's own folder."
        )
    return stream


def _entry(line: str, index: Path, number: int) -> Labelled:
    if "\0" in line:
        raise NbmilterError(f"{index} line {number} is not plain text. Save the index as UTF-8.")
    label, *rest = line.split(maxsplit=1)
    if label.lower() not in ("ham", "spam") or not rest:
        raise NbmilterError(
            f'{index} line {number}: expected "ham PATH" or "spam PATH", not "{printable(line[:60])}".'
        )
    return Labelled(label.lower() == "spam", rest[0], (index.parent / rest[0]).read_bytes)


def from_folders(ham: MailFiles, spam: MailFiles, spool: IO[bytes], report: Report) -> list[Labelled]:
    """Mix the messages in an order that depends only on their content.

    They wait in `spool` rather than in memory. Copies of a message count once, since a second copy
    would be scored with its answer known.
    """
    found: dict[str, Labelled] = {}
    for is_spam, files in ((False, ham), (True, spam)):
        for source, raw in files:
            if reason := why_not_mail(raw):
                report(source, reason)
                continue
            arrived = as_arrived(raw).raw
            read = partial(os.pread, spool.fileno(), len(raw), spool.tell())
            found[identity(arrived, Header(arrived))] = Labelled(is_spam, source, read)
            spool.write(raw)
    spool.flush()
    return [found[digest] for digest in sorted(found)]
