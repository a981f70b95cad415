"""Writes a small site in the present format, to be kept for ever: `python -m tests.store.formats`."""

import asyncio
import lzma
import tempfile
from pathlib import Path

from nbmilter.engine import Engine, Lesson
from nbmilter.filter.gate import Gate
from nbmilter.message.envelope import Envelope, Recipient
from nbmilter.store import backups
from nbmilter.store.sql import schema
from tests.rig.mail import ham, lessons, spam
from tests.rig.site import ANN, BOB

FOLDER = Path(__file__).with_name("databases")


async def filter_and_hold(engine, raw):
    """Log a verdict for Ann and for Bob, and hold both copies."""
    gate = Gate(engine, engine.store)
    judgement = await gate.judge(raw, Envelope("s\udcff@x.test", (Recipient(ANN), Recipient(BOB))))
    await gate.hold(judgement, judgement.decisions)
    gate.record(judgement)
    stop = asyncio.Event()
    stop.set()
    await gate.run(stop)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Engine.open(Path(folder, "data")) as engine:
        engine.learn_all(Lesson(raw, is_spam) for raw, is_spam in lessons())
        engine.learn(spam(9), spam=True)
        engine.forget([spam(9)])  # which writes a checkpoint
        engine.learn(ham(7, sender="shop@ads.example"), spam=True, user=ANN)
        asyncio.run(filter_and_hold(engine, spam(1)))
        backups.back_up(engine.store.database, Path(folder, "backup"))
        FOLDER.mkdir(exist_ok=True)
        (FOLDER / f"{schema.FORMAT}.db.xz").write_bytes(lzma.compress(Path(folder, "backup").read_bytes()))
