"""Why a pasted or uploaded message scores as it does. Nothing is learnt from it or kept."""

from aiohttp import web

from nbmilter.message.kind import why_unreadable
from nbmilter.web.visit import Visit

_MOST_ECHOED = 200_000  # characters of pasted text that are put back in the box, for editing


def form(visit: Visit) -> web.Response:
    return visit.page("explain.html", explanation=None, error="", pasted="", user="")


def result(visit: Visit) -> web.Response:
    pasted, upload, user = visit.entered("message"), visit.form.get("file"), visit.entered("user").strip()
    raw = upload if isinstance(upload, bytes) and upload else pasted.lstrip().encode(errors="replace")
    explanation, error = None, ""
    if not raw.strip():
        error = "Paste a message or choose a file."
    elif reason := why_unreadable(raw):
        error = f"That is {reason}"
    else:
        explanation = visit.engine.explain(raw, user)
    return visit.page(
        "explain.html",
        status=400 if error else 200,
        explanation=explanation,
        error=error,
        pasted=pasted if len(pasted) <= _MOST_ECHOED and not upload else "",
        user=user,
    )
