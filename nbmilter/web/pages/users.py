"""Each user's mail, mistakes, lessons and IMAP sync."""

from operator import attrgetter

from aiohttp import web

from nbmilter.report.summary import summarize
from nbmilter.web.pages.periods import chosen_period, chosen_selection
from nbmilter.web.request import PAGE_ROWS, PageRequest

COUNTS = {
    "messages": "Messages",
    "flagged": "Flagged",
    "false_positives": "Good mail flagged",
    "misses": "Spam missed",
    "held": "Held now",
    "lessons": "Lessons",
    "corrections": "Corrections",
}


def listing(request: PageRequest) -> web.Response:
    summary = summarize(request.store, request.engine.settings, chosen_selection(request))
    wanted, order = request.text("q").lower(), request.text("order")
    rows = [row for row in summary.users if wanted in row.user]
    if order in COUNTS:
        rows.sort(key=attrgetter(order), reverse=True)
    elif order == "user":
        rows.sort(key=attrgetter("user"))
    return request.page(
        "users.html",
        rows=rows[request.offset : request.offset + PAGE_ROWS],
        total=len(rows),
        counts=COUNTS,
        has_sync=summary.sync.accounts > 0,
        filters={"q": wanted, "order": order, "period": chosen_period(request)},
    )
