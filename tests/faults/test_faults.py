import copy

import pytest

from tests.faults.books import AFTER_QUEUE, Letter
from tests.faults.trial import Trial


@pytest.fixture(scope="module")
def finished():
    with Trial(seed=1) as trial:
        # Each wait for a slow next hop costs seconds, so one of them stands for all.
        names = [name for name in trial.mild | trial.deadly if "slow" not in name or name.endswith("message")]
        trial.chance.shuffle(names)
        for name in names:
            trial.strike(name)
            trial.await_senders(left=40)
        return trial.audit(), trial.books


@pytest.fixture
def books(finished):
    """A copy of the run's books, to plant faults in."""
    books = copy.copy(finished[1])
    books.delivered, books.answers, books.altered = books.delivered.copy(), books.answers.copy(), []
    return books


def plainly_delivered(books):
    keys = (key for key in books.delivered if key not in books.resent and not books.held[key])
    return next(key for key in keys if books.answers[key].startswith("250"))


def test_no_fault_loses_alters_or_bounces_mail(finished):
    audit, _ = finished
    assert audit.problems == []
    assert audit.counts["delivered"] > 500
    assert audit.counts["held"] > 50
    assert audit.duplicates


def test_no_mail_is_lost_when_postgresql_restarts_or_a_host_is_killed(postgresql):
    with Trial(seed=2, postgresql=postgresql) as trial:
        for name in ("PostgreSQL restarts", "restore", "host killed"):
            trial.strike(name)
        trial.offer(50)
        audit = trial.audit()
    assert audit.problems == []
    assert audit.counts["held"]


def test_the_audit_finds_a_planted_loss(books):
    del books.delivered[plainly_delivered(books)]
    (problem,) = books.audit().problems
    assert problem.endswith("was lost")


def test_the_audit_finds_a_planted_duplicate_and_a_changed_byte(books):
    number, recipient = plainly_delivered(books)
    books.found(Letter.numbered(number, books.seed).message.replace(b"\n..\r", b"\n.\r"), [recipient])
    altered, doubled = books.audit().problems
    assert altered.endswith("was altered")
    assert doubled.endswith("arrived 2 times without cause")


def test_the_audit_finds_a_planted_bounce(books):
    key = next(key for key in books.answers if Letter.numbered(key[0], books.seed).way in AFTER_QUEUE)
    books.answers[key] = "550 5.7.1 The message was refused as spam"
    assert len(books.audit().problems) == 1
