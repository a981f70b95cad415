"""The mail that every part measures on, and our daemon set up to take it."""

import base64
import random
import re
import shutil
import time
from functools import cached_property
from pathlib import Path

from benchmarks.speed import clients, meter
from benchmarks.speed.peers import WORKERS, Sink
from tests.rig.corpora import labelled
from tests.rig.daemon import NBMILTER, Daemon
from tests.rig.server import free_port

SETTLE_SECONDS = 0.4  # for what a daemon does after its answer, such as logging and following the ledger
LARGE_MB = 25


def on_the_wire(raw: bytes) -> bytes:
    return raw.replace(b"\r\n", b"\n").rstrip(b"\n").replace(b"\n", b"\r\n") + b"\r\n"


def write_mbox(path: Path, messages) -> Path:
    with path.open("wb") as mbox:
        for raw in messages:
            quoted = re.sub(rb"(?m)^(>*From )", rb">\1", raw.replace(b"\r\n", b"\n")).rstrip(b"\n")
            mbox.write(b"From sender@outside.test Thu Jan  1 00:00:00 2026\n%s\n\n" % quoted)
    return path


def with_attachment(megabytes: float) -> bytes:
    content = base64.encodebytes(random.Random(0).randbytes(int(megabytes * meter.MB * 57 / 78)))
    return on_the_wire(
        b"From: a@partner.example\nSubject: The photographs\nContent-Type: multipart/mixed; boundary=b\n\n"
        b"--b\nContent-Type: text/plain\n\nHere they are.\n"
        b"--b\nContent-Type: application/zip\nContent-Transfer-Encoding: base64\n\n%s--b--" % content
    )


class Workload:
    """The shuffled SpamAssassin corpus: its first half is taught, and its second half is scored."""

    def __init__(self, folder: Path, repeats: int):
        self.folder, self.repeats = folder, range(repeats)
        corpus = labelled("spamassassin", "shuffled")
        self.corpus = [(on_the_wire(path.read_bytes()), spam) for path, spam in corpus]
        self.lessons = self.corpus[: len(corpus) // 2]
        self.unseen = [raw for raw, _ in self.corpus[len(corpus) // 2 :]]

    def mboxes(self, name: str, lessons) -> tuple[Path, Path]:
        """The ham and the spam."""
        ham = write_mbox(self.folder / f"{name}-ham.mbox", (raw for raw, spam in lessons if not spam))
        return ham, write_mbox(self.folder / f"{name}-spam.mbox", (raw for raw, spam in lessons if spam))

    @cached_property
    def taught(self) -> tuple[Path, Path]:
        return self.mboxes("taught", self.lessons)

    @cached_property
    def trained(self) -> Path:
        ham, spam = self.taught
        meter.run(NBMILTER, "--data-dir", self.folder / "trained", "learn", "--ham", ham, "--spam", spam)
        return self.folder / "trained"


class Ours(Daemon):
    """Default settings, with spamd, the milter and, if there is a next hop, the SMTP proxy."""

    def __init__(self, data: Path | None = None, sink: Sink | None = None, **settings):
        self.spamd, self.milter, self.smtp = free_port(), free_port(), free_port()
        listen = [
            {"placement": "spamd", "address": f"127.0.0.1:{self.spamd}", "tell_clients": ["127.0.0.1"]},
            {
                "placement": "milter",
                "address": f"127.0.0.1:{self.milter}",
                "next_hop": f"127.0.0.1:{free_port()}",
            },
        ]
        if sink:
            hop = f"127.0.0.1:{sink.port}"
            listen.append({"placement": "relay", "address": f"127.0.0.1:{self.smtp}", "next_hop": hop})
        super().__init__({"listen": listen, "workers": WORKERS} | settings)
        if data:
            shutil.copytree(data, self.data_dir)

    def ready(self):
        if not super().ready():
            return False
        time.sleep(2 * SETTLE_SECONDS)  # the background process starts last
        return True


def cost(servers, ask, port, messages) -> meter.Cost:
    """The servers' CPU time for the messages, and the wall time until the last answer."""
    cpu, started = meter.cpu_seconds(*servers), time.perf_counter()
    clients.load(lambda message: ask(port, message), messages)
    wall = time.perf_counter() - started
    time.sleep(SETTLE_SECONDS)
    return meter.Cost(meter.cpu_seconds(*servers) - cpu, wall)


def rate(servers, ask, port, messages) -> float:
    """Messages for each second of the servers' CPU time."""
    return len(messages) / cost(servers, ask, port, messages).cpu
