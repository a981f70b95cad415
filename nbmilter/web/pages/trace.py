"""Where did this message go?"""

from aiohttp import web

from nbmilter.report.trace import trace
from nbmilter.store.selection import Selection
from nbmilter.web.request import PAGE_ROWS, PageRequest


def search(request: PageRequest) -> web.Response:
    engine, term = request.engine, request.text("q")
    until = request.number("before") / 1000 or None  # in milliseconds
    found = trace(request.store, engine.settings, term, Selection(until=until), PAGE_ROWS + 1) if term else []
    older = None
    if len(found) > PAGE_ROWS:
        # A message's copies share their time, so the next page starts with the first that this one cuts.
        older = int(found.pop().at * 1000) + 1
        if older == request.number("before"):
            older -= 1
    return request.page("trace.html", term=term, found=found, older=older, keep=engine.settings.keep)
