"""Sites that have little to go on: a few spam, only another server's spam, or no mail of some kind."""

import functools
import random
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from benchmarks.accuracy.targets import Check
from nbmilter.engine import Engine, Lesson, Reading
from tests.rig.corpora import labelled
from tests.rig.streams import without_route

SEEDS = 5
_READER = Engine.scratch()


@functools.cache
def _mail(corpus: str, spam: bool, prepare=bytes, step: int = 1) -> list[Reading]:
    paths = [path for path, label in labelled(corpus) if label == spam][::step]
    return [_READER.read(prepare(path.read_bytes())) for path in paths]


def _shuffled(mail: list, seed: int) -> list:
    return random.Random(seed).sample(mail, len(mail))


def _tags(ham: list[Reading], spam: list[Reading], seed: int, *unseen: list[Reading]) -> list[list[bool]]:
    lessons = [Lesson(each, False) for each in ham] + [Lesson(each, True) for each in spam]
    with Engine.scratch() as engine:
        engine.learn_all(_shuffled(lessons, seed))
        return [[engine.check(each).label == "spam" for each in mail] for mail in unseen]


def _rates(name: str, runs: list, most: float | None, least: float | None) -> Iterator[Check]:
    lost, caught = (np.array([np.mean(tags) for tags in side]) for side in zip(*runs, strict=True))
    yield Check(f"{name}: ham tagged", lost.mean(), most=most, detail=f"worst {lost.max():.2%}")
    yield Check(f"{name}: spam caught", caught.mean(), least=least, detail=f"worst {caught.min():.0%}")


def few_spam() -> Iterator[Check]:
    sites = (
        ("spamassassin", 500, 1, SEEDS, 0.003, (0.55, 0.75, 0.85)),
        ("recent-site", 100, 1, 4 * SEEDS, 0.01, (0.5, 0.65, 0.8)),
        ("enron", 500, 5, SEEDS, None, (None,) * 3),
    )
    for corpus, good, step, seeds, most, targets in sites:
        for count, least in zip((10, 20, 50), targets, strict=True):
            runs = []
            for seed in range(seeds):
                ham, spam = (_shuffled(_mail(corpus, label, step=step), seed) for label in (False, True))
                runs.append(_tags(ham[:good], spam[:count], seed, ham[good:], spam[count:]))
            yield from _rates(f"{corpus}, {good} ham and {count} spam", runs, most, least)


def foreign_spam() -> Iterator[Check]:
    """A site's 1,000 good messages, and up to 1,000 spam that other servers received."""
    others = [each for name in ("recent-spam", "recent-spam-2", "recent-site") for each in _mail(name, True)]
    runs = []
    for seed in range(SEEDS):
        ham, spam = _shuffled(_mail("spamassassin", False), seed), _shuffled(others, seed)
        runs.append(_tags(ham[:1000], spam[:1000], seed, ham[1000:], _mail("spamassassin", True)))
    yield from _rates("spamassassin's ham, the recent corpora's spam", runs, 0.005, 0.35)


def unfamiliar() -> Iterator[Check]:
    """Each kind of recent good mail is left out in turn, against recent spam."""
    kinds = defaultdict(list, {"recent-site": _mail("recent-site", False, without_route)})
    for (path, _), reading in zip(
        labelled("recent-ham"), _mail("recent-ham", False, without_route), strict=True
    ):
        kinds[path.parent.name].append(reading)
    corpora = ("recent-spam", "recent-spam-2", "recent-site")
    all_spam = [each for name in corpora for each in _mail(name, True, without_route)]
    for kind, unseen in kinds.items():
        ham = [each for other, mail in kinds.items() if other != kind for each in mail]
        runs = []
        for seed in range(SEEDS):
            spam = _shuffled(all_spam, seed)
            runs.append(_tags(ham, spam[:1000], seed, unseen, spam[1000:]))
        yield from _rates(f"{kind} never seen", runs, 0.05, None)
