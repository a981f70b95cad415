"""A private PostgreSQL."""

import itertools
import signal
import subprocess

import psycopg

from tests.rig.packages import unpacked
from tests.rig.server import ACCOUNT, IS_ROOT, Server, free_port

AS_OWNER = {"user": ACCOUNT.pw_uid, "group": ACCOUNT.pw_gid, "extra_groups": []} if IS_ROOT else {}


class PostgreSQLServer(Server):
    stop_signal = signal.SIGINT  # fast shutdown: open connections are cut

    def __init__(self):
        self.package = unpacked("postgresql")
        super().__init__()
        self.port = free_port()
        self.data = self.subfolder("data", ACCOUNT)
        self._numbers = itertools.count(1)
        options = ["--no-sync", "--auth=trust", "--username=nbmilter", "--encoding=UTF8", "--locale=C"]
        command = [self.package.program("initdb"), *options, self.data]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, cwd=self.folder, **AS_OWNER)

    def launch(self):
        options = ["-D", self.data, "-h", "127.0.0.1", "-p", self.port, "-k", "", "-F", "--jit=off"]
        return self.spawn([self.package.program("postgres"), *options], cwd=self.folder, **AS_OWNER)

    def ready(self):
        try:
            psycopg.connect(self.url("postgres")).close()
        except psycopg.OperationalError:
            return False
        return True

    def close(self):
        self.stop_signal = signal.SIGQUIT  # without writing out what is about to be deleted
        super().close()

    def url(self, database: str) -> str:
        return f"postgresql://nbmilter@127.0.0.1:{self.port}/{database}"

    def new_database(self) -> str:
        """The URL of a new, empty database."""
        name = f"site{next(self._numbers)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)
