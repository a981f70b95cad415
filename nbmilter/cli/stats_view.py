"""A summary laid out for the terminal: first what needs attention, then the figures."""

import math
from collections.abc import Callable, Sequence

from nbmilter.cli.tables import (
    Cell,
    Coloured,
    Column,
    heading,
    is_narrow,
    megabytes,
    moment,
    paragraph,
    table,
)
from nbmilter.report.advice import Advice
from nbmilter.report.outcomes import VerdictTally
from nbmilter.report.rates import Rate, percent
from nbmilter.report.summary import DryRun, Summary, UserRow
from nbmilter.report.words import LEAST_SENDERS, LEAST_USERS, TellingWords
from nbmilter.text import counted

_BARS = " ▁▂▃▄▅▆▇"  # a full block would touch the row above
_MOST_USERS = 5
_NEARLY_FULL = 0.9


def page(summary: Summary, words: TellingWords, width: int | None) -> list[str]:
    chosen = summary.selection
    period = f"{moment(chosen.since) if chosen.since else 'the start'} to "
    period += "now" if chosen.until is None else moment(chosen.until)
    sections = [[heading(chosen.user or chosen.domain or "Whole site", period)], _warnings(summary, width)]
    if summary.tally.messages:
        sections += [_volume(summary, width), _mistakes(summary, width), _advice(summary.advice, width)]
    else:
        sections.append(["No mail was filtered in this period."])
    if summary.dry_run:
        sections.append(_dry_run(summary.dry_run, width))
    sections += [users(summary.users, width, _MOST_USERS), _state(summary, words, width)]
    return [line for section in sections if section for line in ("", *section)][1:]


def users(rows: Sequence[UserRow], width: int | None, most: int | None = None) -> list[str]:
    if not rows:
        return []
    shown, narrow = rows[:most], is_narrow(width)
    counts = {
        "Mail": [row.messages for row in shown],
        "Flagged": [] if narrow else [row.flagged for row in shown],
        "False+": [row.false_positives for row in shown],
        "Missed": [row.misses for row in shown],
        "Held": [] if narrow else [row.held for row in shown],
        "Lessons": [row.lessons for row in shown],
        "Corrections": [row.corrections for row in shown],
    }
    columns: dict[Column, list[Cell]] = {Column("User", least=12): [row.user for row in shown]}
    columns |= {Column(name, right=True): [f"{n:,}" for n in each] for name, each in counts.items() if each}
    if any(row.synced or row.sync_error for row in rows):
        columns[Column("Last sync")] = [
            Coloured(moment(row.synced, width) if row.synced else "never", "red" if row.sync_error else None)
            for row in shown
        ]
    lines = table(list(columns), zip(*columns.values(), strict=True), width)
    for row in shown:
        if row.sync_error:
            lines += paragraph(f"{row.user}: {row.sync_error}", width, "red")
    if len(rows) > len(shown):
        lines.append(f"… and {len(rows) - len(shown):,} more, which --users lists.")
    return lines


def _warnings(summary: Summary, width: int | None) -> list[str]:
    held, sync, notes = summary.held, summary.sync, []
    if summary.model.missing:
        notes.append(f"{summary.model.missing} Teach it with `nbmilter sync` or `nbmilter learn`.")
    if held.refused:
        notes.append(
            f"The next hop refused {counted(held.refused, 'message')} that we had accepted. Such mail is "
            "held until you release or delete it: see `nbmilter quarantine list --refused`."
        )
    if held.bytes > _NEARLY_FULL * held.capacity:
        notes.append("The quarantine is nearly full. Spam that does not fit is tagged and delivered.")
    if sync.failing:
        notes.append(f"IMAP sync is failing for {sync.failing:,} of {counted(sync.accounts, 'account')}.")
    lines = []
    for alarm in summary.model.alarms:  # the command is not wrapped, so that it can be copied
        lines += [*paragraph(alarm.text, width, "red", lead="! "), f"  {alarm.command}"]
    return lines + [line for note in notes for line in paragraph(note, width, "yellow", lead="! ")]


def _volume(summary: Summary, width: int | None) -> list[str]:
    tally, trend = summary.tally, summary.trend
    # With more points than room, each bar stands for several. The first may stand for fewer.
    span = math.ceil(len(trend.points) / max((width or 100) - 34, 10))
    runs = [trend.points[max(end - span, 0) : end] for end in range(len(trend.points), 0, -span)][::-1]

    def row(name: str, count: Callable[[VerdictTally], int], colour: str) -> list[Cell]:
        sums = [sum(count(point.tally) for point in run) for run in runs]
        bars = "".join(_BARS[math.ceil(each / (max(sums) or 1) * (len(_BARS) - 1))] for each in sums)
        return [name, f"{count(tally):,}", percent(count(tally) / tally.messages), Coloured(bars, colour)]

    rows = [
        row("Delivered", lambda each: each.delivered, "green"),
        row("Tagged", lambda each: each.tagged, "yellow"),
        *([row("Quarantined", lambda each: each.quarantined, "magenta")] if tally.quarantined else []),
        *([row("Refused", lambda each: each.refused, "red")] if tally.refused else []),
        row("Mistakes", lambda each: each.false_positives.count + each.misses.count, "red"),
    ]
    step = trend.step if span == 1 else f"{span} {trend.step}s"
    columns = [Column("Mail"), Column("Count", right=True), Column("Share", right=True), Column(f"By {step}")]
    return table(columns, rows, width)


def _mistakes(summary: Summary, width: int | None) -> list[str]:
    tally, trend = summary.tally, summary.trend

    def row(name: str, rate: Rate, direction: str) -> list[Cell]:
        share = "" if rate.share is None else percent(rate.share)
        interval = share and f"{percent(rate.low)} to {percent(rate.high)}"
        colour = {"rising": "red", "falling": "green"}.get(direction)
        return [name, f"{rate.count:,}", f"{rate.of:,}", share, interval, Coloured(direction, colour)]

    figures = [Column(title, right=True) for title in ("Count", "Of", "Rate")]
    columns = [Column("Mistakes"), *figures, Column("95% interval"), Column("Trend", least=8)]
    rows = [
        row("Good flagged", tally.false_positives, trend.false_positives),
        row("Spam missed", tally.misses, trend.misses),
    ]
    note = "Only mistakes that somebody corrected are counted, so the true rates may be higher."
    if tally.unreviewed:
        note += f" Nobody has reviewed {tally.unreviewed:,} of the {tally.flagged:,} flagged."
    return [*table(columns, rows, width), *paragraph(note, width)]


def _advice(advice: Advice, width: int | None) -> list[str]:
    lines = paragraph(advice.text, width, "cyan" if advice.recommended else None)
    if not advice.enough:
        return lines
    others = advice.alternatives
    columns = [
        Column(f"Threshold {advice.threshold} to"),
        *(Column(str(o.threshold), right=True) for o in others),
    ]
    changes = {
        "Good flagged": [other.good for other in others],
        "Spam missed": [-other.spam for other in others],
        "Unreviewed flagged": [other.unknown for other in others],
    }
    rows = ([name, *(f"{n:+,}" if n else "0" for n in counts)] for name, counts in changes.items())
    return [*table(columns, rows, width), *lines]


def _dry_run(dry_run: DryRun, width: int | None) -> list[str]:
    titles = ("Count", "We were right", "It was right", "Unreviewed")
    rows = []
    for name, each in (
        ("Only we", dry_run.only_we_flagged),
        ("Only the other filter", dry_run.only_they_flagged),
    ):
        counts = (each.messages, each.we_were_right, each.they_were_right)
        rows.append([name, *(f"{n:,}" for n in (*counts, counts[0] - counts[1] - counts[2]))])
    note = (
        f"{counted(dry_run.messages, 'verdict')} came from a dry run. "
        "They are counted above as what would have been done."
    )
    columns = [Column("Dry run: flagged by"), *(Column(title, right=True) for title in titles)]
    return [*table(columns, rows, width), *paragraph(note, width)]


def _state(summary: Summary, words: TellingWords, width: int | None) -> list[str]:
    model, held, sync = summary.model, summary.held, summary.sync
    private = f"none that {LEAST_USERS} users share, from {LEAST_SENDERS} senders" if words.spam else ""
    synced = [counted(sync.accounts, "account"), f"{sync.failing:,} failing"]
    if sync.waiting:
        synced.append(f"{sync.waiting:,} never synced")
    if sync.stalest:
        synced.append(f"the stalest from {moment(sync.stalest)}")
    facts = {
        "Spam words": " ".join(word.word for word in words.spam),
        "Good words": " ".join(word.word for word in words.ham) or private,
        "Model": f"{model.name}, from {model.ham:,} ham and {model.spam:,} spam; "
        f"the database is {megabytes(model.database_bytes)}",
        "Quarantine": f"{held.copies:,} held; {megabytes(held.bytes)} of {megabytes(held.capacity)} in use",
        "IMAP sync": ", ".join(synced) if sync.accounts else "no account has been synced",
    }
    return [line for name, text in facts.items() for line in paragraph(text, width, lead=name.ljust(12))]
