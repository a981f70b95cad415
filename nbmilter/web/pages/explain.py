"""Why a pasted or uploaded message scores as it does. Nothing is learnt from it or kept."""

from aiohttp import web

from nbmilter.mailfiles.formats import unwrapped
from nbmilter.mailfiles.kind import why_unreadable
from nbmilter.web.request import PageRequest

_MOST_ECHOED = 200_000  # characters of pasted text that are put back in the box, for editing


def form(request: PageRequest) -> web.Response:
    return request.page("explain.html", explanation=None, error="", pasted="", user="")


def result(request: PageRequest) -> web.Response:
    pasted, upload, user = (
        request.entered("message"),
        request.form.get("file"),
        request.entered("user").strip(),
    )
    raw = upload if isinstance(upload, bytes) and upload else pasted.lstrip().encode(errors="replace")
    explanation, error = None, ""
    if not raw.strip():
        error = "Paste a message or choose a file."
    elif reason := why_unreadable(raw):
        error = f"That is {reason}"
    else:
        explanation = request.engine.explain(unwrapped(raw), user)
    return request.page(
        "explain.html",
        status=400 if error else 200,
        explanation=explanation,
        error=error,
        pasted=pasted if len(pasted) <= _MOST_ECHOED and not upload else "",
        user=user,
    )
