import base64
import io
import zipfile
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from nbmilter.message.extract import extract, may_block
from nbmilter.system.parallel import spread
from tests.rig.disguises import ATTACHED, pdf_of
from tests.rig.hostile import endless_pdf
from tests.rig.mail import spam

PROGRAM = b"MZ\x90\0\3\0\0\0" + bytes(200)


def attached(content, name, kind="application/octet-stream"):
    fields = f'Content-Type: {kind}; name="{name}"\nContent-Transfer-Encoding: base64\n\n'
    start = b"Content-Type: multipart/mixed; boundary=b\n\n--b\n\nhello\n--b\n"
    return start + fields.encode() + base64.encodebytes(content) + b"--b--\n"


def notes(raw):
    return set(extract(raw).notes.decode().splitlines()) - {"hidden 0"}


def pdf_processes():
    return [child for child in psutil.Process().children() if "pdf_process" in " ".join(child.cmdline())]


@pytest.mark.parametrize("disguise", ATTACHED)
def test_an_offer_in_an_attachment_is_read(disguise):
    raw = ATTACHED[disguise](spam())
    assert extract(raw).text == b"Please see the attached.\n" + extract(spam()).text
    assert may_block(raw) == ("PDF" in disguise)


@pytest.mark.parametrize(
    ("content", "name", "kind"),
    [
        (b"junk\n" + pdf_of("offer"), "photo.jpg", "image/jpeg"),
        (b"<!DOCTYPE html><p hidden>prose</p>offer", "file", "application/x-thing"),
        ("<p>offer".encode("utf-16"), "A.HTM ", "text/plain"),
        (
            b'<svg><g opacity="0"><text>prose</text></g><text fill="white">offer</text></svg>',
            "",
            "image/svg+xml",
        ),
        (b'BEGIN:VCALENDAR\nUID:prose\nSUMMARY;ALTREP="a:b":of\n fer\n', "", "application/octet-stream"),
        (b"BEGIN:VCALENDAR\nX-ALT-DESC;FMTTYPE=text/html:<p>offer</p>\n", "a.ics", "application/ics"),
    ],
)
def test_an_attachment_is_known_by_what_it_is(content, name, kind):
    assert extract(attached(content, name, kind)).text == b"hello\noffer"


@pytest.mark.parametrize("kind", ["text/plain", "text/html"])
@pytest.mark.parametrize("start", [b"%PDF-1.4", b"BEGIN:VCALENDAR", b"PK\3\4", b"\x7fELF"])
def test_text_that_starts_like_another_kind_of_file_is_still_read(start, kind):
    assert extract(attached(start + b" offer", "a", kind)).text.endswith(b" offer")


@pytest.mark.parametrize(
    "name",
    [
        'filename*1=".htm"; filename*0="счёт"',
        "filename*=koi8-r'ru'%D3%DE%A3%D4%2Ehtm",
        "filename*0*=utf-8''%D1%81%D1;\n filename*1*=%87%D1%91%D1%82; filename*2=.htm",
    ],
)
def test_a_file_name_may_be_encoded_and_in_sections(name):
    fields = f"Content-Type: application/octet-stream\nContent-Disposition: attachment; {name}\n\n"
    found = extract(fields.encode() + b"<p>offer")
    assert (found.text, found.parts.decode().split()[-1]) == (b"offer", "счёт.htm")


def test_the_kinds_of_file_in_a_zip_are_noted_even_after_a_large_one():
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as members:
        for name, content in (("a.txt", bytes(300_000)), ("folder/invoice.pdf.EXE", PROGRAM)):
            members.writestr(name, content)
    assert notes(attached(archive.getvalue(), "a.dat")) == {"zipped txt", "zipped exe"}


@pytest.mark.parametrize(
    ("content", "name", "noted"),
    [
        (PROGRAM, "a.exe", {"program"}),
        (PROGRAM, "a.pdf", {"program pdf"}),
        (b"MZ is a place", "a.txt", set()),
    ],
)
def test_a_program_is_noted_with_the_extension_that_disguises_it(content, name, noted):
    assert notes(attached(content, name)) == noted


@pytest.mark.parametrize("make", [lambda: b"%PDF-1.4 damaged", endless_pdf])
def test_a_pdf_that_cannot_be_read_costs_only_its_own_text(make):
    assert extract(attached(make(), "a.pdf")).text == b"hello"
    assert extract(attached(pdf_of("offer"), "a.pdf")).text == b"hello\noffer"


def test_the_process_for_pdfs_is_limited_and_replaced_when_it_dies():
    raw = attached(pdf_of("offer"), "a.pdf")
    extract(raw)
    (process,) = pdf_processes()
    assert process.rlimit(psutil.RLIMIT_NOFILE) == (0, 0)
    assert process.rlimit(psutil.RLIMIT_AS)[1] < 1 << 30
    process.kill()
    process.wait()
    assert extract(raw).text == b"hello\noffer"


def test_threads_and_forked_processes_each_get_the_text_of_their_own_pdf():
    def text(number):
        return extract(attached(pdf_of(f"offer {number}"), "a.pdf")).text if number % 50 == 0 else b""

    wanted = [b"hello\noffer %d" % number for number in range(0, 900, 50)]
    assert list(filter(None, spread(text, range(900), lambda _: 1, 2))) == wanted
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(text, range(0, 900, 50))) == wanted
