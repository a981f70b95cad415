"""The commands and the library call: beside bogofilter, from a cold start, and by kind of mail."""

import base64
import itertools
import shutil
import sys
import time
from functools import partial
from pathlib import Path

from benchmarks.speed import clients, meter
from benchmarks.speed.figures import ratio, spread, table
from benchmarks.speed.peers import Sink
from benchmarks.speed.workload import Ours, Workload, on_the_wire, rate, with_attachment, write_mbox
from tests.rig.cache import Unavailable
from tests.rig.corpora import labelled
from tests.rig.daemon import NBMILTER
from tests.rig.packages import tool

BULK, BULK_REPEATS = 50_000, 2
BOGOFILTER_VERDICTS = (0, 1, 2)  # its exit status


def _learn_and_check(folder: Path, ham: Path, spam: Path, unseen: Path) -> dict[str, tuple[meter.Cost, ...]]:
    """Our cost and bogofilter's for each command, starting from nothing."""
    ours, theirs = [NBMILTER, "--data-dir", folder / "ours"], [tool("bogofilter"), "-C", "-d", folder, "-M"]
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    halves = [meter.run(*theirs, "-n", stdin=ham), meter.run(*theirs, "-s", stdin=spam)]
    return {
        "learn": (
            meter.run(*ours, "learn", "--ham", ham, "--spam", spam),
            meter.Cost(sum(half.cpu for half in halves), sum(half.wall for half in halves)),
        ),
        "check": (
            meter.run(*ours, "check", unseen),
            meter.run(*theirs, "-T", stdin=unseen, succeeds=BOGOFILTER_VERDICTS),
        ),
    }


def _beside_bogofilter(runs, command: str, clock: str) -> list[str]:
    ours, theirs = ([getattr(run[command][side], clock) for run in runs] for side in (0, 1))
    return [
        f"`{command}`, {'CPU' if clock == 'cpu' else clock} seconds",
        spread(ours),
        spread(theirs),
        ratio(theirs, ours),
    ]


def corpus(work: Workload) -> str:
    """Beside bogofilter in bulk: learn half of the corpus, then check all of it. Start-up is included."""
    everything = [raw for raw, _ in work.corpus]
    mbox = write_mbox(work.folder / "corpus.mbox", everything)
    runs = [_learn_and_check(work.folder / "corpus", *work.taught, mbox) for _ in work.repeats]
    rows = [_beside_bogofilter(runs, command, "cpu") for command in ("learn", "check")]
    with Sink() as sink, Ours(work.trained, sink) as ours:
        proxy = [len(everything) / rate([ours], clients.smtp, ours.smtp, everything)]
        theirs = [runs[-1]["check"][1].cpu]
        rows.append(
            ["relaying it all by SMTP, CPU seconds", spread(proxy), "its `check`", ratio(theirs, proxy)]
        )
        rows.append(["the daemon's memory then, MB", spread([meter.pss(ours)]), "", ""])
    return table(["what", "nbmilter", "bogofilter", "our speed"], rows)


def bulk(work: Workload) -> str:
    """Beside bogofilter on an mbox of 50,000: every corpus at hand, filled up with renamed copies."""
    lessons = list(work.corpus)
    for name in ("enron", "recent-spam"):
        try:
            lessons += [(path.read_bytes(), spam) for path, spam in labelled(name)]
        except Unavailable:
            continue
    real = len(lessons)
    for number, (raw, spam) in zip(range(real, BULK), itertools.cycle(work.corpus), strict=False):
        lessons.append((b"Message-ID: <%d@copy.test>\r\n%s\r\nCopy %d\r\n" % (number, raw, number), spam))
    mbox = write_mbox(work.folder / "bulk.mbox", (raw for raw, _ in lessons))
    taught = work.mboxes("bulk", lessons)
    runs = [_learn_and_check(work.folder / "bulk", *taught, mbox) for _ in work.repeats[:BULK_REPEATS]]
    rows = [_beside_bogofilter(runs, command, clock) for clock in ("wall", "cpu") for command in runs[0]]
    note = (
        f"{real:,} of the messages are distinct real mail. The mbox has {mbox.stat().st_size // meter.MB} MB."
    )
    return f"{table(['what', 'nbmilter', 'bogofilter', 'our speed'], rows)}\n\n{note}"


def startup(work: Workload) -> str:
    """Milliseconds from a cold start. The model is that of `bulk` if it has run."""
    large = work.folder / "bulk/ours"
    message = work.folder / "one.eml"
    message.write_bytes(work.unseen[0])
    check = [NBMILTER, "--data-dir", large if large.exists() else work.trained, "check", message]
    rows = []
    for what, command, floor in [
        ("--help", [NBMILTER, "--help"], "pass"),
        ("check FILE", check, "import numpy"),
    ]:
        pairs = [
            (meter.run(*command), meter.run(sys.executable, "-c", floor))
            for _ in range(3 * len(work.repeats))
        ]
        ours, python = ([cost.wall * 1000 for cost in side] for side in zip(*pairs, strict=True))
        rows.append(
            [
                f"`nbmilter {what}`",
                f"`python -c '{floor}'`",
                spread(ours),
                spread(python),
                ratio(ours, python),
            ]
        )
    return table(["what", "against", "nbmilter", "Python", "ratio"], rows)


def kinds(work: Workload) -> str:
    """Microseconds of CPU for the library's `Engine.check`, by kind of mail. The last four are generated."""
    from nbmilter.engine import Engine

    by_size = sorted(work.unseen, key=len)
    chinese = base64.encodebytes(
        "".join(chr(0x4E00 + n * 7919 % 3000) for n in range(5000)).encode("gb18030")
    )
    cell = b'<tr><td style="padding:0;color:#333"><a href="https://shop.example/p/%d">Offer&nbsp;%d</a></td></tr>\n'
    samples = {
        "the corpus": work.unseen,
        "its smallest tenth": by_size[: len(by_size) // 10],
        "its largest tenth": by_size[-len(by_size) // 10 :],
        "its HTML mail": [raw for raw in work.unseen if b"text/html" in raw],
        "100 KB of HTML": [
            on_the_wire(b"Content-Type: text/html\n\n" + b"".join(cell % (n, n) for n in range(1000)))
        ]
        * 50,
        "5,000 Chinese characters": [
            on_the_wire(
                b"Content-Type: text/plain; charset=gb2312\nContent-Transfer-Encoding: base64\n\n" + chinese
            )
        ]
        * 50,
        "a 1 MB attachment": [with_attachment(1)] * 20,
        "a 25 MB attachment": [with_attachment(25)],
    }

    def microseconds(check, messages):
        started = time.process_time()
        for raw in messages:
            check(raw)
        return (time.process_time() - started) / len(messages) * 1e6

    with Engine.open(work.trained) as engine:
        timed = partial(microseconds, engine.check)
        rows = [[kind, spread([timed(messages) for _ in work.repeats])] for kind, messages in samples.items()]
    return table(["mail", "a message"], rows)
