"""`nbmilter serve` as a process: starting, reloading, replacing children and stopping."""

import signal
import socket
import subprocess

import psutil
import pytest

from tests.rig import mail
from tests.rig.daemon import NBMILTER, Daemon
from tests.rig.server import PATIENCE, accepts, free_port, wait_for

BLOCKED = "offer0@deals0.invalid"


def spamd(port):
    return {"placement": "spamd", "address": f"127.0.0.1:{port}"}


def request():
    message = mail.spam(sender=BLOCKED)
    return b"CHECK SPAMC/1.5\r\nContent-length: %d\r\n\r\n%s" % (len(message), message)


def connect(port):
    return socket.create_connection(("127.0.0.1", port), PATIENCE)


def answer(connection, sent):
    with connection:
        connection.sendall(sent)
        return connection.makefile("rb").read()


def check(port):
    return answer(connect(port), request())


def children(daemon, kind=""):
    found = []
    for child in psutil.Process(daemon.process.pid).children():
        try:
            if child.name().startswith(f"nbm-{kind}") and child.status() != psutil.STATUS_ZOMBIE:
                found.append(child)
        except psutil.NoSuchProcess:
            continue
    return found


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def half_sent(daemon, port):
    """A connection whose request, but for its last byte, a worker has taken up."""
    connection = connect(port)
    connection.sendall(request()[:-1])
    wait_for(
        lambda: any(
            each.raddr == connection.getsockname()
            for worker in children(daemon, "worker")
            for each in worker.net_connections()
        )
    )
    return connection


@pytest.fixture
def port():
    return free_port()


@pytest.fixture
def daemon(port):
    with Daemon({"listen": [spamd(port)]}, environment={"WATCHDOG_USEC": "300000"}) as server:
        yield server


def test_a_reload_under_load_changes_the_settings_and_fails_no_request(daemon, port):
    assert b"Spam: False" in check(port)
    begun = half_sent(daemon, port)
    daemon.configure({"block": [BLOCKED], "workers": 2})
    daemon.process.send_signal(signal.SIGHUP)
    notices = []

    def reloaded():
        assert check(port).startswith(b"SPAMD/1.1 0 EX_OK")
        notices.extend(daemon.notices())
        return "READY=1" in notices

    wait_for(reloaded)
    assert notices.index("RELOADING=1") < notices.index("READY=1")
    assert answer(begun, request()[-1:]).startswith(b"SPAMD/1.1 0 EX_OK")
    wait_for(
        lambda: sorted(each.name() for each in children(daemon, "worker")) == ["nbm-worker1", "nbm-worker2"]
    )
    assert b"Spam: True" in check(port)


def test_a_reload_moves_a_listener_and_frees_the_old_port(daemon, port):
    moved = free_port()
    daemon.configure({"listen": [spamd(moved)]})
    daemon.reload()
    assert b"EX_OK" in check(moved)
    wait_for(lambda: not accepts(port))


def test_bad_settings_on_reload_leave_the_old_ones_in_force(trained_dir, port):
    good = {"listen": [spamd(port)], "block": [BLOCKED], "data_dir": trained_dir}
    with Daemon(good) as daemon, socket.create_server(("127.0.0.1", 0)) as taken:
        kept = daemon.settings
        for fault, cause in [
            ({"treshold": 0.8}, "treshold"),
            ({"listen": [spamd(taken.getsockname()[1])]}, "Address already in use"),
            ({"model": "bernoulli"}, "was trained as"),  # only a worker finds this one
        ]:
            daemon.settings = dict(kept)
            daemon.configure({"block": []} | fault)
            daemon.reload()
            assert cause in daemon.log.rpartition("the old settings stay in force")[2]
            assert b"Spam: True" in check(port)


def test_killed_children_are_replaced_and_a_waiting_client_is_served(daemon, port):
    [background] = wait_for(lambda: children(daemon, "background"))
    [worker] = children(daemon, "worker")
    background.kill()
    worker.kill()
    wait_for(lambda: has_ended(worker))
    assert b"EX_OK" in check(port)
    [new] = wait_for(lambda: [each for each in children(daemon, "background") if each != background])
    wait_for(lambda: new.nice() > psutil.Process(daemon.process.pid).nice() or new.nice() == 19)
    assert "worker1 ended and will be replaced: killed by signal 9" in daemon.log


def test_while_no_worker_can_open_the_database_clients_are_turned_away_then_served_again(daemon, port):
    away = daemon.data_dir.rename(daemon.folder / "away")
    daemon.data_dir.write_text("in the way")
    children(daemon, "worker")[0].kill()
    daemon.wait_for(lambda: "worker1 ended and will be replaced: Cannot" in daemon.log, "a failed start")
    assert answer(connect(port), b"") == b""
    daemon.data_dir.unlink()
    away.rename(daemon.data_dir)

    def served():
        try:
            return b"EX_OK" in check(port)
        except ConnectionError:
            return False

    wait_for(served)


def test_the_watchdog_hears_from_us_only_while_a_worker_runs(daemon):
    wait_for(lambda: "WATCHDOG=1" in daemon.notices())
    [worker] = children(daemon, "worker")
    worker.suspend()
    wait_for(lambda: "STATUS=No worker answers" in daemon.notices())
    daemon.notices()
    daemon.configure({"treshold": 1})
    daemon.process.send_signal(signal.SIGHUP)  # so that the supervisor goes round at least once
    notices = []
    wait_for(lambda: notices.extend(daemon.notices()) or "READY=1" in notices)
    assert "WATCHDOG=1" not in notices + daemon.notices()
    worker.resume()
    wait_for(lambda: "WATCHDOG=1" in daemon.notices())


def test_sigterm_closes_the_port_but_finishes_an_open_request(daemon, port):
    begun = half_sent(daemon, port)
    daemon.process.terminate()
    wait_for(lambda: not accepts(port))
    assert answer(begun, request()[-1:]).startswith(b"SPAMD/1.1 0 EX_OK")
    assert daemon.process.wait(PATIENCE) == 0
    assert "STOPPING=1" in daemon.notices()
    assert "Traceback" not in daemon.log


def test_no_child_outlives_a_killed_supervisor(daemon, port):
    wait_for(lambda: children(daemon, "background"))
    orphans = children(daemon)
    daemon.process.kill()
    wait_for(lambda: all(map(has_ended, orphans)))
    wait_for(lambda: not accepts(port))


def test_a_client_past_the_connection_limit_is_told_to_try_later(port):
    with Daemon({"listen": [spamd(port)], "limits": {"connections": 1}}) as daemon:
        begun = half_sent(daemon, port)
        assert answer(connect(port), b"") == b"SPAMD/1.1 75 EX_TEMPFAIL: Too many connections\r\n"
        assert b"EX_OK" in answer(begun, request()[-1:])
        assert "Traceback" not in daemon.log


def test_a_web_port_in_use_stops_the_start(port):
    with socket.create_server(("127.0.0.1", port)):
        daemon = Daemon({"web": {"address": f"127.0.0.1:{port}", "password": "long enough"}})
        with pytest.raises(RuntimeError, match="web interface cannot listen"), daemon:
            pass


def test_lines_for_journald_have_a_priority_and_no_time(port):
    daemon = Daemon(None, "--spamd", f"127.0.0.1:{port}")
    stream = daemon.log_file.stat()
    daemon.environment = {"JOURNAL_STREAM": f"{stream.st_dev}:{stream.st_ino}"}
    with daemon:
        assert f"<6>ready: spamd on 127.0.0.1:{port}; workers: 1" in daemon.log.splitlines()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--milter {taken}", "Address already in use"),
        ("", "nothing to serve"),
        ("--milter 8891", "HOST:PORT"),
        ("--listen {taken}", "--relay or --maildir"),
        ("--relay {taken} --maildir inbox", "not both"),
        ("--milter {taken} --allow-tell", "needs --spamd"),
    ],
)
def test_a_start_that_cannot_work_ends_with_one_line(tmp_path, arguments, cause):
    (tmp_path / "empty.yaml").touch()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        words = arguments.format(taken=f"127.0.0.1:{taken.getsockname()[1]}").split()
        command = [NBMILTER, "--config", "empty.yaml", "--data-dir", "data", "serve", *words]
        done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, cwd=tmp_path)
    [line] = done.stderr.splitlines()
    assert (done.returncode, cause in line) == (1, True), line
