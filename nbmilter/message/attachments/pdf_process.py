"""The program that `pdf.py` runs. It answers each PDF on its input with text, each preceded by its length.

It can open no file or connection, and the kernel ends it if it takes too much time or memory.
"""

import resource
import signal
import sys
from contextlib import closing

import pypdfium2

MAX_MEMORY = 512 << 20
CPU_SECONDS = 0.5  # for each PDF


def _first_page(pdf: bytes) -> bytes:
    try:
        with closing(pypdfium2.PdfDocument(pdf)) as document:
            text: str = document[0].get_textpage().get_text_range()
    except pypdfium2.PdfiumError:
        return b""
    return text.encode(errors="ignore")


def _serve(most_text: int) -> None:
    resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY, MAX_MEMORY))
    for limit in (resource.RLIMIT_NOFILE, resource.RLIMIT_NPROC, resource.RLIMIT_FSIZE, resource.RLIMIT_CORE):
        resource.setrlimit(limit, (0, 0))
    while size := sys.stdin.buffer.read(4):
        pdf = sys.stdin.buffer.read(int.from_bytes(size))
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
        text = _first_page(pdf)[:most_text]
        sys.stdout.buffer.write(len(text).to_bytes(4) + text)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    "".encode("utf-16-le")  # a codec cannot be imported once files are shut off
    _serve(int(sys.argv[1]))
