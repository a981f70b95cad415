"""Nothing goes on the clock's word alone."""

import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nbmilter.config import Settings
from nbmilter.daemon.clock import DAY, GRACE_SECONDS, SteadyClock, Witness
from nbmilter.store.digests import DigestSchedule
from nbmilter.store.leases import Leases
from nbmilter.store.site import Store

START = 2e9
MONTH = 30 * DAY


class Machine:
    def __init__(self, folder):
        self.folder, self.elapsed, self.error = folder, 0.0, 0.0
        self.restart()

    def wall(self):
        return START + self.elapsed + self.error

    def restart(self):
        self.witness = Witness(self.folder, MONTH, lambda: self.elapsed)
        self.clock = SteadyClock(self.witness.proven, self.wall, lambda: self.elapsed)
        self.witness.begin(lambda: START, self.clock())

    def run(self, seconds, steps=1):
        """Return the time by which upkeep goes afterwards."""
        for _ in range(steps):
            self.clock()
            self.elapsed += seconds / steps
            now = self.witness.observe(self.clock())
        self.witness.save()
        return now


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


@pytest.mark.parametrize("days", [400, -400])
def test_a_brief_jump_changes_no_stamp_and_no_expiry_and_is_logged(machine, days, caplog):
    machine.error = days * DAY
    assert machine.run(12) == machine.clock() == START + 12
    assert f"jumped by {days:+}.00 days" in caplog.text
    machine.error = 0
    assert machine.run(60) == START + 72


def test_a_clock_that_was_set_is_followed_by_the_stamps(machine):
    machine.error = -2 * DAY
    assert machine.run(GRACE_SECONDS + 1) == machine.clock() == machine.wall()


def test_a_start_with_a_clock_in_the_past_does_not_backdate_records(machine):
    machine.run(60)
    machine.error = -400 * DAY
    machine.restart()
    assert machine.clock() == START + 60


def test_after_a_long_stop_expiry_goes_on_and_catches_up_in_a_month(machine):
    machine.elapsed += 100 * DAY
    machine.restart()
    assert machine.run(29 * DAY, 29) == START + 29 * DAY
    machine.restart()
    assert machine.run(3 * DAY, 3) == machine.wall()


@given(
    st.lists(st.tuples(st.sampled_from([0, 2, 400, -400]), st.floats(1, 2 * DAY), st.booleans()), max_size=12)
)
def test_within_the_quarantines_life_expiry_is_never_ahead_of_the_truth(tmp_path_factory, events):
    machine = Machine(tmp_path_factory.mktemp("data"))
    for days, seconds, restart in events:
        machine.error = days * DAY
        if restart:
            machine.restart()
        assert machine.run(seconds) <= START + machine.elapsed + 1


def test_a_lease_or_a_digests_wait_from_a_wrong_clock_blocks_nobody(monkeypatch):
    database, now = Store.in_memory(Settings()).database, time.time()
    with monkeypatch.context() as wrong:
        wrong.setattr(time, "time", lambda: now + 400 * DAY)
        assert Leases(database, "one").take("upkeep", 150)
    assert Leases(database, "two").take("upkeep", 150)
    assert not Leases(database, "one").take("upkeep", 150)
    for user, days in (("ann", 401), ("bob", 0.5)):
        DigestSchedule(database).postpone(user, now + days * DAY)
    assert DigestSchedule(database).waiting(now, DAY) == {"bob"}
