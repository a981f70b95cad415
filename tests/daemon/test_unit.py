"""The systemd unit, as systemd itself judges it."""

import subprocess
from pathlib import Path

import pytest

from tests.rig.daemon import NBMILTER
from tests.rig.packages import tool

UNIT = Path(__file__).parents[2] / "systemd/nbmilter.service"


@pytest.fixture
def unit(tmp_path):
    installed = tmp_path / UNIT.name
    installed.write_text(UNIT.read_text().replace("/opt/nbmilter/bin/nbmilter", str(NBMILTER)))
    return installed


def analyze(*arguments):
    return subprocess.run([tool("systemd-analyze"), *arguments], capture_output=True, text=True)


def test_systemd_finds_no_fault_in_the_unit(unit):
    done = analyze("verify", "--recursive-errors=no", unit)
    assert (done.returncode, UNIT.name in done.stderr) == (0, False), done.stderr


def test_the_units_exposure_is_at_most_two(unit):
    done = analyze("security", "--offline=true", "--threshold=20", unit)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Overall exposure level" in done.stdout
