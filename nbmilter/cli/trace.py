"""`nbmilter trace`."""

from typing import TYPE_CHECKING, Any

import click

from nbmilter.cli import reporting
from nbmilter.cli.context import Context
from nbmilter.cli.tables import (
    Cell,
    Coloured,
    Column,
    heading,
    moment,
    paragraph,
    show,
    table,
    terminal_width,
)
from nbmilter.errors import NbmilterError

if TYPE_CHECKING:
    from nbmilter.report.trace import Trace

_LIMIT = 20
_IN_FULL = 3  # with more matches than this, a table helps more than the details
_GROUPS = 3
_SORTED = 1000  # further matches stream as they were logged, which is by time to within a second
_DONE = {"deliver": "delivered", "tag": "tagged", "quarantine": "quarantined", "refuse": "refused"}
_COLOURS = {"ham": "green", "unsure": "yellow", "spam": "red"}


@click.command()
@click.argument("term")
@reporting.selecting
@click.option("--full", is_flag=True, help="Show the details of every match.")
@reporting.limiting(_LIMIT)
@reporting.formatting
@click.pass_obj
def trace(
    context: Context, /, term: str, full: bool, limit: int | None, form: str | None, **choice: Any
) -> None:
    """Find a message, and show what became of it and why.

    TERM is a whole Message-ID, queue id, sender, From domain or recipient, or the id that `trace` and
    `lessons` show. The newest match comes first. The exit status is 1 if there is none.
    """
    from dataclasses import asdict, fields
    from itertools import chain, islice

    from nbmilter.report.trace import Trace, traces

    most, width = reporting.most(limit, form, _LIMIT), terminal_width()
    selection = reporting.selection(context, **choice)
    rest = islice(traces(context.store, context.settings, term, selection, lessons=form != "csv"), most)
    found = sorted(islice(rest, _SORTED if form else None), key=lambda each: -each.at)
    if not found:
        raise NbmilterError(
            f'The log has nothing for "{term}". Give a whole Message-ID, queue id, address or From domain. '
            f"It goes back {context.settings.keep.verdict_days:g} days, and leaves out authenticated mail."
        )
    if form:
        names = [field.name for field in fields(Trace) if field.name not in ("groups", "lessons")]
        record = asdict if form == "json" else lambda each: {name: getattr(each, name) for name in names}
        reporting.write(form, names, map(record, chain(found, rest)))
        return
    if full or len(found) <= _IN_FULL:
        show([line for each in found for line in ("", *_details(each, width))][1:])
    else:
        show([*_listed(found, width), "", "For the details, give one of these ids, or add --full."])
    if len(found) == most:
        click.echo("There may be more: raise --limit.", err=True)


def _listed(found: list["Trace"], width: int | None) -> list[str]:
    from nbmilter.store.blocks import SHORT_IDENTITY

    columns = [Column("Id"), Column("Time"), Column("Done"), Column("To", least=8)]
    columns += [Column("From", least=10), Column("Subject", least=14)]
    rows: list[list[Cell]] = [
        [
            each.message[:SHORT_IDENTITY],
            moment(each.at, width),
            Coloured(each.action + "?" * each.dry_run, _COLOURS[each.label]),
            each.recipient,
            each.author or each.sender,
            each.subject,
        ]
        for each in found
    ]
    return table(columns, rows, width)


def _details(found: "Trace", width: int | None) -> list[str]:
    done = _DONE[found.action]
    if found.dry_run:
        done = f"nothing, in a dry run; it would have been {done}"
        done += f", and the other filter {'flagged' if found.rival else 'passed'} it"
    elif found.action == "quarantine":
        done += f", and still held as {found.held_id}" if found.held_id else ", and no longer held"
    why = [f"{name} {pull:+.1f}" for name, pull in found.groups.items()][:_GROUPS]
    lessons = [
        f"{each.label}, from {each.owner or 'the admin'} ({each.source}), {moment(each.learnt)}"
        + ("" if each.standing == "live" else f"; since {each.standing}")
        for each in found.lessons
    ]
    arrival = [moment(found.at), found.client and f"from {found.client}", f"by {found.placement}"]
    facts = [
        ("From", found.author + ("" if found.sender == found.author else f" (envelope <{found.sender}>)")),
        ("To", found.recipient + ("" if found.owner in ("", found.recipient) else f" (user {found.owner})")),
        ("Arrived", " ".join(filter(None, arrival))),
        ("Message-ID", found.message_id),
        ("Queue id", found.queue_id),
        ("Verdict", f"{found.label}, probability {found.probability:.4f}, score {found.score:+.1f}"),
        ("Decided by", found.reason),
        ("Evidence", ", ".join(why)),
        ("Done", done),
        *(("Learnt", lesson) for lesson in lessons or ["nothing"]),
    ]
    lines = [heading(found.subject or "(no subject)")]
    for name, text in facts:
        colour = _COLOURS[found.label] if name == "Verdict" else None
        lines += paragraph(text.strip(), width, colour, lead=f"  {name:12}")
    return lines
