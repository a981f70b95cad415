"""Builds the model that the settings name."""

from nbmilter.bayes.model import Model
from nbmilter.bayes.weighted import WeightedBayes
from nbmilter.config.model import ModelSettings
from nbmilter.features import hashing
from nbmilter.features.groups import GROUPS
from nbmilter.features.naming import describe


def build(settings: ModelSettings) -> Model:
    """An untrained model."""
    if settings.name != "weighted":
        from nbmilter.textbook.variants import build_variant  # most sites never load these

        return build_variant(settings)
    return Model(
        f"weighted/{hashing.VERSION}",
        hashing.features,
        describe,
        tuple(GROUPS),
        WeightedBayes(hashing.SLOT_BITS, GROUPS.values()),
    )
