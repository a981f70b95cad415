"""Runs another program for what it prints, with a time limit and no shell."""

import os
import shutil
import subprocess
from collections.abc import Sequence

from nbmilter.errors import NbmilterError
from nbmilter.text import printable

# Postfix and Dovecot install their commands where a service's PATH may not look.
_MORE_PATH = "/usr/sbin:/usr/local/sbin"


def find(name: str) -> str | None:
    return shutil.which(name, path=f"{os.environ.get('PATH', os.defpath)}:{_MORE_PATH}")


def output(command: Sequence[str], seconds: float, *, given: str = "", quiet_status: int = 0) -> str:
    """Return the standard output. `quiet_status` is no failure unless the program also complained."""
    name = command[0]
    try:
        done = subprocess.run(
            [find(name) or name, *command[1:]],
            input=given,
            capture_output=True,
            timeout=seconds,
            encoding="utf-8",
            errors="replace",
        )
    except subprocess.TimeoutExpired:
        raise NbmilterError(f"{name} did not answer in time") from None
    except OSError as error:
        raise NbmilterError(f"{name} cannot be run: {error.strerror}") from None
    if done.returncode and (done.returncode != quiet_status or "fatal:" in done.stderr):
        complaint = printable(done.stderr.strip().rpartition("\n")[2])[:300]
        raise NbmilterError(f"{name} failed with status {done.returncode}: {complaint}".rstrip(": ."))
    return done.stdout
