"""The filter's main job on real mail, end to end: `python -m benchmarks.real_job`.

The command line learns the first half of the shuffled SpamAssassin corpus. The second half then goes through
the front proxy, with default settings, into a real Postfix, and the mailbox is counted.
"""

import re
import sys
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.speed.clients import load
from benchmarks.speed.workload import Workload
from tests.rig.daemon import Daemon
from tests.rig.postfix import Postfix
from tests.rig.proxied import is_tagged
from tests.rig.server import free_port
from tests.rig.site import send


def main() -> int:
    front, behind = free_port(), free_port()
    master = (
        f"127.0.0.1:{behind} inet n - n - - smtpd -o smtpd_upstream_proxy_protocol=haproxy"
        " -o smtpd_relay_restrictions=reject_unauth_destination"
    )
    listener = {"placement": "front", "address": f"127.0.0.1:{front}", "next_hop": f"127.0.0.1:{behind}"}
    with tempfile.TemporaryDirectory() as folder, Postfix(master=master) as postfix:
        work = Workload(Path(folder), 1)
        unseen = work.corpus[len(work.lessons) :]
        with Daemon({"data_dir": work.trained, "listen": [listener]}):
            # The envelope's sender numbers each message, and the model never sees it.
            load(lambda n: send(front, unseen[n][0], sender=f"{n}@outside.test"), range(len(unseen)))
        postfix.drain()
        arrived = [(int(re.match(rb"Return-Path: <(\d+)@", copy)[1]), copy) for copy in postfix.messages()]
    sent = Counter(spam for _, spam in unseen)
    tagged = Counter(unseen[number][1] for number, copy in arrived if is_tagged(copy))
    print(f"{len(unseen)} sent, {len(arrived)} arrived")
    for spam, name in ((False, "ham tagged"), (True, "spam caught")):
        print(f"{name}: {tagged[spam]} of {sent[spam]} ({tagged[spam] / sent[spam]:.2%})")
    return sorted(number for number, _ in arrived) != list(range(len(unseen)))


if __name__ == "__main__":
    sys.exit(main())
