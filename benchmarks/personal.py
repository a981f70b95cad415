"""What one user's corrections do to their own mail and to everybody else's, on real mail.

Run it as `python -m benchmarks.personal [lists] [memory]`. It prints Markdown tables.
"""

import email
import random
import sys
import tracemalloc
from collections import defaultdict

from nbmilter.engine import Engine, Lesson, Source
from tests.rig.corpora import labelled

ANN, BOB = "ann@example.test", "bob@example.test"


def stream():
    return [(path.read_bytes(), spam) for path, spam in labelled("spamassassin", "shuffled")]


def tagged(engine, readings, user):
    return 100 * sum(engine.check(each, user).label == "spam" for each in readings) / len(readings)


def lists():
    """The site learns half the corpus. Ann junks three messages of one of the five largest lists."""
    mail = stream()
    engine = Engine.scratch()
    engine.learn_all(Lesson(raw, spam) for raw, spam in mail[: len(mail) // 2])
    later = defaultdict(list)
    for raw, spam in mail[len(mail) // 2 :]:
        if not spam:
            name = str(email.message_from_bytes(raw).get("List-Id", "")).rpartition("<")[2].rstrip(">")
            later[name].append(engine.read(raw))
    print("| list | later messages | junked for Ann | delivered to Bob | her other ham tagged | after |")
    print("|---|---|---|---|---|---|")
    for name in sorted(filter(None, later), key=lambda name: -len(later[name]))[:5]:
        moved, rest = later[name][:3], later[name][3:]
        other = [reading for key, readings in later.items() if key != name for reading in readings]
        before = tagged(engine, other, ANN)
        for reading in moved:
            engine.learn(reading, spam=True, user=ANN, source=Source.MOVED)
        print(
            f"| {name} | {len(rest)} | {tagged(engine, rest, ANN):.1f}% "
            f"| {100 - tagged(engine, rest, BOB):.1f}% | {before:.2f}% | {tagged(engine, other, ANN):.2f}% |"
        )
        engine.forget(user=ANN)


def memory(users=1000, corrections=100):
    engine = Engine.scratch()
    mail = [(engine.read(raw), spam) for raw, spam in stream()]
    draw = random.Random(1)
    engine.learn_all(Lesson(reading, spam) for reading, spam in mail)
    engine.learn_all(
        Lesson(reading, spam, f"user{number}@example.test", Source.MOVED)
        for number in range(users)
        for reading, spam in draw.sample(mail, corrections)
    )
    tracemalloc.start()
    for number in range(users):
        engine.check(mail[0][0], f"user{number}@example.test")
    print(f"{users:,} layers of {corrections} corrections: {tracemalloc.get_traced_memory()[0] / 1e6:.0f} MB")


if __name__ == "__main__":
    for part in (lists, memory):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
            print()
