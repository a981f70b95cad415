import pytest

from nbmilter.config.mta import Listener
from nbmilter.message.envelope import Envelope, Recipient
from nbmilter.mta.outgoing import leaving
from tests.rig.mail import ham

LISTENER = Listener(placement="milter", address="127.0.0.1:10030", own_domains=("Example.test",))
FROM_OUTSIDE = "Received: from mx (mx [198.51.100.7]) by gateway\n"


@pytest.mark.parametrize(
    ("client", "hops", "address", "leaves"),
    [
        ("127.0.0.1", "", "dan@far.example", True),
        ("127.0.0.1", FROM_OUTSIDE, "dan@far.example", True),
        ("10.0.0.5", "", "dan@far.example", True),
        ("10.0.0.5", FROM_OUTSIDE, "dan@far.example", False),
        ("198.51.100.7", "", "dan@far.example", False),
        ("", "", "dan@far.example", False),
        ("127.0.0.1", "", "Ann@EXAMPLE.test", False),
        ("127.0.0.1", "", "root", False),
    ],
)
def test_only_the_sites_own_machines_mail_to_other_sites_is_outgoing(client, hops, address, leaves):
    envelope = Envelope("app@example.test", (Recipient(address),), client=client)
    assert bool(leaving(ham(headers=hops), envelope, LISTENER)) == leaves
