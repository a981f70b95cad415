import pytest

from nbmilter.config import Settings
from nbmilter.config.storage import Retention
from nbmilter.engine import Engine, Lesson
from nbmilter.engine.learning import expiry
from tests.rig.mail import ham, lessons, spam
from tests.rig.streams import SHUFFLED, tried

DAY = 86400


def test_lessons_of_one_day_do_not_all_go_on_one_day():
    first, later = SHUFFLED.messages[:1500], SHUFFLED.messages[-600:]
    engine = Engine.scratch(clock=lambda: DAY)
    engine.learn_all(Lesson(message.read(), message.spam) for message in first)
    before = tried(engine, later)
    engine.upkeep(now=380 * DAY)
    after = tried(engine, later)
    assert 0.9 * len(first) < len(engine.forget(since=0, preview=True)) < len(first)
    assert after.tagged[after.spam].mean() >= before.tagged[before.spam].mean() - 0.02


@pytest.mark.parametrize("user", ["", "ann@example.test"])
def test_no_text_of_good_mail_outlives_twice_its_time_however_much_it_taught(user):
    engine = Engine.scratch(Settings(keep=Retention(lesson_days=30)), clock=lambda: DAY)
    engine.learn_all(Lesson(raw, is_spam) for raw, is_spam in lessons(60))
    engine.learn(spam(1, sender="deals@shop.example"), spam=False, user=user)
    engine.upkeep(now=63 * DAY)
    assert len(engine.store.ledger.extracted()) == engine.store.ledger.head().spam == 60
    assert not engine.trained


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
