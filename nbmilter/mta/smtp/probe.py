"""Ask a listener's next hop, without sending any mail, whether it is there and whether it relays."""

import asyncio
import socket
from collections.abc import Sequence

from nbmilter.config.mta import Address, Listener
from nbmilter.errors import NbmilterError
from nbmilter.mta.smtp.link import Link
from nbmilter.mta.smtp.wire import NextHopError, Reply, proxy_header
from nbmilter.placements import Way

__all__ = ["NextHopError", "OpenRelayError", "check_closed", "probe", "refusals"]

PROBE_SECONDS = 10.0
_ASKED_AT_ONCE = 9  # Postfix slows a client down from its tenth error
FOREIGN_RECIPIENT = "relay-probe@example.org"  # RFC 2606: nobody's domain
# Clients that the PROXY header claims; nothing connects to them. The first is from RFC 5737's range for
# documentation. Loopback counts too, because any port forwarder before us makes strangers look local.
_CLAIMED_CLIENTS = ("192.0.2.1", "127.0.0.1")


class OpenRelayError(NbmilterError):
    """The next hop would send strangers' mail on to other domains."""


def probe(listener: Listener) -> None:
    """Raise `NextHopError` or `OpenRelayError` unless mail can safely be passed on. This blocks."""
    if not listener.traits.has_next_hop:
        return
    address = Address.parse(listener.route)
    try:
        asyncio.run(check_closed(address) if listener.traits.public else _greet(listener, address))
    except NextHopError as error:
        fix = "Start it, or correct next_hop"
        if listener.traits.public:
            fix += "; the port needs smtpd_upstream_proxy_protocol=haproxy"
        raise NextHopError(f"The next hop {address} cannot be used: {error}. {fix}") from None


def refusals(address: Address, recipients: Sequence[str], *, lmtp: bool) -> dict[str, Reply]:
    """Offer recipients to a server, and return its replies to those that it refuses for good. This blocks."""

    async def ask(batch: Sequence[str]) -> list[Reply]:
        link = await Link.open(address, f"{'LHLO' if lmtp else 'EHLO'} {socket.gethostname()}", PROBE_SECONDS)
        try:
            mail, *replies = await link.ask(["MAIL FROM:<>", *(f"RCPT TO:<{each}>" for each in batch)])
        finally:
            link.quit()
        if not mail.accepted:
            raise NextHopError(f"it answered MAIL with {mail}")
        return replies

    found: dict[str, Reply] = {}
    for start in range(0, len(recipients), _ASKED_AT_ONCE):
        batch = recipients[start : start + _ASKED_AT_ONCE]
        found |= {
            to: reply for to, reply in zip(batch, asyncio.run(ask(batch)), strict=True) if reply.refused
        }
    return found


async def check_closed(address: Address) -> None:
    """Offer a foreign recipient to a port that takes the PROXY protocol."""
    for client in _CLAIMED_CLIENTS:
        link = await Link.open(address, f"EHLO {socket.gethostname()}", PROBE_SECONDS, proxy_header(client))
        try:
            mail, reply = await link.ask(["MAIL FROM:<>", f"RCPT TO:<{FOREIGN_RECIPIENT}>"])
        finally:
            link.quit()
        if mail.deferred:  # as when one of its milters is still starting; RCPT was then never judged
            raise NextHopError(f"it answered MAIL with {mail}")
        if reply.accepted:
            raise OpenRelayError(
                f"The next hop {address} would be an open relay: it takes mail for {FOREIGN_RECIPIENT} from "
                f"{client}. Give that port -o smtpd_relay_restrictions=reject_unauth_destination in master.cf"
            )


async def _greet(listener: Listener, address: Address) -> None:
    verb = "LHLO" if listener.traits.onward is Way.LMTP else "EHLO"
    link = await Link.open(address, f"{verb} {socket.gethostname()}", PROBE_SECONDS)
    link.quit()
