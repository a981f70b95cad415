"""Every model and baseline beside the peers, and the word models as their vocabulary grows."""

import numpy as np

from benchmarks.accuracy import peers
from benchmarks.accuracy.targets import markdown
from nbmilter.config import Settings
from nbmilter.config.model import MODEL_NAMES, ModelSettings
from nbmilter.evaluate.baselines import Baseline, Split, linear_models, majority_class, our_model
from nbmilter.evaluate.measures import Ranking, Values
from tests.rig.streams import (
    ARRIVAL,
    ENRON,
    NOISY_ARRIVAL,
    NOISY_SHUFFLED,
    SHUFFLED,
    Stream,
    available,
    online,
)

VOCABULARIES = (10, 100, 1000, 10_000, 30_000, None)


def comparison() -> str:
    streams = available(ARRIVAL, SHUFFLED, NOISY_ARRIVAL, NOISY_SHUFFLED, ENRON)
    split = Split.of(SHUFFLED.messages, SHUFFLED.labels)
    rows = []
    for name in MODEL_NAMES:
        model = ModelSettings(name=name)
        cells = [_cell(stream, online(stream, model).scores) for stream in streams]
        rows.append([f"`{name}`", *cells, *_split_cells(our_model(Settings(model=model), split))])
    rows[1:1] = [
        [
            peer.name,
            *(_peer_cell(peer, stream) for stream in streams),
            *_split_cells(peers.on_split(peer, split)),
        ]
        for peer in peers.PEERS
    ]
    rows += [
        [baseline.name, *[""] * len(streams), *_split_cells(baseline)]
        for baseline in [*linear_models(Settings(), split), majority_class(split)]
    ]
    return markdown(["", *(stream.name for stream in streams), "split", "accuracy", "training"], rows)


def vocabulary() -> str:
    columns = [(s, name) for s in available(SHUFFLED, ENRON) for name in ("bernoulli", "multinomial")]
    rows = [
        [
            f"{size:,}" if size else "all",
            *(_cell(s, online(s, ModelSettings(name=name, vocabulary=size)).scores) for s, name in columns),
        ]
        for size in VOCABULARIES
    ]
    return markdown(["words", *(f"{stream.name}, `{name}`" for stream, name in columns)], rows)


def _cell(stream: Stream, scores: Values) -> str:
    ranking = Ranking(np.array([message.spam for message in stream.messages]), scores)
    return _pair(ranking.misranked(), ranking.missed_at(0.01))


def _peer_cell(peer: peers.Peer, stream: Stream) -> str:
    if len(stream.messages) > peer.longest_stream:
        return "too slow"
    return _cell(stream, peers.online(peer, stream))


def _split_cells(result: Baseline) -> list[str]:
    ranking = _pair(result.one_minus_roca, result.spam_missed_at_1_percent_ham_lost)
    return [ranking, f"{result.accuracy:.1%}", f"{result.training_seconds:.1f} s"]


def _pair(misranked: float, missed: float) -> str:
    return f"{100 * misranked:.3f} / {100 * missed:.1f}"
