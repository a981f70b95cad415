"""`doctor`'s checks of Postfix's own settings."""

import ipaddress
import re
from collections.abc import Iterator
from contextlib import suppress

from nbmilter.config import Settings
from nbmilter.config.mta import Address, Listener
from nbmilter.placements import Way
from nbmilter.setup.findings import Finding, Grade
from nbmilter.setup.postfix import VERIFIER, PostfixConfig, items, names

# RFC 5737 and RFC 3849: nobody's own networks, so a Postfix that trusts them trusts strangers.
_STRANGERS = (ipaddress.ip_address("192.0.2.1"), ipaddress.ip_address("2001:db8::1"))


def check_postfix(settings: Settings, postfix: PostfixConfig) -> Iterator[Finding]:
    if not postfix.found:
        return
    yield from _relaying(postfix)
    for listener in settings.listen:
        if listener.traits.handed_by and not listener.clients:
            yield _connection(postfix, listener)
        if listener.traits.inward is Way.MILTER:
            yield from _milter_order(postfix, listener.endpoint, settings.dry_run)


def _relaying(postfix: PostfixConfig) -> Iterator[Finding]:
    for network in items(postfix.in_force("mynetworks")):
        with suppress(ValueError):  # a table or a file, which we do not read
            trusted = ipaddress.ip_network(re.sub(r"[\[\]]", "", network), strict=False)
            if any(stranger in trusted for stranger in _STRANGERS):
                fix = "Keep only your own machines there."
                yield Finding(
                    "fault",
                    "open relay",
                    f"Postfix's mynetworks trusts {network}, so strangers can relay. {fix}",
                )


def _connection(postfix: PostfixConfig, listener: Listener) -> Finding:
    if name := postfix.parameter_leading_to(listener):
        return Finding("ok", "postfix", f"{name} leads to {listener.address}.")
    fix = f"Run the connect.sh that `nbmilter init` wrote, or correct {listener.traits.handed_by[0]}."
    # A transport table that cannot be listed could lead there too.
    grade: Grade = "warning" if listener.traits.last_hop and postfix["transport_maps"] else "fault"
    return Finding(grade, "postfix", f"Postfix sends no mail to {listener.address}. {fix}")


def _milter_order(postfix: PostfixConfig, address: Address, dry_run: bool) -> Iterator[Finding]:
    milters = items(postfix.in_force("smtpd_milters"))
    ours = [place for place, milter in enumerate(milters) if names(milter, address)]
    if not ours:
        return
    later = milters[ours[0] + 1 :]
    fix = f"Put {address} last in smtpd_milters."
    if verifiers := [milter for milter in later if VERIFIER.search(milter)]:
        text = (
            f"{verifiers[0]} runs after nbmilter, which therefore misses its results and may see forged ones."
        )
        yield Finding("fault", "milter order", f"{text} {fix}")
    elif later:
        missed = "compare verdicts with it" if dry_run else "use the headers that it adds"
        yield Finding(
            "warning", "milter order", f"{later[0]} runs after nbmilter, which cannot {missed}. {fix}"
        )
    elif len(milters) > 1:
        yield Finding("ok", "milter order", "nbmilter runs last.")
