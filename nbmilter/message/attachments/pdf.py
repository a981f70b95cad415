"""The text of a PDF's first page, from PDFium in a limited process of its own.

The process is started when first needed and then kept, as starting it costs as much as reading thirty PDFs.
Whatever happens to it costs only that PDF's text.
"""

import atexit
import logging
import os
import socket
import struct
import subprocess
import sys
import threading
from pathlib import Path

log = logging.getLogger(__name__)

MAX_PDF = 4 * 1024 * 1024  # as encoded
MAX_TEXT = 64 * 1024
WAIT_SECONDS = 5.0  # for the answer; the process has a much shorter limit on its CPU time
QUEUE_SECONDS = 2.0  # for other threads' PDFs
MAX_USES = 500  # so that what a PDF leaks or corrupts does not last

_SIZE = struct.Struct("!I")


class _PdfProcess:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        self._uses = 0

    def ask(self, pdf: bytes) -> bytes:
        if not self._lock.acquire(timeout=QUEUE_SECONDS):
            return b""
        try:
            return self._exchange(pdf)
        except OSError as error:
            log.info("A PDF was judged without its text: %s", error)
            self.stop()
            return b""
        finally:
            self._lock.release()

    def _exchange(self, pdf: bytes) -> bytes:
        if self._running and (self._uses >= MAX_USES or self._running[0].poll() is not None):
            self.stop()
        if not self._running:
            self._running, self._uses = _start(), 0
        self._uses += 1
        connection = self._running[1]
        connection.sendall(_SIZE.pack(len(pdf)) + pdf)
        with connection.makefile("rb") as answer:
            if len(announced := answer.read(_SIZE.size)) < _SIZE.size:
                raise OSError("its reader crashed, or ran out of time or memory")
            (size,) = _SIZE.unpack(announced)
            if size > MAX_TEXT:
                raise OSError("the answer is too long")
            return answer.read(size).decode(errors="ignore").encode()

    def stop(self) -> None:
        if self._running:
            (process, connection), self._running = self._running, None
            connection.close()
            process.kill()
            process.wait()

    def disown(self) -> None:
        """After a fork the process is the parent's."""
        if self._running:
            self._running[0].returncode = 0
            self._running[1].close()
        self._lock, self._running = threading.Lock(), None


def _start() -> tuple[subprocess.Popen[bytes], socket.socket]:
    ours, theirs = socket.socketpair()
    ours.settimeout(WAIT_SECONDS)
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-P", str(Path(__file__).with_name("pdf_process.py")), str(MAX_TEXT)],
            stdin=theirs.fileno(),
            stdout=theirs.fileno(),
            stderr=subprocess.DEVNULL,
            env={"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},  # and no passwords
            start_new_session=True,
        )
    return process, ours


_process = _PdfProcess()
atexit.register(_process.stop)
os.register_at_fork(after_in_child=_process.disown)


def first_page(pdf: bytes) -> bytes:
    """UTF-8; nothing if it cannot be read. It blocks, and any thread may call it."""
    return _process.ask(pdf)
