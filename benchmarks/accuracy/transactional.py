"""Today's password resets, invoices and parcel notices, beside today's phishing.

The good mail is model-written and model-labelled, so this shows a fault if there is one, not a rate.
"""

import mailbox
import zlib
from collections.abc import Iterator
from contextlib import closing

from benchmarks.accuracy.targets import Check
from nbmilter.engine import Engine, Lesson
from tests.rig.corpora import CHECKOUT
from tests.rig.streams import Stream, without_route

RECENT_SPAM = Stream("recent spam", "recent-spam")
FOLDS = 3


def transactional() -> Iterator[Check]:
    """Each fold is tried by a site taught the other folds, the sample's personal ham and most of the spam."""
    mail = _mbox("transactional"), _mbox("ham"), [message.read() for message in RECENT_SPAM.messages]
    for name, prepare in (("whole messages", bytes), ("sender, subject and body only", without_route)):
        notices, personal, spam = ([prepare(raw) for raw in messages] for messages in mail)
        lost, caught = [], []
        for fold in range(FOLDS):
            with Engine.scratch() as engine:
                taught = [(personal + _outside(notices, fold), False), (_outside(spam, fold), True)]
                lessons = [Lesson(raw, label) for messages, label in taught for raw in messages]
                engine.learn_all(sorted(lessons, key=lambda lesson: zlib.crc32(lesson.raw)))
                lost += [engine.check(raw).label == "spam" for raw in notices[fold::FOLDS]]
                caught += [engine.check(raw).label == "spam" for raw in spam[fold::FOLDS]]
        yield Check(f"{name}: unseen notices tagged", sum(lost), 0, form="d", detail=f"of {len(lost)}")
        # A filter that tags nothing must not pass.
        yield Check(f"{name}: unseen spam caught", sum(caught) / len(caught), least=0.8)


def _outside(messages: list[bytes], fold: int) -> list[bytes]:
    return [raw for number, raw in enumerate(messages) if number % FOLDS != fold]


def _mbox(name: str) -> list[bytes]:
    with closing(mailbox.mbox(CHECKOUT / f"corpora/{name}.mbox", create=False)) as box:
        return [box.get_bytes(key) for key in box.iterkeys()]
