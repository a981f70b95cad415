"""The period and the part of the site that the dashboard and the list of users cover."""

from nbmilter.store.selection import Selection
from nbmilter.web.visit import Visit

PERIODS = {"day": 1, "week": 7, "month": 30, "all": None}  # in days
_DEFAULT = "month"


def chosen_period(visit: Visit) -> str:
    return period if (period := visit.text("period")) in PERIODS else _DEFAULT


def chosen_selection(visit: Visit) -> Selection:
    """`user` is an owner, from our own links. `who` is typed: an address, or else a domain."""
    days = PERIODS[chosen_period(visit)]
    user, who = visit.text("user").lower(), visit.text("who").lower().removeprefix("@")
    if "@" in who:
        user, who = visit.engine.users.name(who), ""
    return Selection(user=user or None, domain=who or None, since=days and visit.now - days * 86400)
