"""How `learn` and `eval` read their `--spam` and `--ham` paths."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from nbmilter.cli.output import Skipped
from nbmilter.text import printable

if TYPE_CHECKING:
    from nbmilter.mailfiles.paths import MailFiles


class LabelledPaths(click.Command):
    """Lets one `--spam` or `--ham` take all the paths after it, as `--spam *.eml` gives."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        spelt_out: list[str] = []
        for argument in args:
            is_path = argument == "-" or not argument.startswith("-")
            if is_path and len(spelt_out) >= 2 and spelt_out[-2] in ("--spam", "--ham"):
                spelt_out.append(spelt_out[-2])
            spelt_out.append(argument)
        return super().parse_args(ctx, spelt_out)


def labelled_files(spam: tuple[str, ...], ham: tuple[str, ...], skipped: Skipped) -> "dict[bool, MailFiles]":
    """Return the files by whether they are spam."""
    from nbmilter.mailfiles.paths import MailFiles

    spam_folders = {Path(path).resolve() for path in spam}
    return {
        True: MailFiles(spam, skipped),
        False: MailFiles(ham, skipped, lambda folder: _holds_no_ham(folder, spam_folders)),
    }


def _holds_no_ham(folder: Path, spam_folders: set[Path]) -> bool:
    """Say whether to pass over a folder that was found inside a `--ham` path."""
    from nbmilter.config.imap import Folders
    from nbmilter.imap.folders import Listed, roles

    if folder.resolve() in spam_folders:
        return True
    name = folder.name.lstrip(".")  # a Maildir spells INBOX/Spam as .INBOX.Spam
    role = roles([Listed(name, delimiter=".")], Folders())[0].get(name)
    if role and not role.holds_spam:
        return False
    click.echo(
        printable(f"Left out {folder}. If it holds good mail, name it as a path of its own."), err=True
    )
    return True
