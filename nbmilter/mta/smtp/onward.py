"""What the proxy needs of the place where mail goes next, be it a server or a Maildir."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from nbmilter.message.envelope import Recipient
from nbmilter.mta.smtp.wire import Reply

# What we can pass through. Each is offered to a client only if the destination has it.
EXTENSIONS = ("8BITMIME", "SMTPUTF8", "DSN", "ENHANCEDSTATUSCODES")


@dataclass(frozen=True, slots=True)
class Caller:
    """What the next hop is told about the client."""

    helo: str
    preface: bytes = b""  # the PROXY header, in the front placement
    forwarded: Mapping[str, str] = field(default_factory=dict)  # XFORWARD attributes, in xtext


class Transfer(Protocol):
    """One client's transaction on its way onward. Failures are 4xx replies, never exceptions."""

    async def mail(self) -> Reply: ...

    async def rcpt(self, recipient: Recipient) -> Reply: ...

    async def deliver(self, recipients: Sequence[Recipient], message: bytes, *, partly: bool) -> list[Reply]:
        """Send one copy, and give a reply for each recipient. 2xx means that it is kept.

        With `partly` false the client will send everything again if one recipient is deferred, so the others
        are not served now either.
        """

    def close(self) -> None: ...


class Destination(Protocol):
    last_error: str  # why it could not be used, for the admin

    async def offers(self, caller: Caller) -> Mapping[str, str]:
        """Its ESMTP keywords, with their values."""

    def transfer(self, caller: Caller, sender: str, parameters: str) -> Transfer: ...

    def close(self) -> None: ...
