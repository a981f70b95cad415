"""Held mail: the list, one message, release and deletion. Every call to the store names the owner."""

import logging
from dataclasses import replace

from aiohttp import web

from nbmilter.errors import NbmilterError
from nbmilter.mta.release import release
from nbmilter.report.preview import preview
from nbmilter.store.quarantine import NotHeldError, Search
from nbmilter.web.visit import PAGE_ROWS, Visit

log = logging.getLogger(__name__)

_FILTERS = ("q", "user", "order", "refused", "page")


def listing(visit: Visit) -> web.Response:
    quarantine, search = visit.engine.store.quarantine, _search(visit)
    # The admin is usually after something recent; a user, after the one good message among the spam.
    newest = (visit.text("order") or ("newest" if visit.owner is None else "good")) == "newest"
    copies = quarantine.search(
        search, order="newest" if newest else "likeliest good", limit=PAGE_ROWS, offset=visit.offset
    )
    outcome = {name: visit.number(name) for name in ("released", "deleted", "gone", "unchosen")}
    if not copies and visit.page_number > 1:
        return visit.redirect("/quarantine", **_filters(visit) | {"page": ""}, **outcome)
    total, refused = quarantine.count(search), quarantine.count(replace(search, refused=True))
    return visit.page(
        "quarantine.html",
        copies=copies,
        total=total,
        refused=refused,
        newest=newest,
        filters=_filters(visit),
        outcome=outcome,
        seen=int(visit.now * 1000),
        settings=visit.engine.settings,
    )


def message(visit: Visit) -> web.Response:
    held = visit.engine.store.quarantine.read(visit.path["id"], visit.owner)
    # The weights of words reflect everyone's mail, so only the admin sees them.
    explanation = visit.engine.explain(held.raw, held.user) if visit.owner is None else None
    return visit.page("message.html", copy=held.copy, shown=preview(held.raw), explanation=explanation)


def original(visit: Visit) -> web.Response:
    held = visit.engine.store.quarantine.read(visit.path["id"], visit.owner)
    disposition = f'attachment; filename="{held.copy.id}.eml"'
    return web.Response(
        body=held.raw, content_type="application/octet-stream", headers={"Content-Disposition": disposition}
    )


def release_chosen(visit: Visit) -> web.Response:
    ids, released, gone = _chosen(visit), 0, 0
    for held_id in ids:
        try:
            release(visit.engine, held_id, visit.owner)
        except NotHeldError:
            gone += 1
        except NbmilterError as error:
            log.warning("web: could not release %s: %s", held_id, error)
            return _not_released(visit, released, error)
        else:
            log.info("web: %s released %s", visit.owner or "admin", held_id)
            released += 1
    return _back(visit, released=released, gone=gone, unchosen=int(not ids))


def delete_chosen(visit: Visit) -> web.Response:
    return _delete(visit, _chosen(visit))


def delete_listed(visit: Visit) -> web.Response:
    """Delete the spam that the list covered when it was shown, and none that has come since."""
    search = replace(_search(visit), refused=False, until=visit.number("seen") / 1000)
    return _delete(visit, [copy.id for copy in visit.engine.store.quarantine.search(search)])


def _delete(visit: Visit, ids: list[str]) -> web.Response:
    deleted = visit.engine.store.quarantine.delete(ids, visit.owner)
    if deleted:
        log.info("web: %s deleted %d held messages", visit.owner or "admin", deleted)
    return _back(visit, deleted=deleted, gone=len(ids) - deleted, unchosen=int(not ids))


def _not_released(visit: Visit, released: int, error: NbmilterError) -> web.Response:
    cause = str(error) if visit.owner is None else "Try again later, or tell your mail administrator."
    so_far = f"{released} went through; the rest are still held." if released else "It is still held."
    return visit.problem(502, "The message could not be delivered", f"{so_far} {cause}")


def _search(visit: Visit) -> Search:
    user = visit.owner
    if user is None and (asked := visit.text("user")):
        user = asked.lower()
    return Search(user=user, text=visit.text("q"), refused=True if visit.text("refused") else None)


def _chosen(visit: Visit) -> list[str]:
    ids = [value for value in visit.form.getall("id", []) if isinstance(value, str)]
    if len(ids) > PAGE_ROWS:
        raise NbmilterError(f"Choose at most {PAGE_ROWS} messages at once.")
    return list(dict.fromkeys(ids))


def _filters(visit: Visit) -> dict[str, str]:
    return {name: visit.text(name) for name in _FILTERS}


def _back(visit: Visit, **outcome: int) -> web.Response:
    return visit.redirect("/quarantine", **_filters(visit), **outcome)
