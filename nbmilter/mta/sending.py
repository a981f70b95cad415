"""Mail that we send ourselves, from any process: released copies and digests.

It goes the way that the original would have gone, which lies behind the filter. Only a milter has no such
way, so there the message carries a pass. These functions block; in a running loop, call them in a thread.
"""

import asyncio
import socket
from dataclasses import replace
from pathlib import Path

from nbmilter.config import Settings
from nbmilter.errors import NbmilterError
from nbmilter.message.envelope import Envelope
from nbmilter.mta.milter.passes import with_pass
from nbmilter.mta.smtp.destinations import destination
from nbmilter.mta.smtp.onward import Caller
from nbmilter.mta.smtp.wire import NextHopError, proxy_header, to_xtext
from nbmilter.placements import Way, placement_named
from nbmilter.text import printable

# disconnect.sh writes Postfix's address there. Postfix then leads no mail to us, and the old way is shut.
DISCONNECTED_FILE = "disconnected"


class RefusedError(NbmilterError):
    """The next hop refused the message for good. `NextHopError` means that another try may work."""


def send(settings: Settings, secret: bytes, envelope: Envelope, raw: bytes) -> None:
    """Deliver to the envelope's one recipient by its placement and route, unfiltered."""
    (recipient,) = envelope.recipients
    ways = [(listener.placement, listener.route) for listener in settings.listen if listener.route]
    if (note := Path(settings.data_dir, DISCONNECTED_FILE)).exists():
        envelope = replace(envelope, placement="relay", route=note.read_text().strip())
    elif ways and (envelope.placement, envelope.route) not in ways:  # they have changed since the mail came
        placement, route = min(ways, key=lambda way: way[0] != envelope.placement)
        envelope = replace(envelope, placement=placement, route=route)
    if placement_named(envelope.placement).inward is Way.MILTER:
        raw = with_pass(secret, raw, recipient.address)
    asyncio.run(_send(envelope, raw, settings.limits.next_hop_seconds))


async def _send(envelope: Envelope, raw: bytes, timeout: float) -> None:
    onward = destination(placement_named(envelope.placement), envelope.route, timeout)
    transfer = onward.transfer(_caller(envelope), envelope.sender, envelope.parameters)
    try:
        (reply,) = await transfer.deliver(envelope.recipients, raw, partly=False)
    finally:
        transfer.close()
        onward.close()
    if not reply.accepted:
        error = RefusedError if reply.refused else NextHopError
        cause = onward.last_error or f"it said {reply}"
        raise error(printable(f"{envelope.route} did not take the message: {cause}"))


def _caller(envelope: Envelope) -> Caller:
    if placement_named(envelope.placement).public:
        return Caller(envelope.helo or socket.gethostname(), proxy_header(envelope.client or "127.0.0.1"))
    address = f"IPV6:{envelope.client}" if ":" in envelope.client else envelope.client
    told = {"ADDR": address, "HELO": envelope.helo}
    return Caller(
        socket.gethostname(), forwarded={name: to_xtext(text) for name, text in told.items() if text}
    )
