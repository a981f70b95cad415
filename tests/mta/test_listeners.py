import socket

import pytest

from nbmilter.config import Settings
from nbmilter.config.mta import Address, Listener
from nbmilter.errors import NbmilterError
from nbmilter.mta.listeners import bind, unbind
from nbmilter.mta.smtp.probe import NextHopError, OpenRelayError, probe
from tests.rig.proxied import Proxied
from tests.rig.scripted import ScriptedHop
from tests.rig.server import accepts, free_port
from tests.rig.site import SENDER

HOP = "127.0.0.1:10025"


def spamd(address, **options):
    return Listener(placement="spamd", address=address, **options)


def front(hop, **options):
    return Listener(placement="front", address=f"127.0.0.1:{free_port()}", next_hop=hop, **options)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"placement": "relay", "address": "0.0.0.0:25", "next_hop": HOP}, "open relay"),
        ({"placement": "relay", "address": "[::]:25", "next_hop": HOP}, "open relay"),
        ({"placement": "relay", "address": "[::1]:25", "next_hop": "192.0.2.1:25"}, "open relay"),
        ({"placement": "content-filter", "address": "192.0.2.1:25", "next_hop": HOP}, "trusts whoever"),
        ({"placement": "milter", "address": "0.0.0.0:1", "clients": ("0.0.0.0/0",)}, "strangers"),
        ({"placement": "front", "address": "unix:/run/x", "next_hop": HOP}, "needs TCP"),
        ({"placement": "front", "address": "0.0.0.0:25"}, "needs next_hop"),
        ({"placement": "relay", "address": HOP, "next_hop": HOP}, "loop"),
        ({"placement": "maildir", "address": HOP}, "maildir setting"),
        ({"placement": "spamd", "address": "783"}, "HOST:PORT"),
        ({"placement": "spamd", "address": "localhost:99999"}, "HOST:PORT"),
        ({"placement": "spamd", "address": "/run/x", "socket_mode": 432}, "in quotes"),
        ({"placement": "spamd", "address": HOP, "tell_clients": ("mx.example.test",)}, "not an IP address"),
    ],
)
def test_an_unsafe_or_incomplete_listener_is_refused(options, complaint):
    with pytest.raises(ValueError, match=complaint):
        Listener(**options)


@pytest.mark.parametrize("text", ["127.0.0.1:25", "[::1]:25", "mx.example.test:25", "unix:/run/a b"])
def test_an_address_reads_back_as_written(text):
    assert str(Address.parse(text)) == text


def test_a_port_in_use_is_named_and_nothing_stays_bound():
    first, taken = free_port(), free_port()
    listen = (spamd(f"127.0.0.1:{first}"), spamd(f"127.0.0.1:{taken}"))
    with socket.create_server(("127.0.0.1", taken)), pytest.raises(NbmilterError, match=f"{taken}.*in use"):
        bind(Settings(listen=listen))
    assert not accepts(first)


def test_a_stale_unix_socket_is_replaced_and_a_live_one_or_a_file_is_not(tmp_path):
    path = tmp_path / "s"
    settings = Settings(listen=(spamd(f"unix:{path}", socket_mode="0640"),))
    (crashed,) = bind(settings)
    with pytest.raises(NbmilterError, match="in use"):
        bind(settings)
    crashed.socket.close()
    bound = bind(settings)
    assert path.stat().st_mode & 0o777 == 0o640
    assert bind(settings, bound)[0].socket is bound[0].socket
    unbind(bound)
    path.write_text("somebody's file")
    with pytest.raises(NbmilterError):
        bind(settings)
    assert path.read_text() == "somebody's file"


def test_a_certificate_that_cannot_be_used_is_named(certificates):
    listener = front(f"127.0.0.1:{free_port()}", certificate=str(certificates.certificate))
    with pytest.raises(NbmilterError, match=r"localhost\.pem.*its own key"):
        bind(Settings(listen=(listener,)))


def test_the_probe_names_a_dead_next_hop():
    with pytest.raises(NextHopError, match="Connection refused"):
        probe(front(f"127.0.0.1:{free_port()}"))


def test_the_front_does_not_start_before_an_open_relay():
    with ScriptedHop(proxy_protocol=True) as hop, pytest.raises(OpenRelayError):
        hop.script = lambda step, _: "250 Ok" if step == "RCPT" else None
        bind(Settings(listen=(front(hop.address),)))


def test_a_next_hop_that_defers_every_sender_has_not_shown_that_it_is_closed():
    with ScriptedHop(proxy_protocol=True) as hop, pytest.raises(NextHopError, match="451"):
        hop.script = lambda step, _: "451 4.7.1 Service unavailable" if step == "MAIL" else None
        probe(front(hop.address))


def test_an_open_relay_that_starts_after_the_front_gets_no_mail(tmp_path):
    site = Proxied(tmp_path / "data", ["front"])
    site.front_hop.stop()
    with site:
        site.front_hop.script = lambda step, _: "250 Ok" if step == "RCPT" else None
        site.front_hop.start()
        with site.client("front") as client:
            assert client.say(f"MAIL FROM:<{SENDER}>").startswith("451")
            site.wait_for(lambda: "open relay" in site.log, "the warning")
            site.clear()
            assert client.say(f"MAIL FROM:<{SENDER}>").startswith("250")
