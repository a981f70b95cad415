"""Held mail: the list, one message, release and deletion. Every call to the store names the owner."""

import logging
from dataclasses import replace

from aiohttp import web

from nbmilter.errors import NbmilterError
from nbmilter.quarantine.preview import preview
from nbmilter.quarantine.release import release
from nbmilter.store.quarantine import NotHeldError, Search
from nbmilter.web.request import PAGE_ROWS, PageRequest

log = logging.getLogger(__name__)

_FILTERS = ("q", "user", "order", "refused", "page")


def listing(request: PageRequest) -> web.Response:
    quarantine, search = request.quarantine, _search(request)
    # The admin is usually after something recent; a user, after the one good message among the spam.
    newest = (request.text("order") or ("newest" if request.owner is None else "good")) == "newest"
    copies = quarantine.search(
        search, order="newest" if newest else "likeliest good", limit=PAGE_ROWS, offset=request.offset
    )
    outcome = {name: request.number(name) for name in ("released", "deleted", "gone", "unchosen")}
    if not copies and request.page_number > 1:
        return request.redirect("/quarantine", **_filters(request) | {"page": ""}, **outcome)
    total, refused = quarantine.count(search), quarantine.count(replace(search, refused=True))
    return request.page(
        "quarantine.html",
        copies=copies,
        total=total,
        refused=refused,
        newest=newest,
        filters=_filters(request),
        outcome=outcome,
        seen=int(request.now * 1000),
        settings=request.engine.settings,
    )


def message(request: PageRequest) -> web.Response:
    held = request.quarantine.read(request.path["id"], request.owner)
    # The weights of words reflect everyone's mail, so only the admin sees them.
    explanation = request.engine.explain(held.raw, held.user) if request.owner is None else None
    return request.page("message.html", copy=held.copy, shown=preview(held.raw), explanation=explanation)


def original(request: PageRequest) -> web.Response:
    held = request.quarantine.read(request.path["id"], request.owner)
    disposition = f'attachment; filename="{held.copy.id}.eml"'
    return web.Response(
        body=held.raw, content_type="application/octet-stream", headers={"Content-Disposition": disposition}
    )


def release_chosen(request: PageRequest) -> web.Response:
    ids, released, gone = _chosen(request), 0, 0
    for held_id in ids:
        try:
            release(request.engine, request.quarantine, request.store.secret, held_id, request.owner)
        except NotHeldError:
            gone += 1
        except NbmilterError as error:
            log.warning("web: could not release %s: %s", held_id, error)
            return _not_released(request, released, error)
        else:
            log.info("web: %s released %s", request.owner or "admin", held_id)
            released += 1
    return _back(request, released=released, gone=gone, unchosen=int(not ids))


def delete_chosen(request: PageRequest) -> web.Response:
    return _delete(request, _chosen(request))


def delete_listed(request: PageRequest) -> web.Response:
    """Delete the spam that the list covered when it was shown, and none that has come since."""
    search = replace(_search(request), refused=False, until=request.number("seen") / 1000)
    return _delete(request, [copy.id for copy in request.quarantine.search(search)])


def _delete(request: PageRequest, ids: list[str]) -> web.Response:
    deleted = request.quarantine.delete(ids, request.owner)
    if deleted:
        log.info("web: %s deleted %d held messages", request.owner or "admin", deleted)
    return _back(request, deleted=deleted, gone=len(ids) - deleted, unchosen=int(not ids))


def _not_released(request: PageRequest, released: int, error: NbmilterError) -> web.Response:
    cause = str(error) if request.owner is None else "Try again later, or tell your mail administrator."
    so_far = f"{released} went through; the rest are still held." if released else "It is still held."
    return request.problem(502, "The message could not be delivered", f"{so_far} {cause}")


def _search(request: PageRequest) -> Search:
    user = request.owner
    if user is None and (asked := request.text("user")):
        user = asked.lower()
    return Search(user=user, text=request.text("q"), refused=True if request.text("refused") else None)


def _chosen(request: PageRequest) -> list[str]:
    ids = [value for value in request.form.getall("id", []) if isinstance(value, str)]
    if len(ids) > PAGE_ROWS:
        raise NbmilterError(f"Choose at most {PAGE_ROWS} messages at once.")
    return list(dict.fromkeys(ids))


def _filters(request: PageRequest) -> dict[str, str]:
    return {name: request.text(name) for name in _FILTERS}


def _back(request: PageRequest, **outcome: int) -> web.Response:
    return request.redirect("/quarantine", **_filters(request), **outcome)
