import pytest

from nbmilter.config import Settings
from nbmilter.config.storage import Retention
from nbmilter.engine import Engine, Lesson, expiry
from tests.rig.mail import ham, lessons, spam

DAY = 86400


@pytest.fixture
def engine(monkeypatch):
    monkeypatch.setattr(expiry, "FLOOR", 60)
    return Engine.scratch(Settings(keep=Retention(lesson_days=30)), clock=lambda: DAY)


def test_good_mail_that_looked_like_spam_outlives_newer_easy_mail(engine):
    newsletter = spam(1, sender="deals@shop.example")
    engine.learn_all(Lesson(raw, is_spam) for raw, is_spam in lessons(60))
    engine.learn(newsletter, spam=False)
    engine.learn_all(Lesson(ham(number), False) for number in range(80))
    engine.upkeep(now=40 * DAY)
    assert engine.store.ledger.head().ham == 60
    assert engine.forget([newsletter], preview=True)
