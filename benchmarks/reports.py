"""Times the reporting commands on a large site, and filtering while they run.

    python -m benchmarks.reports [--verdicts N] [--held N] [--users N] [--keep DIR] [--picture FILE]

The site is made up: its figures say nothing about accuracy.
"""

import argparse
import asyncio
import hashlib
import itertools
import os
import random
import resource
import statistics
import struct
import subprocess
import tempfile
import threading
import time
from pathlib import Path

from nbmilter.config import Settings
from nbmilter.engine import Engine, Lesson, Source
from nbmilter.envelope import Envelope, Recipient
from nbmilter.gate import Gate
from nbmilter.message.features import GROUPS
from nbmilter.policy import decide
from nbmilter.store import Store
from nbmilter.store.ledger import LessonRow, Rank
from nbmilter.store.quarantine import Copy
from nbmilter.store.sync import Progress
from nbmilter.store.verdicts import LoggedVerdict
from tests.rig import mail
from tests.rig.daemon import NBMILTER

NAMES = ("ann", "bob", "carol", "dave", "erin", "frank", "grace", "heidi", "ivan", "judy")
DOMAINS = ("example.test", "shop.example", "lab.example")
SPAM_SHARE = 0.35
RUNS = 5
FONTS = "DejaVu Sans Mono, Menlo, Consolas"


def addresses(users: int) -> list[str]:
    """The first is ann@example.test, who gets the most mail."""
    return [f"{NAMES[n % 10]}{n // 10 or ''}@{DOMAINS[n // 10 % 3]}" for n in range(users)]


def fill(store, verdicts=1_000_000, held=50_000, users=1000, *, days=29, now=None) -> None:
    """Give an empty store a trained model, verdicts, reviews of them, held mail and synced accounts.

    The reviews are rows of the ledger that moved no counts, as most real lessons are.
    """
    now, chance, owners = now or time.time(), random.Random(1), addresses(users)
    Engine(Settings(), store=store, clock=lambda: now - days * 86400 + 3600).learn_all(
        Lesson(raw, spam, owners[n // 2 % users], Source.JUNK if spam else Source.ARCHIVED)
        for n, (raw, spam) in enumerate(mail.lessons(300))
    )
    stream = _verdicts(chance, verdicts, owners, now, days)
    reviews, quarantined = [], []
    while batch := list(itertools.islice(stream, 10_000)):
        store.verdicts.add([verdict for verdict, _ in batch])
        reviews += filter(None, (_review(chance, *pair) for pair in batch))
        quarantined += [verdict for verdict, _ in batch if verdict.action == "quarantine"]
    with store.ledger.writing():
        head = store.ledger.head()
        store.ledger.add_lessons([row._replace(id=head.last_lesson + n) for n, row in enumerate(reviews, 1)])
        head.last_lesson += len(reviews)
        head.spam += (spam := sum(row.spam for row in reviews))
        head.ham += len(reviews) - spam
        store.ledger.set_head(head)
    with store.database.transaction():
        for number, each in enumerate(quarantined[-held:] if held else ()):
            recipient = Recipient(each.recipient)
            store.quarantine.hold(
                mail.spam(number, to=each.recipient, sender=each.author, subject=each.subject),
                Envelope(each.sender, (recipient,), client=each.client, placement="relay"),
                [Copy(recipient, each.owner, each.score)],
                **{"message": each.message, "author": each.author, "subject": each.subject},
                reason="spam",
                now=each.at,
            )
        for owner in owners:
            store.sync.save(Progress(owner, owner, tried=now, synced=now - chance.uniform(0, 120)))


def _verdicts(chance, count, owners, now, days):
    """Yield (verdict, whether it is spam). Good mail is scarce at weekends, and the model improves."""
    rules, shares = (
        Settings(quarantine=True),
        list(itertools.accumulate(1 / (n + 3) for n in range(len(owners)))),
    )
    hours = [now - 3600 * (hour + 1) for hour in range(days * 24)]
    weekend = {hour: time.localtime(hour).tm_wday >= 5 for hour in hours}
    busy = [(0.5 if weekend[hour] else 1) * chance.uniform(0.5, 1.5) for hour in hours]
    for number, hour in enumerate(sorted(chance.choices(hours, busy, k=count))):
        spam = chance.random() < SPAM_SHARE * (1.7 if weekend[hour] else 1)
        score = chance.gauss(9 + 2 * number / count, 3.3) if spam else chance.gauss(-9, 3.6)
        verdict = decide(score, rules, trained=True, reason="", parts=())
        (owner,) = chance.choices(owners, cum_weights=shares)
        sender = (
            f"offer{number}@deals{number % 500}.invalid" if spam else f"friend{number % 5000}@partner.example"
        )
        subject = " ".join(chance.sample(mail.SPAM_WORDS if spam else mail.HAM_WORDS, 5)).capitalize()
        parts = struct.pack(f"<{len(GROUPS)}f", *[score / len(GROUPS)] * len(GROUPS))
        about = (
            hashlib.sha256(b"%d" % number).hexdigest()[:32],
            f"<{number}@mail.example>",
            f"4Q{number:08X}",
        )
        yield (
            LoggedVerdict(
                *(hour + 3600 * chance.random(), *about, sender, sender, subject, "192.0.2.7", "relay"),
                *(owner, owner, score, verdict.label, verdict.action.value, "", parts, None, 0.4),
            ),
            spam,
        )


def _review(chance, verdict, spam):
    """People correct 70% of mistakes, read a tenth of Junk, answer a tenth of good mail and read a third."""
    luck = chance.random()
    if spam != (verdict.label == "spam"):
        source, rank = (Source.MOVED if luck < 0.7 else None), Rank.CORRECTION
    elif luck < 0.1:
        source, rank = (Source.READ, Rank.WEAK) if spam else (Source.ANSWERED, Rank.ORDINARY)
    else:
        source, rank = (Source.READ if luck < 0.43 and not spam else None), Rank.WEAK
    known = {"owner": verdict.owner, "message": verdict.message, "spam": spam, "rank": int(rank)}
    known |= {"learnt": verdict.at + 60, "received": verdict.at, "prior": verdict.score / 3, "strength": 1.0}
    known |= {"source": str(source), "surprising": False, "standing": "live", "changed": 0}
    return source and LessonRow(**dict.fromkeys(LessonRow._fields) | known)


def _run(data_dir, arguments, **options):
    subprocess.run([NBMILTER, "--data-dir", data_dir, *arguments.split()], check=True, **options)


def _timed(data_dir, arguments):
    """Return the wall and CPU seconds of one command, start-up included."""
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    _run(data_dir, arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.perf_counter() - started, sum(after[:2]) - sum(before[:2])


async def _filtering(engine, messages):
    """Judge and log mail as a worker does. Return the CPU time a message and the median delay, in ms."""
    gate, stop, delays = Gate(engine), asyncio.Event(), []
    running, used = asyncio.create_task(gate.run(stop)), time.process_time()
    for raw in messages:
        started = time.perf_counter()
        gate.record(await gate.judge(raw, Envelope("a@partner.example", (Recipient("ann@example.test"),))))
        delays.append(time.perf_counter() - started)
        await asyncio.sleep(0)
    stop.set()
    await running
    return 1000 * (time.process_time() - used) / len(messages), 1000 * statistics.median(delays)


def _filtering_beside_reports(data_dir):
    messages, results = [mail.ham(number) for number in range(4000)], {"alone": [], "beside stats": []}

    def report(done):
        while not done.is_set():
            _timed(data_dir, "stats")

    with Engine.open(data_dir) as engine:
        for _, (name, runs) in itertools.product(range(RUNS), results.items()):
            done = threading.Event()
            reporter = threading.Thread(
                target=done.wait if name == "alone" else lambda done=done: report(done)
            )
            reporter.start()
            runs.append(asyncio.run(_filtering(engine, messages)))
            done.set()
            reporter.join()
    for name, runs in results.items():
        cpu, delay = map(statistics.median, zip(*runs, strict=True))
        print(f"filtering {name:13} {cpu:.3f} ms CPU a message, median delay {delay:.3f} ms")


def _draw(data_dir, picture):
    from rich.console import Console
    from rich.text import Text

    from nbmilter.cli.stats_view import page
    from nbmilter.report.summary import summarize
    from nbmilter.report.words import telling_words
    from nbmilter.store.selection import Selection

    settings, selection = Settings(data_dir=str(data_dir)), Selection(since=time.time() - 30 * 86400)
    store = Store.open(settings)
    lines = page(summarize(store, settings, selection), telling_words(store, selection), 90)
    with Path(os.devnull).open("w") as nowhere:
        console = Console(record=True, width=91, file=nowhere)
        console.print(Text.from_ansi("\n".join(lines)))
    # The export's own fonts come from a CDN; the picture should fetch nothing.
    top, _, rest = console.export_svg(title="nbmilter stats (made-up mail)").partition("@font-face")
    picture.write_text(top + rest.rpartition("@font-face")[2].partition("}")[2].replace("Fira Code", FONTS))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--verdicts", type=int, default=1_000_000)
    parser.add_argument("--held", type=int, default=50_000)
    parser.add_argument("--users", type=int, default=1000)
    parser.add_argument("--keep", type=Path, help="fill this data directory, or reuse it")
    parser.add_argument("--picture", type=Path, help="only draw `stats` as an SVG file")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        data_dir = options.keep or Path(scratch, "data")
        if not data_dir.exists():
            store = Store.open(Settings(data_dir=str(data_dir)))
            fill(store, options.verdicts, options.held, options.users)
            store.close()
        if options.picture:
            _draw(data_dir, options.picture)
            return
        print(f"{'Median of ' + str(RUNS) + ' runs, in seconds':50}  wall   CPU")
        for arguments in (
            *("stats", "stats --json", "stats --users", "stats --domain shop.example"),
            *("stats --user ann@example.test", "trace 1@mail.example", "trace ann@example.test"),
            *("lessons", "lessons --corrections --domain lab.example", "quarantine list"),
            *("quarantine list --search casino --likely-good", "quarantine list --user ann@example.test"),
        ):
            runs = [_timed(data_dir, arguments) for _ in range(RUNS)]
            wall, cpu = map(statistics.median, zip(*runs, strict=True))
            print(f"{arguments:50} {wall:5.2f} {cpu:5.2f}", flush=True)
        _filtering_beside_reports(data_dir)


if __name__ == "__main__":
    main()
