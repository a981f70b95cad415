"""Replays a corpus as a year in the mailboxes of users who correct late, seldom, or not at all.

The sync, its rules and the engine are the real ones, with default settings. Only the IMAP server and the
clock are simulated. Run `python -m benchmarks.year`.
"""

import argparse
import heapq
import itertools
import math
import random
import zlib
from contextlib import nullcontext
from pathlib import Path

from benchmarks.mailboxes import MemoryMailbox, StoredMessage
from nbmilter.config import Settings
from nbmilter.config.imap import ImapSettings
from nbmilter.config.storage import Retention
from nbmilter.engine import Engine
from nbmilter.filter.judgement import verdict_fields
from nbmilter.imap.sweep import Sweep
from nbmilter.message import headers
from nbmilter.report import plots
from tests.rig.corpora import labelled

DAY = 86400
START, DAYS = 1_700_000_000, 365
USERS = tuple(f"user{number}@example.test" for number in range(5))
FIRST_SYNC_SHARE = 0.1
MOST_HAM_TAGGED, LEAST_SPAM_CAUGHT = 0.005, 0.9

# What users do. Delays are drawn from an exponential distribution with these means.
READ_DAYS, CORRECTION_DAYS, TIDY_DAYS = 0.5, 3, 5
HAM_READ, HAM_ANSWERED, HAM_ARCHIVED, HAM_DELETED = 0.85, 0.1, 0.2, 0.25
MISSED_SPAM_LEFT_READ = 0.1
JUNK_LEFT_READ = 0.03  # good mail that was tagged and never rescued, too
JUNK_DAYS = 30

MONTHS = range(2, 13)  # the first is over before the first sync
PAGE_STYLE = """
svg:root { font-family: sans-serif; background: #fff; color: #111; } details { display: none; }
figure { padding: .5rem; }
@media (prefers-color-scheme: dark) { svg:root { background: #111; color: #eee; } }"""


class Year:
    def __init__(self, corrected, keep, seed):
        self.now = START
        self.corrected = corrected
        self.random = random.Random(seed)
        imap = ImapSettings(master="learner", password_env="UNUSED", users=USERS)
        self.engine = Engine.scratch(Settings(imap=imap, keep=keep), clock=lambda: self.now)
        self.mailboxes = {user: MemoryMailbox() for user in USERS}
        self.verdicts = []  # (day, is spam, was tagged)
        self._events, self._order = [], itertools.count()

    def run(self, mail):
        first_sync = FIRST_SYNC_SHARE * DAYS
        for nth, (path, spam) in enumerate(mail):
            day = DAYS * nth / len(mail)
            self._at(START + day * DAY, self._deliver, path, spam, day >= first_sync)
        for day in range(int(DAYS - first_sync) + 1):
            self._at(START + (first_sync + day) * DAY - 1, self._sync)
        while self._events:
            self.now, _, action, arguments = heapq.heappop(self._events)
            action(*arguments)
        return self

    def _at(self, time, action, *arguments):
        heapq.heappush(self._events, (time, next(self._order), action, arguments))

    def _after(self, start, mean_days, action, *arguments):
        time = start + self.random.expovariate(1 / mean_days) * DAY
        self._at(time, action, *arguments)
        return time

    def _sync(self):
        tally = Sweep(
            self.engine,
            self.engine.store,
            opener=lambda account: nullcontext(self.mailboxes[account.login]),
            threads=1,
        ).run()
        assert not tally.problems, tally.problems
        self.engine.upkeep(self.now)

    def _deliver(self, path, spam, filtered):
        reading = self.engine.read(path.read_bytes())
        origin = reading.origin
        user = USERS[zlib.crc32((origin.mailing_list or origin.sender).encode(errors="replace")) % len(USERS)]
        fields, tagged = [], spam  # before the first sync, spam reached Junk by other means
        if filtered:
            verdict = self.engine.check(reading, user)
            fields, tagged = verdict_fields(verdict), verdict.label == "spam"
            self.verdicts.append(((self.now - START) / DAY, spam, tagged))
        raw = (
            headers.stamp(reading.raw, [*fields, headers.marker(reading.header, "")])
            if filtered
            else reading.raw
        )
        mailbox, message = self.mailboxes[user], StoredMessage(raw, self.now)
        mailbox.file(message, "Junk" if tagged else "INBOX")
        self._react(mailbox, message, spam, tagged)

    def _react(self, mailbox, message, spam, tagged):
        chance, start = self.random.random(), self.now
        if spam != tagged and chance < self.corrected:
            if (
                spam and self.random.random() < 0.5
            ):  # opened first, so it may be a weak ham lesson for a while
                start = self._after(start, READ_DAYS, mailbox.flag, message, "\\seen")
            start = self._after(start, CORRECTION_DAYS, mailbox.file, message, "Junk" if spam else "INBOX")
            if not spam:
                self._use(mailbox, message, start)
        elif tagged:
            if self.random.random() < JUNK_LEFT_READ:
                self._after(start, READ_DAYS, mailbox.flag, message, "\\seen")
            self._at(start + JUNK_DAYS * DAY, mailbox.file, message, "Trash")
        elif not spam:
            self._use(mailbox, message, start)
        elif chance > 1 - MISSED_SPAM_LEFT_READ:
            self._after(start, READ_DAYS, mailbox.flag, message, "\\seen")
        elif self.random.random() < 0.5:
            self._after(start, TIDY_DAYS, mailbox.file, message, "Trash")

    def _use(self, mailbox, message, start):
        if self.random.random() >= HAM_READ:
            return
        answered = ["\\answered"] if self.random.random() < HAM_ANSWERED else []
        start = self._after(start, READ_DAYS, mailbox.flag, message, "\\seen", *answered)
        fate = self.random.random()
        if fate < HAM_ARCHIVED + HAM_DELETED:
            self._after(
                start, TIDY_DAYS, mailbox.file, message, "Archive" if fate < HAM_ARCHIVED else "Trash"
            )


def share_tagged(years, spam, start, end):
    """Return how many of one class were tagged between two days, and how many there were."""
    tags = [tag for year in years for day, kind, tag in year.verdicts if kind == spam and start <= day < end]
    return sum(tags), len(tags)


def curves(runs):
    """Return an SVG of both rates, by month."""
    charts = []
    for spam, title, high in ((True, "Spam caught", 1), (False, "Ham tagged", None)):
        series = []
        for corrected, years in runs.items():
            counts = [
                share_tagged(years, spam, (month - 1) * DAYS / 12, month * DAYS / 12) for month in MONTHS
            ]
            shares = [tagged / total if total else math.nan for tagged, total in counts]
            name = f"{corrected:.0%} of mistakes corrected"
            series.append(plots.Series(name, shares, "spam" if spam else "ham", MONTHS))
        months = plots.Axis("month", low=MONTHS[0], high=MONTHS[-1], whole=True)
        charts.append(plots.line_chart(title, series, x=months, y=plots.Axis(text=plots.percent, high=high)))
    # The charts are HTML, which an SVG file holds as a foreign object. It must be well-formed XML.
    return (
        '<svg xmlns="http://www.w3.org/2000/svg" width="720" height="660">'
        '<foreignObject width="720" height="660"><div xmlns="http://www.w3.org/1999/xhtml">'
        f"<style>{plots.STYLE}{PAGE_STYLE}</style>"
        + "".join(charts).replace("<svg", '<svg xmlns="http://www.w3.org/2000/svg"')
        + "</div></foreignObject></svg>\n"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", default="spamassassin")
    parser.add_argument("--order", default="index", choices=["index", "shuffled"])
    parser.add_argument("--corrected", type=float, nargs="+", default=[0.7, 0.05], help="shares of mistakes")
    parser.add_argument("--expire", action="store_true", help="let lessons expire after a quarter")
    parser.add_argument("--seeds", type=int, default=3, help="years to pool, with other choices by the users")
    parser.add_argument("--svg", type=Path, help="draw the monthly curves into this file")
    options = parser.parse_args()
    mail = labelled(options.corpus, options.order)
    keep = Retention(lesson_days=DAYS / 4) if options.expire else Retention()
    runs, reached = {}, True
    for corrected in options.corrected:
        years = runs[corrected] = [Year(corrected, keep, seed).run(mail) for seed in range(options.seeds)]
        tagged, ham = share_tagged(years, False, 0.75 * DAYS, DAYS)
        caught, spam = share_tagged(years, True, 0.75 * DAYS, DAYS)
        if not (ham and spam):
            raise SystemExit("The last quarter of this corpus lacks a class; try another order.")
        met = tagged <= MOST_HAM_TAGGED * ham and caught >= LEAST_SPAM_CAUGHT * spam
        reached &= met
        print(
            f"{corrected:.0%} corrected, last quarter: tagged {tagged} of {ham} ham ({tagged / ham:.2%}), "
            f"caught {caught} of {spam} spam ({caught / spam:.1%}); target {'met' if met else 'MISSED'}",
            flush=True,
        )
    if options.svg:
        options.svg.write_text(curves(runs))
    raise SystemExit(not reached)


if __name__ == "__main__":
    main()
