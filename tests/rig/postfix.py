"""A private Postfix. Whatever it sends to other domains ends in a Maildir, never on the network."""

import json
import os
import pwd
import shutil
import subprocess

from tests.rig import site
from tests.rig.cache import Unavailable
from tests.rig.mail_server import MailServer
from tests.rig.packages import unpacked
from tests.rig.server import ACCOUNT, IS_ROOT, free_port

# Accounts that every Debian has stand in for postfix and postdrop.
OWNER, DROP_GROUP = "mail", "news"
QUEUES = "active bounce corrupt defer deferred flush hold incoming maildrop private public saved trace"

SERVICES = """\
pickup    unix       n - n 60  1 pickup
cleanup   unix       n - n -   0 cleanup
qmgr      unix       n - n 300 1 qmgr
tlsmgr    unix       - - n 300 1 tlsmgr
rewrite   unix       - - n -   - trivial-rewrite
bounce    unix       - - n -   0 bounce
defer     unix       - - n -   0 bounce
trace     unix       - - n -   0 bounce
verify    unix       - - n -   1 verify
flush     unix       n - n -   0 flush
proxymap  unix       - - n -   - proxymap
smtp      unix       - - n -   - smtp
lmtp      unix       - - n -   - lmtp
showq     unix       n - n -   - showq
error     unix       - - n -   - error
retry     unix       - - n -   - error
discard   unix       - - n -   - discard
virtual   unix       - n n -   - virtual
anvil     unix       - - n -   1 anvil
scache    unix       - - n -   1 scache
postlog   unix-dgram n - n -   1 postlogd
outside   unix       - n n -   - virtual -o virtual_mailbox_maps=static:outside/
"""


class Postfix(MailServer):
    """Takes mail for `users` and site.ALIASES on `port`, and refuses other recipients.

    `main` and `master` are further lines for main.cf and master.cf; a later line wins. Mail goes to Maildirs,
    or with `lmtp` to that loopback port.
    """

    def __init__(
        self, main="", master="", *, lmtp: int | None = None, port: int | None = None, users=site.USERS
    ):
        if not IS_ROOT:
            raise Unavailable("only root can start Postfix")
        self.package = unpacked("postfix")
        super().__init__()
        self.port = port or free_port()
        self.etc = self.subfolder("etc")
        self.mail = self.subfolder("mail", ACCOUNT)
        self.subfolder("queue")
        self.subfolder("queue/pid")
        for name in ["data", *(f"queue/{queue}" for queue in QUEUES.split())]:
            self.subfolder(name, pwd.getpwnam(OWNER))
        self.write("etc/dynamicmaps.cf", "")
        self.write("etc/mailboxes", "".join(f"{user} {user}/\n" for user in users))
        self.write("etc/aliases", "".join(f"{alias} {','.join(to)}\n" for alias, to in site.ALIASES.items()))
        # Every process would warn of each line that a later one overrides.
        overridden = {line.partition("=")[0] for line in main.splitlines()}
        ours = [
            line for line in self._settings(lmtp).splitlines() if line.partition("=")[0] not in overridden
        ]
        self.write("etc/main.cf", "\n".join([*ours, main, ""]))
        self.write("etc/master.cf", f"127.0.0.1:{self.port} inet n - n - - smtpd\n{SERVICES}{master}\n")
        self.environment = os.environ | self.package.environment | {"MAIL_CONFIG": str(self.etc)}
        self.environment["PATH"] = f"{self.package.root}/usr/sbin:{os.environ['PATH']}"

    def _settings(self, lmtp):
        root = self.package.root
        return f"""\
compatibility_level = 3.6
myhostname = mx.{site.DOMAIN}
mail_owner = {OWNER}
setgid_group = {DROP_GROUP}
queue_directory = {self.folder}/queue
data_directory = {self.folder}/data
meta_directory = {self.etc}
command_directory = {root}/usr/sbin
daemon_directory = {root}/usr/lib/postfix/sbin
shlib_directory = {root}/usr/lib/postfix
import_environment = MAIL_CONFIG MAIL_LOGTAG TZ LANG=C POSTLOG_SERVICE POSTLOG_HOSTNAME LD_LIBRARY_PATH
export_environment = MAIL_CONFIG TZ LANG LD_LIBRARY_PATH
maillog_file = {self.log_file}
maillog_file_prefixes = {self.folder}
inet_interfaces = 127.0.0.1
inet_protocols = ipv4
mynetworks = 127.0.0.1/32
mydestination =
alias_maps =
alias_database =
in_flow_delay = 0
notify_classes =
recipient_delimiter = +
smtp_dns_support_level = disabled
smtpd_peername_lookup = no
smtpd_error_sleep_time = 0
smtpd_client_event_limit_exceptions = 127.0.0.0/8
default_transport = outside
virtual_transport = {f"lmtp:inet:127.0.0.1:{lmtp}" if lmtp else "virtual"}
virtual_mailbox_domains = {site.DOMAIN}
virtual_mailbox_base = {self.mail}
virtual_mailbox_maps = texthash:{self.etc}/mailboxes
virtual_alias_maps = texthash:{self.etc}/aliases
virtual_uid_maps = static:{ACCOUNT.pw_uid}
virtual_gid_maps = static:{ACCOUNT.pw_gid}
"""

    def backdate(self):
        """Spare the two seconds that Postfix waits for a file that was just written to settle."""
        for path in self.etc.iterdir():
            os.utime(path, (1e9, 1e9))

    def launch(self):
        self.backdate()
        self._starts = self.log.count("daemon started")
        master = self.package.root / "usr/lib/postfix/sbin/master"
        return self.spawn([master, "-d"], env=self.environment)

    def ready(self):
        return self.log.count("daemon started") > self._starts

    def stop(self):
        return self.kill()  # its queue is made for that, and its children need no second to wind down

    def run(self, program: str, *arguments, input: bytes | None = None) -> str:
        """Run one of Postfix's commands, such as postconf or sendmail, on this instance."""
        self.backdate()
        command = [shutil.which(program, path=self.environment["PATH"]), *map(str, arguments)]
        done = subprocess.run(command, env=self.environment, input=input, capture_output=True)
        if done.returncode:
            raise RuntimeError(f"{program} failed: {done.stderr.decode()}")
        return done.stdout.decode()

    def outgoing(self) -> list[bytes]:
        """What left for other domains: bounces and relayed mail."""
        return self.messages("outside")

    def queue(self) -> list[dict]:
        return [json.loads(line) for line in self.run("postqueue", "-j").splitlines()]

    def flush(self):
        """Try deferred mail again now."""
        self.run("postqueue", "-f")

    def drain(self):
        """Wait until the queue is empty, after which a message that has not arrived never will."""
        folders = [self.folder / "queue" / name for name in ("maildrop", "incoming", "active", "deferred")]

        def empty():
            # Twice, as a message may move to a queue that was already looked at.
            return not any(files for folder in folders * 2 for _, _, files in os.walk(folder))

        self.wait_for(empty, "the queue to empty")
