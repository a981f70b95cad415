"""A measured figure beside its target, and tables of them in Markdown."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from nbmilter.evaluate.online import Run


@dataclass(frozen=True)
class Check:
    name: str
    value: float
    most: float | None = None
    least: float | None = None
    form: str = ".2%"
    detail: str = ""

    @property
    def met(self) -> bool:
        return (self.most is None or self.value <= self.most) and (
            self.least is None or self.value >= self.least
        )

    def row(self) -> list[str]:
        bounds = {"at most": self.most, "at least": self.least}
        target = ", ".join(f"{word} {end:{self.form}}" for word, end in bounds.items() if end is not None)
        measured = f"{self.value:{self.form}}" + (f" ({self.detail})" if self.detail else "")
        return [self.name, measured, target, ("yes" if self.met else "**no**") if target else ""]


def rates(name: str, run: Run, *, ham: float | None, spam: float | None) -> Iterator[Check]:
    """The shares of ham tagged, at most `ham`, and of spam caught, at least `spam`."""
    lost, caught = run.tagged[~run.spam], run.tagged[run.spam]
    yield Check(f"{name}: ham tagged", lost.mean(), most=ham, detail=f"{lost.sum()} of {len(lost):,}")
    yield Check(f"{name}: spam caught", caught.mean(), least=spam)


def markdown(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [heads, ["---"] * len(heads), *rows])
