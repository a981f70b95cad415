"""How `learn` and `eval` read their `--spam` and `--ham` paths."""

import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import click

from nbmilter.cli.output import Skipped
from nbmilter.text import printable

if TYPE_CHECKING:
    from nbmilter.mailfiles.paths import MailFiles

_MAILDIR = ("cur", "new")
_MBOX_SUFFIXES = re.compile(r"(?<=.)(?:\.(?:mbox|mbx|sbd|gz|bz2|xz|zst))+\Z")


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

    spam_paths, ham_paths = ({Path(path).resolve() for path in paths} for paths in (spam, ham))
    return {
        True: MailFiles(spam, skipped, lambda path: _is_among(path, ham_paths), with_deleted=False),
        False: MailFiles(
            ham,
            skipped,
            lambda path: _is_among(path, spam_paths) or _holds_no_ham(path),
            with_deleted=False,
            skip_message=_LabelsOfNoHam(),
        ),
    }


def _is_among(path: Path, named: set[Path]) -> bool:
    return bool(named) and path.resolve() in named


def _holds_no_ham(path: Path) -> bool:
    """Say whether to pass over a folder or mbox that was found inside a `--ham` path."""
    if path.parent.name in _MAILDIR or path.suffix in (".eml", ".emlx"):
        return False
    name = _MBOX_SUFFIXES.sub("", path.name).lstrip(".")  # a Maildir spells INBOX/Spam as .INBOX.Spam
    if "&" in name:
        from imapclient import imap_utf7

        with suppress(UnicodeError):
            name = imap_utf7.decode(name.encode("ascii"))
    if _may_hold_ham(name, "." if path.is_dir() else "/"):
        return False
    click.echo(printable(f"Left out {path}. If it holds good mail, name it as a path of its own."), err=True)
    return True


class _LabelsOfNoHam:
    """Passes over the Junk, Trash, Sent and Drafts in an mbox from Gmail, unless it is named for them."""

    def __init__(self) -> None:
        self._said: set[tuple[Path, str]] = set()

    def __call__(self, path: Path, raw: bytes) -> bool:
        from nbmilter.mailfiles.formats import gmail_labels

        label = next((each for each in gmail_labels(raw) if not _may_hold_ham(each, "/")), None)
        if label is None or label == _MBOX_SUFFIXES.sub("", path.name):
            return False
        if (path, label) not in self._said:
            self._said.add((path, label))
            click.echo(printable(f"Left out the messages labelled {label} in {path}."), err=True)
        return True


@lru_cache(maxsize=256)
def _may_hold_ham(folder: str, delimiter: str) -> bool:
    from nbmilter.config.imap import Folders
    from nbmilter.imap.folders import Listed, roles

    role = roles([Listed(folder, delimiter)], Folders())[0].get(folder)
    return bool(role and not role.holds_spam)
