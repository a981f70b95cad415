"""What one of `doctor`'s checks found."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Finding:
    grade: Literal["ok", "warning", "fault"]  # a warning leaves mail safe; a fault needs mending
    topic: str
    text: str  # unless all is well, it ends by saying what to do
