"""Finds the spam filters that see the site's mail before we do, so that their verdicts can stand."""

import re
from pathlib import Path

from nbmilter.placements import Placement, Way
from nbmilter.setup.install.wiring import Wiring
from nbmilter.setup.postfix import VERIFIER, PostfixConfig, items

DOOR_CHECKS = "header_checks"  # the name of Postfix's parameter, and of our file for it
# By their usual names and ports. amavis and spampd run SpamAssassin.
_SIGNS = {
    "rspamd": r"rspam|:11332\b",
    "spamassassin": r"spamass|\bspam|amavis|:10024\b",
    "bogofilter": "bogo",
}
_NO_SPAM_FILTER = re.compile(r"clamav|greylist|srs|spf")


def find_earlier_filters(postfix: PostfixConfig, traits: Placement) -> list[str]:
    found = _named(_content_filters(postfix)) if traits.last_hop else []
    for milter in _earlier_milters(postfix, traits):
        # A milter that we do not know may be either. `guard_the_door` makes it safe to suppose so.
        found += _named(milter) or ["rspamd", "spamassassin"]
    return sorted(set(found))


def guard_the_door(wiring: Wiring, postfix: PostfixConfig, folder: Path) -> None:
    """Have Postfix remove verdicts that come from outside, which a milter such as rspamd leaves in place.

    header_checks run before the milters. They would also run on what a content filter hands back, which
    must keep its verdict. Any content filter may be a spam filter, whatever its name.
    """
    if not _earlier_milters(postfix, wiring.listeners[0].traits) or _content_filters(postfix):
        return
    theirs = postfix.written.get(DOOR_CHECKS, "")
    wiring.main[DOOR_CHECKS] = f"{theirs} regexp:{folder / DOOR_CHECKS}".strip()
    for name in ("mime_header_checks", "nested_header_checks"):  # else attached mail would be edited too
        if name not in postfix.written:
            wiring.main[name] = theirs


def _earlier_milters(postfix: PostfixConfig, traits: Placement) -> list[str]:
    if not (traits.after_queue or traits.inward is Way.MILTER):
        return []
    milters = items(postfix.in_force("smtpd_milters"))
    return [each for each in milters if not (VERIFIER.search(each) or _NO_SPAM_FILTER.search(each))]


def _content_filters(postfix: PostfixConfig) -> str:
    """What Postfix's settings say of them, as one text."""
    content_filter = postfix.in_force("content_filter")
    service = postfix.services.get(f"{content_filter.partition(':')[0]}/unix", "")
    return f"{content_filter} {service} {postfix.in_force('smtpd_proxy_filter')}".strip()


def _named(text: str) -> list[str]:
    return [name for name, sign in _SIGNS.items() if re.search(sign, text, re.IGNORECASE)]
