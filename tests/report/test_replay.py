"""Real mail through the gate, with `stats` held against what the delivered headers and the labels say."""

import asyncio
import json
import random
from collections import Counter
from datetime import datetime

from nbmilter.config import Settings
from nbmilter.engine import Engine, Lesson, Source
from nbmilter.filter.gate import Gate
from nbmilter.message.envelope import Envelope, Recipient
from tests.rig.command import run
from tests.rig.corpora import labelled

USERS = ("ann@example.test", "bob@example.test", "dave@other.test")
START = datetime(2026, 3, 2).timestamp()
TAUGHT, REPLAYED, A_DAY = 150, 2400, 200


async def replay(data_dir):
    """Return a set of the facts that hold for each message."""
    corpus, chance, now = labelled("spamassassin", "shuffled"), random.Random(1), START
    engine = Engine(Settings(data_dir=str(data_dir), quarantine=True), clock=lambda: now)
    # Some of the corpus's spam is there twice, and a correction of one copy would count for both.
    distinct = {engine.read(raw := path.read_bytes()).identity: (raw, spam) for path, spam in corpus[:3000]}
    mail = list(distinct.values())
    engine.learn_all(Lesson(*each) for each in mail[:TAUGHT])
    gate, stop, facts = Gate(engine, engine.store), asyncio.Event(), []
    logging = asyncio.create_task(gate.run(stop))
    for number, (raw, spam) in enumerate(mail[TAUGHT : TAUGHT + REPLAYED]):
        now, user = START + (number + 0.5) * 86400 / A_DAY, chance.choice(USERS)
        judgement = await gate.judge(raw, Envelope("", (Recipient(user),), placement="relay"))
        gate.record(judgement)
        delivered = judgement.stamped(judgement.decisions)
        flagged = delivered.startswith(b"X-Spam-Flag: YES")
        corrected = flagged != spam and chance.random() < 0.7
        if corrected:
            engine.learn(delivered, spam=spam, user=user, source=Source.MOVED)
        mistake = corrected and ("misses" if spam else "false_positives")
        day = datetime.fromtimestamp(now).date().isoformat()
        action = judgement.decisions[0].action.value
        facts.append({"messages", user, user.partition("@")[2], day, action, flagged and "flagged", mistake})
    stop.set()
    await logging
    engine.close()
    return facts


def test_stats_agree_with_an_independent_count_of_a_real_corpus(tmp_path):
    facts = asyncio.run(replay(tmp_path))

    def counted(*conditions):
        return Counter(fact for each in facts if each.issuperset(conditions) for fact in each)

    def assert_agrees(tally, count):
        names = {"delivered": "deliver", "tagged": "tag", "quarantined": "quarantine", "flagged": "flagged"}
        assert {name: tally[name] for name in names} == {name: count[fact] for name, fact in names.items()}
        wrong, missed = count["false_positives"], count["misses"]
        spam = count["flagged"] - wrong + missed
        assert (tally["misses"]["count"], tally["misses"]["of"]) == (missed, spam)
        assert (tally["false_positives"]["count"], tally["false_positives"]["of"]) == (
            wrong,
            count["messages"] - spam,
        )

    def stats(*options, since="2026-01-01"):
        return json.loads(run(tmp_path, "stats", "--json", "--since", since, *options).stdout)

    site = stats()
    assert counted()["messages"] == REPLAYED
    assert counted()["misses"] > 0
    assert_agrees(site["tally"], counted())
    assert_agrees(stats("--domain", "example.test")["tally"], counted("example.test"))
    one_day = stats("--user", USERS[0], "--until", "2026-03-05", since="2026-03-05")
    assert_agrees(one_day["tally"], counted(USERS[0], "2026-03-05"))
    assert sum(point["tally"]["messages"] for point in site["trend"]["points"]) == REPLAYED
    for point in site["trend"]["points"]:
        assert_agrees(point["tally"], counted(point["start"][:10]))
    assert {row["user"]: (row["messages"], row["corrections"]) for row in site["users"]} == {
        user: (counted(user)["messages"], counted(user)["misses"] + counted(user)["false_positives"])
        for user in USERS
    }
