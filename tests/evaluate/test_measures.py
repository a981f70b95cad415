import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn import metrics

from nbmilter.evaluate.measures import Ranking, calibration_error, confusion, log_loss

quick = settings(derandomize=True, deadline=None, max_examples=40)


@st.composite
def scored(draw):
    spam = [False, True, *draw(st.lists(st.booleans(), max_size=30))]
    return np.array(spam), np.array([draw(st.integers(-5, 5)) for _ in spam], float)  # with many ties


@quick
@given(scored())
def test_measures_agree_with_scikit_learn(data):
    spam, scores = data
    assert Ranking(spam, scores).misranked() == pytest.approx(1 - metrics.roc_auc_score(spam, scores))
    assert log_loss(spam, scores) == pytest.approx(metrics.log_loss(spam, expit(scores)))
    ours = confusion(spam, scores > 0)
    matrix = [[ours.ham_passed, ours.ham_lost], [ours.spam_missed, ours.spam_caught]]
    assert matrix == metrics.confusion_matrix(spam, scores > 0).tolist()
    rates = metrics.precision_recall_fscore_support(spam, scores > 0, average="binary", zero_division=0)
    assert (ours.precision or 0, ours.recall, ours.f1) == pytest.approx(rates[:3])


@quick
@given(scored(), st.sampled_from([0, 0.001, 0.1, 0.5]))
def test_missed_spam_is_that_of_the_best_allowed_threshold(data, allowed):
    spam, scores = data
    thresholds = [t for t in range(-6, 6) if (scores[~spam] > t).mean() <= allowed]
    best = min((scores[spam] <= t).mean() for t in thresholds)
    assert Ranking(spam, scores).missed_at(allowed) == pytest.approx(best)


def test_the_interval_matches_a_plain_bootstrap(monkeypatch):
    monkeypatch.setattr("nbmilter.evaluate.measures.RESAMPLES", 8000)
    random = np.random.default_rng(5)
    ham, spam = random.normal(0, 1, 200), random.normal(2, 1, 100)
    draws = [(random.choice(ham, 200)[:, None] > random.choice(spam, 100)).mean() for _ in range(8000)]
    ours = Ranking(np.arange(300) >= 200, np.append(ham, spam)).interval()
    assert ours == pytest.approx(np.quantile(draws, [0.025, 0.975]), abs=0.002)


def test_calibration_error_weighs_each_bin_by_its_size():
    spam = np.array([False, False, False, True, False])
    assert calibration_error(spam, np.array([0, 0, 0, 1.0, 0.9])) == pytest.approx(2 / 5 * (0.95 - 0.5))
