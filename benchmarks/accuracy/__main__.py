"""python -m benchmarks.accuracy [--write] [PART...]: print the tables of docs/accuracy.md."""

import re

import click

from benchmarks.accuracy import comparison, default_model, evasion, scarce, teaching, transactional
from benchmarks.accuracy.targets import markdown
from tests.rig.cache import Unavailable
from tests.rig.corpora import CHECKOUT

PAGE = CHECKOUT / "docs/accuracy.md"
CHECKS = {
    "ranking": default_model.ranking,
    "thresholds": default_model.thresholds,
    "calibration": default_model.calibration,
    "feedback": default_model.feedback,
    "order": teaching.order,
    "imbalance": teaching.imbalance,
    "few-spam": scarce.few_spam,
    "foreign-spam": scarce.foreign_spam,
    "unfamiliar": scarce.unfamiliar,
    "disguises": evasion.disguises,
    "campaign": evasion.campaigns,
    "transactional": transactional.transactional,
}
NEED_MORE_MAIL = ("few-spam", "foreign-spam", "unfamiliar", "transactional")  # than is downloaded
TABLES = {"comparison": comparison.comparison, "vocabulary": comparison.vocabulary}


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice([*CHECKS, *TABLES]))
@click.option("--write", is_flag=True, help="Also put the tables into docs/accuracy.md.")
def main(parts: tuple[str, ...], write: bool) -> None:
    """Measure the parts named, or all. Exit with 1 if a target is missed or a named part cannot run."""
    failures = []
    for part in parts or [*CHECKS, *TABLES]:
        try:
            if part in CHECKS:
                checks = list(CHECKS[part]())
                failures += [check.name for check in checks if not check.met]
                table = markdown(["", "measured", "target", "met"], [check.row() for check in checks])
            else:
                table = TABLES[part]()
        except Unavailable as reason:
            click.echo(f"{part} was left out: {reason}\n", err=True)
            failures += [part] if parts or part not in NEED_MORE_MAIL else []
            continue
        click.echo(f"### {part}\n\n{table}\n")
        if write:
            _write(part, table)
    if failures:
        raise click.ClickException(f"not met: {'; '.join(failures)}")


def _write(part: str, table: str) -> None:
    place = re.compile(rf"(<!-- {part} -->\n)(?:\|.*\n)*")
    page, found = place.subn(lambda old: f"{old[1]}{table}\n", PAGE.read_text())
    if not found:
        raise click.ClickException(f"{PAGE} has no line <!-- {part} --> to put the table under")
    PAGE.write_text(page)


if __name__ == "__main__":
    main()
