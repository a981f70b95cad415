"""`doctor`'s checks that hang on the service's account, groups, credentials and sandbox.

The running service starts this module when a tracer asks for it, so it meets what the service meets. It reads
the settings as a line of JSON, and writes its findings as another.
"""

import logging
import sys
from collections.abc import Iterator

import msgspec

from nbmilter.config import Settings
from nbmilter.errors import NbmilterError
from nbmilter.imap.client.checks import check_logins
from nbmilter.mta.smtp.probe import OpenRelayError, probe
from nbmilter.setup.findings import Finding, attempt
from nbmilter.users.addresses import Users


def check_as_service(settings: Settings) -> Iterator[Finding]:
    for topic, check in {"next hop": check_next_hops, "aliases": _aliases, "imap": _imap}.items():
        yield from attempt(topic, check(settings))


def check_next_hops(settings: Settings) -> Iterator[Finding]:
    routed = {
        listener.route: listener for listener in settings.listen if listener.route and not listener.maildir
    }
    for route, listener in routed.items():
        try:
            probe(listener)
        except NbmilterError as error:
            yield Finding(
                "fault", "open relay" if isinstance(error, OpenRelayError) else "next hop", str(error)
            )
        else:
            closed = ", and relays for nobody" if listener.traits.public else ""
            yield Finding("ok", "next hop", f"{route} answers{closed}.")


def _aliases(settings: Settings) -> Iterator[Finding]:
    problems = Users(settings).problems()
    for problem in problems:
        yield Finding("fault", "aliases", f"{problem} Let the service read it, or take it out of `aliases`.")
    if settings.aliases and not problems:
        yield Finding("ok", "aliases", "Every table can be read.")


def _imap(settings: Settings) -> Iterator[Finding]:
    problems = check_logins(settings)
    yield from (Finding("fault", "imap", problem) for problem in problems)
    if settings.imap and not problems:
        yield Finding("ok", "imap", "The logins work, and folders can be read.")


if __name__ == "__main__":
    logging.disable()  # the findings say it all, and the service's log is not the place
    asked = msgspec.json.decode(sys.stdin.buffer.readline(), type=Settings)
    sys.stdout.buffer.write(msgspec.json.encode(list(check_as_service(asked))) + b"\n")
