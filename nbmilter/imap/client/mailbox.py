"""What a sync needs of a mailbox. Nothing here can change one."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from nbmilter.errors import NbmilterError
from nbmilter.imap.folders import Listed
from nbmilter.store.sync import Position

# Text comes before attachments, so this is all that the extract and the identity read of real mail.
DOWNLOAD_BYTES = 256 * 1024


class ImapError(NbmilterError):
    """One account could not be read."""


class ServerError(ImapError):
    """A failure that other accounts with the same server and password would meet too."""


class RefusedLoginError(ServerError):
    """The name or the secret is wrong."""


class FolderError(ImapError):
    """One folder could not be read; the others may be."""


class Stored(NamedTuple):
    uid: int
    flags: frozenset[str]  # in lower case
    received: float  # INTERNALDATE, which a move keeps
    raw: bytes = b""


class Mailbox(Protocol):
    def folders(self) -> list[Listed]:
        """List the user's own folders, leaving out shared ones."""

    def positions(self, folders: Sequence[str]) -> dict[str, Position]:
        """Say how far each folder has come. Ask before any is opened."""

    def open(self, folder: str, validity: int) -> None:
        """Make this the folder that `uids` and `fetch` read."""

    def uids(self, first: int, changed_since: int = 0) -> list[int]:
        """List the messages from `first` on that are not deleted, in rising order."""

    def fetch(self, uids: Sequence[int], *, content: bool, most: int = DOWNLOAD_BYTES) -> list[Stored]:
        """Return those that are still there, cut to `most` bytes."""
