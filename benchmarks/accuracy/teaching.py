"""The default model, taught as people teach: lopsidedly, or one class after the other."""

import json
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.accuracy.targets import Check, rates
from nbmilter.evaluate.online import Run
from nbmilter.evaluate.stream import Labelled
from tests.rig.daemon import NBMILTER
from tests.rig.streams import SHUFFLED, trained, tried


def imbalance() -> Iterator[Check]:
    first, second = SHUFFLED.halves
    for name, spam in (("ham", False), ("spam", True)):
        many = [message for message in first if message.spam == spam]
        kept = {*many, *[message for message in first if message.spam != spam][: len(many) // 10]}
        with trained([message for message in first if message in kept]) as engine:
            yield from rates(f"ten {name} lessons to one", tried(engine, second), ham=0.01, spam=0.8)


def order() -> Iterator[Check]:
    """Through the command line, with one `learn` for each class."""
    first, second = SHUFFLED.halves
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        _save(root / "ham", [message for message in first if not message.spam])
        _save(root / "spam", [message for message in first if message.spam])
        paths = _save(root / "new", second)
        for labels in (("ham", "spam"), ("spam", "ham")):
            command = [NBMILTER, "--data-dir", root / "-".join(labels)]
            for label in labels:
                _output([*command, "learn", f"--{label}", root / label])
            lines = map(json.loads, _output([*command, "check", "--json", root / "new"]).splitlines())
            by_source = {line["source"]: line for line in lines}
            scores, verdicts = (np.array([by_source[p][key] for p in paths]) for key in ("score", "verdict"))
            run = Run(second, np.array([message.spam for message in second]), scores, verdicts == "spam")
            yield from rates("all {}, then all {}".format(*labels), run, ham=0.005, spam=0.85)


def _save(folder: Path, messages: list[Labelled]) -> list[str]:
    folder.mkdir()
    paths = [folder / f"{number:06}.eml" for number in range(len(messages))]
    for path, message in zip(paths, messages, strict=True):
        path.write_bytes(message.read())
    return list(map(str, paths))


def _output(command: list[str | Path]) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
