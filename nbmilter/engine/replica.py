"""This process's copy of the model, kept in step with the ledger.

Scoring reads it with no lock. Whatever changes it holds `lock`.
"""

import threading
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
import zstandard
from numpy.typing import NDArray

from nbmilter.bayes.model import Model
from nbmilter.config.model import ModelSettings
from nbmilter.engine.models import build
from nbmilter.errors import SettingsError, StoreError
from nbmilter.message.extract import Extract
from nbmilter.store import Store
from nbmilter.store.lessons.ledger import Head, StepRow

# Replaying this many steps takes about as long as loading a checkpoint.
STEPS_PER_CHECKPOINT = 200
_REPAIR = "Run `nbmilter rebuild`, or restore a backup."


class Replica:
    def __init__(self, store: Store, settings: ModelSettings) -> None:
        self.lock = threading.RLock()
        self.model = build(settings)
        self.head = Head()
        # False at first, and after a failed write has left uncommitted lessons in the counts.
        self.sound = False
        self._store = store
        self._settings = settings

    def catch_up(self) -> None:
        ledger = self._store.ledger
        with self.lock, self._store.database.snapshot():
            head = ledger.head()
            if self.sound and head == self.head:
                return
            self._refuse_other_model(head)
            self._store.read_secret()
            since = self.head.position
            behind = since < head.horizon or since < head.checkpointed - STEPS_PER_CHECKPOINT
            if behind or not self.sound or head.position < since:
                # Built aside, so that mail is scored by the old counts until the new ones are whole.
                model = self.empty_model()
                if packed := ledger.checkpoint():
                    model.classifier.counts = _unpack(packed, model.classifier.counts)
                self.apply(ledger.steps(head.checkpointed), model)
            else:
                model, steps = self.model, ledger.steps(since)
                self.sound = False
                self.apply(steps, model)
            self.advance(head, model)

    def advance(self, head: Head, model: Model) -> None:
        """Record that the model's counts match this head."""
        self.head, self.model, self.sound = head, model, True

    def empty_model(self) -> Model:
        return build(self._settings)

    def features(self, lesson: int) -> Any:
        packed = self._store.ledger.extract(lesson)
        if packed is None:
            raise StoreError(f"The ledger has lost the extract of lesson {lesson}. {_REPAIR}")
        return self.model.featurize(Extract.unpack(packed))

    def apply(self, steps: Iterable[StepRow], model: Model) -> None:
        by_lesson = defaultdict(list)
        for step in steps:
            by_lesson[step.lesson].append(step)
        for lesson, its_steps in by_lesson.items():
            features = self.features(lesson)
            for step in its_steps:
                model.classifier.add(features, step.spam, step.weight)

    def packed_counts(self, model: Model) -> bytes:
        counts = np.ascontiguousarray(model.classifier.counts)
        return zstandard.ZstdCompressor(level=1, write_checksum=True).compress(counts.data.cast("B"))

    def _refuse_other_model(self, head: Head) -> None:
        if head.ham + head.spam and head.model != self.model.signature:
            raise SettingsError(
                f"This site was trained as {head.model}, but the settings ask for {self.model.signature}. "
                "Set `model` back, or run `nbmilter rebuild` to train the new one from the ledger."
            )


def _unpack(packed: bytes, empty: NDArray[Any]) -> NDArray[Any]:
    buffer = empty.data.cast("B")
    try:
        with zstandard.ZstdDecompressor().stream_reader(packed) as reader:
            if reader.readinto(buffer) == len(buffer) and not reader.read(1):
                return empty
    except zstandard.ZstdError as error:
        raise StoreError(f"The model's checkpoint is damaged ({error}). {_REPAIR}") from error
    raise StoreError(f"The model's checkpoint has the wrong size. {_REPAIR}")
