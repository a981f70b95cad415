"""Log lines on standard error: with a priority where journald reads them, with a time anywhere else."""

import functools
import logging
import os
import sys
import time

# sd-daemon(3): a line that starts with <N> has syslog priority N.
PRIORITIES = {logging.DEBUG: 7, logging.INFO: 6, logging.WARNING: 4, logging.ERROR: 3, logging.CRITICAL: 2}


class _Lines(logging.Handler):
    """One write for each event, so that lines of several processes never mix."""

    def __init__(self, stream: int) -> None:
        super().__init__()
        self._stream = stream
        found = os.fstat(stream)
        self._is_journal = os.environ.get("JOURNAL_STREAM") == f"{found.st_dev}:{found.st_ino}"

    def emit(self, record: logging.LogRecord) -> None:
        try:
            text = self.format(record) if record.exc_info else record.getMessage()
            if self._is_journal:
                prefix = f"<{PRIORITIES.get(record.levelno, 6)}>"
                text = text.replace("\n", "\n" + prefix)
            else:
                prefix = f"{_timestamp(int(record.created))} {record.levelname} "
            os.write(self._stream, f"{prefix}{text}\n".encode(errors="backslashreplace"))
        except Exception:
            self.handleError(record)


@functools.lru_cache(maxsize=1)
def _timestamp(second: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(second))


def start_logging() -> None:
    # Each message logs a line, so gather nothing that is not printed (Logging HOWTO, "Optimization").
    logging._srcfile = None
    logging.logThreads = logging.logProcesses = logging.logMultiprocessing = False
    # Libraries say only what went wrong: at lower levels some of them quote mail and passwords.
    logging.basicConfig(level=logging.WARNING, handlers=[_Lines(sys.stderr.fileno())], force=True)
    logging.getLogger("nbmilter").setLevel(logging.INFO)
