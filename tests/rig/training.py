"""Data directories that have learnt enough to give verdicts."""

import subprocess
import tempfile
from pathlib import Path

from tests.rig.daemon import NBMILTER
from tests.rig.mail import lessons


def train(data_dir: Path, count: int = 60) -> Path:
    """Teach the site `count` generated messages of each class."""
    with tempfile.TemporaryDirectory() as name:
        ham, spam = Path(name, "ham"), Path(name, "spam")
        ham.mkdir()
        spam.mkdir()
        for number, (message, is_spam) in enumerate(lessons(count)):
            ((spam if is_spam else ham) / f"{number:06}.eml").write_bytes(message)
        command = [NBMILTER, "--data-dir", data_dir, "learn", "--ham", ham, "--spam", spam]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return data_dir
