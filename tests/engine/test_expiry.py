import pytest

from nbmilter.config import Settings
from nbmilter.config.storage import Retention
from nbmilter.engine import Engine, Lesson
from nbmilter.engine.learning import expiry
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


def test_a_year_of_lessons_stays_under_the_size_cap(monkeypatch):
    monkeypatch.setattr(expiry, "FLOOR", 60)
    megabytes, today, sizes = 0.2, 0, []
    settings = Settings(keep=Retention(lesson_days=1000, lesson_megabytes=megabytes))
    engine = Engine.scratch(settings, clock=lambda: today * DAY)
    for today in range(0, 360, 30):
        numbers = range(today, today + 30)
        engine.learn_all(Lesson(write(number), write is spam) for number in numbers for write in (ham, spam))
        engine.upkeep(now=(today + 1) * DAY)
        sizes.append(engine.store.ledger.size())
    assert max(sizes) <= megabytes * 2**20
    assert engine.store.ledger.head().ham < 360
    assert [engine.check(raw).label for raw in (ham(999), spam(999))] == ["ham", "spam"]
