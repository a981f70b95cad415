"""What the engine and the trainer need of a model."""

from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

# How much a lesson adds to the counts, in fixed point. Only the classifier that chose it can read it.
Weight = tuple[int, ...]

F_contra = TypeVar("F_contra", contravariant=True)


class Terms(NamedTuple):
    """On what terms a label is taught."""

    spam: bool
    route: float = 1.0  # how far the way that the message came may teach, from 0 to 1
    believed: bool = False  # whatever the model thinks of it
    rehearsal: bool = False
    lessons: int = 0  # that the site has had so far


class Classifier(Protocol[F_contra]):
    """A model whose whole state is `counts`: saving that array saves the model."""

    counts: NDArray[Any]
    scale: float  # makes its scores comparable with those of the default model
    # Whether a lesson's weight depends on what is known already, so that the order of lessons would
    # matter unless earlier ones were taught again.
    rehearses: bool

    def score(self, features: F_contra, /) -> float:
        """The raw score, above 0 for spam. It depends on nothing but `counts`."""
        ...

    def parts(self, features: F_contra, /) -> tuple[float, ...]:
        """The score by group of features."""
        ...

    def contributions(self, features: F_contra, /) -> NDArray[np.floating[Any]]:
        """The score by feature."""
        ...

    def score_without(self, features: F_contra, terms: Terms, weight: Weight, /) -> float:
        """The score of a lesson if this weight of its own were taken out of the counts."""
        ...

    def weigh(self, features: F_contra, terms: Terms, /) -> Weight:
        """The weight that a lesson deserves now; () for none."""
        ...

    def add(self, features: F_contra, spam: bool, weight: Weight, /) -> None:
        """Count a lesson. The negated weight undoes it exactly, in any order."""
        ...
