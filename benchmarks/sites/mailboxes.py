"""Mailboxes in memory, which the real sync can read, so that a year of mail passes in seconds."""

from dataclasses import dataclass, field

from nbmilter.imap.client.mailbox import Stored
from nbmilter.imap.folders import Listed
from nbmilter.store.sync import Position


@dataclass
class StoredMessage:
    raw: bytes
    received: float
    flags: frozenset[str] = frozenset()
    folder: str = ""
    uid: int = 0
    modseq: int = 0


@dataclass
class Folder:
    messages: dict[int, StoredMessage] = field(default_factory=dict)
    next_uid: int = 1
    modseq: int = 1


class MemoryMailbox:
    def __init__(self):
        self._folders = {name: Folder() for name in ("INBOX", "Junk", "Archive", "Trash")}
        self._open = self._folders["INBOX"]

    def file(self, message, name):
        """Deliver or move a message."""
        if message.folder:
            self.flag(message)
            del self._folders[message.folder].messages[message.uid]
        folder = self._folders[name]
        message.folder, message.uid = name, folder.next_uid
        folder.messages[message.uid] = message
        folder.next_uid += 1
        self.flag(message)

    def flag(self, message, *flags):
        folder = self._folders[message.folder]
        message.flags |= set(flags)
        message.modseq = folder.modseq = folder.modseq + 1

    def folders(self):
        return [Listed(name) for name in self._folders]

    def positions(self, folders):
        found = {name: self._folders[name] for name in folders}
        return {name: Position(1, f.next_uid, len(f.messages), 0, f.modseq) for name, f in found.items()}

    def open(self, folder, validity):
        self._open = self._folders[folder]

    def uids(self, first, changed_since=0):
        return [
            uid for uid, each in self._open.messages.items() if uid >= first and each.modseq > changed_since
        ]

    def fetch(self, uids, *, content, most=None):
        messages = filter(None, map(self._open.messages.get, uids))
        return [
            Stored(each.uid, each.flags, each.received, each.raw if content else b"") for each in messages
        ]
