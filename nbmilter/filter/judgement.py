"""What was decided about one message, and the header fields that say so."""

from collections.abc import Sequence
from dataclasses import dataclass

from nbmilter.engine import Reading
from nbmilter.engine.verdict import REQUIRED_POINTS, Action, Verdict
from nbmilter.message import headers
from nbmilter.message.envelope import Envelope, Recipient
from nbmilter.message.headers import Field

EARLIER_FILTER = "earlier filter"  # the reason of a verdict that is the site's other filter's, not ours
_MOST_STARS = 50  # as in SpamAssassin


@dataclass(frozen=True, slots=True, eq=False)
class Decision:
    """One recipient's outcome."""

    recipient: Recipient
    user: str  # "" where the recipient stands for several mailboxes
    verdict: Verdict
    action: Action  # the verdict's own, except in a dry run

    @property
    def points(self) -> float:
        return self.verdict.points


@dataclass(frozen=True, slots=True)
class Judgement:
    raw: bytes  # as it came, less forged verdicts if `rewrites`
    envelope: Envelope
    decisions: tuple[Decision, ...]  # one for each recipient, in order
    reading: Reading | None  # None for mail that is not filtered
    rewrites: bool  # False where the message must be passed on exactly as it came
    rival: bool | None  # in a dry run, whether the present filter called it spam
    started: float  # `time.perf_counter` when filtering began
    flags: tuple[str, ...] = ()  # the fields in which the site's earlier filter called it spam

    def groups(self) -> list[list[Decision]]:
        """Split the decisions into those that one copy can serve."""
        groups: dict[Action, list[Decision]] = {}
        for decision in self.decisions:
            groups.setdefault(decision.action, []).append(decision)
        return list(groups.values())

    def fields(self, decisions: Sequence[Decision], *, above_received: bool = False) -> list[Field]:
        """Return the fields for one copy. It bears the mildest verdict, so nobody's good mail is tagged."""
        if not (self.rewrites and self.reading):
            return []
        verdict = min(decisions, key=lambda decision: decision.points).verdict
        marker = headers.marker(self.reading.header, self.envelope.client, above_received=above_received)
        return [*verdict_fields(verdict), marker]

    def overruled(self, decisions: Sequence[Decision]) -> tuple[str, ...]:
        """Return the earlier filter's flags if this copy must lose them, or its Sieve rule would file it."""
        return self.flags if self.flags and any(one.action is Action.DELIVER for one in decisions) else ()

    def stamped(self, decisions: Sequence[Decision]) -> bytes:
        if not self.rewrites:
            return self.raw
        overruled = self.overruled(decisions)
        raw = headers.strip_fields(self.raw, overruled) if overruled else self.raw
        return headers.stamp(raw, self.fields(decisions))


def symbol(verdict: Verdict) -> str:
    """Name the verdict as SpamAssassin names a test."""
    if verdict.reason == EARLIER_FILTER:
        return "NBMILTER_EARLIER_FILTER"
    return f"NBMILTER_{verdict.label.upper()}"


def verdict_fields(verdict: Verdict) -> list[Field]:
    spam = verdict.label == "spam"
    status = (
        f"{'Yes' if spam else 'No'}, score={verdict.points:.1f} required={REQUIRED_POINTS} "
        f"tests={symbol(verdict)} probability={verdict.probability:.4f}"
    )
    fields = [(headers.FLAG, "YES")] if spam else []
    fields.append((headers.STATUS, status))
    if verdict.points >= 1:
        fields.append((headers.LEVEL, "*" * min(int(verdict.points), _MOST_STARS)))
    return fields
