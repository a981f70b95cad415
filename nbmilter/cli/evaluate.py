"""`nbmilter eval`."""

import math
import os
from contextlib import ExitStack
from pathlib import Path
from typing import IO, TYPE_CHECKING

import click

from nbmilter.cli.context import Context
from nbmilter.cli.labelled import LabelledPaths, labelled_files
from nbmilter.cli.output import Skipped, progress
from nbmilter.errors import NbmilterError
from nbmilter.text import counted

if TYPE_CHECKING:
    from nbmilter.config import Settings
    from nbmilter.evaluate.online import Feedback, Run
    from nbmilter.evaluate.stream import Labelled
    from nbmilter.evaluate.summary import Table

_FILE = click.Path(path_type=Path, readable=False)
_SETTINGS_USED = ("threshold", "quarantine_threshold", "refuse", "refuse_threshold", "model")
_MODELS_WITH = {
    "alpha": ("multinomial", "bernoulli", "categorical"),
    "vocabulary": ("multinomial", "bernoulli"),
}


def _share(_context: click.Context, _option: click.Parameter, text: str) -> float:
    try:
        share = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        share = math.nan
    if not 0 <= share <= 1:
        raise click.BadParameter(f"{text} is not a share. Write it like 0.05 or 5%.")
    return share


@click.command("eval", cls=LabelledPaths)
@click.argument("index", required=False, type=_FILE)
@click.option("--spam", multiple=True, type=click.Path(readable=False), help="Spam, instead of an index.")
@click.option("--ham", multiple=True, type=click.Path(readable=False), help="Good mail, instead of an index.")
@click.option("--model", metavar="NAME", help="weighted, multinomial, bernoulli, gaussian or categorical.")
@click.option("--alpha", type=float, help="Smoothing for multinomial, bernoulli and categorical.")
@click.option("--vocabulary", type=int, metavar="N", help="Words that multinomial or bernoulli may use.")
@click.option(
    "--delay", type=click.IntRange(0), default=0, metavar="N", help="Teach each label N messages late."
)
@click.option(
    "--feedback", default="1", metavar="SHARE", callback=_share, help="Teach only this share of mail."
)
@click.option(
    "--wrong-labels", default="0", metavar="SHARE", callback=_share, help="Teach this share wrongly."
)
@click.option(
    "--seed", type=click.IntRange(0), default=1, metavar="N", help="Picks the mail for those shares."
)
@click.option("--baselines", is_flag=True, help="Also try the majority class and two linear models.")
@click.option("--scores", type=_FILE, metavar="FILE", help='Write "label score" for each message.')
@click.option("--report", type=_FILE, metavar="FILE", help="Write a self-contained HTML report.")
@click.option("--json", "as_json", is_flag=True, help="Print the measures as one JSON object.")
@click.pass_obj
def evaluate(
    context: Context,
    /,
    index: Path | None,
    spam: tuple[str, ...],
    ham: tuple[str, ...],
    delay: int,
    feedback: float,
    wrong_labels: float,
    seed: int,
    baselines: bool,
    scores: Path | None,
    report: Path | None,
    as_json: bool,
    **model: str | float | None,
) -> None:
    """Measure accuracy on labelled mail.

    Each message is scored and then learnt, by a model of its own that starts empty. The site's model is
    neither read nor changed. INDEX has a line "ham PATH" or "spam PATH" for each message, in order. Mail
    given by --spam and --ham is shuffled.
    """
    import json
    from dataclasses import asdict

    from nbmilter.engine import Engine
    from nbmilter.evaluate import baselines as others
    from nbmilter.evaluate.online import Feedback, run_online
    from nbmilter.evaluate.summary import summarize, tables

    if (index and (spam or ham)) or not (index or (spam and ham)):
        raise click.UsageError("Give either an INDEX, or both --spam PATH and --ham PATH.")
    settings = _settings(context.settings, model)
    teaching, skipped = Feedback(delay, feedback, wrong_labels, seed), Skipped()
    with ExitStack() as stack:
        stream = _stream(index, ham, spam, skipped, stack)
        # Opened first, so that a wrong path does not cost a long run.
        scores_file, report_file = (path and _create(path, index, stack) for path in (scores, report))
        if baselines:
            others.Split.of(stream, teaching.labels(stream))  # likewise
        with Engine.scratch(settings) as engine, progress("Evaluating") as show:
            run = run_online(engine, stream, teaching, unreadable=skipped, progress=show)
        if not run:
            raise NbmilterError("No message could be read.")
        if scores_file:
            _write_scores(scores_file, stream, run)
        whole, second_half = summarize(run, settings), summarize(run.second_half, settings)
        shown, compared = tables(whole, second_half), []
        if baselines:
            compared = others.compare(settings, others.Split.of(run.messages, teaching.labels(run.messages)))
            shown.append(others.table(compared))
        heading = _heading(settings, teaching, len(run))
        if report_file:
            from nbmilter.evaluate.report import render

            report_file.write(render(run, heading, whole, second_half, shown))
    if as_json:
        facts = {"model": settings.model.name, "messages": len(run), "unreadable": skipped.count}
        more = {"second_half": asdict(second_half), "baselines": list(map(asdict, compared))}
        click.echo(json.dumps({**facts, "feedback": asdict(teaching), **asdict(whole), **more}))
    else:
        click.echo("\n\n".join([heading, *map(_as_text, shown)]))
    _explain_gaps(run, trained=engine.trained, lacks_baselines=baselines and not others.has_scikit_learn())
    skipped.finish()


def _settings(site: "Settings", options: dict[str, str | float | None]) -> "Settings":
    """The site's model and thresholds, without its lists of senders: those would hide the model's errors."""
    import msgspec

    from nbmilter.config import Settings
    from nbmilter.config.model import MODEL_NAMES, ModelSettings

    given = {key: value for key, value in options.items() if value is not None}
    name = str(given.pop("model", site.model.name)).lower()
    if name not in MODEL_NAMES:
        raise NbmilterError(f'"{name}" is not a model. Choose from {", ".join(MODEL_NAMES)}.')
    try:
        model = msgspec.convert(msgspec.structs.asdict(site.model) | given | {"name": name}, ModelSettings)
    except msgspec.ValidationError:
        raise NbmilterError("--alpha must be between 1e-9 and 1e6, and --vocabulary at least 1.") from None
    for option in given:
        if name not in _MODELS_WITH[option]:
            raise NbmilterError(f"--{option} needs --model {' or '.join(_MODELS_WITH[option])}.")
    return msgspec.structs.replace(
        Settings(**{key: getattr(site, key) for key in _SETTINGS_USED}), model=model
    )


def _stream(
    index: Path | None, ham: tuple[str, ...], spam: tuple[str, ...], skipped: Skipped, stack: ExitStack
) -> "list[Labelled]":
    from tempfile import TemporaryFile

    from nbmilter.evaluate.stream import from_folders, from_index

    if index:
        return from_index(index)
    files = labelled_files(spam, ham, skipped)
    stream = from_folders(files[False], files[True], stack.enter_context(TemporaryFile()), skipped)  # noqa: SIM115
    for option, label in (("--ham", False), ("--spam", True)):
        if not any(message.spam == label for message in stream):
            raise NbmilterError(f"{option} holds no messages of its own. Both kinds are needed.")
    return stream


def _create(path: Path, index: Path | None, stack: ExitStack) -> IO[str]:
    """For its owner only, as a report quotes senders and subjects."""
    if index and path.exists() and path.samefile(index):
        raise NbmilterError(f"{path} is the index. Choose another file to write.")
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
    return stack.enter_context(os.fdopen(descriptor, "w", encoding="utf-8"))


def _write_scores(file: IO[str], stream: "list[Labelled]", run: "Run") -> None:
    """An unreadable message gets 0, so that the lines stay in step with the index."""
    scores = dict(zip(run.messages, run.scores.tolist(), strict=True))
    file.writelines(f"{'spam' if one.spam else 'ham'} {scores.get(one, 0.0)}\n" for one in stream)


def _heading(settings: "Settings", teaching: "Feedback", messages: int) -> str:
    words = [f"The {settings.model.name} model on {counted(messages, 'message')}"]
    if teaching.share < 1:
        words.append(f"{100 * teaching.share:g}% of them labelled")
    if teaching.wrong:
        words.append(f"{100 * teaching.wrong:g}% of labels wrong")
    if teaching.delay:
        words.append(f"labels {counted(teaching.delay, 'message')} late")
    return ", ".join(words) + "."


def _as_text(table: "Table") -> str:
    rows = [["", *table.heads[1:]], *table.rows]
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = ["  ".join(["", name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in rows]
    return "\n".join([click.style(table.title, bold=True), *lines])


def _explain_gaps(run: "Run", *, trained: bool, lacks_baselines: bool) -> None:
    from nbmilter.bayes.calibration import LEAST_HAM, LEAST_SPAM

    if not run.has_both_classes:
        click.echo("Measures of ranking need both ham and spam.", err=True)
    if not trained:
        click.echo(
            f"Nothing was tagged: that takes {LEAST_HAM} lessons of ham and {LEAST_SPAM} of spam.", err=True
        )
    if lacks_baselines:
        click.echo('The linear baselines need scikit-learn: pip install ".[baselines]".', err=True)
