"""How fast hosts that share PostgreSQL learn and follow each other: `python -m benchmarks.cluster`."""

import statistics
import time
from contextlib import ExitStack

from nbmilter.config import Settings
from nbmilter.engine import Engine, Lesson
from tests.rig.cluster import ClusterHost, odd
from tests.rig.corpora import labelled
from tests.rig.postgresql import PostgreSQLServer
from tests.rig.server import wait_for

TRIALS = 20
SINGLY = 500


def lessons_a_second(engine, lessons, batch):
    started = time.perf_counter()
    for start in range(0, len(lessons), batch):
        engine.learn_all(lessons[start : start + batch])
    return len(lessons) / (time.perf_counter() - started)


def seconds_to_follow(teacher, followers, number):
    raw = odd(number)
    before = teacher.ask("REPORT", raw)
    teacher.tell(raw, "ham" if b"Spam: True" in before else "spam")
    started = time.perf_counter()
    after = teacher.ask("REPORT", raw)
    if after == before:
        raise RuntimeError("the lesson changed nothing")
    wait_for(lambda: all(host.ask("REPORT", raw) == after for host in followers), "the other hosts")
    return time.perf_counter() - started


def main():
    lessons = [Lesson(path.read_bytes(), spam) for path, spam in labelled("spamassassin", "shuffled")]
    with ExitStack() as stack:
        server = stack.enter_context(PostgreSQLServer())
        url = server.new_database()
        engine = stack.enter_context(Engine(Settings(database=url)))
        print(f"Lessons a second, 100 at a time: {lessons_a_second(engine, lessons[SINGLY:], 100):,.0f}")
        print(f"Lessons a second, one at a time: {lessons_a_second(engine, lessons[:SINGLY], 1):,.0f}")
        engine.checkpoint()
        teacher, *followers = (
            stack.enter_context(ClusterHost(url, server.folder / "Maildir")) for _ in range(3)
        )
        delays = [seconds_to_follow(teacher, followers, number) for number in range(TRIALS)]
        print(
            f"Seconds until the others follow: median {statistics.median(delays):.2f}, most {max(delays):.2f}"
        )


if __name__ == "__main__":
    main()
