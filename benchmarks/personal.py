"""What one user's corrections do to their own mail and to everybody else's, on real mail.

Run it as `python -m benchmarks.personal [lists] [backwards] [memory]`. It prints Markdown tables.
"""

import email
import random
import sys
import tracemalloc
from collections import defaultdict

from nbmilter.engine import Engine, Lesson, Source
from tests.rig.corpora import labelled

ANN, BOB = "ann@example.test", "bob@example.test"
USERS = [f"user{number}@example.test" for number in range(10)]
SHUFFLES = 3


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


def backwards():
    """Ten users teach two thirds of the corpus. Count the honest ones' errors on the rest."""
    reader = Engine.scratch()
    mail = [(reader.read(raw), spam) for raw, spam in stream()]
    cut = 2 * len(mail) // 3

    def errors(engine):
        return sum((engine.check(each, USERS[1]).label == "spam") != spam for each, spam in mail[cut:])

    def site(liar, source, start):
        engine = Engine.scratch()
        for number, (reading, spam) in enumerate(mail[:cut]):
            user = USERS[number % len(USERS)]
            lies = user == liar and number >= start
            engine.learn(reading, spam=spam != lies, user=user, source=source if lies else Source.FOLDER)
        return engine

    cases = {
        "files backwards from the first day": (Source.FOLDER, 0),
        "moves everything the wrong way, on a trained site": (Source.MOVED, cut // 4),
    }
    totals = defaultdict(lambda: [0, 0, 0])
    for seed in range(SHUFFLES):
        random.Random(seed).shuffle(mail)
        normal = errors(site(None, Source.FOLDER, 0))
        for case, how in cases.items():
            engine = site(USERS[0], *how)
            spoilt = errors(engine)
            engine.forget(user=USERS[0])
            totals[case] = [
                a + b for a, b in zip(totals[case], (normal, spoilt, errors(engine)), strict=True)
            ]
    print(f"| errors in {SHUFFLES * (len(mail) - cut):,} messages | all honest | with the liar | forgotten |")
    print("|---|---|---|---|")
    for case, counts in totals.items():
        print(f"| One user {case} | {' | '.join(map(str, counts))} |")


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
    for part in (lists, backwards, memory):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
            print()
