import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nbmilter.bayes.calibration import DEFAULT, WINDOW, Calibration, fit

TAG = math.log(9)
NONE = np.zeros(WINDOW, bool)


def threshold(calibration):
    return (TAG - calibration.offset) / calibration.slope


def stream(ham=-1.0, spam=3.0, spread=1.4, share=0.5):
    """Normal scores, whose true log-odds are a line."""
    draw = np.random.default_rng(1)
    labels = draw.random(WINDOW) < share
    return draw.normal(np.where(labels, spam, ham), spread), labels


def calibration_error(calibration, scores, labels):
    promised = np.array([1 / (1 + math.exp(-calibration.log_odds(score))) for score in scores])
    return np.abs(np.bincount((promised * 10).astype(int), promised - labels)).sum() / len(scores)


def test_a_fair_sample_gives_probabilities_that_mean_what_they_say():
    scores, labels = stream()
    assert calibration_error(DEFAULT, scores, labels) > 0.05
    assert calibration_error(fit(scores, labels, NONE), scores, labels) < 0.02


def test_wrong_labels_hardly_move_the_line():
    scores, labels = stream(-3.5, 3.5, 1.2)
    label_noise = np.random.default_rng(2).random(WINDOW) < 0.05
    assert fit(scores, labels ^ label_noise, NONE).slope == pytest.approx(
        fit(scores, labels, NONE).slope, rel=0.15
    )


def test_corrections_are_left_out():
    scores, labels = stream()
    assert fit(scores, labels, ~NONE) == DEFAULT


def test_lessons_taught_one_class_at_a_time_are_left_out():
    scores, labels = stream()
    order = labels.argsort()
    assert fit(scores[order], labels[order], NONE) == DEFAULT


@pytest.mark.parametrize("right_ham", [True, False])
def test_teaching_only_missed_spam_does_not_lower_the_threshold(right_ham):
    scores, labels = stream(-3 if right_ham else 2, -0.5, 0.5, share=0.1)
    assert fit(scores, labels, NONE) == DEFAULT


def test_a_flood_of_spam_lessons_does_not_lower_the_threshold():
    scores, labels = stream(-3, 2, 1, share=0.9)
    assert threshold(fit(scores, labels, NONE)) >= threshold(DEFAULT) - 1e-9


def test_the_threshold_is_lowered_only_as_far_as_the_ham_allows():
    scores, labels = stream(-3.5, 0.8, 1)
    lowered = threshold(fit(scores, labels, NONE))
    assert lowered < threshold(DEFAULT)
    assert (scores[~labels] > lowered + 1e-9).mean() <= 0.002


@given(st.floats(-50, 50), st.floats(-50, 50), st.floats(0, 30), st.floats(0, 1), st.integers(0, WINDOW))
def test_any_window_gives_a_rising_line(ham, spam, spread, share, size):
    scores, labels = stream(ham, spam, spread, share)
    fitted = fit(scores[:size], labels[:size], NONE[:size])
    assert 0 < fitted.slope < math.inf
    assert math.isfinite(fitted.offset)


def test_extreme_log_odds_are_tempered_and_keep_their_order():
    line = Calibration(1, 0)
    assert line.log_odds(TAG) == TAG
    assert line.log_odds(9) < line.log_odds(10) < 10
