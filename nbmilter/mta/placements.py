"""How the proxy's placements differ: the one table of it."""

from dataclasses import dataclass
from pathlib import Path

from nbmilter.config.mta import Address
from nbmilter.mta.maildir import Maildir
from nbmilter.mta.next_hop import NextHop
from nbmilter.mta.onward import Destination


@dataclass(frozen=True, slots=True)
class Traits:
    lmtp: bool = False  # clients speak LMTP, so each recipient gets a reply to the message
    after_queue: bool = False  # the site has accepted the mail already, so a 5xx from us makes a bounce
    public: bool = False  # clients are strangers, whom the next hop must be told about


TRAITS = {
    "front": Traits(public=True),
    "relay": Traits(),
    "maildir": Traits(),
    "proxy-filter": Traits(),
    "content-filter": Traits(after_queue=True),
    "content-filter-lmtp": Traits(after_queue=True, lmtp=True),
    "lmtp": Traits(after_queue=True, lmtp=True),
}


def destination(placement: str, route: str, timeout: float) -> Destination:
    if placement == "maildir":
        return Maildir(Path(route))
    address = Address.parse(route)
    return NextHop(address, lmtp=placement == "lmtp", timeout=timeout, must_not_relay=placement == "front")
