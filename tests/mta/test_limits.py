"""Limits on what the proxy accepts, and what it withstands below them."""

import contextlib
import re
import resource

import psutil
import pytest

from tests.rig.hostile import HOSTILE
from tests.rig.mail import ham, spam
from tests.rig.packages import tool
from tests.rig.proxied import Proxied, below_our_fields, is_tagged
from tests.rig.scripted import stuffed
from tests.rig.site import ANN, BOB, CAROL, SENDER

MEGABYTE = 1 << 20


def of_size(size, number=0):
    line = b"x" * 78 + b"\r\n"
    message = ham(number)
    lines, rest = divmod(size - len(message) - 2, len(line))
    return message + line * lines + b"y" * rest + b"\r\n"


def processes(site):
    return psutil.Process(site.process.pid).children(recursive=True)


class TestSmallLimits:
    @pytest.fixture(scope="class")
    @classmethod
    def site(cls, new_trained_dir):
        limits = {"message_size": MEGABYTE, "bytes_in_flight": MEGABYTE, "recipients": 3}
        with Proxied(new_trained_dir(), ["relay", "lmtp"], limits=limits) as server:
            yield server

    def test_the_size_limit_is_exact_and_the_session_goes_on(self, site):
        with site.client() as client:
            assert f"SIZE {MEGABYTE}" in client.offers
            assert client.say(f"MAIL FROM:<{SENDER}> SIZE={MEGABYTE + 1}").startswith("552 5.3.4")
            assert client.send(of_size(MEGABYTE + 1)) == [552]
            assert client.send(of_size(MEGABYTE)) == [250]

    def test_after_the_queue_a_large_message_is_deferred_for_each_recipient(self, site):
        assert site.send("lmtp", of_size(2 * MEGABYTE), ANN, BOB, CAROL) == [451, 451, 451]

    def test_further_recipients_are_told_to_come_separately(self, site):
        with site.client() as client:
            client.say(f"MAIL FROM:<{SENDER}>")
            codes = [client.say(f"RCPT TO:<user{number}@example.test>")[:3] for number in range(4)]
        assert codes == ["250", "250", "250", "452"]

    def test_large_mail_waits_for_room_and_small_mail_does_not(self, site):
        large = of_size(MEGABYTE)
        with site.client() as first, site.client() as second:
            for client in (first, second):
                client.begin()
                client.socket.sendall(large)
            assert site.send("relay", ham(1), ANN) == [250]
            # The last bytes of each are sent only now, so both were in flight together.
            site.wait_for(lambda: site.send("relay", large, ANN) == [452], "the room to run out")
            codes = [client.say(".")[:3] for client in (first, second)]
        assert "452" in codes
        assert site.send("relay", large, ANN) == [250]


def test_silent_clients_dripping_clients_and_a_mute_next_hop_run_out_of_time(trained_dir):
    limits = {"idle_seconds": 1, "total_seconds": 2, "next_hop_seconds": 1}
    with Proxied(trained_dir, ["relay"], limits=limits) as site, contextlib.ExitStack() as clients:
        site.hop.script = lambda step, detail: "250-and then nothing" if "mute@" in str(detail) else None
        silent, waiting, dripping = (clients.enter_context(site.client()) for _ in range(3))
        waiting.socket.sendall(b"MAIL FROM:<mute@outside.test>\r\n")
        with contextlib.suppress(ConnectionError):
            site.wait_for(lambda: dripping.say("NOOP").startswith("421"), "the total time to run out")
        assert "Idle" in silent.reply()
        assert waiting.reply().startswith("451")


def test_a_thousand_idle_and_dripping_clients_neither_stop_mail_nor_occupy_the_next_hop(trained_dir):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with Proxied(trained_dir, ["front"]) as site, contextlib.ExitStack() as clients:
        assert site.send("front", ham(1), ANN) == [250]
        before = sum(process.memory_info().rss for process in processes(site))
        dripping = [clients.enter_context(site.client("front")) for _ in range(1000)][:300]
        for client in dripping:
            client.begin()
            client.socket.sendall(ham(2)[:50])
        site.wait_for(lambda: len(site.front_hop.open_connections) <= 20, "the next hop to be freed")
        assert site.send("front", spam(3), ANN) == [250]
        assert sum(process.memory_info().rss for process in processes(site)) - before < 40 * MEGABYTE

        dripping[0].socket.sendall(stuffed(ham(2)[50:]))  # slow, but honest
        assert dripping[0].reply().startswith("250")
        assert below_our_fields(site.front_hop.accepted[-1].message) == ham(2)


class TestUnderAMemoryCap:
    @pytest.fixture(scope="class")
    @classmethod
    def site(cls, new_trained_dir):
        with Proxied(new_trained_dir(), ["maildir"], prefix=[tool("prlimit"), f"--as={1 << 30}"]) as server:
            yield server

    @pytest.mark.parametrize("kind", HOSTILE)
    def test_hostile_spam_is_tagged_and_the_same_worker_serves_the_next(self, site, kind):
        workers = processes(site)
        for message, is_spam in ((HOSTILE[kind](), True), (ham(1), False)):
            assert site.send("maildir", message, ANN) == [250]
            (copy,) = site.maildir.glob("new/*")
            start = copy.read_bytes()[:500]
            copy.unlink()
            assert is_tagged(start) == is_spam
        assert set(workers) <= set(processes(site))  # the background process may start meanwhile

    def test_a_message_over_the_default_limit_is_refused(self, site):
        with site.client("maildir") as client:
            assert client.send(of_size(65 * MEGABYTE)) == [552]
            assert client.say("NOOP").startswith("250")


def test_held_and_delivered_mail_is_synced_before_its_250(trained_dir, tmp_path):
    """A killed process leaves the kernel's cache intact, so only the order of system calls can show this."""
    trace = tmp_path / "trace"
    calls = "trace=write,writev,sendto,sendmsg,pwrite64,fsync,fdatasync,rename,renameat,renameat2"
    strace = [tool("strace"), "-f", "--seccomp-bpf", "-qq", "-y", "-s", "5000", "-e", calls, "-o", trace]
    with Proxied(trained_dir, ["maildir"], prefix=strace) as site:
        assert site.send("maildir", spam(1, body="KEPT-IN-QUARANTINE\n"), BOB) == [250]
        assert site.send("maildir", ham(1, body="KEPT-IN-MAILDIR\n"), ANN) == [250]
        site.wait_for(lambda: "250 2.0.0 Delivered" in trace.read_text(), "the trace")
        site.kill()

    def ended(call):
        # strace splits a call in two lines when another thread's comes between.
        return rf"^(\d+) +{call}(?:.* = 0$|.*unfinished[\s\S]*?^\1 +<\.\.\. \w+ resumed>.* = 0$)"

    def before_the_250(text):
        return trace.read_text().partition(text)[2].partition('"250 2.0.0 ')[0]

    held, delivered = before_the_250("KEPT-IN-QUARANTINE"), before_the_250("KEPT-IN-MAILDIR")
    assert re.search(ended(r"f(?:data)?sync\(\d+<[^>]*\.db-wal>"), held, re.MULTILINE)
    for call in (r"fsync\(\d+<[^>]*/Maildir/tmp/", r"rename", r"fsync\(\d+<[^>]*/Maildir/new>"):
        found = re.search(ended(call), delivered, re.MULTILINE)
        assert found, call
        delivered = delivered[found.end() :]
