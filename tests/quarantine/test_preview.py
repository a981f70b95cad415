from email.message import EmailMessage

from hypothesis import given
from hypothesis import strategies as st

from nbmilter.quarantine.preview import MAX_TEXT, preview


def test_html_is_shown_as_the_text_that_a_reader_would_see():
    message = EmailMessage()
    message["Subject"] = "Grüße"
    message.set_content("harmless decoy")
    message.add_alternative(
        "<script>alert(1)</script><p>Dear\n <b>fri</b>end,</p><p>go to <a href='http://x.invalid'>"
        "https://bank.invalid</a><br>now &amp; win<img src=http://x.invalid/i></p>",
        subtype="html",
        cte="base64",
    )
    message.add_attachment(b"MZ", "application", "pdf", filename="bill.pdf")
    shown = preview(message.as_bytes())
    assert shown.fields == (("Subject", "Grüße"),)
    assert shown.text == "Dear friend,\ngo to https[:]//bank.invalid\nnow & win"
    assert (shown.attachments, shown.cut) == (("bill.pdf (application/pdf)",), False)


def test_plain_text_keeps_its_lines_and_its_charset():
    raw = b"Content-Type: text/plain; charset=koi8-r\r\n\r\n" + "Привет\r\n\r\n  two".encode("koi8-r")
    assert preview(raw).text == "Привет\n\n  two"


def test_a_long_message_is_cut_and_says_so():
    shown = preview(b"Subject: x\n\n" + b"line\n" * 1_000_000)
    assert (len(shown.text), shown.cut) == (MAX_TEXT, True)


PIECES = [
    b"Subject: ",
    b"Content-Type: text/html",
    b"Content-Type: multipart/mixed; boundary=b",
    b"\n--b",
    b"\n",
]
PIECES += [
    b"\n\n",
    b"\x1b[2J",
    b"=?utf-8?q?=1B=0A?=",
    b"&#27;",
    b"\xc2\x9b",
    "\u202e".encode(),
    b"; name=",
    b"\r",
]


@given(st.lists(st.sampled_from(PIECES) | st.binary(max_size=8), max_size=25).map(b"".join))
def test_any_bytes_give_printable_lines(raw):
    shown = preview(raw)
    lines = [*shown.text.split("\n"), *shown.attachments, *(value for _, value in shown.fields)]
    assert all(map(str.isprintable, lines))
