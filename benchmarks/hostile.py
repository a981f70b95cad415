"""How long the proxy takes over hostile input under a 1 GB cap: `python -m benchmarks.hostile`."""

import contextlib
import resource
import tempfile
import time
from pathlib import Path

from benchmarks.speed import meter
from benchmarks.speed.figures import spread, table
from benchmarks.speed.workload import cost, with_attachment
from tests.rig.hostile import HOSTILE
from tests.rig.mail import ham, spam
from tests.rig.packages import tool
from tests.rig.proxied import Proxied, is_tagged
from tests.rig.site import ANN, DOMAIN
from tests.rig.training import train

OVER_THE_LIMIT = {"65 MB, over the size limit": lambda: spam(0) + (b"x" * 78 + b"\r\n") * 852_000}


def measure(site, message, recipients=(ANN,)):
    codes = []
    spent = cost([site], lambda _, raw: codes.extend(site.send("front", raw, *recipients)), None, [message])
    return codes[0], spent


def messages(site):
    rows = []
    for kind, make in (HOSTILE | OVER_THE_LIMIT).items():
        code, spent = measure(site, make())
        tagged = code == 250 and is_tagged(site.front_hop.accepted[-1].message)
        rows.append([kind, f"{code}{', tagged' * tagged}", f"{spent.wall:.2f} s", f"{spent.cpu:.2f} s"])
        assert site.send("front", ham(1), ANN) == [250]
    return table(["message", "answer", "wall time", "our CPU time"], rows)


def crowd(site):
    def delay():
        started = time.perf_counter()
        for number in range(50):
            assert site.send("front", ham(number), ANN) == [250]
        return f"{(time.perf_counter() - started) * 20:.1f} ms"

    delay()  # the first messages page the model in
    rows = [["none", delay(), f"{meter.pss(site):.0f} MB"]]
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(site.client("front")) for _ in range(1000)]
        for client in clients[:500]:
            client.begin()
        for _ in range(10):
            for client in clients[:500]:
                client.socket.sendall(b"x")
            time.sleep(0.2)
        rows.append(["500 idle and 500 dripping", delay(), f"{meter.pss(site):.0f} MB"])
    return table(["other connections", "an ordinary message takes", "memory (PSS)"], rows)


def growth(site):
    def cpu(message, count):
        recipients = [f"user{number}@{DOMAIN}" for number in range(count)]
        runs = [measure(site, message, recipients) for _ in range(3)]
        assert {code for code, _ in runs} == {250}
        site.front_hop.accepted.clear()
        return spread([1000 * spent.cpu for _, spent in runs], " ms")

    rows = [[f"{size} MB", "1", cpu(with_attachment(size), 1)] for size in (5, 50)]
    rows += [["1 KB", f"{count:,}", cpu(ham(), count)] for count in (100, 1000)]
    return table(["size", "recipients", "our CPU time"], rows)


def main():
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with tempfile.TemporaryDirectory() as folder:
        data = train(Path(folder, "data"))
        with Proxied(data, ["front"], prefix=[tool("prlimit"), f"--as={1 << 30}"]) as site:
            print(crowd(site), messages(site), growth(site), sep="\n\n")


if __name__ == "__main__":
    main()
