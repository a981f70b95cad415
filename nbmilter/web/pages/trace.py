"""Where did this message go?"""

from aiohttp import web

from nbmilter.report.trace import trace
from nbmilter.store.selection import Selection
from nbmilter.web.visit import PAGE_ROWS, Visit


def search(visit: Visit) -> web.Response:
    engine, term = visit.engine, visit.text("q")
    until = visit.number("before") / 1000 or None  # in milliseconds
    found = trace(engine.store, engine.settings, term, Selection(until=until), PAGE_ROWS + 1) if term else []
    older = None
    if len(found) > PAGE_ROWS:
        # A message's copies share their time, so the next page starts with the first that this one cuts.
        older = int(found.pop().at * 1000) + 1
        if older == visit.number("before"):
            older -= 1
    return visit.page("trace.html", term=term, found=found, older=older, keep=engine.settings.keep)
