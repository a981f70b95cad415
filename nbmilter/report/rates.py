"""A share, with how far chance alone could have moved it."""

import math
from dataclasses import dataclass
from typing import Self

_Z = 1.959964  # 95%, two-sided


@dataclass(frozen=True, slots=True)
class Rate:
    count: int
    of: int
    share: float | None  # None when there was nothing to count
    low: float
    high: float

    @classmethod
    def measured(cls, count: int, of: int) -> Self:
        """Use Wilson's interval, which stays honest at the counts near 0 that a good filter gives."""
        if not of:
            return cls(0, 0, None, 0.0, 1.0)
        middle = (count + _Z**2 / 2) / (of + _Z**2)
        reach = _Z * math.sqrt(count * (of - count) / of + _Z**2 / 4) / (of + _Z**2)
        return cls(
            count, of, count / of, middle - reach if count else 0.0, middle + reach if count < of else 1.0
        )


def percent(share: float) -> str:
    """Keep two significant digits of a small share, as the error rates are."""
    places = max(1, 1 - math.floor(math.log10(share * 100))) if share else 0
    return f"{share:.{places}%}"
