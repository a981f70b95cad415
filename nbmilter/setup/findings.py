"""What one of `doctor`'s checks found."""

from dataclasses import dataclass
from typing import Literal

Grade = Literal["ok", "warning", "fault"]  # a warning leaves mail safe; a fault needs mending


@dataclass(frozen=True, slots=True)
class Finding:
    grade: Grade
    topic: str
    text: str  # unless all is well, it ends by saying what to do
