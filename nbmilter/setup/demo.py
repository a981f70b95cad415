"""A whole site in one folder: the sample is learnt, and the real daemon filters into a Maildir."""

import secrets
import smtplib
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import zip_longest
from pathlib import Path

import yaml

from nbmilter.config import load
from nbmilter.engine import Engine, Lesson
from nbmilter.errors import NbmilterError
from nbmilter.mailfiles.paths import MailFiles
from nbmilter.setup.bundled import bundled
from nbmilter.store import Store
from nbmilter.store.selection import Selection
from nbmilter.store.verdicts import LoggedVerdict

HOST = "127.0.0.1"
RECIPIENT = "ann@example.test"
_SMTP_PORT, _WEB_PORT = 2525, 8025
_PATIENCE_SECONDS = 60.0
_POLL_SECONDS = 0.05


class Demo:
    def __init__(self, folder: Path) -> None:
        self.config, self.log, self.maildir = folder / "demo.yaml", folder / "demo.log", folder / "Maildir"
        self.smtp_port, self.web_port = _port(_SMTP_PORT), _port(_WEB_PORT)
        self.password = secrets.token_urlsafe(9)
        listener = {
            "placement": "maildir",
            "address": f"{HOST}:{self.smtp_port}",
            "maildir": str(self.maildir.absolute()),
        }
        settings = {
            "data_dir": "demo-data",
            "workers": 1,
            "listen": [listener],
            "quarantine": True,
            "web": {"address": f"{HOST}:{self.web_port}", "password": self.password},
        }
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.config.touch(0o600)
        self.config.write_text(yaml.safe_dump(settings, sort_keys=False))

    def learn(self) -> tuple[int, int]:
        """Teach the sample, and return how much ham and spam that is."""
        ham, spam = _sample("ham", "transactional"), _sample("spam")
        with Engine(load(self.config)) as engine:
            engine.learn_all(Lesson(raw, is_spam) for raw, is_spam in _in_turn(ham, spam))
        return len(ham), len(spam)

    @contextmanager
    def serving(self) -> Iterator[subprocess.Popen[bytes]]:
        command = [sys.executable, "-m", "nbmilter", "--config", str(self.config), "serve"]
        with self.log.open("wb") as log, subprocess.Popen(command, stdout=log, stderr=log) as daemon:
            try:
                self._wait(lambda: daemon.poll() is not None or "ready: " in self.log.read_text())
                if daemon.poll() is not None:
                    raise NbmilterError(f"The daemon did not start. {self.log.read_text().strip()}")
                yield daemon
            finally:
                daemon.terminate()

    def send_unseen(self) -> list[tuple[bool, LoggedVerdict]]:
        """Send mail that was not learnt. Return, for each, whether it is spam and what the daemon logged."""
        mail, since = _in_turn(_sample("unseen-ham"), _sample("unseen-spam")), time.time()
        with smtplib.SMTP(HOST, self.smtp_port, "demo.example", _PATIENCE_SECONDS) as smtp:
            for raw, _ in mail:
                smtp.sendmail("sender@example.org", RECIPIENT, b"\r\n".join([*raw.splitlines(), b""]))
        settings = load(self.config)
        store = Store.open(settings)
        with Engine(settings, store=store) as engine:
            log, lately = store.verdicts, Selection(since=since)
            identities = [engine.read(raw).identity for raw, _ in mail]
            self._wait(lambda: log.find(identities[-1], lately, 1))
            return [
                (spam, log.find(identity, lately, 1)[0])
                for (_, spam), identity in zip(mail, identities, strict=True)
            ]

    def _wait(self, done: Callable[[], object]) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not done():
            if time.monotonic() > deadline:
                raise NbmilterError(f"The daemon does not answer. See {self.log}.")
            time.sleep(_POLL_SECONDS)


def _sample(*names: str) -> list[bytes]:
    def fail(source: str, reason: str) -> None:
        raise NbmilterError(f"The sample {source} cannot be read: {reason}")

    return [found.raw for found in MailFiles([bundled("corpora") / f"{name}.mbox" for name in names], fail)]


def _in_turn(ham: list[bytes], spam: list[bytes]) -> list[tuple[bytes, bool]]:
    return [(raw, bool(place)) for pair in zip_longest(ham, spam) for place, raw in enumerate(pair) if raw]


def _port(usual: int) -> int:
    """The usual port, or if that is taken any free one."""
    try:
        trial = socket.create_server((HOST, usual))
    except OSError:
        trial = socket.create_server((HOST, 0))
    with trial:
        return int(trial.getsockname()[1])
