"""A private PgBouncer that pools by transaction, with one server connection for all its clients."""

from tests.rig.packages import unpacked
from tests.rig.postgresql import AS_OWNER
from tests.rig.server import Server, accepts, free_port


class PgBouncer(Server):
    def __init__(self, postgresql):
        self.package = unpacked("pgbouncer")
        super().__init__()
        self.port, self._postgresql = free_port(), postgresql
        users = self.write("users.txt", '"nbmilter" ""\n')
        self.config = self.write(
            "pgbouncer.ini",
            f"[databases]\n* = host=127.0.0.1 port={postgresql.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            f"auth_type = trust\nauth_file = {users}\npool_mode = transaction\ndefault_pool_size = 1\n",
        )

    def launch(self):
        return self.spawn([self.package.program("pgbouncer"), self.config], cwd=self.folder, **AS_OWNER)

    def ready(self):
        return accepts(self.port)

    def new_database(self) -> str:
        return self._postgresql.new_database().replace(f":{self._postgresql.port}/", f":{self.port}/")
