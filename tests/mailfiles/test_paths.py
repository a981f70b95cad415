import bz2
import gzip
import io
import lzma
import tarfile

import pytest
import zstandard

from nbmilter.cli.labelled import labelled_files
from nbmilter.mailfiles.paths import MailFiles
from tests.rig.mail import ham, spam

GOOD, OTHER, BAD = (raw.replace(b"\r\n", b"\n") for raw in (ham(1), ham(2), spam(1)))


def mbox(*messages):
    return b"".join(b"From - Fri Jan  1 10:00:00 2027\n%s\n" % raw for raw in messages)


def read(tmp_path, content):
    """The messages of a file, and what was said against it."""
    (tmp_path / "file").write_bytes(content)
    reasons = []
    files = MailFiles([tmp_path / "file"], lambda _, reason: reasons.append(reason))
    return [message.raw for message in files], reasons


def taught(folder, files, spam_paths=()):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    labelled = labelled_files([str(folder / path) for path in spam_paths], [str(folder)], pytest.fail)
    return [[message.raw for message in labelled[is_spam]] for is_spam in (False, True)]


COMPRESSIONS = [
    gzip.compress,
    bz2.compress,
    lambda raw: bz2.compress(raw, 1),
    lzma.compress,
    zstandard.compress,
]


@pytest.mark.parametrize("compress", COMPRESSIONS)
def test_compressed_mail_is_read(compress, tmp_path):
    assert read(tmp_path, compress(GOOD)) == ([GOOD], [])
    assert read(tmp_path, compress(mbox(GOOD, OTHER) * 2000)) == ([GOOD, OTHER] * 2000, [])


@pytest.mark.parametrize("compress", COMPRESSIONS)
def test_damaged_compression_is_reported(compress, tmp_path):
    messages, reasons = read(tmp_path, compress(GOOD)[:8] + b"\xff" * 500)
    assert (messages, len(reasons)) == ([], 1)


@pytest.mark.parametrize("compress", COMPRESSIONS)
def test_compressed_files_may_be_joined_but_not_cut_short(compress, tmp_path):
    joined = compress(mbox(GOOD)) + compress(mbox(OTHER))
    assert read(tmp_path, joined) == ([GOOD, OTHER], [])
    assert "ended before" in read(tmp_path, joined[:-20])[1][0]


def test_a_compressed_archive_is_not_taken_for_mail(tmp_path):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:bz2") as members:
        members.addfile(tarfile.TarInfo("a.eml"))
    assert "tar archive" in read(tmp_path, archive.getvalue())[1][0]


def test_apple_mail_files_are_read(tmp_path):
    emlx = b"%-10d\n%s" % (len(GOOD), GOOD) + b'<?xml version="1.0"?>\n<plist></plist>\n'
    assert read(tmp_path, emlx) == ([GOOD], [])


def test_an_mbox_with_the_line_ends_of_the_classic_mac_os_is_read(tmp_path):
    assert read(tmp_path, mbox(GOOD, OTHER).replace(b"\n", b"\r")) == ([GOOD, OTHER], [])


@pytest.mark.parametrize(
    "junk",
    [
        *("Junk", "Trash", "Spam.mbox", "Junk.mbox.gz", "Trash.sbd/Old", "Inbox.sbd/Junk", "Junk.mbox/mbox"),
        *(".Courrier ind&AOk-sirable/cur/1", ".INBOX.&BCEEPwQwBDw-/new/1", "cur/2:2,ST", "Inbox.msf"),
    ],
)
def test_junk_and_trash_among_ham_are_left_out(junk, tmp_path):
    assert taught(tmp_path, {"Inbox": mbox(GOOD), "Empty": b"", junk: mbox(BAD)}) == [[GOOD], []]


@pytest.mark.parametrize("name", ["junk.eml", "cur/1.M2.spam.example.org:2,S", "R&D", "1.trash.txt"])
def test_a_message_is_not_left_out_for_its_own_name(name, tmp_path):
    assert taught(tmp_path, {name: GOOD}) == [[GOOD], []]


@pytest.mark.parametrize("labels", ["Spam,Unread", "Opened,\n Trash", "=?UTF-8?Q?Ge=C3=B6ffnet,Papierkorb?="])
def test_junk_and_trash_in_an_mbox_from_gmail_are_no_ham(labels, tmp_path, capsys):
    good = b"X-GM-THRID: 1\nX-Gmail-Labels: Inbox,Important\nX-Gmail-Labels: Spam\n" + GOOD
    bad = b"X-GM-THRID: 2\nX-Gmail-Labels: %s\n" % labels.encode() + BAD
    files = {"All mail.mbox": mbox(good, bad, bad), "Odd": mbox(bad, bad)}
    assert taught(tmp_path, files, ["Odd"]) == [[good], [bad, bad]]
    assert capsys.readouterr().err.count("Left out the messages labelled") == 1


def test_a_gmail_label_is_ham_if_its_own_mbox_is_named(tmp_path):
    sent = b"X-Gmail-Labels: Sent\n" + GOOD
    (tmp_path / "Sent.mbox").write_bytes(mbox(sent, sent))
    files = labelled_files([], [str(tmp_path / "Sent.mbox")], pytest.fail)[False]
    assert [message.raw for message in files] == [sent, sent]


def test_a_file_that_is_given_as_spam_is_not_also_ham(tmp_path):
    assert taught(tmp_path, {"Inbox": mbox(GOOD), "Odd": mbox(BAD)}, ["Odd"]) == [[GOOD], [BAD]]


@pytest.mark.parametrize(
    "deleted",
    [
        b"X-Mozilla-Status: 0009\n" + BAD,
        b"X-Account-Key: account1\nX-Mozilla-Status: 0001\nX-Mozilla-Status2: 00200000\n" + BAD,
        BAD.replace(b"\n\n", b"\nX-Status: AD\n\n", 1),
    ],
)
def test_deleted_mail_that_is_still_in_an_mbox_teaches_nothing(deleted, tmp_path):
    kept = b"X-Mozilla-Status: 0001\nReceived: by a.test\nX-Mozilla-Status: 0009\n" + GOOD
    assert taught(tmp_path, {"Inbox": mbox(kept, deleted)}) == [[kept], []]
    assert len(read(tmp_path, mbox(kept, deleted))[0]) == 2  # so that it can be forgotten
