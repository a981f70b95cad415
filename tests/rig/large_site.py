"""A made-up site with many users, verdicts and held messages. Its figures say nothing about accuracy."""

import hashlib
import itertools
import random
import struct
import time

from nbmilter.config import Settings
from nbmilter.engine import Engine, Lesson, Source
from nbmilter.engine.verdict import decide
from nbmilter.features.groups import GROUPS
from nbmilter.message.envelope import Envelope, Recipient
from nbmilter.store.lessons.ledger import LessonRow, Rank
from nbmilter.store.quarantine import Copy
from nbmilter.store.sync import Progress
from nbmilter.store.verdicts import LoggedVerdict
from tests.rig import mail

NAMES = ("ann", "bob", "carol", "dave", "erin", "frank", "grace", "heidi", "ivan", "judy")
DOMAINS = ("example.test", "shop.example", "lab.example")
SPAM_SHARE = 0.35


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
        store.ledger.add([row._replace(id=head.last_lesson + n) for n, row in enumerate(reviews, 1)], {}, [])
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
    known |= {
        "learnt": verdict.at + 60,
        "received": verdict.at,
        "score_before": verdict.score / 3,
        "credence": 1,
        "filtered": True,
    }
    known |= {"source": str(source), "surprising": False, "standing": "live", "changed": 0}
    return source and LessonRow(**dict.fromkeys(LessonRow._fields) | known)
