"""Postfix, Dovecot and the daemon, joined by the lines that `nbmilter init` prints."""

import contextlib
import os
import re
import textwrap
from pathlib import Path
from unittest import mock

from tests.rig.command import run
from tests.rig.daemon import Daemon
from tests.rig.dovecot import Dovecot
from tests.rig.postfix import Postfix
from tests.rig.server import ACCOUNT, free_port


def printed_lines(report: str, heading: str) -> str:
    """The indented block under a heading of init's report, or "" if there is none."""
    block = re.search(rf"^{heading}.*:\n((?:    .*\n|\n)+)", report, re.MULTILINE)
    return textwrap.dedent(block[1]) if block else ""


def append(path: Path, lines: str):
    path.write_text(f"{path.read_text()}\n{lines}\n")


class Installation(contextlib.ExitStack):
    """Begins with servers that know no filter, not yet started.

    Postfix delivers to Dovecot by LMTP, or with `lmtp=False` into Maildirs of its own.
    """

    def __init__(self, main="", master="", *, lmtp=True):
        super().__init__()
        with contextlib.ExitStack() as closing:
            self.dovecot = Dovecot(plain=True)
            closing.callback(self.dovecot.close)
            self.postfix = Postfix(main, master, lmtp=self.dovecot.lmtp_port if lmtp else None)
            closing.callback(self.postfix.close)
            self.push(closing.pop_all())
        self.folder = self.postfix.folder / "nbmilter"
        self.config = self.folder / "config.yaml"
        self.environment = self.postfix.environment | {
            "PATH": f"{self.dovecot.commands}{os.pathsep}{self.postfix.environment['PATH']}"
        }

    def run(self, *arguments, status=0):
        """Run a command in this process. Not for a doctor that would give up root."""
        self.postfix.backdate()
        with mock.patch.dict(os.environ, self.environment):
            return run(self.data_dir, "--config", self.config, *arguments, status=status)

    def run_init(self, data_dir: Path, *options, status=0):
        self.data_dir = data_dir
        return self.run("init", *options, status=status)

    def init(self, data_dir: Path, placement: str | None = None) -> str:
        """Run init with ports that are free, and return what it prints."""
        options = ["--account", ACCOUNT.pw_name, *(["--placement", placement] if placement else [])]
        if placement != "front":  # which takes Postfix's port
            options += ["--listen", f"127.0.0.1:{free_port()}"]
        if placement not in (None, "lmtp", "milter"):
            options += ["--next-hop", f"127.0.0.1:{free_port()}"]
        return self.run_init(data_dir, *options).stdout

    def paste(self, report: str):
        """Add the printed lines to the servers' files, as an admin would."""
        append(self.postfix.etc / "main.cf", printed_lines(report, "Postfix, main.cf"))
        append(self.postfix.etc / "master.cf", printed_lines(report, "Postfix, master.cf"))
        append(self.dovecot.config, printed_lines(report, "Dovecot 2"))
        (self.folder / "junk.sieve").write_text(printed_lines(report, "Sieve"))

    def start_servers(self):
        self.dovecot.start()
        self.postfix.start()

    def start_daemon(self):
        self.daemon = self.enter_context(Daemon(self.config, environment=self.environment))
