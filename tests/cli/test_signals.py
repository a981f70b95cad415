"""However a command is told to end, it leaves no private copy and no process."""

import os
import signal
import subprocess

import psutil
import pytest

from nbmilter.engine import Engine
from nbmilter.system.parallel import cores
from tests.rig.cache import Unavailable
from tests.rig.command import run
from tests.rig.daemon import NBMILTER
from tests.rig.mail import spam
from tests.rig.records import hold
from tests.rig.server import PATIENCE, wait_for


def start(data_dir, *arguments):
    command = [NBMILTER, "--data-dir", data_dir, *arguments]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE)


@pytest.mark.parametrize(
    ("command", "number"),
    [("backup", signal.SIGTERM), ("restore", signal.SIGHUP), ("backup", signal.SIGKILL)],
)
def test_no_hidden_copy_stays(trained_dir, tmp_path, command, number):
    with Engine.open(trained_dir) as engine, engine.store.database.transaction():
        for _ in range(400):
            hold(engine.store.quarantine, os.urandom(100_000))
    run(trained_dir, "backup", tmp_path / "backup")
    site = trained_dir if command == "backup" else tmp_path / "new"
    with start(site, command, tmp_path / "backup", "--force") as process:
        while not list(tmp_path.rglob(".nbmilter-*/*")):
            assert process.poll() is None
        process.send_signal(number)
        assert b"Traceback" not in process.communicate(timeout=PATIENCE)[1]
    if number == signal.SIGKILL:  # which only the next run can clean up after
        run(site, command, tmp_path / "backup", "--force")
    assert list(tmp_path.rglob(".nbmilter-*")) == []


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_no_process_outlives_learn(tmp_path, number):
    if cores() == 1:
        raise Unavailable("with one core, `learn` starts no processes")
    (tmp_path / "mbox").write_bytes(b"".join(b"From x\n" + spam(n) + b"\n" for n in range(5000)))
    with start(tmp_path / "data", "learn", "--spam", tmp_path / "mbox") as process:
        children = wait_for(psutil.Process(process.pid).children)
        process.send_signal(number)
        process.communicate(timeout=PATIENCE)  # ends only when the children have closed the pipe too
    assert children
    assert process.returncode
