"""What the engine and the trainer need of a model."""

from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

# How much a lesson adds to the counts, in fixed point. Only the classifier that chose it can read it.
Weight = tuple[int, ...]

F_contra = TypeVar("F_contra", contravariant=True)


class Classifier(Protocol[F_contra]):
    """A model whose whole state is `counts`: saving that array saves the model."""

    counts: NDArray[Any]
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

    def weigh(
        self,
        features: F_contra,
        spam: bool,
        /,
        *,
        taught: tuple[int, int],
        strength: float,
        rehearsal: bool,
        class_bias: float = 0.0,
    ) -> Weight:
        """The weight that this lesson deserves now, given (ham, spam) lessons so far; () for none.

        `class_bias` is added to the score when judging how much there is to learn.
        """
        ...

    def add(self, features: F_contra, spam: bool, weight: Weight, /) -> None:
        """Count a lesson. The negated weight undoes it exactly, in any order."""
        ...
