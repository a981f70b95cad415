"""Postfix, Dovecot and the daemon, joined by the lines that `nbmilter init` prints."""

import contextlib
import os
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path
from unittest import mock

from tests.rig import systemctl
from tests.rig.command import run
from tests.rig.daemon import NBMILTER, Daemon
from tests.rig.dovecot import Dovecot
from tests.rig.postfix import Postfix
from tests.rig.server import ACCOUNT, PATIENCE, free_port


def printed_lines(report: str, heading: str) -> str:
    """The indented block under a heading of init's report, or "" if there is none."""
    block = re.search(rf"^{heading}.*:\n((?:    .*\n|\n)+)", report, re.MULTILINE)
    return textwrap.dedent(block[1]) if block else ""


def append(path: Path, lines: str):
    text = path.read_text()
    if path.name == "main.cf":  # postlogd can block for good on its own warnings of a name that is set twice
        for name in re.findall(r"(?m)^(\w+) *=", lines):
            text = re.sub(rf"(?m)^{name} *=.*\n(?:[ \t]+.*\n)*", "", text)
    path.write_text(f"{text}\n{lines}\n")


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
        self.service = self.postfix.subfolder("service")
        self.callback(systemctl.stop, self.service)
        self.stand_in("systemctl", f'exec {sys.executable} -I -S {systemctl.__file__} {self.service} "$@"')
        # Else each edit costs the two seconds that Postfix waits for a file to settle.
        postconf = self.postfix.package.root / "usr/sbin/postconf"
        self.stand_in("postconf", f'{postconf} "$@" && touch -d @1000000000 {self.postfix.etc}/*.cf')
        # The scripts sleep for a reload to end. Here the log shows that, unless the line gets lost.
        reloads = f"$(grep -c 'reload --' {self.postfix.log_file})"
        self.stand_in(
            "postfix",
            f'before={reloads}; {postconf.with_name("postfix")} "$@" || exit\n'
            f"for _ in $(seq 20); do [ {reloads} = $before ] || break; /bin/sleep 0.1; done",
        )
        self.stand_in("sleep", "/bin/sleep 0.2")
        self.stand_in("journalctl", f"cat {self.service}/log")

    def stand_in(self, program: str, script: str):
        self.dovecot.write(f"bin/{program}", f"#!/bin/sh\n{script}\n").chmod(0o755)

    def _call(self, command, status):
        self.postfix.backdate()
        options = {
            "stdout": subprocess.PIPE,
            "stderr": subprocess.STDOUT,
            "text": True,
            "timeout": 3 * PATIENCE,
        }
        done = subprocess.run(list(map(str, command)), env=self.environment, **options)
        assert done.returncode == status, f"{done.stdout}\n{self.postfix.log[-3000:]}"
        return done.stdout

    def script(self, name: str, *arguments, status=0) -> str:
        """Run one of init's scripts, and return all that it prints."""
        return self._call(["sh", self.folder / name, *arguments], status)

    def systemctl(self, verb: str):
        self._call(["systemctl", verb, "nbmilter"], 0)

    def command(self, *arguments, status=0) -> str:
        """Run a command in a process of its own."""
        return self._call([NBMILTER, "--config", self.config, *arguments], status)

    def place(self, data_dir: Path) -> Path:
        """Copy a data directory to where the service's account can reach it."""
        return shutil.copytree(data_dir, self.folder.with_name("lessons"))

    def settings_of_servers(self):
        postconf = [self.postfix.run("postconf", option) for option in ("-n", "-M")]
        return *postconf, self.dovecot.run("doveconf", "-n")

    def add_submission(self) -> int:
        """Give Postfix a port on which users log in with their Dovecot password, and return it."""
        port = free_port()
        options = "smtpd_sasl_auth_enable=yes smtpd_sasl_type=dovecot smtpd_recipient_restrictions="
        options += f" smtpd_sasl_path={self.dovecot.folder}/run/postfix-auth"
        entry = f"127.0.0.1:{port} inet n - n - - smtpd -o " + options.replace(" ", " -o ")
        append(self.postfix.etc / "master.cf", entry)
        append(self.dovecot.config, "service auth {\n  unix_listener postfix-auth {\n    mode = 0666\n  }\n}")
        return port

    def use_static_userdb(self):
        fields = {"uid": ACCOUNT.pw_uid, "gid": ACCOUNT.pw_gid, "home": f"{self.dovecot.mail}/%{{user}}"}
        lines = [f"{name}={value}" for name, value in fields.items()]
        self._use_userdb(
            f"userdb {{\n  driver = static\n  args = {' '.join(lines)}\n",
            "\n".join(["userdb static {", "fields {", *lines, "}", ""]),
        )

    def _use_userdb(self, for_2_3: str, for_2_4: str):
        block = for_2_3 if self.dovecot.version == "2.3" else for_2_4
        text = self.dovecot.config.read_text()
        self.dovecot.config.write_text(re.sub(r"userdb (?:passwd-file )?\{\n[^}]*", block, text))

    def use_system_users(self):
        """Dovecot serves the accounts of /etc/passwd, but keeps their mail in its own folder."""
        home = self.dovecot.mail
        self._use_userdb(
            f"userdb {{\n  driver = passwd\n  override_fields = home={home}/%n\n",
            f"userdb passwd {{\n  fields {{\n    home = {home}/%{{user | username}}\n  }}\n",
        )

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
