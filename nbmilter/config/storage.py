"""How long things are kept, and how much of them."""

from typing import Annotated

from nbmilter.config.section import Section, about


class Retention(Section, frozen=True, kw_only=True):
    lesson_days: Annotated[
        float, about("A lesson lasts between once and twice this many days; a correction twice.", least=1)
    ] = 365
    lesson_megabytes: Annotated[
        float, about("The oldest lessons expire early when the ledger outgrows this.", least=1)
    ] = 500
    verdict_days: Annotated[float, about("Days that the log of verdicts goes back.", least=1)] = 90
    verdicts: Annotated[int, about("The most verdicts that the log keeps.", least=1)] = 2_000_000
    quarantine_days: Annotated[float, about("Days that spam is held before it is deleted.", least=1)] = 30
    quarantine_megabytes: Annotated[
        float, about("When this much is held, further spam is tagged and delivered.", least=0)
    ] = 2000
