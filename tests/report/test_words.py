import pytest

from nbmilter.engine import Engine, Lesson, Source
from nbmilter.report.words import telling_words
from nbmilter.store.selection import Selection
from tests.rig.mail import SPAM_WORDS, ham, spam


def taught(users, senders):
    engine = Engine.scratch()
    for n in range(20):
        good = ham(n, sender=f"s{n % senders}@clinic.example", body="diagnosis")
        user = users[n % len(users)]
        engine.learn_all(
            [Lesson(good, False, user, Source.ARCHIVED), Lesson(spam(n), True, user, Source.JUNK)]
        )
    return engine.store


def users(count):
    return [f"u{n}@example.test" for n in range(count)]


@pytest.mark.parametrize(
    ("teachers", "senders", "shown"),
    [(users(5), 3, True), (users(4), 9, False), (users(9), 2, False), ([*users(4), ""], 9, False)],
)
def test_a_word_of_good_mail_needs_five_users_and_three_senders(teachers, senders, shown):
    words = telling_words(taught(teachers, senders), Selection(), most=1000)
    assert ("diagnosis" in [each.word for each in words.ham]) == shown
    assert words.spam
    assert {each.word for each in words.spam} <= set(SPAM_WORDS)


def test_one_users_report_has_no_words_of_their_good_mail():
    assert telling_words(taught(users(5), 9), Selection(user="u0@example.test")).ham == ()
