"""A private Exim that delivers to Maildirs."""

import os

from tests.rig import site
from tests.rig.mail_server import MailServer
from tests.rig.packages import unpacked
from tests.rig.server import ACCOUNT, accepts, free_port


class Exim(MailServer):
    """Takes mail for site.DOMAIN on `port`.

    `main` is further main settings, and `data_acl` the statements that come before its DATA ACL accepts.
    """

    def __init__(self, main="", data_acl=""):
        self.package = unpacked("exim")
        super().__init__()
        self.port = free_port()
        self.mail = self.subfolder("mail", ACCOUNT)
        spool = self.subfolder("spool", ACCOUNT)
        self.log_file = spool / "mainlog"
        self.log_file.touch()
        os.chown(self.log_file, ACCOUNT.pw_uid, ACCOUNT.pw_gid)
        self.config = self.write(
            "exim.conf",
            f"""\
primary_hostname = mx.{site.DOMAIN}
exim_path = {self.package.program("exim4")}
exim_user = {ACCOUNT.pw_uid}
exim_group = {ACCOUNT.pw_gid}
spool_directory = {spool}
log_file_path = {spool}/%slog
pid_file_path = {spool}/pid
keep_environment = LD_LIBRARY_PATH
local_interfaces = 127.0.0.1
daemon_smtp_ports = {self.port}
tls_advertise_hosts =
deliver_drop_privilege = true
acl_smtp_rcpt = check_recipient
acl_smtp_data = check_data
{main}

begin acl
check_recipient:
  accept domains = {site.DOMAIN}
check_data:
{data_acl}
  accept

begin routers
mailboxes:
  driver = accept
  local_parts = {" : ".join(user.partition("@")[0] for user in site.USERS)}
  transport = maildir

begin transports
maildir:
  driver = appendfile
  directory = {self.mail}/$local_part_data@{site.DOMAIN}
  maildir_format
  user = {ACCOUNT.pw_uid}
  group = {ACCOUNT.pw_gid}
""",
        )

    def launch(self):
        return self.spawn([self.package.program("exim4"), "-C", self.config, "-bdf"])

    def ready(self):
        return accepts(self.port)
