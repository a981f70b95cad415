"""A private Dovecot with IMAP, TLS, a master user, LMTP and Sieve. It needs no root."""

import grp
import os
import ssl
import subprocess
from pathlib import Path

from imapclient import IMAPClient

from tests.rig import site
from tests.rig.certificates import make_certificates
from tests.rig.packages import unpacked
from tests.rig.server import ACCOUNT, IS_ROOT, PATIENCE, Server, accepts, free_port

PASSWORD = "user-secret"
MASTER, MASTER_PASSWORD = "learner", "master-secret"
FOLDERS = ("Junk", "Trash", "Sent", "Archive", "Drafts")
JUNK_RULE = """\
require ["fileinto", "mailbox"];
if header :is "X-Spam-Flag" "YES" { fileinto :create "Junk"; stop; }
"""

# What the two versions spell differently.
BASICS = {
    "2.3": """\
import_environment = TZ LD_LIBRARY_PATH
mail_location = maildir:~/Maildir
ssl_cert = <@FOLDER@/localhost.pem
ssl_key = <@FOLDER@/localhost.key
passdb {
  driver = passwd-file
  args = @FOLDER@/users
}
userdb {
  driver = passwd-file
  args = @FOLDER@/users
}
""",
    "2.4": """\
dovecot_config_version = 2.4.0
dovecot_storage_version = 2.4.0
import_environment {
  LD_LIBRARY_PATH = %{env:LD_LIBRARY_PATH}
}
mail_driver = maildir
mail_path = ~/Maildir
ssl_server_cert_file = @FOLDER@/localhost.pem
ssl_server_key_file = @FOLDER@/localhost.key
passdb passwd-file {
  passwd_file_path = @FOLDER@/users
}
userdb passwd-file {
  passwd_file_path = @FOLDER@/users
}
""",
}
FILTERING = {
    "2.3": """\
auth_master_user_separator = *
passdb {
  driver = passwd-file
  args = @FOLDER@/masters
  master = yes
  result_success = continue
}
protocol lmtp {
  mail_plugins = sieve
}
plugin {
  sieve_before = @FOLDER@/sieve/junk.sieve
}
""",
    "2.4": """\
auth_master_user_separator = *
passdb masters {
  driver = passwd-file
  passwd_file_path = @FOLDER@/masters
  master = yes
  result_success = continue
}
protocol lmtp {
  mail_plugins = sieve
}
sieve_script junk {
  type = before
  path = @FOLDER@/sieve/junk.sieve
}
""",
}


class Dovecot(Server):
    """Serves `users`, who all have PASSWORD, on `imap_port` (STARTTLS), `imaps_port` and `lmtp_port`.

    `extra` is further lines for dovecot.conf, or a dict of them by version: "2.3" on Debian 12, "2.4" on 13.
    `folders` are created with their special-use attribute.
    `plain` leaves out the master user and Sieve, like a site that has no spam filter yet.
    """

    def __init__(self, extra="", *, users=site.USERS, folders=FOLDERS, plain=False):
        self.package = unpacked("dovecot")
        super().__init__()
        self.imap_port, self.imaps_port, self.lmtp_port = free_port(), free_port(), free_port()
        self.certificates = make_certificates(self.folder)
        self.mail = self.subfolder("mail", ACCOUNT)
        self.write(
            "users",
            "".join(
                f"{user}:{{PLAIN}}{PASSWORD}:{ACCOUNT.pw_uid}:{ACCOUNT.pw_gid}::{self.mail}/{user}::\n"
                for user in users
            ),
        )
        self.write("masters", f"{MASTER}:{{PLAIN}}{MASTER_PASSWORD}\n")
        self.subfolder("sieve", ACCOUNT)
        self.write("sieve/junk.sieve", JUNK_RULE)
        self.version = subprocess.check_output([self.package.program("dovecot"), "--version"], text=True)[:3]
        parts = [BASICS, self._settings(folders), "" if plain else FILTERING, extra]
        text = "\n".join(part if isinstance(part, str) else part[self.version] for part in parts)
        self.config = self.write("dovecot.conf", text.replace("@FOLDER@", str(self.folder)) + "\n")

    def _settings(self, folders):
        modules = self.package.root / "usr/lib/dovecot"
        group = grp.getgrgid(ACCOUNT.pw_gid).gr_name
        mailboxes = "".join(
            f"  mailbox {name} {{\n    special_use = \\{name}\n    auto = subscribe\n  }}\n"
            for name in folders
        )
        return f"""\
base_dir = {self.folder}/run
state_dir = {self.folder}/state
log_path = {self.log_file}
libexec_dir = {modules}
mail_plugin_dir = {modules}/modules
default_internal_user = {ACCOUNT.pw_name}
default_internal_group = {group}
default_login_user = {"daemon" if IS_ROOT else ACCOUNT.pw_name}
first_valid_uid = 1
protocols = imap lmtp
listen = 127.0.0.1
hostname = imap.{site.DOMAIN}
postmaster_address = postmaster@{site.DOMAIN}
recipient_delimiter = +
auth_failure_delay = 0
mail_fsync = never
service anvil {{
  chroot =
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
service stats {{
  unix_listener stats-writer {{
    mode = 0666
  }}
}}
service imap-login {{
  chroot =
  inet_listener imap {{
    port = {self.imap_port}
  }}
  inet_listener imaps {{
    port = {self.imaps_port}
  }}
}}
service lmtp {{
  inet_listener lmtp {{
    port = {self.lmtp_port}
  }}
}}
namespace inbox {{
  inbox = yes
{mailboxes}}}
"""

    @property
    def commands(self) -> Path:
        """A folder for PATH, in which doveconf, doveadm and sievec act on this instance."""
        folder = self.subfolder("bin")
        for name in ("doveconf", "doveadm", "sievec"):
            script = f'#!/bin/sh\nexec {self.package.program(name)} -c {self.config} "$@"\n'
            self.write(f"bin/{name}", script).chmod(0o755)
        return folder

    def launch(self):
        return self.spawn([self.package.program("dovecot"), "-F", "-c", self.config])

    def ready(self):
        return accepts(self.imap_port) and (self.folder / "run/master.pid").exists()

    def close(self):
        self.kill()  # stopping in good order takes it a second
        super().close()

    def run(self, program: str, *arguments, input: bytes | None = None) -> str:
        """Run one of Dovecot's commands, such as doveadm or sievec, on this instance."""
        command = [self.package.program(program), "-c", self.config, *map(str, arguments)]
        done = subprocess.run(
            command, input=input, capture_output=True, env=os.environ | {"USER": ACCOUNT.pw_name}
        )
        if done.returncode:
            raise RuntimeError(f"{program} failed: {done.stderr.decode()}")
        return done.stdout.decode()

    def login(self, user: str = site.ANN) -> IMAPClient:
        """The user's own mail client, logged in over TLS."""
        context = ssl.create_default_context(cafile=self.certificates.authority)
        client = IMAPClient("127.0.0.1", self.imaps_port, ssl_context=context, timeout=PATIENCE)
        client.login(user, PASSWORD)
        return client

    def messages(self, user: str = site.ANN, folder: str = "INBOX") -> list[bytes]:
        """What is in a folder now, oldest first, with LF line ends."""
        return site.read_maildir(self.mail / user / "Maildir" / ("" if folder == "INBOX" else f".{folder}"))

    def delivered(self, user: str, containing: bytes) -> tuple[str, bytes]:
        """Wait for the user's message that holds those bytes. Returns "INBOX" or "Junk", and the message."""

        def find():
            found = ((name, raw) for name in ("INBOX", "Junk") for raw in self.messages(user, name))
            return next((pair for pair in found if containing in pair[1]), None)

        return self.wait_for(find, f"{containing!r} to reach {user}")
