"""A classifier, paired with the features that it reads."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from nbmilter.bayes.classifier import Classifier


@dataclass(frozen=True)
class Model:
    signature: str  # changes whenever stored counts would no longer fit
    featurize: Callable[
        [Any], Any
    ]  # from an extract. It and its result can be pickled; the result has `slots`
    describe: Callable[[Any], list[str]]  # a name for each of those slots
    groups: tuple[str, ...]
    classifier: Classifier[Any]

    def raw_score(self, features: Any) -> float:
        return self.classifier.scale * self.classifier.score(features)
