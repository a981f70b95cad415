import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nbmilter.bayes.calibration import Calibration
from nbmilter.bayes.classifier import Terms
from nbmilter.bayes.pool import Example, Pool
from nbmilter.bayes.training import Trainer
from nbmilter.bayes.weighted import WeightedBayes
from nbmilter.engine.learning.revision import net
from nbmilter.features.groups import GROUPS
from nbmilter.features.hashing import SLOT_BITS, features
from nbmilter.message.extract import Extract

_letters = random.Random(0)
COMMON, HAM, SPAM = (
    ["".join(_letters.choices("abcdefghijklmnopqrstuvwxyz", k=6)) for _ in range(300)] for _ in range(3)
)
TAGGED = np.log(9)


def text(spam, number):
    draw = random.Random(f"{spam} {number}")
    return " ".join(draw.choice(draw.choice([COMMON, SPAM if spam else HAM])) for _ in range(60))


def of_text(body):
    return features(Extract(b"", body.encode()))


def message(spam, number):
    return of_text(text(spam, number))


class Learner:
    def __init__(self, labels=()):
        self.model = WeightedBayes(SLOT_BITS, GROUPS.values())
        self.lessons, self.steps, self.pool, self.calibration = [], [], Pool(), Calibration()
        for number, spam in enumerate(labels):
            self.teach(message(spam, number), spam)

    @property
    def trainer(self):
        return Trainer(self.model, self.pool, self.lessons.__getitem__, len(self.lessons))

    def teach(self, lesson, spam):
        example = Example(len(self.lessons), spam)
        self.lessons.append(lesson)
        self.pool.add(example)
        steps = list(self.trainer.teach(example, self.model.score(lesson)))
        self.steps += steps
        return steps

    def review(self):
        self.steps += self.trainer.rehearse_all()
        self.calibration, _ = self.trainer.measure(net((step.lesson, step.weight) for step in self.steps))

    def tags(self, lesson):
        return self.calibration.log_odds(self.model.score(lesson)) > TAGGED

    def tagged(self, spam):
        return np.mean([self.tags(message(spam, -number)) for number in range(1, 51)])


MIXED = [False, True] * 100


@pytest.fixture(scope="module")
def trained():
    return Learner(MIXED).model


def test_an_empty_model_and_an_empty_message_have_no_opinion(trained):
    assert Learner().model.score(message(True, 0)) == 0
    assert trained.score(of_text("")) == 0


@given(st.lists(st.sampled_from(COMMON + HAM + SPAM), max_size=900))
def test_parts_and_contributions_add_up_to_the_score(trained, words):
    lesson = of_text(" ".join(words))
    score = trained.score(lesson)
    assert sum(trained.parts(lesson)) == pytest.approx(score)
    assert trained.contributions(lesson).sum() == pytest.approx(score, abs=1e-3)


@given(st.lists(st.booleans(), min_size=1, max_size=12), st.randoms(use_true_random=False))
def test_steps_are_undone_exactly_in_any_order(labels, draw):
    site = Learner([False, True, *labels])
    assert site.model.counts.any()
    draw.shuffle(site.steps)
    for lesson, spam, weight in site.steps:
        site.model.add(site.lessons[lesson], spam, tuple(-part for part in weight))
    assert not site.model.counts.any()


def test_the_same_lessons_give_the_same_steps():
    assert Learner(MIXED).steps == Learner(MIXED).steps


@pytest.mark.parametrize(
    "labels",
    [
        MIXED,
        sorted(MIXED),
        sorted(MIXED, reverse=True),
        ([True] * 10 + [False]) * 80,
        ([False] * 10 + [True]) * 80,
    ],
    ids=["mixed", "ham first", "spam first", "ten spam to one", "ten ham to one"],
)
def test_the_order_and_mix_of_lessons_do_not_decide_the_result(labels):
    site = Learner(labels)
    site.review()
    assert site.tagged(False) <= 0.02
    assert site.tagged(True) >= 0.9


def test_known_mail_adds_nothing():
    site = Learner(MIXED)
    lesson = message(True, -1)
    taken = [len(site.teach(lesson, True)) for _ in range(30)]
    assert taken[-10:] == [0] * 10


def test_a_lesson_scores_without_its_weight_as_it_did_before_it_was_added():
    site, lesson = Learner(MIXED[:20]), message(True, -1)
    before, weight = site.model.score(lesson), site.model.weigh(lesson, Terms(spam=True))
    site.model.add(lesson, True, (*weight[:-2], 0, 0))
    assert site.model.score(lesson) > before
    assert site.model.score_without(lesson, Terms(spam=True), weight) == pytest.approx(before, abs=1e-4)


def test_one_wrong_label_is_doubted_but_a_few_reports_are_believed():
    site = Learner(MIXED)
    campaign = [of_text(f"{text(False, -99)} {number}") for number in range(6)]
    site.teach(campaign[0], True)
    assert not site.tags(campaign[-1])
    for copy in campaign[1:5]:
        site.teach(copy, True)
    assert site.tags(campaign[-1])
    assert site.tagged(False) == 0


def test_good_words_at_either_end_of_an_offer_count_for_less_than_around_it(trained):
    offer = " ".join(text(True, -number) for number in range(1, 20))[:700]
    padding = " ".join(text(False, -number) for number in range(1, 60))[:2000]
    bodies = (offer, f"{offer} {padding}", f"{padding} {offer}", f"{padding[:1300]} {offer} {padding[1300:]}")
    alone, after, before, around = (trained.score(of_text(body)) for body in bodies)
    assert max(alone - after, alone - before) < (alone - around) * 0.7
