"""The streams of real mail that every part measures on."""

import email
import functools
from dataclasses import dataclass

from nbmilter.config import Settings
from nbmilter.config.model import ModelSettings
from nbmilter.engine import Engine, Lesson
from nbmilter.evaluate.online import FULL_FEEDBACK, Feedback, Run, run_online
from nbmilter.evaluate.stream import Labelled, from_index
from tests.rig.cache import Unavailable
from tests.rig.corpora import corpus

_SHOWN = ("from", "subject", "mime-version", "content-type", "content-transfer-encoding")


@dataclass(frozen=True)
class Stream:
    name: str
    corpus: str
    order: str = "index"
    feedback: Feedback = FULL_FEEDBACK

    @functools.cached_property
    def messages(self) -> list[Labelled]:
        return from_index(corpus(self.corpus) / self.order)

    @property
    def labels(self) -> list[bool | None]:
        return self.feedback.labels(self.messages)

    @property
    def halves(self) -> tuple[list[Labelled], list[Labelled]]:
        half = len(self.messages) // 2
        return self.messages[:half], self.messages[half:]


ARRIVAL = Stream("arrival", "spamassassin")
SHUFFLED = Stream("shuffled", "spamassassin", "shuffled")
NOISY_ARRIVAL = Stream("arrival, 5% wrong", "spamassassin", feedback=Feedback(wrong=0.05))
NOISY_SHUFFLED = Stream("shuffled, 5% wrong", "spamassassin", "shuffled", Feedback(wrong=0.05))
ENRON = Stream("enron", "enron")


def available(*streams: Stream) -> list[Stream]:
    """Only the SpamAssassin corpus is downloaded; the others are used where they have been provided."""
    found = []
    for stream in streams:
        try:
            corpus(stream.corpus)
            found.append(stream)
        except Unavailable:
            if stream.corpus == "spamassassin":
                raise
    return found


@functools.cache
def online(stream: Stream, model: ModelSettings) -> Run:
    with Engine.scratch(Settings(model=model)) as engine:
        return run_online(engine, stream.messages, stream.feedback)


def trained(lessons: list[Labelled]) -> Engine:
    engine = Engine.scratch()
    engine.learn_all(Lesson(message.read(), message.spam) for message in lessons)
    return engine


def tried(engine: Engine, messages: list[Labelled]) -> Run:
    """Score without teaching."""
    return Run.of([(message, engine.check(message.read())) for message in messages])


def without_route(raw: bytes) -> bytes:
    """The classes come from different servers, whose header fields alone would tell them apart."""
    message = email.message_from_bytes(raw)
    for name in {name.lower() for name in message} - set(_SHOWN):
        del message[name]
    return message.as_bytes(policy=message.policy.clone(max_line_length=None))
