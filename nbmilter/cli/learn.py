"""`nbmilter learn`."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import click

from nbmilter.cli.context import Context
from nbmilter.cli.labelled import LabelledPaths, labelled_files
from nbmilter.cli.output import Skipped, progress
from nbmilter.text import counted

if TYPE_CHECKING:
    from nbmilter.engine import Lesson, Result
    from nbmilter.mailfiles.paths import MailFiles


@click.command(cls=LabelledPaths)
@click.option("--spam", multiple=True, type=click.Path(readable=False), help="Spam to learn.")
@click.option("--ham", multiple=True, type=click.Path(readable=False), help="Good mail to learn.")
@click.option("--user", default="", metavar="ADDRESS", help="Teach it as this user's correction.")
@click.pass_obj
def learn(context: Context, spam: tuple[str, ...], ham: tuple[str, ...], user: str) -> None:
    """Learn messages as spam or ham.

    A PATH is a message, an mbox (gzipped or not), a Maildir, a folder of those, or - for standard input.
    Junk, Trash, Sent and Drafts inside a --ham path are left out. A message that is learnt twice counts once,
    under its last label.
    """
    from nbmilter.report.model_health import what_is_missing
    from nbmilter.system.parallel import cores

    if not spam and not ham:
        raise click.UsageError("Give --spam PATH, --ham PATH or both.")
    skipped = Skipped()
    files = labelled_files(spam, ham, skipped)
    engine = context.engine
    with progress("Learning") as show:
        results = engine.learn_all(_interleaved(files, user, skipped, show), processes=cores())
    engine.checkpoint()
    click.echo(_summary(results))
    if missing := what_is_missing(context.store.ledger.head()):
        click.echo(missing)
    skipped.finish()


def _interleaved(
    files: "dict[bool, MailFiles]", user: str, skipped: Skipped, show: Callable[[float, float], None]
) -> "Iterator[Lesson]":
    """Mix the classes so that both run out together; a model learns best that way."""
    from nbmilter.engine import Lesson
    from nbmilter.mailfiles.kind import why_not_mail

    total = sum(each.bytes_in_all for each in files.values())
    streams = {spam: iter(each) for spam, each in files.items()}
    taken = dict.fromkeys(files, 0)
    while streams:
        spam = min(streams, key=lambda label: taken[label] / (files[label].bytes_in_all or 1))
        message = next(streams[spam], None)
        if message is None:
            del streams[spam]
        elif reason := why_not_mail(message.raw):
            skipped(message.source, reason)
        else:
            taken[spam] += len(message.raw)
            show(files[True].bytes_read + files[False].bytes_read, total)
            yield Lesson(message.raw, spam, user)


def _summary(results: "list[Result]") -> str:
    from nbmilter.engine import Outcome

    outcomes = Counter(result.outcome for result in results)
    new = Counter(result.spam for result in results if result.outcome in (Outcome.LEARNT, Outcome.RELABELLED))
    sentences = [f"Learnt {new[True]:,} spam and {new[False]:,} ham."]
    for outcome, words in (
        (Outcome.RELABELLED, "Changed the label of {}."),
        (Outcome.KNOWN, "Knew {} already."),
        (Outcome.OVERRULED, "Left out {} that nbmilter wrote itself."),
    ):
        if outcomes[outcome]:
            sentences.append(words.format(counted(outcomes[outcome], "message")))
    return " ".join(sentences)
