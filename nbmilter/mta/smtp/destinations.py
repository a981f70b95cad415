"""The place where a placement's mail goes next."""

from pathlib import Path

from nbmilter.config.mta import Address
from nbmilter.mta.smtp.maildir import Maildir
from nbmilter.mta.smtp.next_hop import NextHop
from nbmilter.mta.smtp.onward import Destination
from nbmilter.placements import Placement, Way


def destination(placement: Placement, route: str, timeout: float) -> Destination:
    if placement.onward is Way.MAILDIR:
        return Maildir(Path(route))
    lmtp = placement.onward is Way.LMTP
    return NextHop(Address.parse(route), lmtp=lmtp, timeout=timeout, must_not_relay=placement.public)
