"""The milters that sites commonly run before us. Neither looks anything up on the network."""

import socket
import subprocess

from tests.rig import site
from tests.rig.packages import tool, unpacked
from tests.rig.server import Server, accepts, free_port

RSPAMD_DISLIKES = "unsolicited"


class OpenDKIM(Server):
    """Signs the mail of users who logged in, and verifies the rest, as Debian's does."""

    def __init__(self):
        super().__init__()
        self.port = free_port()

    def launch(self):
        key = self.folder / "key"
        subprocess.run([tool("openssl"), "genrsa", "-out", key, "1024"], check=True, capture_output=True)
        settings = f"""
            Socket inet:{self.port}@127.0.0.1
            Domain {site.DOMAIN}
            Selector mail
            KeyFile {key}
            RequireSafeKeys no
            AlwaysAddARHeader yes
            AuthservID mx.{site.DOMAIN}
            TestDNSData file:{self.write("dns", "")}
            """
        return self.spawn(
            [unpacked("opendkim").program("opendkim"), "-f", "-x", self.write("conf", settings)]
        )

    def ready(self):
        return accepts(self.port)

    def stop(self):
        return self.kill()  # libmilter takes five seconds to notice a signal


class RspamdMilter(Server):
    """Adds its usual `X-Spam: Yes` to mail that has the word RSPAMD_DISLIKES in its subject."""

    def __init__(self):
        super().__init__()
        self.port = free_port()
        self._resolver = socket.socket(type=socket.SOCK_DGRAM)  # it insists on one, and never asks it
        self._resolver.bind(("127.0.0.1", 0))

    def launch(self):
        package = unpacked("rspamd")
        share = package.root / "usr/share/rspamd"
        rule = f"""rspamd_config.DISLIKED = {{score = 8, callback = function(task)
            return (task:get_subject() or ""):find("{RSPAMD_DISLIKES}") ~= nil end}}"""
        settings = f"""
            options {{
              pidfile = "{self.folder}/pid"; tempdir = "{self.folder}"; hs_cache_dir = "{self.folder}";
              filters = ""; disable_monitoring = true; disable_hyperscan = true;
              url_tld = "{self.write("tlds", "test")}";
              dns {{ nameserver = ["127.0.0.1:{self._resolver.getsockname()[1]}"]; }}
            }}
            logging {{ type = "console"; level = "error"; }}
            lang_detection {{ languages = "{share}/languages"; languages_enable = ["en"]; }}
            lua = "{self.write("rule.lua", rule)}";
            actions {{ add_header = 6; reject = 15; }}
            worker "rspamd_proxy" {{
              bind_socket = "127.0.0.1:{self.port}"; count = 1; milter = true;
              upstream "local" {{ default = true; self_scan = true; }}
            }}
        """
        folders = {"SHAREDIR": share, "LUALIBDIR": share / "lualib", "RULESDIR": share / "rules"}
        folders |= dict.fromkeys(
            ["CONFDIR", "LOCAL_CONFDIR", "DBDIR", "RUNDIR", "LOGDIR", "PLUGINSDIR"], self.folder
        )
        variables = [f"--var={name}={path}" for name, path in folders.items()]
        libraries = f"LD_LIBRARY_PATH={package.root}/usr/lib/rspamd:{package.environment['LD_LIBRARY_PATH']}"
        confined = ["timeout", "--foreground", "300", "prlimit", f"--data={2 << 30}", "env", libraries]
        options = ["--no-fork", "--insecure", "-c", self.write("rspamd.conf", settings), *variables]
        return self.spawn([*confined, package.root / "usr/bin/rspamd", *options])

    def ready(self):
        return accepts(self.port)

    def stop(self):
        self._resolver.close()
        return self.kill()
