"""Which model scores mail, and the settings of the classic variants."""

from typing import Annotated, Literal, get_args

from nbmilter.config.section import Section, about

ModelName = Literal["weighted", "multinomial", "bernoulli", "gaussian", "categorical"]
MODEL_NAMES: tuple[ModelName, ...] = get_args(ModelName)


class ModelSettings(Section, frozen=True, kw_only=True):
    name: Annotated[
        ModelName,
        about("The model. `weighted` is by far the most accurate; the others are textbook naive Bayes."),
    ] = "weighted"
    alpha: Annotated[
        float,
        about(
            "Smoothing for `multinomial`, `bernoulli` and `categorical`; 1 is Laplace's.",
            least=1e-9,
            most=1e6,
        ),
    ] = 1.0
    vocabulary: Annotated[
        Annotated[int, about("How many words.", least=1)] | None,
        about("Let `multinomial` and `bernoulli` use only this many of the most frequent words."),
    ] = None
