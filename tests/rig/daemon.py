"""`nbmilter serve` as a process of its own, run the way an admin runs it."""

import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import yaml

from tests.rig.server import PATIENCE, Server

NBMILTER = Path(sys.executable).with_name("nbmilter")


class Daemon(Server):
    """Serves with `settings`, a dict as in the YAML file, or with the file at that path.

    Unless the dict says otherwise it has one worker and a new data directory, and sends no digests, which
    would turn up in mailboxes at any moment. `arguments` follow `serve`, and `prefix` is a command to run it
    under, such as strace. It has started once it says so to systemd.
    """

    def __init__(self, settings: dict | Path | None = None, *arguments, environment=None, prefix=()):
        super().__init__()
        self.arguments, self.prefix = arguments, prefix
        self.environment = environment or {}
        self._notices = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        self._notices.bind(str(self.folder / "notify"))
        if isinstance(settings, Path):
            self.config = settings
        else:
            self.config = self.folder / "config.yaml"
            self.settings = {"data_dir": self.folder / "data", "workers": 1, "digest": {"send": False}}
            self.configure(settings or {})

    def configure(self, changes: dict):
        """Change top-level settings in the file; `reload` or `restart` puts them in force."""
        self.settings |= changes
        self.config.write_text(yaml.safe_dump(json.loads(json.dumps(self.settings, default=str))))
        self.config.chmod(0o600)

    @property
    def data_dir(self) -> Path:
        return Path(yaml.safe_load(self.config.read_text())["data_dir"])

    def launch(self):
        self.notices()
        environment = os.environ | self.environment | {"NOTIFY_SOCKET": self._notices.getsockname()}
        command = [*self.prefix, NBMILTER, "--config", self.config, "serve", *self.arguments]
        return self.spawn(command, env=environment)

    def notices(self) -> list[str]:
        """The lines that it has sent to systemd since the last call."""
        lines = []
        while True:
            try:
                lines += self._notices.recv(4096).decode().splitlines()
            except BlockingIOError:
                return lines

    def ready(self):
        return "READY=1" in self.notices()

    def reload(self):
        self.notices()
        self.process.send_signal(signal.SIGHUP)
        self.wait_for(self.ready, "the reload to end")

    def run(self, *arguments, input: bytes | None = None) -> str:
        """Run another nbmilter command with the same settings, and return what it printed."""
        command = [NBMILTER, "--config", self.config, *map(str, arguments)]
        done = subprocess.run(
            command, input=input, capture_output=True, timeout=PATIENCE, env=os.environ | self.environment
        )
        if done.returncode:
            raise RuntimeError(f"nbmilter {arguments[0]} failed: {(done.stderr + done.stdout).decode()}")
        return done.stdout.decode()

    def close(self):
        super().close()
        self._notices.close()
