"""One daemon with every proxy placement, before scripted next hops."""

import re

from nbmilter.engine import Engine
from nbmilter.store.quarantine import Search
from tests.rig.daemon import Daemon
from tests.rig.scripted import Client, ScriptedHop
from tests.rig.server import free_port
from tests.rig.site import BOB, CAROL, DOMAIN

DAVE = f"dave@{DOMAIN}"
# Ann has the defaults, so her spam is tagged. Bob's is held and Carol's refused. For Dave, ham is spam too.
USERS = {
    BOB: {"quarantine": True, "quarantine_threshold": 0.9},
    CAROL: {"refuse": True, "refuse_threshold": 0.9},
    DAVE: {"block": ["partner.example"]},
}
SITE = {"users": USERS}
LMTP_PLACEMENTS = ("content-filter-lmtp", "lmtp")
RELAYING_PLACEMENTS = ("front", "relay", "proxy-filter", "content-filter", *LMTP_PLACEMENTS)
_OUR_FIELDS = re.compile(
    rb"(?:X-(?:Spam-(?:Flag|Status|Level)|Nbmilter):.*\n(?:[ \t].*\n)*?)*?X-Nbmilter:.*\n"
)


def is_tagged(message: bytes) -> bool:
    return b"X-Spam-Flag: YES" in message.replace(b"\r\n", b"\n").partition(b"\n\n")[0]


def below_our_fields(message: bytes) -> bytes:
    ours = _OUR_FIELDS.match(message)
    assert ours, f"our fields are not on top of {message[:200]!r}"
    return message[ours.end() :]


class Proxied(Daemon):
    """`hop` is the next hop of all placements but front, whose next hop is `front_hop`."""

    def __init__(self, data_dir, placements=(*RELAYING_PLACEMENTS, "maildir"), *, prefix=(), **settings):
        super().__init__({"data_dir": data_dir} | SITE | settings, prefix=prefix)
        self.hop, self.front_hop = ScriptedHop().start(), ScriptedHop(proxy_protocol=True).start()
        self.maildir = self.folder / "Maildir"
        self.ports = {placement: free_port() for placement in placements}
        self.configure({"listen": [self._listener(placement) for placement in placements]})

    def _listener(self, placement):
        onward = {"next_hop": self.hop_of(placement).address}
        if placement == "maildir":
            onward = {"maildir": self.maildir}
        return {"placement": placement, "address": f"127.0.0.1:{self.ports[placement]}"} | onward

    def hop_of(self, placement) -> ScriptedHop:
        return self.front_hop if placement == "front" else self.hop

    def client(self, placement="relay", **options) -> Client:
        return Client(self.ports[placement], "LHLO" if placement in LMTP_PLACEMENTS else "EHLO", **options)

    def send(self, placement, message, *recipients) -> list[int]:
        with self.client(placement) as client:
            return client.send(message, recipients)

    def held(self):
        with Engine.open(self.data_dir) as engine:
            engine.store.quarantine.collect(wait=True)
            return engine.store.quarantine.search(Search())

    def clear(self):
        """Forget the last test's mail and faults."""
        for hop in (self.hop, self.front_hop):
            hop.script = lambda step, detail: None
            hop.accepted.clear()
        with Engine.open(self.data_dir) as engine:
            engine.store.quarantine.delete([copy.id for copy in engine.store.quarantine.search(Search())])
        return self

    def close(self):
        super().close()
        self.hop.stop()
        self.front_hop.stop()
