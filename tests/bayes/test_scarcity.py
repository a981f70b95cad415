import math

import numpy as np
import pytest

from nbmilter.bayes.calibration import Calibration
from nbmilter.bayes.scarcity import raised

FITTED = Calibration(3.0, -2.0)
TAG = math.log(9)


def scores(start, count=100_000, seed=0):
    return start + np.random.default_rng(seed).exponential(0.4, count)


def threshold(kept, read, spam=()):
    lessons = np.concatenate((kept, read, spam))
    nth = np.arange(len(lessons))
    line = raised(FITTED, nth, lessons, nth >= len(kept) + len(read), nth >= len(kept))
    return (TAG - line.offset) / line.slope


def test_the_threshold_comes_down_to_where_good_mail_ends():
    lowered = threshold(scores(-1.8, 500), scores(-1.8, 500, 1))
    assert lowered < 1
    assert (scores(-1.8, seed=2) > lowered).mean() < 0.005


def test_losing_sight_of_tagged_ham_does_not_lower_it_again_and_again():
    lowered, lost = math.inf, []
    for seed in range(100):
        seen = scores(-1.4, 1000, seed)
        lost.append((seen >= lowered).mean())
        seen = seen[seen < lowered]
        lowered = threshold(seen[:500], seen[500:])
    assert 0 < np.mean(lost[50:]) < 0.005


def test_old_ham_that_expiry_spared_for_looking_like_spam_does_not_count():
    spared, recent = scores(0.5, 300), scores(-1.8, 700, 1)
    ids = np.concatenate((10 * np.arange(300), 4000 + np.arange(700)))
    weak = np.arange(1000) % 2 == 0
    line = raised(FITTED, ids, np.concatenate((spared, recent)), np.zeros(1000, bool), weak)
    assert line != FITTED
    assert line == raised(FITTED, ids[300:], recent, np.zeros(700, bool), weak[300:])


def test_mail_that_the_model_knows_nothing_about_is_never_tagged():
    assert threshold(scores(-9, 500), scores(-9, 500)) > 0


@pytest.mark.parametrize(
    "lessons",
    [
        pytest.param((scores(-3, 400), scores(-3, 400), scores(2, 200)), id="spam is still taught"),
        pytest.param((scores(-3, 1500), []), id="an admin teaches files of ham"),
        pytest.param((scores(-3, 50), scores(-3, 950)), id="little mail is kept"),
        pytest.param((scores(0, 500), scores(-3, 500)), id="kept mail scores high"),
        pytest.param((scores(-3, 500), scores(0.5, 500)), id="read mail scores high"),
    ],
)
def test_the_fitted_line_stands_when(lessons):
    assert threshold(*lessons) == pytest.approx((TAG - FITTED.offset) / FITTED.slope)
