"""Log lines on standard error: with a priority where journald reads them, with a time anywhere else."""

import logging
import os
import sys

# sd-daemon(3): a line that starts with <N> has syslog priority N.
PRIORITIES = {logging.DEBUG: 7, logging.INFO: 6, logging.WARNING: 4, logging.ERROR: 3, logging.CRITICAL: 2}


class JournalFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        prefix = f"<{PRIORITIES.get(record.levelno, 6)}>"
        return prefix + super().format(record).replace("\n", "\n" + prefix)


def start_logging() -> None:
    handler = logging.StreamHandler(sys.stderr)
    if _stderr_is_journal():
        handler.setFormatter(JournalFormatter())
    else:
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    # Libraries say only what went wrong: at lower levels some of them quote mail and passwords.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("nbmilter").setLevel(logging.INFO)


def _stderr_is_journal() -> bool:
    stream = os.fstat(sys.stderr.fileno())
    return os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"
