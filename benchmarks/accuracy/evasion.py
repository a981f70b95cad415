"""The default model against spam that tries to pass for good mail."""

import statistics
from collections.abc import Iterator
from itertools import islice

from benchmarks.accuracy.targets import Check
from nbmilter.engine import Engine
from nbmilter.message.extract import extract
from tests.rig.campaigns import campaign
from tests.rig.disguises import (
    ATTACHED,
    IN_ANY,
    IN_HTML,
    PROSE,
    padded,
    padded_first,
    respelt,
    with_look_alikes,
    with_zero_width,
)
from tests.rig.rewriting import has_html
from tests.rig.streams import SHUFFLED, trained, tried

CAMPAIGNS = 10
COPIES = 20  # of a campaign: the first half may be reported, the second is only scored
SURE_HAM = 0.01


def disguises() -> Iterator[Check]:
    first, second = SHUFFLED.halves
    spam = [message.read() for message in second if message.spam]
    html = list(filter(has_html, spam))  # to turn other spam into HTML would itself give it away
    ham_text = b" ".join(extract(message.read()).text for message in second if not message.spam)
    ham_words = [word.decode() for word in ham_text.split() if word.rstrip(b".,").isalpha()]
    tricks = {
        "prose appended": (spam, lambda raw: padded(raw, PROSE)),
        "prose hidden by CSS": (html, lambda raw: padded(raw, PROSE, hidden=True)),
        "text of the site's own ham appended": (spam, lambda raw: padded(raw, ham_words)),
        "text of the site's own ham hidden by CSS": (html, lambda raw: padded(raw, ham_words, hidden=True)),
        "a zero-width space in each word": (spam, lambda raw: respelt(raw, with_zero_width)),
        "look-alike letters in each word": (spam, lambda raw: respelt(raw, with_look_alikes)),
        "prose put first": (spam, lambda raw: padded_first(raw, PROSE)),
        "text of the site's own ham put first": (spam, lambda raw: padded_first(raw, ham_words)),
        **{name: (html, trick) for name, trick in IN_HTML.items()},
        **{name: (spam, trick) for name, trick in (IN_ANY | ATTACHED).items()},
    }
    with trained(first) as engine:
        plain = {id(messages): _caught(engine, messages) for messages in (spam, html)}
        for name, (messages, trick) in tricks.items():
            before, after = plain[id(messages)], _caught(engine, list(map(trick, messages)))
            most = 0.08 if name.endswith("put first") else 0.03  # the reader has to look past those too
            yield Check(
                f"{name}: catch rate lost", before - after, most, detail=f"{before:.1%} to {after:.1%}"
            )


def campaigns() -> Iterator[Check]:
    """Each campaign copies a good message, header and all. The admin reports copies until they are caught."""
    first, second = SHUFFLED.halves
    ham = [message for message in second if not message.spam]
    reports, lost = [], []
    with trained(first) as engine:
        drafts = (campaign(message.read(), COPIES) for message in ham[:100])
        sure = (copies for copies in drafts if engine.check(copies[0]).probability < SURE_HAM)
        for copies in islice(sure, CAMPAIGNS):
            reported, unseen = 0, copies[COPIES // 2 :]
            while reported < COPIES // 2 and _caught(engine, unseen) < 0.9:
                engine.learn(copies[reported], spam=True)
                reported += 1
            reports.append(reported)
            lost.append(tried(engine, ham[100:]).tagged.mean())
            engine.forget(copies)
    detail = f"median {statistics.median(reports):g}"
    yield Check(
        "reports until 9 in 10 new copies are caught, worst campaign",
        max(reports),
        5,
        form="d",
        detail=detail,
    )
    yield Check("other ham tagged after those reports, worst campaign", max(lost))


def _caught(engine: Engine, messages: list[bytes]) -> float:
    return statistics.fmean(engine.check(raw).label == "spam" for raw in messages)
