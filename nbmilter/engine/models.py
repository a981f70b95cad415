"""Pairs each classifier with the features that it reads."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from nbmilter.bayes.calibration import DEFAULT, Calibration
from nbmilter.bayes.classifier import Classifier
from nbmilter.bayes.weighted import WeightedBayes
from nbmilter.config.model import ModelSettings
from nbmilter.message import features
from nbmilter.message.extract import Extract
from nbmilter.message.naming import describe


@dataclass(frozen=True)
class Model:
    signature: str  # changes whenever stored counts would no longer fit
    featurize: Callable[[Extract], Any]  # it and its result can be pickled; the result has `slots`
    describe: Callable[[Extract], list[str]]  # a name for each of those slots
    groups: tuple[str, ...]
    classifier: Classifier[Any]
    default_calibration: Calibration


def build(settings: ModelSettings) -> Model:
    """An untrained model."""
    if settings.name != "weighted":
        from nbmilter.engine.variants import build_variant  # most sites never load these

        return build_variant(settings)
    return Model(
        f"weighted/{features.VERSION}",
        features.features,
        describe,
        features.GROUPS,
        WeightedBayes(features.SLOT_BITS, features.LAYOUT.values()),
        DEFAULT,
    )
