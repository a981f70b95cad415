"""The systemd unit, as systemd itself judges it."""

import re
import subprocess
from pathlib import Path

import pytest

from tests.rig import mail, site
from tests.rig.cache import Unavailable
from tests.rig.daemon import NBMILTER, Daemon
from tests.rig.packages import tool
from tests.rig.server import free_port

UNIT = Path(__file__).parents[2] / "systemd/nbmilter.service"


@pytest.fixture
def unit(tmp_path):
    installed = tmp_path / UNIT.name
    installed.write_text(UNIT.read_text().replace("/opt/nbmilter/bin/nbmilter", str(NBMILTER)))
    return installed


def analyze(*arguments):
    done = subprocess.run([tool("systemd-analyze"), *arguments], capture_output=True, text=True)
    if "'/run/systemd/': Permission denied" in done.stderr:
        raise Unavailable("without a running systemd, only root can check a unit")
    return done


def test_systemd_finds_no_fault_in_the_unit(unit):
    done = analyze("verify", "--recursive-errors=no", unit)
    assert (done.returncode, UNIT.name in done.stderr) == (0, False), done.stderr


def test_the_units_exposure_is_at_most_two(unit):
    done = analyze("security", "--offline=true", "--threshold=20", unit)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Overall exposure level" in done.stdout


@pytest.mark.parametrize(("settings", "status"), [("threshold: 0.8", 0), ("treshold: 0.8", 1)])
def test_a_reload_fails_if_the_settings_are_bad(unit, tmp_path, settings, status):
    config = tmp_path / "config.yaml"
    config.write_text(settings)
    last = re.findall(r"^ExecReload=(.*)", unit.read_text(), re.MULTILINE)[-1]
    command = last.replace("/etc/nbmilter/config.yaml", str(config)).split()
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, "is not a setting" in done.stderr) == (status, bool(status))


def system_calls(name):
    """The calls of one of systemd's @groups, or the one call of that name."""
    if not name.startswith("@"):
        return {name}
    members = [line.strip() for line in analyze("syscall-filter", name).stdout.splitlines()[1:]]
    return {call for member in members if member[:1] not in ("", "#") for call in system_calls(member)}


def test_the_service_needs_nothing_that_the_unit_forbids(tmp_path):
    allowed = set()
    for denied, group in re.findall(r"^SystemCallFilter=(~?)(\S+)$", UNIT.read_text(), re.MULTILINE):
        allowed = allowed - system_calls(group) if denied else allowed | system_calls(group)
    port, trace = free_port(), tmp_path / "trace"
    settings = {
        "listen": [{"placement": "maildir", "address": f"127.0.0.1:{port}", "maildir": tmp_path / "inbox"}],
        "web": {"address": f"127.0.0.1:{free_port()}", "password": "long enough"},
    }
    with Daemon(settings, prefix=[tool("strace"), "--daemonize", "-f", "-o", trace]) as daemon:
        site.send(port, mail.ham())
        daemon.wait_for(lambda: "web: serving" in daemon.log, "the web interface")
    made = set(re.findall(r"^\d+ +(\w+)\(", trace.read_text(), re.MULTILINE))
    assert {"fsync", "setpriority"} <= made <= allowed
