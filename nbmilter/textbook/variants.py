"""The textbook models. `alpha` and `vocabulary` only change how counts are read, not the signature."""

from collections.abc import Callable
from functools import partial

from nbmilter.bayes.model import Model
from nbmilter.config.model import ModelSettings
from nbmilter.message.extract import Extract
from nbmilter.textbook import traits, words
from nbmilter.textbook.categorical import Categorical
from nbmilter.textbook.classic import GROUPS, Classic, Counts, Sample, Slots
from nbmilter.textbook.gaussian import Gaussian
from nbmilter.textbook.wordcounts import Bernoulli, Multinomial

Reader = Callable[[Extract], tuple[Slots, Counts]]


def build_variant(settings: ModelSettings) -> Model:
    classifier: Classic
    read: Reader
    version = traits.VERSION
    if settings.name == "gaussian":
        classifier = Gaussian(len(traits.MEASURES))
        read, describe = traits.measures, traits.describe_measures
    elif settings.name == "categorical":
        classifier = Categorical(len(traits.CATEGORIES), traits.CATEGORY_SLOTS, settings.alpha)
        read, describe = traits.categories, traits.describe_categories
    else:
        variant = Multinomial if settings.name == "multinomial" else Bernoulli
        classifier = variant(words.SLOTS, settings.alpha, settings.vocabulary)
        read, describe = words.features, words.describe
        version = words.VERSION
    signature = f"{settings.name}/{version}"
    return Model(signature, partial(_sample, read), describe, GROUPS, classifier)


def _sample(read: Reader, extract: Extract) -> Sample:
    return Sample(*read(extract))
