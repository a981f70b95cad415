"""Runs a stream through an engine: each message is scored before its label is taught."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit

from nbmilter.engine import Engine
from nbmilter.engine.verdict import Verdict
from nbmilter.evaluate.measures import Labels, Values
from nbmilter.evaluate.stream import Labelled, Report


@dataclass(frozen=True)
class Feedback:
    """How people fall short of labelling every message rightly and at once."""

    delay: int = 0  # messages that arrive before a label does
    share: float = 1.0  # of messages that ever get a label
    wrong: float = 0.0  # share of labels that are flipped
    seed: int = 1

    def labels(self, stream: Sequence[Labelled]) -> list[bool | None]:
        """The label that each message is taught with, or None."""
        random = np.random.default_rng(self.seed)
        flipped = (random.random(len(stream)) < self.wrong).tolist()
        given = (random.random(len(stream)) < self.share).tolist()
        return [
            message.spam != flip if give else None
            for message, flip, give in zip(stream, flipped, given, strict=True)
        ]


FULL_FEEDBACK = Feedback()


@dataclass(frozen=True)
class Run:
    """The messages that could be read, and what the engine said of each."""

    messages: Sequence[Labelled]
    spam: Labels  # the true labels, whatever was taught
    scores: Values  # log-odds
    tagged: Labels  # never before the engine has enough lessons, whatever the score

    @classmethod
    def of(cls, judged: Sequence[tuple[Labelled, Verdict]]) -> Self:
        return cls(
            [message for message, _ in judged],
            np.array([message.spam for message, _ in judged], bool),
            np.array([verdict.score for _, verdict in judged], float),
            np.array([verdict.label == "spam" for _, verdict in judged], bool),
        )

    def __len__(self) -> int:
        return len(self.messages)

    def __getitem__(self, span: slice) -> "Run":
        return Run(self.messages[span], self.spam[span], self.scores[span], self.tagged[span])

    @property
    def second_half(self) -> "Run":
        return self[len(self) // 2 :]

    @property
    def probabilities(self) -> Values:
        return np.asarray(expit(self.scores))

    @property
    def has_both_classes(self) -> bool:
        return bool(self.spam.any() and not self.spam.all())


def run_online(
    engine: Engine,
    stream: Sequence[Labelled],
    feedback: Feedback = FULL_FEEDBACK,
    *,
    unreadable: Report | None = None,
    progress: Callable[[float, float], None] = lambda done, total: None,
) -> Run:
    """With `unreadable`, a message that cannot be read is reported and left out."""
    judged = []
    waiting: deque[tuple[Labelled, bool | None]] = deque()
    for done, (message, label) in enumerate(zip(stream, feedback.labels(stream), strict=True)):
        progress(done, len(stream))
        due = message
        try:
            reading = engine.read(message.read())
            judged.append((message, engine.check(reading)))
            waiting.append((message, label))
            if len(waiting) > feedback.delay:
                due, spam = waiting.popleft()
                if spam is not None:  # read again, as a long queue of whole messages would fill memory
                    engine.learn(reading if due is message else due.read(), spam=spam)
        except OSError as error:
            if unreadable is None:
                raise
            unreadable(due.source, error.strerror or str(error))
    return Run.of(judged)
