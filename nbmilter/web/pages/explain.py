"""Why a pasted or uploaded message scores as it does. Nothing is learnt from it or kept."""

import io
from itertools import islice

from aiohttp import web

from nbmilter.mailfiles.formats import DAMAGE, messages_in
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
    message, error = _only_message(raw)
    return request.page(
        "explain.html",
        status=400 if error else 200,
        explanation=None if error else request.engine.explain(message, user),
        error=error,
        pasted=pasted if len(pasted) <= _MOST_ECHOED and not upload else "",
        user=user,
    )


def _only_message(raw: bytes) -> tuple[bytes, str]:
    """The message as `check` would read it from a file, or else what is wrong."""
    if not raw.strip():
        return b"", "Paste a message or choose a file."
    try:
        found = list(islice(messages_in(io.BufferedReader(io.BytesIO(raw)), with_deleted=True), 2))
    except DAMAGE as error:
        return b"", f"That cannot be read: {error}"
    if len(found) > 1:
        return b"", "That is an mbox of several messages. Give one, or use `nbmilter check --explain`."
    return found[0][0], ""
