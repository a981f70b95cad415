"""`nbmilter lessons`."""

from typing import Any

import click

from nbmilter.cli import reporting
from nbmilter.cli.context import Context
from nbmilter.cli.tables import Coloured, Column, moment, show, table, terminal_width

_LIMIT = 30


@click.command()
@reporting.selecting
@click.option("--spam/--ham", default=None, help="Only lessons with this label.")
@click.option("--corrections", is_flag=True, help="Only users' corrections.")
@click.option("--unlearnt", is_flag=True, help="Also lessons that were replaced or forgotten.")
@reporting.limiting(_LIMIT)
@reporting.formatting
@click.pass_obj
def lessons(
    context: Context,
    /,
    spam: bool | None,
    corrections: bool,
    unlearnt: bool,
    limit: int | None,
    form: str | None,
    **choice: Any,
) -> None:
    """List who taught what, newest first.

    The ledger's copies of the text are private, and are never shown. If a message passed through the filter,
    `nbmilter trace` finds it by the id under Message.
    """
    from dataclasses import asdict, fields, replace

    from nbmilter.engine.learning.addresses import teacher_at
    from nbmilter.store.blocks import SHORT_IDENTITY
    from nbmilter.store.lessons.history import History, Taught
    from nbmilter.users.addresses import Users

    selection = reporting.selection(context, **choice, shared=True)
    if selection.user:  # the same person that `forget --user` would take
        teacher = teacher_at(choice["user"], Users(context.settings), context.store.sender_history)
        selection = replace(selection, user=teacher)
    most = reporting.most(limit, form, _LIMIT)
    found = History(context.store.database).lessons(
        selection,
        spam=spam,
        corrections=corrections,
        retired=unlearnt,
        limit=most,
    )
    if form:
        reporting.write(form, [field.name for field in fields(Taught)], map(asdict, found))
    elif not found:
        click.echo("No lesson matches.")
    else:
        columns = [
            Column("Learnt"),
            Column("User", least=10),
            *map(Column, ("Label", "How", "Kind", "Message")),
        ]
        rows = (
            [
                *(moment(each.learnt), each.owner or "the admin"),
                Coloured(each.label, "red" if each.label == "spam" else "green"),
                each.source,
                Coloured(each.standing, "yellow")
                if each.standing != "live"
                else Coloured("waiting", "yellow")
                if each.waiting
                else each.kind,
                each.message[:SHORT_IDENTITY],
            ]
            for each in found
        )
        show(table(columns, rows, terminal_width()))
        if len(found) == most:
            click.echo("There may be more: raise --limit.", err=True)
