"""The daemon under strain: beside a first sync, with large messages, and as a site grows."""

import asyncio
import multiprocessing
import os
import random
import shutil
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import psutil
import uvloop

from benchmarks.speed import clients, meter
from benchmarks.speed.figures import number, ratio, spread, table
from benchmarks.speed.peers import Sink
from benchmarks.speed.workload import LARGE_MB, Ours, Workload, cost, rate, with_attachment
from tests.rig import dovecot, site
from tests.rig.daemon import NBMILTER
from tests.rig.server import ACCOUNT

DELAY_SECONDS = 3
SIZES = ((10_000, 10), (500_000, 10_000))  # lessons, users


def delay(work: Workload) -> str:
    """Milliseconds from connecting to the answer, by spamd, for messages that come at half the full rate."""
    with Ours(work.trained) as ours:
        per_sec = len(work.unseen) / cost([ours], clients.spamd_check, ours.spamd, work.unseen).wall / 2
        calm = [_delays(ours.spamd, work.unseen, per_sec) for _ in work.repeats]
    strained = []
    with Sink() as sink, dovecot.Dovecot() as server:
        _fill_mailboxes(server, work)
        imap = {"host": "127.0.0.1", "port": server.imap_port, "security": "none", "users": list(site.USERS)}
        imap |= {
            "master": dovecot.MASTER,
            "password_file": str(server.write("secret", dovecot.MASTER_PASSWORD)),
        }
        (server.folder / "secret").chmod(0o600)
        for _ in work.repeats:
            with Ours(work.trained, sink, imap=imap) as ours:
                sender = multiprocessing.get_context("fork").Process(target=_send_large, args=[ours.smtp])
                sender.start()
                syncing = next(each for each in meter.processes(ours) if each.name() == "nbm-background")
                before = syncing.cpu_times().user
                strained.append(_delays(ours.spamd, work.unseen, per_sec))
                sender.join()
                if sender.exitcode or syncing.cpu_times().user - before < 0.05 or "failed" in ours.log:
                    raise RuntimeError(f"the sync or the large messages did not run:\n{ours.log[-2000:]}")
    rows = []
    for what, runs in {
        "alone": calm,
        f"with a first IMAP sync and {LARGE_MB} MB relayed each second": strained,
    }.items():
        medians, tails = ([statistics.quantiles(run, n=100)[cut] for run in runs] for cut in (49, 98))
        rows.append(
            [f"{number(per_sec)} a second, {what}", spread(medians), spread(tails), ratio(tails, medians)]
        )
    return table(["load", "median", "99th percentile", "ratio"], rows)


def _fill_mailboxes(server, work):
    for user in site.USERS:
        for position, (raw, spam) in enumerate(work.corpus[-len(work.unseen) :]):
            folder = server.mail / user / "Maildir" / (".Junk" if spam else ".Archive")
            for name in ("cur", "new", "tmp"):
                (folder / name).mkdir(parents=True, exist_ok=True)
            (folder / f"cur/{position}.bench:2,S").write_bytes(raw)
    for path in server.mail.rglob("*"):
        os.chown(path, ACCOUNT.pw_uid, ACCOUNT.pw_gid)


def _send_large(port):
    os.nice(10)  # it stands for another machine
    message = with_attachment(LARGE_MB)
    for _ in range(DELAY_SECONDS):
        started = time.monotonic()
        clients.smtp(port, message)
        time.sleep(max(0, started + 1 - time.monotonic()))


def _delays(port, messages, per_sec):
    """Messages are sent on time whether or not earlier ones were answered, so a stall counts in full."""
    delays = []

    async def one(message):
        started = time.perf_counter()
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(b"CHECK SPAMC/1.5\r\nContent-length: %d\r\n\r\n%s" % (len(message), message))
        if not (await reader.readline()).startswith(b"SPAMD/1.1 0 "):
            raise RuntimeError("a message was not answered")
        delays.append((time.perf_counter() - started) * 1000)
        writer.close()

    async def send():
        started = time.perf_counter()
        async with asyncio.timeout(clients.PATIENCE), asyncio.TaskGroup() as requests:
            for position in range(int(per_sec * DELAY_SECONDS)):
                while time.perf_counter() < started + position / per_sec:
                    await asyncio.sleep(0.001)
                requests.create_task(one(messages[position % len(messages)]))

    uvloop.run(send())
    return delays


def large(work: Workload) -> str:
    """One message of 25 MB: milliseconds of CPU for each MB, and the peak of memory over its size."""
    message, rows = with_attachment(LARGE_MB), []
    with Sink() as sink:
        for name, ask in {
            "spamd": clients.spamd_check,
            "milter": clients.milter,
            "smtp": clients.smtp,
        }.items():
            with Ours(work.trained, sink, workers=1) as ours:
                port = getattr(ours, name)
                clients.load(partial(ask, port), work.unseen[:300])  # so that the model is paged in
                worker = next(each for each in meter.processes(ours) if each.name() == "nbm-worker1")
                Path(f"/proc/{worker.pid}/clear_refs").write_text("5")  # resets the peak
                before = _peak(worker)
                costs = [1000 / LARGE_MB / rate([ours], ask, port, [message]) for _ in work.repeats]
                rows.append(
                    [
                        name.replace("smtp", "SMTP proxy"),
                        spread(costs),
                        ratio([_peak(worker) - before], [len(message)]),
                    ]
                )
    return table(["way in", "CPU", "memory"], rows)


def _peak(process: psutil.Process) -> int:
    return int(Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024


def growth(work: Workload) -> str:
    """A small site and a large one: the taught half of the corpus, then generated lessons. One worker."""
    message = work.folder / "one.eml"
    message.write_bytes(work.unseen[0])
    sites = [shutil.copytree(work.trained, work.folder / f"growth{lessons}") for lessons, _ in SIZES]
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as apart:  # keeps numpy out of here
        for data, (lessons, users) in zip(sites, SIZES, strict=True):
            apart.submit(_grow, data, lessons - len(work.lessons), users).result()

    with Ours(sites[0], workers=1) as small, Ours(sites[1], workers=1) as big:

        def score(side, count):
            ours, users = (small, big)[side], SIZES[side][1]
            addressed = [(work.unseen[turn % len(work.unseen)], _user(turn % users)) for turn in range(count)]
            return 1e6 / rate([ours], _check_for, ours.spamd, addressed)

        def start(side):
            return meter.run(NBMILTER, "--data-dir", sites[side], "check", message).wall * 1000

        def disk(side):
            return sum(path.stat().st_size for path in sites[side].iterdir()) / meter.MB

        measures = [
            ("CPU microseconds a message, as users first appear", partial(score, count=SIZES[1][1]), [0]),
            ("the same after that", partial(score, count=len(work.unseen)), work.repeats),
            ("`nbmilter check FILE`, milliseconds", start, work.repeats),
            ("the daemon's memory, MB", lambda side: meter.pss((small, big)[side]), [0]),
            ("the database, MB", disk, [0]),
        ]
        rows = []
        for what, measure, repeats in measures:
            before, after = zip(*[(measure(0), measure(1)) for _ in repeats], strict=True)
            rows.append([what, spread(before), spread(after), ratio(after, before)])
    return table(
        ["what", *(f"{lessons:,} lessons, {users:,} users" for lessons, users in SIZES), "ratio"], rows
    )


def _user(position):
    return f"user{position}@{site.DOMAIN}"


def _check_for(port, addressed):
    return clients.spamd_check(port, *addressed)


def _grow(data, count, users):
    """Every user gets a layer of their own, by one correction."""
    from nbmilter.engine import Engine, Lesson, Source

    def lessons():
        chance = random.Random(0)
        for position in range(count):
            spam = position < users or chance.random() < 0.5
            kind = "spam" if spam else "ham"
            words = " ".join(f"{kind}{int(chance.paretovariate(0.3))}" for _ in range(8))
            raw = f"From: {kind}{position % 997}@{kind}.example\nSubject: {kind} {position}\n\n{words}\n"
            source = Source.MOVED if position < users else Source.FOLDER
            yield Lesson(raw.encode(), spam, _user(position % users), source)

    with Engine.open(data) as engine:
        engine.learn_all(lessons(), processes=2)
        engine.checkpoint()
