"""Other learners beside ours. Each learns the first half of a stream and then scores the second.

The linear models read the very features that our model reads. They need scikit-learn.
"""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import numpy as np

from nbmilter.config import Settings
from nbmilter.engine import Engine, Lesson
from nbmilter.errors import NbmilterError
from nbmilter.evaluate.measures import Labels, Ranking, Values
from nbmilter.evaluate.stream import Labelled
from nbmilter.evaluate.summary import Table, percentage

# Messages on each side of the split. The linear models hold them all in memory, at about 0.1 MB each.
MOST_MESSAGES = 20_000
# Rows have unit length, for which scikit-learn's default of 1 regularises far too much.
LOGISTIC_C = 100.0


@dataclass(frozen=True)
class Baseline:
    name: str
    one_minus_roca: float
    spam_missed_at_1_percent_ham_lost: float
    accuracy: float  # when a score above 0 means spam
    training_seconds: float  # CPU time, with the reading of the messages

    @classmethod
    def of(cls, name: str, spam: Labels, scores: Values, seconds: float) -> "Baseline":
        ranking = Ranking(spam, scores)
        accuracy = float(((scores > 0) == spam).mean())
        return cls(name, ranking.misranked(), ranking.missed_at(0.01), accuracy, seconds)


@dataclass(frozen=True)
class Split:
    lessons: list[tuple[Labelled, bool]]
    test: Sequence[Labelled]

    @classmethod
    def of(cls, stream: Sequence[Labelled], labels: Sequence[bool | None]) -> "Split":
        half = len(stream) // 2
        given = [(m, label) for m, label in zip(stream[:half], labels, strict=False) if label is not None]
        split = cls(given[-MOST_MESSAGES:], stream[half : half + MOST_MESSAGES])
        if len(set(split.taught)) < 2 or len(set(split.truth)) < 2:
            raise NbmilterError(
                "Baselines need ham and spam in both halves of the stream. Shuffle the index."
            )
        return split

    @property
    def taught(self) -> Labels:
        return np.array([spam for _, spam in self.lessons], bool)

    @property
    def truth(self) -> Labels:
        return np.array([message.spam for message in self.test], bool)


def has_scikit_learn() -> bool:
    return find_spec("sklearn") is not None


def compare(settings: Settings, split: Split) -> list[Baseline]:
    found = [our_model(settings, split), majority_class(split)]
    return found + linear_models(settings, split) if has_scikit_learn() else found


def our_model(settings: Settings, split: Split) -> Baseline:
    with Engine.scratch(settings) as engine:
        lessons = (Lesson(message.read(), spam) for message, spam in split.lessons)
        _, seconds = _timed(engine.learn_all, lessons)
        scores = np.array([engine.check(message.read()).score for message in split.test])
    return Baseline.of(settings.model.name, split.truth, scores, seconds)


def majority_class(split: Split) -> Baseline:
    share, seconds = _timed(np.mean, split.taught)
    return Baseline.of("majority class", split.truth, np.full(len(split.test), share - 0.5), seconds)


def linear_models(settings: Settings, split: Split) -> list[Baseline]:
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import MaxAbsScaler, Normalizer
    from sklearn.svm import LinearSVC

    with Engine.scratch(settings) as engine:
        rows, reading = _timed(_matrix, engine, (message for message, _ in split.lessons))
        test_rows = _matrix(engine, split.test)
    test_rows.resize(test_rows.shape[0], rows.shape[1])
    used = np.union1d(np.flatnonzero(rows.getnnz(axis=0)), [0])  # never none, even of empty messages
    scale = MaxAbsScaler() if settings.model.name == "gaussian" else Normalizer()
    rows, preparing = _timed(scale.fit_transform, rows[:, used])
    test_rows = scale.transform(test_rows[:, used])
    learners = {
        "logistic regression": LogisticRegression(C=LOGISTIC_C, solver="liblinear", random_state=0),
        "linear SVC": LinearSVC(random_state=0),
    }
    found = []
    for name, learner in learners.items():
        _, fitting = _timed(learner.fit, rows, split.taught)
        scores = learner.decision_function(test_rows)
        found.append(Baseline.of(name, split.truth, scores, reading + preparing + fitting))
    return found


def table(baselines: Iterable[Baseline]) -> Table:
    return Table(
        "Baselines: taught the first half, tried on the second",
        ["Learner", "1-ROCA", "Missed at 1%", "Accuracy", "Training"],
        [
            [
                one.name,
                percentage(one.one_minus_roca, 3),
                percentage(one.spam_missed_at_1_percent_ham_lost),
                percentage(one.accuracy),
                f"{one.training_seconds:.1f} s",
            ]
            for one in baselines
        ],
    )


def _matrix(engine: Engine, messages: Iterable[Labelled]) -> Any:
    from scipy.sparse import csr_matrix

    has_values = engine.settings.model.name in ("multinomial", "gaussian")
    found = [engine.read(message.read()).features for message in messages]
    slots = np.concatenate([one.slots for one in found], dtype=np.int32, casting="unsafe")
    values = np.concatenate([one.values for one in found]) if has_values else np.ones(len(slots), bool)
    starts = np.cumsum([0, *(len(one.slots) for one in found)])
    rows = csr_matrix((values.astype(float), slots, starts), (len(found), slots.max(initial=0) + 1))
    rows.sum_duplicates()
    return rows


def _timed(work: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    start = time.process_time()
    return work(*arguments), time.process_time() - start
