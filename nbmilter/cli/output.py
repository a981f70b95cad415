"""What commands share when they talk to a person: progress, and files that could not be read."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

from nbmilter.text import counted, printable

_REDRAW_SECONDS = 0.1


@contextmanager
def progress(description: str) -> Iterator[Callable[[float, float], None]]:
    """Give a function of (done, total) that draws a bar, if the work takes long and stderr is a terminal."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.progress import Progress

    # Drawn from the caller's thread, because bulk commands fork.
    bar = Progress(console=Console(stderr=True), transient=True, auto_refresh=False, redirect_stdout=False)
    task = bar.add_task(description)
    due = time.monotonic() + 3 * _REDRAW_SECONDS

    def show(done: float, total: float) -> None:
        nonlocal due
        if time.monotonic() > due:
            bar.update(task, completed=done, total=total or None)
            bar.start()
            bar.refresh()
            due = time.monotonic() + _REDRAW_SECONDS

    try:
        yield show
    finally:
        bar.stop()


class Skipped:
    """Reports each file that a batch passes over, and fails the command once the rest is done."""

    def __init__(self) -> None:
        self.count = 0

    def __call__(self, source: str, reason: str) -> None:
        self.count += 1
        print(printable(f"Skipped {source}: {reason}"), file=sys.stderr)

    def finish(self) -> None:
        if self.count:
            raise click.ClickException(f"{counted(self.count, 'file')} could not be read; see above.")
