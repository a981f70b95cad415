"""The default model online: its ranking, its thresholds and its probabilities."""

from collections.abc import Iterator
from dataclasses import replace

from benchmarks.accuracy import peers
from benchmarks.accuracy.targets import Check, rates
from nbmilter.config import Settings
from nbmilter.evaluate.measures import Ranking, calibration_error
from nbmilter.evaluate.online import Feedback
from tests.rig.streams import ARRIVAL, ENRON, NOISY_ARRIVAL, NOISY_SHUFFLED, SHUFFLED, available, online

DEFAULTS = Settings()
MOST_MISRANKED = {
    ARRIVAL: 0.0006,
    SHUFFLED: 0.0007,
    NOISY_ARRIVAL: 0.0015,
    NOISY_SHUFFLED: 0.0015,
    ENRON: 0.0003,
}


def ranking() -> Iterator[Check]:
    for stream in available(*MOST_MISRANKED):
        run = online(stream, DEFAULTS.model)
        ranked, most = Ranking(run.spam, run.scores), MOST_MISRANKED[stream]
        if stream is ENRON:
            most = min(most, Ranking(run.spam, peers.online(peers.Bogofilter, stream)).misranked() / 2)
        interval = "{:.3%} to {:.3%}".format(*ranked.interval())
        yield Check(f"{stream.name}: 1-ROCA", ranked.misranked(), most, form=".3%", detail=interval)


def thresholds() -> Iterator[Check]:
    for stream in available(SHUFFLED, ARRIVAL, ENRON):
        run, bound = online(stream, DEFAULTS.model).second_half, stream is SHUFFLED
        yield from rates(stream.name, run, ham=0.002 if bound else None, spam=0.95 if bound else None)
        held = (run.probabilities[~run.spam] >= DEFAULTS.quarantine_threshold).sum()
        yield Check(f"{stream.name}: ham at the quarantine threshold", held, 0 if bound else None, form="d")


def calibration() -> Iterator[Check]:
    for stream in available(ARRIVAL, SHUFFLED, ENRON):
        run = online(stream, DEFAULTS.model).second_half
        error = calibration_error(run.spam, run.probabilities)
        yield Check(f"{stream.name}: calibration error", error, most=0.01, form=".4f")
        band = run.spam[(run.probabilities >= 0.9) & (run.probabilities <= 0.999)]
        name = f"{stream.name}: spam among mail given 0.9 to 0.999"
        yield Check(name, band.mean(), least=0.9, detail=f"of {len(band):,}")


def feedback() -> Iterator[Check]:
    kinds = {
        "labels 500 messages late": Feedback(delay=500),
        "a fifth of messages labelled": Feedback(share=0.2),
        "5% of labels wrong": NOISY_SHUFFLED.feedback,
    }
    for name, kind in kinds.items():
        stream = NOISY_SHUFFLED if kind.wrong else replace(SHUFFLED, feedback=kind)
        yield from rates(name, online(stream, DEFAULTS.model).second_half, ham=None, spam=None)
