"""Other filters, from Debian's packages, with Bayes alone switched on, so that the work is the same.

None of them looks anything up on the network. Each runs under a time limit and a memory cap.
"""

import socket
import sysconfig

from tests.rig.packages import tool, unpacked
from tests.rig.server import ACCOUNT, Server, accepts, free_port

CONFINED = ["timeout", "--foreground", "900", "prlimit", f"--data={2 << 30}"]
WORKERS = 2


class Peer(Server):
    def __init__(self):
        super().__init__()
        self.port = free_port()

    def ready(self):
        return accepts(self.port)


class Sink(Peer):
    """A next hop that accepts and drops everything."""

    def launch(self):
        program = unpacked("postfix").program("smtp-sink")
        user = ["-u", ACCOUNT.pw_name] if ACCOUNT.pw_name == "nobody" else []
        return self.spawn([*CONFINED, program, *user, f"127.0.0.1:{self.port}", "256"])


class Redis(Peer):
    def launch(self):
        options = ["--bind", "127.0.0.1", "--port", self.port, "--save", "", "--dir", self.folder]
        return self.spawn([*CONFINED, tool("redis-server"), *options])


class Rspamd(Peer):
    """Scans by HTTP on `port` and by milter on `milter_port`, and learns on `controller_port`."""

    def __init__(self, redis: Redis):
        super().__init__()
        self.redis = redis
        self.milter_port, self.controller_port = free_port(), free_port()
        self._resolver = socket.socket(type=socket.SOCK_DGRAM)  # it insists on one, and never asks it
        self._resolver.bind(("127.0.0.1", 0))

    def launch(self):
        package = unpacked("rspamd")
        share = package.root / "usr/share/rspamd"
        # The milter scans in its own process, which is rspamd's fastest way.
        settings = f"""
            options {{
              pidfile = "{self.folder}/pid"; tempdir = "{self.folder}"; hs_cache_dir = "{self.folder}";
              filters = ""; disable_monitoring = true; words_decay = 600;
              url_tld = "{share}/effective_tld_names.dat";
              classify_headers = ["User-Agent", "X-Mailer", "Content-Type", "X-MimeOLE"];
              dns {{ nameserver = ["127.0.0.1:{self._resolver.getsockname()[1]}"]; }}
            }}
            logging {{ type = "console"; level = "error"; }}
            lang_detection {{ languages = "{share}/languages"; }}
            redis {{ servers = "127.0.0.1:{self.redis.port}"; }}
            actions {{ add_header = 0.001; reject = 100; }}
            group "statistics" {{ symbols {{ BAYES_SPAM {{ weight = 5.1; }} BAYES_HAM {{ weight = -3; }} }} }}
            classifier "bayes" {{
              backend = "redis"; servers = "127.0.0.1:{self.redis.port}"; new_schema = true;
              tokenizer {{ name = "osb"; }} cache {{ }} min_tokens = 11; min_learns = 1;
              statfile {{ symbol = "BAYES_SPAM"; spam = true; }}
              statfile {{ symbol = "BAYES_HAM"; spam = false; }}
            }}
            worker "normal" {{ bind_socket = "127.0.0.1:{self.port}"; count = 1; }}
            worker "rspamd_proxy" {{
              bind_socket = "127.0.0.1:{self.milter_port}"; count = 1; milter = true;
              upstream "local" {{ default = true; self_scan = true; }}
            }}
            worker "controller" {{
              bind_socket = "127.0.0.1:{self.controller_port}"; secure_ip = "127.0.0.1";
            }}
        """
        folders = {
            "SHAREDIR": share,
            "LUALIBDIR": share / "lualib",
            "RULESDIR": share / "rules",
            "PLUGINSDIR": share / "plugins",
            "WWWDIR": share / "www",
            **dict.fromkeys(["CONFDIR", "LOCAL_CONFDIR", "DBDIR", "RUNDIR", "LOGDIR"], self.folder),
        }
        variables = [f"--var={name}={path}" for name, path in folders.items()]
        libraries = f"LD_LIBRARY_PATH={package.root}/usr/lib/rspamd:{package.environment['LD_LIBRARY_PATH']}"
        options = ["--no-fork", "--insecure", "-c", self.write("rspamd.conf", settings), *variables]
        return self.spawn([*CONFINED, "env", libraries, package.root / "usr/bin/rspamd", *options])

    def ready(self):
        return all(map(accepts, (self.port, self.milter_port, self.controller_port)))

    def close(self):
        super().close()
        self._resolver.close()


class SpamAssassin(Peer):
    """spamd. Its database and rules serve `Spampd` too."""

    def __init__(self):
        super().__init__()
        self.rules, self.site = self.subfolder("rules"), self.subfolder("site")
        self.home = self.subfolder("home", ACCOUNT)
        plugins = "".join(f"loadplugin Mail::SpamAssassin::Plugin::{name}\n" for name in ("Check", "Bayes"))
        self.write("site/plugins.pre", plugins)
        settings = [
            f"bayes_path {self.home}/bayes",
            "bayes_auto_learn 0",
            "bayes_auto_expire 0",
            "bayes_min_ham_num 1",
            "bayes_min_spam_num 1",
            "dns_available no",
            "report_safe 0",
            "body BAYES_SPAM eval:check_bayes('0.60', '1.00')",
            "score BAYES_SPAM 6",
        ]
        self.write("rules/bayes.cf", "\n".join([*settings, ""]))

    def launch(self):
        package = unpacked("spamd")
        options = [
            *("--local", "--allow-tell", "--nouser-config", f"--username={ACCOUNT.pw_name}", "--syslog=null"),
            *("--round-robin", f"--max-children={WORKERS}", "--max-conn-per-child=1000000"),
            *(
                f"--listen=127.0.0.1:{self.port}",
                f"--configpath={self.rules}",
                f"--siteconfigpath={self.site}",
            ),
        ]
        return self.spawn([*_perl(package), package.root / "usr/sbin/spamd", *options])


class Spampd(Peer):
    """The SMTP proxy around SpamAssassin."""

    def __init__(self, trained: SpamAssassin, sink: Sink):
        super().__init__()
        self.trained, self.sink = trained, sink

    def launch(self):
        package = unpacked("spampd")
        options = [
            *(f"--host=127.0.0.1:{self.port}", f"--relayhost=127.0.0.1:{self.sink.port}", "--nodetach"),
            *(f"--user={ACCOUNT.pw_uid}", f"--group={ACCOUNT.pw_gid}", f"--homedir={self.trained.home}"),
            *(f"--children={WORKERS}", "--maxrequests=1000000", f"--pid={self.trained.home}/spampd.pid"),
            *("--local-only", "--tagall", "--maxsize=100000"),
        ]
        # It has no option for where the rules are, nor for keeping out of the system's log.
        start = f"""
            require Mail::SpamAssassin; require Sys::Syslog;
            *{{"Sys::Syslog::$_"}} = sub {{ 1 }} for qw(setlogsock openlog syslog closelog);
            @Mail::SpamAssassin::default_rules_path = ("{self.trained.rules}");
            @Mail::SpamAssassin::site_rules_path = ("{self.trained.site}");
            @ARGV = qw({" ".join(options)});
            do "{package.root}/usr/sbin/spampd"; die $@;
        """
        return self.spawn([*_perl(package), "-e", start])


def _perl(package):
    """Perl, with the unpacked modules first. Taint mode ignores PERL5LIB."""
    arch = sysconfig.get_config_var("MULTIARCH")
    patterns = ["usr/share/perl5", f"usr/lib/{arch}/perl5/*", "usr/share/perl/*", f"usr/lib/{arch}/perl/*"]
    includes = [f"-I{folder}" for pattern in patterns for folder in package.root.glob(pattern)]
    return [
        *CONFINED,
        "env",
        f"LD_LIBRARY_PATH={package.environment['LD_LIBRARY_PATH']}",
        "perl",
        "-T",
        *includes,
    ]
