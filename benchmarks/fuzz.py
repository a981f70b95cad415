"""Fuzzes one of the readers that we wrote: `python -m benchmarks.fuzz mime|html|css|files [SECONDS]`.

It needs `pip install atheris`. A crash, a stall or a broken limit ends the run, and the input is saved in the
working folder. Some inputs are also read with a piece repeated, as small ones cannot show what is quadratic.
"""

import base64
import bz2
import gzip
import io
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["nbmilter"], enable_loader_override=False):
    from nbmilter.features.hashing import features
    from nbmilter.features.naming import describe
    from nbmilter.mailfiles.paths import MailFiles
    from nbmilter.message import extract as extracts
    from nbmilter.message import text

from tests.rig.disguises import ATTACHED, with_decoy
from tests.rig.mail import spam
from tests.rig.pages import DECLARATIONS, HIDDEN, SHOWN

MOST_SECONDS = 3.0  # of CPU time, with the fuzzer's instruments, which slow the code about tenfold
MOST_MEGABYTES = 1024
GROWN = 64 * 1024
_HTML = b"Content-Type: text/html\n\n"
_PAGES = [page.encode() for page in (*HIDDEN, *SHOWN)]


def read_message(raw):
    found = extracts.extract(raw)
    extracts.may_block(raw)
    assert len(found.text) <= text.TEXT_START + text.TEXT_END and len(found.markup) <= text.MAX_MARKUP
    assert len(found.parts) <= extracts.MAX_PART_LIST and len(found.notes) <= extracts.MAX_NOTES
    for field in found:
        field.decode()
    assert extracts.Extract.unpack(found.pack()) == found
    assert len(describe(found)) == len(features(found).slots)


def read_html(source):
    extracts.extract(_HTML + source).text.decode()


def read_css(css):
    body = b"<div class=a id=b><p class='b c'>x<a href=y>y</a><p style=\"%s\">z<b>w" % css.replace(b'"', b"'")
    read_html(b"<style>%s</style>%s" % (css, body))


def read_file(content):
    with tempfile.NamedTemporaryFile() as file:
        file.write(content)
        file.flush()
        for _ in MailFiles([file.name], lambda path, reason: None):
            pass


def _messages():
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as members:
        members.writestr("a.exe", b"MZ")
    fields = b"Content-Type: application/zip; name=a.zip\nContent-Transfer-Encoding: base64\n\n"
    route = b"Received: from a (a.test [192.0.2.1]) by b; 1 Jan 2027\nSubject: =?gbk?b?t6I=?=\n"
    return [
        route + with_decoy(spam()),
        fields + base64.encodebytes(archive.getvalue()),
        b"Content-Type: message/rfc822\n\n" + _HTML + b"<a href=//a.test>b.test</a>",
        *(disguise(spam()) for name, disguise in ATTACHED.items() if "PDF" not in name),
    ]


def _files():
    mbox = b"From a 1:00\nX-Mozilla-Status: 0009\nTo: a\n\n>From b\n\nFrom - 1:00\nTo: b\n\nhi\n"
    return [mbox, mbox.replace(b"\n", b"\r"), gzip.compress(mbox), bz2.compress(mbox), b"9\nTo: a\n\nhi<?xml"]


READERS = {
    "mime": (read_message, _messages),
    "html": (read_html, lambda: _PAGES),
    "css": (
        read_css,
        lambda: (
            [each.encode() for each in DECLARATIONS]
            + [page.partition(b"<style>")[2].partition(b"</style>")[0] for page in _PAGES]
        ),
    ),
    "files": (read_file, _files),
}


def main(name, seconds="600"):
    read, seeds = READERS[name]

    def trial(data):
        started = time.process_time()
        read(data)
        if len(data) > 3 and sum(data) % 64 == 0:
            start = data[0] % len(data)
            middle = data[start : start + 1 + data[-1] % 40]
            read(data[:start] + middle * (GROWN // len(middle)) + data[start:])
        assert time.process_time() - started < MOST_SECONDS

    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(seeds()):
            Path(corpus, str(number)).write_bytes(seed)
        limits = [
            f"-max_total_time={seconds}",
            f"-rss_limit_mb={MOST_MEGABYTES}",
            "-timeout=120",
            "-max_len=2048",
        ]
        atheris.Setup([sys.argv[0], corpus, *limits], trial)
        atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
