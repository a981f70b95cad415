"""bogofilter and CRM114, as Debian packages them, on the same streams. Neither uses the network.

Their scores are cached by the mail and the labels, as they take minutes and never change.
"""

import hashlib
import json
import re
import resource
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from nbmilter.evaluate.baselines import Baseline, Split
from nbmilter.evaluate.measures import Values
from nbmilter.evaluate.stream import Labelled
from tests.rig.cache import cached
from tests.rig.packages import tool, unpacked
from tests.rig.streams import Stream

MOST_SECONDS = 60  # for one message
MOST_MEMORY = 2 << 30
IN_MEMORY = Path("/dev/shm")  # bogofilter syncs its word list after each lesson


def _run(command: Sequence[str | Path], raw: bytes, folder: str, fine: Sequence[int] = (0,)) -> bytes:
    limited = ["prlimit", f"--as={MOST_MEMORY}", *command]
    done = subprocess.run(limited, input=raw, capture_output=True, cwd=folder, timeout=MOST_SECONDS)
    if done.returncode not in fine:
        raise RuntimeError(f"{command[0]} failed: {(done.stderr or done.stdout).decode(errors='replace')}")
    return done.stdout


class Bogofilter:
    """Its built-in defaults, taught every message."""

    name = "bogofilter"
    longest_stream = 1_000_000

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._command = [tool("bogofilter"), "--no-config-file", "--bogofilter-dir", folder]
        self._has_lessons = False

    def score(self, raw: bytes) -> float:
        if not self._has_lessons:  # there is no word list to open yet
            return 0.0
        return float(_run([*self._command, "-TT"], raw, self._folder, fine=(0, 1, 2))) - 0.5

    def learn(self, raw: bytes, spam: bool) -> None:
        _run([*self._command, "-s" if spam else "-n"], raw, self._folder)
        self._has_lessons = True


class Crm114:
    """Orthogonal sparse bigrams, taught when wrong or near the boundary, as its own mail scripts do."""

    name = "CRM114"
    longest_stream = 10_000  # it slows as its files fill: 33,715 messages were not done in half an hour
    _METHOD = "<osb unique microgroom>"
    _MARGIN = 10
    _MOST_BYTES = 1 << 16

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._crm = unpacked("crm114").program("crm")
        self._scored = (None, 0.0)
        for name in ("spam", "ham"):  # classifying needs both files
            self._execute(f"learn {self._METHOD} ({name}.css)", b"start")

    def score(self, raw: bytes) -> float:
        program = (
            f"isolate (:said:); {{classify {self._METHOD} (spam.css | ham.css) (:said:)}}; output /:*:said:/"
        )
        score = float(re.search(rb"pR: *(\S+)", self._execute(program, raw))[1])
        self._scored = (raw, score)
        return score

    def learn(self, raw: bytes, spam: bool) -> None:
        score = self._scored[1] if self._scored[0] is raw else self.score(raw)
        if (score if spam else -score) < self._MARGIN:
            self._execute(f"learn {self._METHOD} ({'spam' if spam else 'ham'}.css)", raw)

    def _execute(self, program: str, raw: bytes) -> bytes:
        return _run([self._crm, f"-{{{program}}}"], raw[: self._MOST_BYTES], self._folder)


Peer = type[Bogofilter] | type[Crm114]
PEERS: tuple[Peer, ...] = (Bogofilter, Crm114)
Step = tuple[Labelled, bool, bool | None]  # a message, whether to score it, and the label to teach


def online(peer: Peer, stream: Stream) -> Values:
    steps = [(message, True, label) for message, label in zip(stream.messages, stream.labels, strict=True)]
    return np.array(_results(peer, steps)["scores"])


def on_split(peer: Peer, split: Split) -> Baseline:
    steps = [(message, False, spam) for message, spam in split.lessons] + [
        (m, True, None) for m in split.test
    ]
    results = _results(peer, steps)
    return Baseline.of(peer.name, split.truth, np.array(results["scores"]), results["training_seconds"])


def _results(peer: Peer, steps: list[Step]) -> dict:
    def fill(folder: Path) -> None:
        print(f"Running {peer.name} on {len(steps):,} messages", file=sys.stderr)
        scores, seconds = [], 0.0
        with tempfile.TemporaryDirectory(dir=IN_MEMORY if IN_MEMORY.is_dir() else None) as own:
            running = peer(own)
            for message, scored, label in steps:
                raw = message.read()
                if scored:
                    scores.append(running.score(raw))
                if label is not None:
                    start = _children_seconds()
                    running.learn(raw, label)
                    seconds += _children_seconds() - start
        (folder / "results.json").write_text(json.dumps({"scores": scores, "training_seconds": seconds}))

    key = hashlib.sha256(repr([(message.source, *rest) for message, *rest in steps]).encode()).hexdigest()
    return json.loads((cached(f"scores-{peer.name}-{key[:16]}", fill) / "results.json").read_text())


def _children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
