"""Who is admitted. Loopback is exempt from most of these rules, so the peers here are only names."""

from types import SimpleNamespace

import pytest

from nbmilter.config.mta import Limits, Listener
from nbmilter.mta.connections import FREE_BYTES, SLOW_CLIENT_SECONDS, Connections, NotAdmittedError

FRONT = Listener(placement="front", address="0.0.0.0:25", next_hop="127.0.0.1:10025")
MILTER = Listener(placement="milter", address="0.0.0.0:8890", clients=("192.0.2.0/28",))


class Door:
    def __init__(self, **limits):
        self.connections = Connections(Limits(**limits))
        self.hung_up = []

    def admit(self, client, listener=FRONT):
        transport = SimpleNamespace(get_extra_info=lambda name: (client, 4000))
        return self.connections.admit(listener, transport, lambda reason: self.hung_up.append(client))


def test_only_named_servers_may_use_a_placement_that_trusts_its_clients():
    door = Door()
    assert [door.admit(client, MILTER).client for client in ("192.0.2.5", "::1")] == ["192.0.2.5", "::1"]
    with pytest.raises(NotAdmittedError, match="not among"):
        door.admit("192.0.2.99", MILTER)


@pytest.mark.parametrize(
    ("first", "same", "other"),
    [("192.0.2.1", "192.0.2.1", "192.0.2.2"), ("2001:db8::1", "2001:db8::2", "2001:db8:1::1")],
)
def test_one_stranger_cannot_take_all_connections(first, same, other):
    door = Door(client_connections=1)
    slot = door.admit(first)
    with pytest.raises(NotAdmittedError, match="your address"):
        door.admit(same)
    door.admit(other)
    slot.leave()
    door.admit(same)


def test_our_own_mail_server_has_no_limit_of_its_own():
    door = Door(client_connections=1)
    for client in ("127.0.0.1", "192.0.2.5") * 3:
        door.admit(client, MILTER)
    assert len(door.connections) == 6


def test_at_the_limit_a_slow_client_gives_way_unless_it_is_waiting_for_us():
    door = Door(connections=2)
    waiting, slow_client = door.admit("192.0.2.1"), door.admit("192.0.2.2")
    with pytest.raises(NotAdmittedError, match="Too many"):
        door.admit("192.0.2.3")
    waiting.working = True
    waiting.since -= 3 * SLOW_CLIENT_SECONDS
    slow_client.since -= 2 * SLOW_CLIENT_SECONDS
    door.admit("192.0.2.3")
    assert door.hung_up == ["192.0.2.2"]


def test_a_slow_client_cannot_keep_the_memory_for_large_mail():
    size = 10 * FREE_BYTES
    door = Door(message_size=size, bytes_in_flight=size)
    slow_client, newcomer = door.admit("192.0.2.1"), door.admit("192.0.2.2")
    assert slow_client.hold(size)
    assert newcomer.hold(FREE_BYTES)
    assert not newcomer.hold(1)
    slow_client.since -= 2 * SLOW_CLIENT_SECONDS
    assert newcomer.hold(1)
    assert door.hung_up == ["192.0.2.1"]
    newcomer.leave()
    assert door.connections.in_flight == 0
