"""What every private server shares: a folder, loopback ports, and a process to start and stop."""

import collections
import contextlib
import os
import pwd
import random
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import psutil

from tests.rig.cache import cache

PATIENCE = 60.0  # seconds; only a failing test waits this long
IS_ROOT = os.geteuid() == 0
# Servers refuse to keep mail or data as root.
ACCOUNT = pwd.getpwnam("nobody") if IS_ROOT else pwd.getpwuid(os.geteuid())

_reservations = collections.deque(maxlen=200)


def free_port() -> int:
    """A loopback port that no other test process is given, and below the range of outgoing connections."""
    while True:
        port = random.SystemRandom().randrange(15000, 32000)
        reservation = socket.socket(socket.AF_UNIX)
        try:
            reservation.bind(f"\0nbmilter-tests-port-{port}")
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            reservation.close()
        else:
            _reservations.append(reservation)
            return port


def wait_for(condition, what="the condition", timeout=PATIENCE):
    """Poll until `condition()` is true, and return its value. `what` may be a function, called on failure."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:.0f} s for {what() if callable(what) else what}")
        time.sleep(0.02)
    return value


def accepts(address: int | str | Path) -> bool:
    """Whether something listens on a loopback port or a Unix socket."""
    tcp = isinstance(address, int)
    with socket.socket(socket.AF_INET if tcp else socket.AF_UNIX) as probe:
        return probe.connect_ex(("127.0.0.1", address) if tcp else str(address)) == 0


def _lives_in(group: int, process: psutil.Process) -> bool:
    try:
        ended = process.status() == psutil.STATUS_ZOMBIE and process.num_threads() == 1
        return not ended and os.getpgid(process.pid) == group
    except (ProcessLookupError, psutil.NoSuchProcess):
        return False


class Server:
    """A process with a folder of its own. As a context manager it starts, and leaves nothing behind."""

    stop_signal = signal.SIGTERM

    def __init__(self):
        # Not pytest's tmp_path: other accounts must enter it, and socket paths must be short.
        self.folder = Path(tempfile.mkdtemp(prefix=f"run-{type(self).__name__.lower()}-", dir=cache()))
        self.folder.chmod(0o755)
        self.log_file = self.folder / "log"
        self.log_file.touch()
        self.process = None

    def launch(self) -> subprocess.Popen:
        raise NotImplementedError

    def ready(self) -> bool:
        raise NotImplementedError

    def spawn(self, command, **options) -> subprocess.Popen:
        with self.log_file.open("ab") as log:
            return subprocess.Popen(
                [str(word) for word in command],
                **{"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log, "umask": 0o022} | options,
                start_new_session=True,
            )

    def write(self, name: str, text: str) -> Path:
        path = self.folder / name
        path.write_text(text)
        path.chmod(0o644)
        return path

    def subfolder(self, name: str, owner: pwd.struct_passwd | None = None) -> Path:
        path = self.folder / name
        path.mkdir(exist_ok=True)
        path.chmod(0o755)
        if owner:
            os.chown(path, owner.pw_uid, owner.pw_gid)
        return path

    @property
    def log(self) -> str:
        return self.log_file.read_text(errors="replace")

    def wait_for(self, condition, what):
        return wait_for(
            condition, lambda: f"{what}. The log of {type(self).__name__} ends:\n{self.log[-4000:]}"
        )

    def start(self):
        self.process = self.launch()
        self.wait_for(lambda: self.process.poll() is not None or self.ready(), "the server to start")
        if self.process.poll() is not None:
            raise RuntimeError(f"{type(self).__name__} exited with {self.process.returncode}:\n{self.log}")
        return self

    def stop(self) -> int | None:
        """Stop it in good order, and return its exit status."""
        if self.process is None:
            return None
        self.process.send_signal(self.stop_signal)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(PATIENCE)
        return self.kill()

    def kill(self) -> int | None:
        """End it and its children at once, as a crash would."""
        process, self.process = self.process, None
        if process is None:
            return None
        children = []
        with contextlib.suppress(ProcessLookupError, psutil.NoSuchProcess):
            if process.returncode is None:
                children = psutil.Process(process.pid).children(recursive=True)
            os.killpg(process.pid, signal.SIGKILL)
        # A dying child still holds the listening socket.
        wait_for(lambda: not any(_lives_in(process.pid, child) for child in children), "its children to end")
        return process.wait()

    def restart(self):
        self.stop()
        return self.start()

    def close(self):
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_):
        self.close()
