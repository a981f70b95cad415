"""What a pass did, in numbers and in words."""

from collections import Counter
from dataclasses import dataclass, field

from nbmilter.engine import Result
from nbmilter.engine.verdict import log_odds
from nbmilter.imap.rules import Teaching


@dataclass
class SyncTally:
    lessons: Counter[Teaching] = field(default_factory=Counter)  # new ones; in a dry run, all that were found
    trial: list[Result] = field(
        default_factory=list
    )  # a first sync's newest mail, scored before it was learnt
    synced: int = 0  # accounts
    first_synced: int = 0
    elsewhere: int = 0  # accounts that another host has
    waiting: int = 0  # accounts whose first sync was left to a later pass
    problems: list[str] = field(default_factory=list)

    def add(self, other: "SyncTally") -> None:
        for name, value in vars(other).items():
            setattr(self, name, getattr(self, name) + value)

    def taught(self) -> str:
        """Return, say, "2 spam (2 moved) and 0 ham"."""
        sides = []
        for spam, label in ((True, "spam"), (False, "ham")):
            counts = {each.source: n for each, n in self.lessons.most_common() if each.spam == spam}
            sources = ", ".join(f"{count:,} {source}" for source, count in counts.items())
            sides.append(f"{sum(counts.values()):,} {label}" + (f" ({sources})" if sources else ""))
        return " and ".join(sides)

    def trial_result(self, threshold: float) -> str:
        scored = Counter(
            (each.spam, each.score >= log_odds(threshold)) for each in self.trial if each.trained
        )
        if not scored:
            return "There was too little mail to try the filter on the newest of it."
        caught, tagged = scored[True, True], scored[False, True]
        return (
            f"Tried on the newest mail before learning it, the filter caught {caught:,} of "
            f"{caught + scored[True, False]:,} spam "
            f"and tagged {tagged:,} of {tagged + scored[False, False]:,} ham."
        )
