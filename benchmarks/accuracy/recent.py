"""Ranking on one site's recent mail: `python -m benchmarks.accuracy.recent`.

The corpus has only 300 messages, so the figure is the mean of ten orders.
"""

import random
import statistics

from nbmilter.engine import Engine
from nbmilter.evaluate.measures import Ranking
from nbmilter.evaluate.online import run_online
from tests.rig.streams import Stream

SHUFFLES = 10


def misranked(seed: int) -> float:
    messages = list(Stream("recent", "recent-site").messages)
    random.Random(seed).shuffle(messages)
    with Engine.scratch() as engine:
        run = run_online(engine, messages)
    return Ranking(run.spam, run.scores).misranked()


if __name__ == "__main__":
    shares = [misranked(seed) for seed in range(SHUFFLES)]
    print(f"1-ROCA {statistics.fmean(shares):.2%} ({min(shares):.2%} to {max(shares):.2%})")
