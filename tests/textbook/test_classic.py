"""The textbook variants, with scikit-learn as the reference."""

import math

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.naive_bayes import BernoulliNB, CategoricalNB, GaussianNB, MultinomialNB

from nbmilter.textbook.categorical import Categorical
from nbmilter.textbook.classic import Sample
from nbmilter.textbook.gaussian import Gaussian
from nbmilter.textbook.wordcounts import Bernoulli, Multinomial

COLUMNS, WIDTH = 6, 5
quick = settings(derandomize=True, deadline=None, max_examples=40)
alphas = st.floats(0.001, 10)


def words(row):
    return Sample(np.flatnonzero(row), np.asarray(row)[np.flatnonzero(row)])


def measures(row):
    return Sample(np.arange(len(row)), np.asarray(row))


def fields(row):
    return Sample(np.arange(len(row)) * WIDTH + row, np.ones(len(row), int))


@st.composite
def lessons(draw, most=WIDTH - 1):
    """Rows with labels of both classes, and one more row to score."""
    labels = [False, True, *draw(st.lists(st.booleans(), max_size=10))]
    cells = st.just(0) | st.integers(0, most)
    rows = draw(arrays(np.int64, (len(labels) + 1, COLUMNS), elements=cells))
    return rows[:-1], labels, rows[-1]


def taught(model, sample, rows, labels):
    for row, spam in zip(rows, labels, strict=True):
        model.score(sample(row))  # as online, so that whatever is cached has to follow the lessons
        model.add(sample(row), spam, (1,))
    return model


def assert_agree(ours, reference):
    assert_allclose(ours, reference[0], rtol=1e-12, atol=1e-6)


@pytest.mark.parametrize(("ours", "theirs"), [(Multinomial, MultinomialNB), (Bernoulli, BernoulliNB)])
@quick
@given(lessons(most=50), alphas, st.none() | st.integers(1, COLUMNS))
def test_word_models_agree_with_scikit_learn(ours, theirs, data, alpha, limit):
    rows, labels, new = data
    assume(rows.any())
    frequency = (rows if ours is Multinomial else rows > 0).sum(axis=0)
    kept = [word for word in np.argsort(-frequency, kind="stable")[:limit] if frequency[word]]
    reference = theirs(alpha=alpha).fit(rows[:, kept], labels).predict_log_proba([new[kept]])
    model = taught(ours(COLUMNS, alpha, limit), words, rows, labels)
    assert_agree(model.log_probabilities(words(new)), reference)


@quick
@given(lessons(most=30_000), st.sampled_from([1e-9, 0.01]))
def test_gaussian_agrees_with_scikit_learn(data, smoothing):
    rows, labels, new = data
    assume(rows.var(axis=0).any())
    joint = GaussianNB(var_smoothing=smoothing).fit(rows, labels).predict_joint_log_proba([new])
    assume(joint.max() > -1e8)  # beyond this the reference itself has lost the sixth decimal
    model = taught(Gaussian(COLUMNS, smoothing), measures, rows, labels)
    assert_agree(model.log_probabilities(measures(new)), joint - np.logaddexp(*joint[0]))


@quick
@given(lessons(), alphas)
def test_categorical_agrees_with_scikit_learn_on_seen_and_unseen_values(data, alpha):
    rows, labels, new = data
    seen = [sorted(set(column)) for column in rows.T]

    def coded(row):
        return [known.index(v) if v in known else len(known) for v, known in zip(row, seen, strict=True)]

    reference = CategoricalNB(alpha=alpha, min_categories=[len(known) + 1 for known in seen])
    reference.fit([coded(row) for row in rows], labels)
    model = taught(Categorical(COLUMNS, WIDTH, alpha), fields, rows, labels)
    assert_agree(model.log_probabilities(fields(new)), reference.predict_log_proba([coded(new)]))


def test_the_worked_case():
    rows, labels = [[1, 1, 0, 0], [1, 0, 1, 0], [0, 1, 1, 1], [0, 0, 1, 1]], [False, False, True, True]
    model = taught(Bernoulli(4, alpha=1), words, rows, labels)
    assert model.counts[:, :4].tolist() == [[2, 1, 1, 0], [0, 1, 2, 2]]
    assert model.probability(model.counts[:, :4]).tolist() == [
        [0.75, 0.5, 0.5, 0.25],
        [0.25, 0.5, 0.75, 0.75],
    ]
    assert_array_equal(taught(Multinomial(4), words, rows, labels).counts, model.counts)


@pytest.mark.parametrize(("variant", "odds"), [(Multinomial, 2), (Bernoulli, 4)])
def test_a_message_of_100000_words_does_not_underflow(variant, odds):
    ham, spam = np.repeat(np.eye(2, dtype=int), 100_000, axis=1)
    model = taught(variant(200_000), words, [ham, spam], [False, True])
    assert model.log_probabilities(words(spam)) == pytest.approx((-100_000 * math.log(odds), 0))


VARIANTS = [
    (lambda: Multinomial(COLUMNS), words),
    (lambda: Multinomial(COLUMNS, limit=3), words),
    (lambda: Bernoulli(COLUMNS), words),
    (lambda: Bernoulli(COLUMNS, limit=3), words),
    (lambda: Gaussian(COLUMNS), measures),
    (lambda: Categorical(COLUMNS, WIDTH), fields),
]


@pytest.mark.parametrize(("empty", "sample"), VARIANTS)
@quick
@given(lessons())
def test_forgetting_a_lesson_is_as_if_it_was_never_taught(empty, sample, data):
    rows, labels, new = data
    model = taught(empty(), sample, [new, *rows], [True, *labels])
    model.add(sample(new), True, (-1,))
    without = taught(empty(), sample, rows[::-1], labels[::-1])
    assert_array_equal(model.counts, without.counts)
    assert model.score(sample(new)) == pytest.approx(without.score(sample(new)))


@pytest.mark.parametrize(("empty", "sample"), VARIANTS)
def test_loading_counts_replaces_all_that_was_known(empty, sample):
    rows = np.random.default_rng(0).integers(0, WIDTH, (9, COLUMNS))
    saved, model = (taught(empty(), sample, some, [True, False] * 2) for some in (rows[:4], rows[4:8]))
    model.counts = saved.counts.copy()
    assert model.score(sample(rows[8])) == saved.score(sample(rows[8]))


@pytest.mark.parametrize(("empty", "sample"), VARIANTS)
def test_one_class_alone_is_no_evidence(empty, sample):
    assert taught(empty(), sample, [[1] * COLUMNS], [True]).score(sample([1] * COLUMNS)) == 0


def test_gaussian_survives_zero_variance():
    model = taught(Gaussian(2), measures, [[5, 5]] * 3, [False, True, True])
    assert model.score(measures([5, 900])) == pytest.approx(math.log(2))


@pytest.mark.parametrize(
    ("empty", "sample"), [(lambda: Gaussian(2, 1e-12), measures), (lambda: Categorical(2, WIDTH), fields)]
)
def test_a_missing_value_is_left_out_of_learning_and_scoring(empty, sample):
    rows, labels = [[0, 1], [1, 2], [3, 2], [4, 4]], [False, False, True, True]
    model = taught(empty(), sample, rows, labels)
    first, second = model.contributions(sample([1, 4]))
    assert model.score(sample([1])) == pytest.approx(first)
    model.add(sample([2]), True, (1,))
    assert model.contributions(sample([1, 4]))[1] == pytest.approx(second)
