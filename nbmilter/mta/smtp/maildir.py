"""Delivery into one Maildir, a file for each recipient. A copy is on disk before it is confirmed."""

import asyncio
import logging
import secrets
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from nbmilter.message.envelope import Recipient
from nbmilter.mta.smtp.onward import EXTENSIONS, Caller
from nbmilter.mta.smtp.wire import Reply, to_wire
from nbmilter.system.files import make_folder, write_durably

log = logging.getLogger(__name__)

_OK = Reply(250, "2.1.0 OK")
_DELIVERED = Reply(250, "2.0.0 Delivered")
_UNWRITABLE = Reply(451, "4.3.0 The mailbox cannot be written. Try again later")


class Maildir:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.last_error = ""

    def create(self) -> None:
        for folder in (self.path, self.path / "tmp", self.path / "new", self.path / "cur"):
            make_folder(folder)

    def add(self, trace: bytes, message: bytes) -> None:
        # The standard library's Maildir syncs the file but not the directory that names it.
        name = f"{time.time():.6f}".replace(".", ".M") + f"R{secrets.token_hex(8)}.nbmilter"
        write_durably(self.path / "tmp" / name, self.path / "new" / name, (trace, message))

    async def offers(self, caller: Caller) -> Mapping[str, str]:
        return {keyword: "" for keyword in EXTENSIONS if keyword != "DSN"}  # we send no notices

    def transfer(self, caller: Caller, sender: str, parameters: str) -> "_MaildirTransfer":
        return _MaildirTransfer(self, sender)

    def close(self) -> None:
        """Nothing stays open between messages."""


@dataclass(frozen=True, slots=True)
class _MaildirTransfer:
    maildir: Maildir
    sender: str

    async def mail(self) -> Reply:
        return _OK

    async def rcpt(self, recipient: Recipient) -> Reply:
        return _OK

    async def deliver(self, recipients: Sequence[Recipient], message: bytes, *, partly: bool) -> list[Reply]:
        replies = []
        try:
            for recipient in recipients:
                trace = to_wire(f"Return-Path: <{self.sender}>\r\nDelivered-To: {recipient.address}")
                await asyncio.to_thread(self.maildir.add, trace, message)
                replies.append(_DELIVERED)
        except OSError as error:
            self.maildir.last_error = error.strerror or str(error)
            log.warning("The Maildir %s cannot be written: %s", self.maildir.path, self.maildir.last_error)
        return replies + [_UNWRITABLE] * (len(recipients) - len(replies))

    def close(self) -> None:
        """Nothing was opened."""
