"""Learning and forgetting through the engine, on both databases."""

import itertools
import threading
import time

import msgspec
import numpy as np
import pytest
from hypothesis import HealthCheck, given
from hypothesis import settings as examples
from hypothesis import strategies as st

from nbmilter.config.model import ModelSettings
from nbmilter.config.storage import Retention
from nbmilter.engine import Engine, Lesson, Outcome, Source, repair
from nbmilter.engine.learning import expiry
from nbmilter.errors import SettingsError, StoreError
from nbmilter.store import Store
from nbmilter.store.selection import Selection
from tests.rig.mail import ham, lessons, spam
from tests.rig.site import ANN, BOB

DAY = 86400
PROBES = [ham(1), spam(1), ham(2, body="casino jackpot zebra")]


def scores(engine, user=""):
    return [engine.check(raw, user).score for raw in PROBES]


def live(engine):
    return engine.store.ledger.select(Selection())


def odd(number):
    """Ham words under a spam label, so that the lesson is sure to move the model."""
    return ham(number, body=f"zebra quokka{number} casino")


@pytest.fixture
def engine(settings):
    with Engine(settings) as engine:
        engine.learn_all(Lesson(raw, is_spam) for raw, is_spam in lessons())
        yield engine


def test_a_message_learnt_twice_and_moved_back_and_forth_counts_once_under_its_last_label(engine):
    assert engine.learn(odd(5), spam=True, user=ANN) is Outcome.LEARNT
    once = scores(engine)
    assert engine.learn(odd(5), spam=True, user=ANN) is Outcome.KNOWN
    assert scores(engine) == once
    assert engine.learn(odd(5), spam=False, user=ANN) is Outcome.RELABELLED
    assert engine.learn(odd(5), spam=True, user=ANN.upper()) is Outcome.RELABELLED
    assert [row.spam for row in live(engine) if row.owner == ANN] == [True]
    assert repair.faults(engine.store, engine.settings) == []


def test_one_users_label_never_replaces_anothers(engine):
    engine.learn(odd(5), spam=True, user=ANN)
    assert engine.learn(odd(5), spam=False, user=BOB) is Outcome.LEARNT
    assert {(row.owner, row.spam) for row in live(engine) if row.owner} == {(ANN, True), (BOB, False)}


def test_anyones_correction_outvotes_having_read_a_message(engine):
    engine.learn(spam(7), spam=False, user=BOB, source=Source.READ)
    engine.learn(spam(7), spam=True, user=ANN, source=Source.MOVED)
    assert [row.owner for row in live(engine) if row.owner] == [ANN]
    assert engine.learn(spam(7), spam=False, user=BOB, source=Source.READ) is Outcome.OVERRULED


@pytest.mark.parametrize("count", [1, 80])
def test_forgetting_restores_every_score_exactly_in_other_processes_too(engine, settings, count):
    with Engine(settings) as follower:
        before, since = scores(engine, ANN), time.time()
        engine.learn_all(Lesson(odd(n), True) for n in range(count))
        follower.refresh()
        assert scores(follower, ANN) == scores(engine, ANN) != before
        assert len(engine.forget(since=since)) == count
        follower.refresh()
        assert scores(follower, ANN) == scores(engine, ANN) == before


def test_lessons_that_built_on_forgotten_ones_are_weighed_again(engine):
    engine.learn_all(Lesson(odd(n), True) for n in range(12))
    engine.learn(odd(99), spam=True)
    last = [live(engine)[-1].id]
    with_those = [step.weight for step in engine.store.ledger.own_steps(last)]
    engine.forget(odd(n) for n in range(12))
    assert [step.weight for step in engine.store.ledger.own_steps(last)] != with_those
    assert repair.faults(engine.store, engine.settings) == []


def test_a_sync_does_not_teach_a_forgotten_message_again_but_a_person_can(engine):
    engine.learn(odd(5), spam=True, user=ANN, source=Source.MOVED)
    engine.forget([odd(5)])
    assert engine.learn(odd(5), spam=True, user=ANN, source=Source.JUNK) is Outcome.OVERRULED
    assert engine.learn(odd(5), spam=True, user=ANN, source=Source.MOVED) is Outcome.OVERRULED
    assert engine.learn(odd(5), spam=True, user=ANN) is Outcome.LEARNT


def test_forgetting_a_period_leaves_the_rest_and_a_preview_changes_nothing(settings):
    now = [0.0]
    with Engine(settings, clock=lambda: now[0]) as engine:
        for day in range(1, 6):
            now[0] = day * DAY
            engine.learn(spam(day), spam=True)
        assert len(engine.forget(since=2 * DAY, until=4 * DAY, preview=True)) == 2
        assert len(live(engine)) == 5
        engine.forget(since=2 * DAY, until=4 * DAY)
        assert [row.learnt / DAY for row in live(engine)] == [1, 4, 5]


def test_erasing_a_user_leaves_no_row_that_names_them(engine):
    engine.learn(odd(5), spam=True, user=ANN)
    engine.learn(odd(5), spam=False, user=ANN)
    assert engine.erase(ANN) == 1
    assert engine.store.database.value("SELECT count(*) FROM lessons WHERE owner = ?", (ANN,)) == 0
    assert repair.faults(engine.store, engine.settings) == []


OPERATIONS = st.lists(
    st.tuples(
        st.sampled_from(["learn", "learn", "learn", "forget", "restart", "refresh"]),
        st.integers(0, 1),  # which of two processes
        st.integers(0, 4),
        st.booleans(),
        st.sampled_from(["", ANN]),
    ),
    max_size=14,
)


@examples(max_examples=8, suppress_health_check=list(HealthCheck))
@given(OPERATIONS)
def test_any_history_leaves_the_counts_that_the_ledger_implies(settings, operations):
    engines = [Engine(settings), Engine(settings)]
    expected = {}
    for operation, which, number, is_spam, user in operations:
        if operation == "learn":
            engines[which].learn(odd(number), spam=is_spam, user=user)
            expected[user, number] = is_spam
        elif operation == "forget":
            engines[which].forget([odd(number)], user=user)
            expected.pop((user, number), None)
        elif operation == "restart":
            engines[which].close()
            engines[which] = Engine(settings)
        else:
            engines[which].refresh()
    first, second = engines
    first.refresh()
    second.refresh()
    assert np.array_equal(first.model.classifier.counts, second.model.classifier.counts)
    assert repair.faults(first.store, settings) == []
    assert sorted((row.owner, bool(row.spam)) for row in live(first)) == sorted(
        (user, label) for (user, _), label in expected.items()
    )
    first.forget(since=0)
    assert not first.model.classifier.counts.any()
    first.close()
    second.close()


def test_processes_that_learn_at_once_end_with_identical_counts(settings):
    engines = [Engine(settings) for _ in range(3)]

    def teach(engine, start):
        for number in range(start, start + 20):
            engine.learn(odd(number), spam=number % 2 == 0)
        engine.close()

    threads = [threading.Thread(target=teach, args=(engine, 100 * n)) for n, engine in enumerate(engines)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for engine in engines:
        engine.refresh()
    assert len(live(engines[0])) == 60
    for one, other in itertools.pairwise(engines):
        assert np.array_equal(one.model.classifier.counts, other.model.classifier.counts)


def test_erasing_text_holds_up_no_writer_while_it_waits_for_a_backup(tmp_path):
    with Engine.open(tmp_path) as engine, Engine.open(tmp_path) as reader:
        engine.learn(spam(1), spam=True)
        scrubbing = threading.Thread(target=engine.store.database.scrub)
        with reader.store.database.snapshot():
            reader.store.ledger.head()
            scrubbing.start()
            scrubbing.join(0.2)
            engine.learn(spam(2), spam=True)
            assert scrubbing.is_alive()
        scrubbing.join()
        assert (tmp_path / "nbmilter.db-wal").stat().st_size == 0


def test_a_failed_write_leaves_no_trace_in_the_counts(engine):
    before = scores(engine)
    with engine.store.database.transaction():
        engine.store.database.execute("UPDATE head SET last_lesson = 0")  # the next id is taken
    engine.refresh()
    with pytest.raises(StoreError):
        engine.learn(odd(5), spam=True)
    engine.refresh()
    assert scores(engine) == before


def test_a_damaged_checkpoint_is_named_and_rebuilt_to_the_same_scores(engine, settings):
    engine.checkpoint()
    engine.forget([lessons()[0][0]])
    before = scores(engine)
    with engine.store.ledger.writing():
        packed = engine.store.ledger.checkpoint()
        engine.store.ledger.set_checkpoint(packed[:100] + bytes(50) + packed[150:])
    with pytest.raises(StoreError, match="nbmilter rebuild"):
        Engine(settings)
    assert "checkpoint" in repair.faults(engine.store, settings)[0]
    repair.rebuild(engine.store, settings)
    with Engine(settings) as reopened:
        assert scores(reopened) == before


def test_a_damaged_extract_is_named_and_a_rebuild_does_without_it(engine, settings):
    packed = bytearray(engine.store.ledger.extract(1))
    packed[len(packed) // 2] ^= 1
    with engine.store.ledger.writing():
        engine.store.database.execute("UPDATE extracts SET packed = ? WHERE lesson = 1", (bytes(packed),))
    assert "damaged. Run `nbmilter rebuild`" in repair.faults(engine.store, settings)[0]
    repair.rebuild(engine.store, settings)
    assert repair.faults(engine.store, settings) == []
    engine.refresh()
    assert [engine.check(raw).label for raw in (ham(1), spam(1))] == ["ham", "spam"]


def test_verify_notices_counts_that_the_ledger_does_not_imply(engine, settings):
    engine.forget([lessons()[0][0]])
    with engine.store.ledger.writing():
        engine.store.database.execute("DELETE FROM steps WHERE position = (SELECT min(position) FROM steps)")
    assert "differ from the ledger" in repair.faults(engine.store, settings)[0]


def test_changing_the_model_is_refused_until_it_has_been_rebuilt(engine, settings):
    other = msgspec.structs.replace(settings, model=ModelSettings(name="bernoulli"))
    with pytest.raises(SettingsError, match="nbmilter rebuild"):
        Engine(other)
    assert repair.rebuild(engine.store, other) == repair.Rebuilt(lessons=120, dropped=0)
    with Engine(other) as changed:
        assert [changed.check(raw).label for raw in (ham(1), spam(1))] == ["ham", "spam"]


def test_newer_features_are_relearnt_from_the_extracts_by_themselves(engine, settings):
    with engine.store.ledger.writing():
        engine.store.database.execute("UPDATE head SET model = 'weighted/0'")
        engine.store.database.execute("UPDATE steps SET weight = '1'")
    with Engine(settings) as upgraded:
        assert [upgraded.check(raw).label for raw in (ham(1), spam(1))] == ["ham", "spam"]
        assert repair.faults(upgraded.store, settings) == []


def test_old_spam_expires_down_to_a_floor_and_corrections_last_longest(settings, monkeypatch):
    monkeypatch.setattr(expiry, "FLOOR", 60)
    settings = msgspec.structs.replace(settings, keep=Retention(lesson_days=30))
    with Engine(settings, clock=lambda: DAY) as engine:
        engine.learn(spam(1), spam=True, user=ANN)
        engine.learn_all(Lesson(raw, is_spam) for raw, is_spam in lessons(200))
        engine.upkeep(now=20 * DAY)
        assert len(live(engine)) == 401
        engine.upkeep(now=53 * DAY)
        assert sum(row.spam for row in live(engine)) == 60
        assert live(engine)[0].owner == ANN
        assert [engine.check(raw).label for raw in (ham(2), spam(2))] == ["ham", "spam"]
        assert repair.faults(engine.store, settings) == []


def test_a_database_from_a_newer_version_is_refused_and_left_alone(store, settings):
    with store.database.transaction():
        store.database.execute("UPDATE format SET version = 999")
    with pytest.raises(StoreError, match="newer nbmilter"):
        Store.open(settings)
    assert store.database.value("SELECT version FROM format") == 999


def test_a_job_has_one_holder_until_its_lease_runs_out(store, settings):
    other = Store(store.database, msgspec.structs.replace(settings, data_dir="/another/host"))
    assert store.leases.take("digests", 60)
    assert not other.leases.take("digests", 60)
    assert store.leases.take("digests", -1)
    assert other.leases.take("digests", 60)
    assert not store.leases.take("digests", 60)
