"""What the reporting commands share: choosing whose mail and when, and output for scripts."""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, TypeVar

import click

from nbmilter.cli.context import Context
from nbmilter.cli.when import When
from nbmilter.errors import NbmilterError
from nbmilter.text import printable

if TYPE_CHECKING:
    from nbmilter.store.selection import Selection

_Command = TypeVar("_Command", bound=Callable[..., None])
_TIMES = frozenset(("at", "learnt", "since", "stalest", "start", "synced", "until"))
_FORMULA_STARTS = tuple("=+-@＝＋－＠")
_LAST_TIME = 253_000_000_000  # late in the calendar's last century


def options(*decorators: Callable[[Any], Any]) -> Callable[[_Command], _Command]:
    def decorate(command: _Command) -> _Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


selecting = options(
    click.option("--user", metavar="ADDRESS", help="Only this user."),
    click.option("--domain", metavar="DOMAIN", help="Only this domain's users."),
    click.option("--since", type=When(), help="Only from then on, such as 2027-01-31 or 7d."),
    click.option("--until", type=When(end=True), help="Only up to then."),
)
formatting = options(
    click.option("--json", "form", flag_value="json", help="Print JSON, one object a line."),
    click.option("--csv", "form", flag_value="csv", help="Print CSV."),
)


def limiting(default: int) -> Callable[[_Command], _Command]:
    return click.option(
        "--limit",
        type=click.IntRange(0, 10**9),
        metavar="N",
        help=f"Show the first N; 0 is all. The default is {default}, or all with --json and --csv.",
    )


def most(limit: int | None, form: str | None, default: int) -> int | None:
    """A script must never get part of a list without having asked for that."""
    return (None if form else default) if limit is None else limit or None


def selection(
    context: Context,
    user: str | None,
    domain: str | None,
    since: float | None,
    until: float | None,
    *,
    shared: bool = False,
) -> "Selection":
    """With `shared`, an address that stands for several mailboxes counts as a user of its own."""
    from nbmilter.store.selection import Selection
    from nbmilter.users.addresses import Users

    if user is not None:
        if not (address := user.strip("<> ").lower()):
            raise click.UsageError("--user needs an address.")
        users = Users(context.settings)
        user = users.name(address) if shared else users.owner(address)
        if not user:
            raise NbmilterError(f"{address} stands for several mailboxes. Name one of their owners.")
    if domain is not None and not (domain := domain.strip("@. ").lower()):
        raise click.UsageError("--domain needs a domain.")
    if since is not None and until is not None and since >= until:
        raise click.UsageError("--since must be earlier than --until.")
    since, until = (None if time is None else min(max(time, 0), _LAST_TIME) for time in (since, until))
    return Selection(user=user, domain=domain, since=since, until=until)


def write(form: str, names: Sequence[str], records: Iterable[Mapping[str, Any]]) -> None:
    """Print records whole as JSON, or their named fields as CSV. Times are ISO 8601, with the zone."""
    import csv
    import json

    plain = map(_plain, records)
    if form == "json":
        sys.stdout.writelines(json.dumps(record) + "\n" for record in plain)
        return
    # All text is quoted, or a spreadsheet that splits at semicolons could find a formula inside a cell.
    writer = csv.writer(sys.stdout, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerow(names)
    writer.writerows([_cell(record[name]) for name in names] for record in plain)


def _plain(value: Any, name: str = "") -> Any:
    if isinstance(value, dict):
        return {key: _plain(each, key) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if name in _TIMES and value is not None:
        return datetime.fromtimestamp(value).astimezone().isoformat(timespec="seconds")
    return value


def _cell(value: object) -> object:
    if not isinstance(value, str):
        return value
    text = printable(value)
    return "'" + text if text.lstrip().startswith(_FORMULA_STARTS) else text
