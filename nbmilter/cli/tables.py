"""Tables and paragraphs that fit the terminal. Every cell is made printable here, so mail stays text."""

import os
import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

import click

from nbmilter.text import printable

_GAP = "  "
_PROSE_WIDTH = 100


class Column(NamedTuple):
    title: str
    right: bool = False
    least: int | None = None  # the width down to which it may be cut; None is never


class Coloured(NamedTuple):
    text: str
    colour: str | None


Cell = str | Coloured


def terminal_width() -> int | None:
    """Return None for a pipe, where nothing should be cut, unless COLUMNS asks for it."""
    return shutil.get_terminal_size().columns if sys.stdout.isatty() or "COLUMNS" in os.environ else None


def show(lines: Iterable[str]) -> None:
    click.echo("\n".join(lines), color=False if os.environ.get("NO_COLOR") else None)


def heading(text: str, aside: str = "") -> str:
    return click.style(printable(text), bold=True) + (
        aside and click.style(_GAP + printable(aside), dim=True)
    )


def paragraph(text: str, width: int | None, colour: str | None = None, *, lead: str = "") -> list[str]:
    """Wrap text. Lines after the first are indented to follow `lead`."""
    room = max(min(width or _PROSE_WIDTH, _PROSE_WIDTH) - len(lead), 20)
    lines = textwrap.wrap(printable(text), room, break_long_words=False, break_on_hyphens=False)
    return [
        (" " * len(lead) if number else click.style(lead, dim=True)) + click.style(line, fg=colour)
        for number, line in enumerate(lines)
    ]


def table(columns: Sequence[Column], rows: Iterable[Sequence[Cell]], width: int | None) -> list[str]:
    from rich.cells import cell_len, set_cell_size

    titles = [Coloured(column.title, None) for column in columns]
    grid = [titles, *([_inert(cell) for cell in row] for row in rows)]
    sizes = [max(cell_len(row[place].text) for row in grid) for place in range(len(columns))]
    for _ in range(sum(sizes) + len(_GAP) * (len(sizes) - 1) - width if width else 0):
        # The column that is widest for its worth gives way first.
        share, place = max((sizes[n] / (c.least or sizes[n] or 1), n) for n, c in enumerate(columns))
        if share <= 1:
            break
        sizes[place] -= 1

    def fitted(cell: Coloured, column: Column, size: int) -> str:
        spare = size - cell_len(cell.text)
        text = cell.text if spare >= 0 else set_cell_size(cell.text, size - 1) + "…"
        text = click.style(text, fg=cell.colour) if cell.colour and text else text
        return " " * spare + text if column.right else text + " " * spare

    top, *lines = (_GAP.join(map(fitted, row, columns, sizes)).rstrip() for row in grid)
    return [click.style(top, dim=True), *lines] if top else lines


def _inert(cell: Cell) -> Coloured:
    text, colour = (cell, None) if isinstance(cell, str) else cell
    return Coloured(printable(text), colour)


def is_narrow(width: int | None) -> bool:
    return width is not None and width < _PROSE_WIDTH


def moment(time: float, width: int | None = None) -> str:
    """Give the local time, without the year in a narrow table."""
    return datetime.fromtimestamp(time).strftime("%b %d %H:%M" if is_narrow(width) else "%Y-%m-%d %H:%M")


def megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB" if size < 1e7 else f"{size / 1e6:,.0f} MB"
