"""Tells mail that the site's own machines send to other sites without logging in. It must leave untouched."""

import re
from collections.abc import Collection

from nbmilter.config.mta import Listener
from nbmilter.message.envelope import Envelope, Recipient
from nbmilter.message.headers import Header
from nbmilter.message.origin import is_inside
from nbmilter.users.rules import is_listed

_THIS_MACHINE = ("127.0.0.1", "::1")
_CLIENT_OF_HOP = re.compile(rb"\[(?:IPv6:)?([0-9a-fA-F.:]{3,45})\]")


def leaving(
    raw: bytes, envelope: Envelope, listener: Listener, remote: Collection[Recipient] = ()
) -> set[Recipient]:
    """Return the recipients of outgoing mail. Postfix has said that the `remote` ones are at other sites."""
    if not (remote or listener.own_domains) or not (envelope.client and is_inside(envelope.client)):
        return set()
    own = tuple(domain.lower() for domain in listener.own_domains)
    found = {
        each
        for each in envelope.recipients
        if each in remote or (own and "@" in each.address and not is_listed(each.address.lower(), own))
    }
    # A gateway in a private network passes strangers' mail inwards. A list on this machine sends it out.
    return found if found and (envelope.client in _THIS_MACHINE or _written_inside(raw)) else set()


def _written_inside(raw: bytes) -> bool:
    hops = b" ".join(Header(raw).all("received"))
    return all(is_inside(client.decode()) for client in _CLIENT_OF_HOP.findall(hops))
