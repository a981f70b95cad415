"""The default model on real mail, so that a regression fails. `make accuracy` measures much more.

The runs are deterministic. The limits leave room only for a change that trades one stream for another.
"""

import pytest

from nbmilter.engine import Engine
from nbmilter.evaluate.measures import Ranking, calibration_error
from nbmilter.evaluate.online import run_online
from tests.rig.disguises import PROSE, padded, respelt, with_look_alikes, with_zero_width
from tests.rig.streams import NOISY_ARRIVAL, SHUFFLED, tried

LESSONS = 3000


@pytest.fixture(scope="module")
def site():
    """An engine that met the start of the shuffled stream online, and how it did."""
    with Engine.scratch() as engine:
        yield engine, run_online(engine, SHUFFLED.messages[:LESSONS])


@pytest.fixture(scope="module")
def unseen(site):
    engine, _ = site
    return tried(engine, SHUFFLED.messages[LESSONS:])


def misranked(run):
    return Ranking(run.spam, run.scores).misranked()


def test_it_ranks_well_while_it_learns(site):
    _, run = site
    assert misranked(run) <= 0.0012


def test_it_ranks_unseen_mail_well(unseen):
    assert misranked(unseen) <= 0.0003


def test_the_default_threshold_spares_ham_and_catches_spam(unseen):
    assert unseen.tagged[~unseen.spam].mean() <= 0.003
    assert unseen.tagged[unseen.spam].mean() >= 0.95


def test_probabilities_mean_what_they_say(unseen):
    assert calibration_error(unseen.spam, unseen.probabilities) <= 0.01


def test_it_bears_wrong_labels_in_order_of_arrival():
    with Engine.scratch() as engine:
        run = run_online(engine, NOISY_ARRIVAL.messages[:LESSONS], NOISY_ARRIVAL.feedback)
    assert misranked(run) <= 0.0025


@pytest.mark.parametrize(
    "disguise",
    [
        pytest.param(lambda raw: padded(raw, PROSE), id="prose"),
        pytest.param(lambda raw: padded(raw, PROSE, hidden=True), id="hidden prose"),
        pytest.param(lambda raw: respelt(raw, with_zero_width), id="zero-width"),
        pytest.param(lambda raw: respelt(raw, with_look_alikes), id="look-alikes"),
    ],
)
def test_disguised_spam_is_still_caught(site, unseen, disguise):
    engine, _ = site
    caught = [m for m, tagged in zip(unseen.messages, unseen.tagged, strict=True) if tagged and m.spam][:300]
    escaped = sum(engine.check(disguise(message.read())).label != "spam" for message in caught)
    assert escaped / len(caught) <= 0.03
