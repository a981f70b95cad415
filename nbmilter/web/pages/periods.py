"""The period and the part of the site that the dashboard and the list of users cover."""

from nbmilter.store.selection import Selection
from nbmilter.web.request import PageRequest

PERIODS = {"day": 1, "week": 7, "month": 30, "all": None}  # in days
_DEFAULT = "month"


def chosen_period(request: PageRequest) -> str:
    return period if (period := request.text("period")) in PERIODS else _DEFAULT


def chosen_selection(request: PageRequest) -> Selection:
    """`user` is an owner, from our own links. `who` is typed: an address, or else a domain."""
    days = PERIODS[chosen_period(request)]
    user, who = request.text("user").lower(), request.text("who").lower().removeprefix("@")
    if "@" in who:
        user, who = request.engine.users.name(who), ""
    return Selection(user=user or None, domain=who or None, since=days and request.now - days * 86400)
