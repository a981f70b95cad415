"""What one of `doctor`'s checks found."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from nbmilter.errors import NbmilterError

Grade = Literal["ok", "warning", "fault"]  # a warning leaves mail safe; a fault needs mending


@dataclass(frozen=True, slots=True)
class Finding:
    grade: Grade
    topic: str
    text: str  # unless all is well, it ends by saying what to do


def attempt(topic: str, check: Iterator[Finding]) -> Iterator[Finding]:
    """One check's failure must not hide the faults that the others would find."""
    try:
        yield from check
    except (NbmilterError, OSError) as error:
        yield Finding("fault", topic, str(error))
