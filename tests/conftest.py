"""Fixtures that tests of any package may use. The servers themselves are in tests/rig/."""

import os
import shutil

import hypothesis
import pytest

from tests.rig.cache import Unavailable
from tests.rig.certificates import make_certificates
from tests.rig.chromium import chromium
from tests.rig.dovecot import Dovecot
from tests.rig.postfix import Postfix
from tests.rig.postgresql import PostgreSQLServer
from tests.rig.training import train

os.environ.pop("COLUMNS", None)  # else the width of the terminal would decide what tables show

hypothesis.settings.register_profile(
    "quick",
    max_examples=50,
    derandomize=True,
    deadline=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.register_profile("thorough", max_examples=5000, deadline=None)
hypothesis.settings.load_profile("quick")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """A part that this machine or account cannot have skips the test, with the reason. In CI it fails."""
    report = yield
    if call.excinfo and call.excinfo.errisinstance(Unavailable) and not os.environ.get("CI"):
        report.outcome = "skipped"
        report.longrepr = (str(item.path), item.location[1] + 1, f"Skipped: {call.excinfo.value}")
    return report


@pytest.fixture(scope="session")
def new_trained_dir(tmp_path_factory):
    """A function that makes a data directory which has learnt tests.rig.mail.lessons()."""
    original = train(tmp_path_factory.mktemp("trained") / "data")
    return lambda: shutil.copytree(original, tmp_path_factory.mktemp("site") / "data")


@pytest.fixture
def trained_dir(new_trained_dir):
    return new_trained_dir()


@pytest.fixture(scope="module")
def postfix():
    """A Postfix with no filter, delivering to Maildirs."""
    with Postfix() as server:
        yield server


@pytest.fixture(scope="module")
def dovecot():
    with Dovecot() as server:
        yield server


@pytest.fixture(scope="session")
def postgresql():
    with PostgreSQLServer() as server:
        yield server


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    return make_certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched
