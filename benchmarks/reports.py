"""Times the reporting commands on a large site, and filtering while they run.

    python -m benchmarks.reports [--verdicts N] [--held N] [--users N] [--keep DIR] [--picture FILE]

The site is made up: its figures say nothing about accuracy.
"""

import argparse
import asyncio
import itertools
import os
import resource
import statistics
import subprocess
import tempfile
import threading
import time
from pathlib import Path

from nbmilter.config import Settings
from nbmilter.engine import Engine
from nbmilter.filter.gate import Gate
from nbmilter.message.envelope import Envelope, Recipient
from nbmilter.store import Store
from tests.rig import mail
from tests.rig.daemon import NBMILTER
from tests.rig.large_site import fill

RUNS = 5
FONTS = "DejaVu Sans Mono, Menlo, Consolas"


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
    gate, stop, delays = Gate(engine, engine.store), asyncio.Event(), []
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
