"""One mail host: a daemon with every placement, scripted next hops, and a real Postfix that uses it."""

import contextlib
import re

import psutil

from tests.rig.postfix import Postfix
from tests.rig.proxied import DAVE, Proxied
from tests.rig.scripted import ScriptedHop
from tests.rig.server import free_port
from tests.rig.site import ANN, USERS

_RETRY_SOON = "minimal_backoff_time = 1s\nmaximal_backoff_time = 2s\nqueue_run_delay = 1s\n"
_RETRY_SOON += "default_destination_concurrency_failed_cohort_limit = 0\n"
_DEFERRED = re.compile(r": (\w+): to=<([^>]*)>.* status=deferred .*end of data", re.IGNORECASE)
_NUMBERED = re.compile(r": (\w+): message-id=<(\d+)\.")


class Host(contextlib.ExitStack):
    """Entering starts everything but the daemon, which is to be taught first."""

    def __init__(self, books, data_dir, clock, **settings):
        super().__init__()
        self.books = books
        self.clock = clock
        dead_imap = {"host": "127.0.0.1", "port": free_port(), "security": "none", "interval": 1}
        dead_imap["accounts"] = [{"login": ANN, "password_env": "IMAP_PASSWORD"}]
        self.daemon = Proxied(
            data_dir,
            prefix=self.clock.prefix,
            workers=2,
            imap=dead_imap,
            limits={"next_hop_seconds": 2},
            **settings,
        )
        self.daemon.environment["IMAP_PASSWORD"] = "unused"
        self.hops = (self.daemon.hop, self.daemon.front_hop)
        self.ports = self.daemon.ports | {"spamd": free_port()}

    def __enter__(self):
        with contextlib.ExitStack() as started:
            started.callback(self.daemon.close)
            mailboxes = started.enter_context(ScriptedHop())
            for hop in (*self.hops, mailboxes):
                hop.keep = lambda copy: self.books.found(copy.message, copy.recipients)
            self.postfix = started.enter_context(self._postfix(mailboxes))
            self.push(started.pop_all())
        return self

    def _postfix(self, mailboxes):
        milter, content, with_milter, with_filter = (free_port() for _ in range(4))
        self.ports |= {"postfix+milter": with_milter, "postfix+content-filter": with_filter}
        smtpd = "inet n - n - - smtpd -o"
        master = f"127.0.0.1:{with_milter} {smtpd} smtpd_milters=inet:127.0.0.1:{milter}\n"
        master += f"127.0.0.1:{with_filter} {smtpd} content_filter=smtp:[127.0.0.1]:{content}\n"
        main = f"{_RETRY_SOON}milter_default_action = tempfail\nlocal_header_rewrite_clients =\n"
        postfix = Postfix(main, master, lmtp=mailboxes.port, users=(*USERS, DAVE))
        back = f"127.0.0.1:{postfix.port}"
        more = [
            {"placement": "milter", "address": f"127.0.0.1:{milter}", "next_hop": back},
            {"placement": "content-filter", "address": f"127.0.0.1:{content}", "next_hop": back},
            {"placement": "spamd", "address": f"127.0.0.1:{self.ports['spamd']}"},
        ]
        self.daemon.configure({"listen": self.daemon.settings["listen"] + more})
        return postfix

    def children(self) -> list[psutil.Process]:
        return psutil.Process(self.daemon.process.pid).children()

    def footprint(self) -> tuple[int, int]:
        """The daemon's resident bytes and open files, over all its processes."""
        processes = [psutil.Process(self.daemon.process.pid), *self.children()]
        return sum(one.memory_full_info().pss for one in processes), sum(one.num_fds() for one in processes)

    def collect_maildir(self):
        for path in self.daemon.maildir.glob("new/*"):
            copy = path.read_bytes()
            self.books.found(copy, [re.search(rb"Delivered-To: (\S+)", copy)[1].decode()])
            path.unlink()

    def drain(self):
        def empty():
            self.postfix.flush()  # it puts a message off by a minute if two tries come too close
            return not self.postfix.queue()

        self.postfix.wait_for(empty, "the queue to empty")
        self.postfix.drain()

    def close_books(self):
        self.drain()
        self.collect_maildir()
        self.books.bounces += len(self.postfix.outgoing())
        self.books.failed_holds += self.daemon.log.count("could not be held")
        numbers = {}  # by queue id, which Postfix may use again
        for line in self.postfix.log.splitlines():
            if found := _NUMBERED.search(line):
                numbers[found[1]] = int(found[2])
            elif found := _DEFERRED.search(line):
                self.books.resend(numbers[found[1]], found[2], "Postfix got no 250 and tried again")
