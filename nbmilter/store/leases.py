"""Jobs that only one host may do at a time. A dead host's lease runs out and another takes it."""

import time

from nbmilter.store.sql.database import Database

_DAY = 86400  # a lease that ends later than this was taken by a wrong clock


class Leases:
    def __init__(self, database: Database, holder: str) -> None:
        self._database = database
        self._holder = holder

    def take(self, job: str, seconds: float) -> bool:
        """Take or renew the job for this host. Return False while another host has it."""
        now = time.time()
        with self._database.transaction():
            return (
                self._database.execute(
                    "INSERT INTO leases VALUES (?, ?, ?) ON CONFLICT (job) DO UPDATE "
                    "SET holder = excluded.holder, until = excluded.until "
                    "WHERE leases.holder = excluded.holder OR leases.until NOT BETWEEN ? AND ?",
                    (job, self._holder, now + seconds, now, now + max(seconds, _DAY)),
                )
                == 1
            )
