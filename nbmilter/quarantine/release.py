"""Delivers held mail, and learns from having been wrong. It blocks; in a running loop, use a thread."""

import logging

from nbmilter.engine import Engine, Source
from nbmilter.engine.verdict import REQUIRED_POINTS
from nbmilter.errors import StoreError
from nbmilter.message.headers import STATUS, Header, marker, stamp
from nbmilter.mta.sending import send
from nbmilter.store.quarantine import Quarantine

log = logging.getLogger(__name__)

_RELEASED = (STATUS, f"No, score=0.0 required={REQUIRED_POINTS} tests=NBMILTER_RELEASED")


def release(
    engine: Engine, quarantine: Quarantine, secret: bytes, held_id: str, owner: str | None = None
) -> None:
    """Deliver a held copy to its recipient, once and not as spam. If that fails, it stays held."""
    with quarantine.claim(held_id, owner) as held:
        raw, envelope = held.raw, held.envelope
        if not (engine.settings.dry_run or envelope.authenticated):
            raw = stamp(raw, [_RELEASED, marker(Header(raw), envelope.client)])
        send(engine.settings, secret, envelope, raw)
    if not held.copy.refused:  # that was never our mistake
        try:
            engine.learn(raw, spam=False, user=held.user, source=Source.RELEASED)
        except StoreError as error:
            log.warning("The released message was delivered but not learnt: %s", error)
