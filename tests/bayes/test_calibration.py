import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nbmilter.bayes.calibration import LEAST_HAM, LEAST_SPAM, Calibration, calibrate
from nbmilter.bayes.pool import Example, Pool

TAG, HOLD = math.log(9), math.log(999)


def ham(count, seed=1):
    return np.random.default_rng(seed).laplace(-4, 0.6, count)


def spam(count=100):
    return np.random.default_rng(2).normal(3, 1, count)


def calibrated(good, bad=None, read=0):
    """The last `read` of the good mail was only read, and is from strangers."""
    bad = spam(10) - 8 if bad is None else bad
    examples = [
        Example(n, False, n >= len(good) - read, sender=None if n >= len(good) - read else 1)
        for n in range(len(good))
    ]
    return calibrate(Pool([*examples, *(Example(-n, True) for n in range(len(bad)))]), good, bad)


def threshold(*arguments, **options):
    return calibrated(*arguments, **options)[0].threshold


def test_the_threshold_spares_nearly_all_good_mail_that_it_was_not_measured_on():
    shares = [(ham(20_000, 0) > threshold(ham(1000, seed))).mean() for seed in range(1, 21)]
    assert 0.002 < np.mean(shares) < 0.006


@given(st.floats(0, 20))
def test_the_threshold_moves_with_the_good_mail(shift):
    assert threshold(ham(500) + shift) == pytest.approx(threshold(ham(500)) + shift)


def test_spam_that_was_opened_does_not_raise_the_threshold_as_good_mail_that_looks_like_it_does():
    scores = np.append(ham(500), spam(25))
    calibration, doubted = calibrated(scores, spam(), read=525)
    assert calibration.threshold == threshold(ham(500), spam())
    assert len(doubted) > 20
    assert min(doubted) >= 500
    assert threshold(scores, spam()) > 3


def test_a_few_hard_messages_that_were_only_read_count_as_archived_ones_do():
    scores = np.append(ham(300), [1.5, 1.8, 2.2, 2.5]) + 1
    assert calibrated(scores, spam() + 2, read=304) == calibrated(scores, spam() + 2)


def test_nothing_is_tagged_without_enough_of_each_class():
    for good, bad, trained in ((LEAST_HAM - 1, 999, False), (999, LEAST_SPAM - 1, False), (50, 5, True)):
        assert calibrated(ham(good), spam(bad))[0].trained == trained


def test_the_unfamiliar_is_tagged_only_while_spam_is_scarce():
    assert threshold(ham(500), spam(10) - 5) < 0 < threshold(ham(500), spam(300) - 5)


@given(st.floats(-10, 10), st.floats(-50, 50), st.floats(0.001, 10))
def test_log_odds_rise_with_the_score_and_pass_the_default_threshold_at_ours(placed, raw, more):
    calibration = Calibration(placed)
    assert calibration.log_odds(placed) == TAG
    assert calibration.log_odds(raw) < calibration.log_odds(raw + more)


@given(st.floats(-10, 10))
def test_holding_takes_far_more_than_tagging_and_more_than_being_unfamiliar(placed):
    assert Calibration(placed).log_odds(max(placed, 1) + 1.9) < HOLD
