import base64
import quopri

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nbmilter.features.hashing import features
from nbmilter.features.naming import describe
from nbmilter.message.extract import Extract, extract, may_block
from nbmilter.message.headers import without_preamble
from tests.rig.corpora import corpus

OFFER = b"cheap watches"
MB = 1024 * 1024


def part(body, kind="text/plain", encoding="8bit"):
    return f"Content-Type: {kind}\nContent-Transfer-Encoding: {encoding}\n\n".encode() + body


def multipart(*parts, kind="mixed", boundary=b"b"):
    head = b'Content-Type: multipart/%s; boundary="%s"\n\n' % (kind.encode(), boundary)
    return head + b"".join(b"--%s\n%s\n" % (boundary, each) for each in parts) + b"--%s--\n" % boundary


def nested(depth, inner):
    opening = (b"Content-Type: multipart/mixed; boundary=n%dx\n\n--n%dx\n" % (i, i) for i in range(depth))
    return b"".join(opening) + inner + b"".join(b"\n--n%dx--" % i for i in reversed(range(depth)))


def html(source):
    return extract(part(source.encode(), "text/html; charset=utf-8"))


def delivered(raw):
    """As Postfix relays it and Dovecot serves it."""
    lines = []
    for line in raw.replace(b"\0", b"\x80").split(b"\n"):
        lines.append(line[:998])
        lines += [b" " + line[at : at + 997] for at in range(998, len(line), 997)]
    return b"\r\n".join(lines)


@pytest.mark.parametrize(
    ("charset", "codec", "text"),
    [
        ("utf-8", "utf-8", "naïve 日本語"),
        ("us-ascii", "utf-8", "mislabelled café"),
        ("iso-8859-1", "cp1252", "5 € café"),
        ("no-such-charset", "utf-8", "café"),
        ("zlib", "utf-8", "café"),
        ("KOI8-R", "koi8-r", "привет мир"),
        ("gb2312", "gbk", "免费發票"),
        ("big5", "big5", "免費發票"),
        ("iso-2022-jp", "iso-2022-jp", "こんにちは"),
        ("ks_c_5601-1987", "cp949", "똠방각하"),
        ("windows-874", "cp874", "สวัสดี"),
        ("utf-16", "utf-16", "wide text"),
        ("windows-31j", "cp932", "①こんにちは"),
        ("x-euc-jp", "euc-jp", "こんにちは"),
        ("gb_2312-80", "gbk", "免费發票"),
        ("windows-949", "cp949", "똠방각하"),
        ("utf-7", "utf-7", "café"),
        ("cp037", "ascii", "plain text"),
        ("utf-32", "ascii", "plain text"),
        ("utf-16", "ascii", "plain text"),
    ],
)
def test_text_is_decoded_from_its_charset(charset, codec, text):
    raw = part(base64.encodebytes(text.encode(codec)), f'text/plain;\n charset="{charset}"', "BASE64")
    assert extract(raw).text.decode() == text


@pytest.mark.parametrize(
    ("charset", "text"), [("gb2312", "恭喜您获得大奖"), ("big5", "恭喜您獲得大獎"), ("koi8-r", "вы выиграли")]
)
def test_mail_reads_the_same_in_its_charset_as_when_pasted(charset, text):
    for kind in (f"text/plain; charset={charset}\n\n", f"text/html; charset={charset}\n\n<p>"):
        raw = f"Subject: {text}\nContent-Type: {kind}{text}"
        assert extract(raw.encode(charset)) == extract(raw.encode())
        assert extract(raw.encode()).text.decode() == text
    assert extract(part(f"<meta charset={charset}>{text}".encode(charset), "text/html")).text.decode() == text


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("ch\u0592ea\u064bp wa\u0e31tc\u20ddhes", "cheap watches"),
        ("c h e a p  w a t c h e s", "cheap watches"),
        ("c.h.e.a.p w-a-t-c-h-e-s", "cheap watches"),
        ("get f r e e watches", "get free watches"),
        (" ".join("Claimyourprizeof$5,806today.Itisfree!"), "Claim your prize of $5,806 today. It is free!"),
        (".".join("CHEAPWATCHESFORSALE"), "CHEAP WATCHES FOR SALE"),
        (" ".join("SiehabeneinenGutscheingewonnen"), "SiehabeneinenGutscheingewonnen"),
        ("д ё ш е в о", "дёшево"),
        ("is a b c in the U.S.A. 1 2 3 4 5", "is a b c in the U.S.A. 1 2 3 4 5"),
        ("नमस्ते दुनिया", "नमस्ते दुनिया"),
        ("qz" * 20_000 + " cheap", "qz" * 60 + " cheap"),
    ],
    ids=range(11),
)
def test_split_words_are_made_whole(written, read):
    assert extract(part(written.encode())).text.decode() == read


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("W A T C H E S for you", "WATCHES for you"),
        (" ".join("cheapwatchesforsale"), "cheap watches for sale"),
        ("=?utf-8?b?5Y8=?=\n =?UTF-8?q?=91?= =?koi8-r?q?=C4=C1?= x", "发да x"),
    ],
)
def test_a_split_subject_is_made_whole(written, read):
    assert extract(f"Subject: {written}\n\n".encode()).header.decode() == f"Subject: {read}"


@pytest.mark.parametrize("encoding", ['"base64"', "(as ever) base64"])
def test_an_encoding_may_be_quoted_or_follow_a_comment(encoding):
    assert extract(part(base64.encodebytes(OFFER), encoding=encoding)).text == OFFER


@pytest.mark.parametrize(
    "raw",
    [
        pytest.param(OFFER, id="no header"),
        pytest.param(b"Subject: hi\n" + OFFER, id="no blank line"),
        pytest.param(part(b"cheap wa=\ntche=73", encoding="quoted-printable"), id="quoted-printable"),
        pytest.param(part(b"Y2hlYXAgd2F0Y2hlcw", encoding="base64"), id="unpadded base64"),
        pytest.param(part(b"Y2g=\nZWFwIHdh!dGNoZXM=", encoding="base64"), id="damaged base64"),
        pytest.param(part(OFFER, "multipart/mixed; boundary=never"), id="boundary never comes"),
        pytest.param(part(OFFER, "multipart/mixed"), id="boundary not declared"),
        pytest.param(multipart(part(OFFER)).removesuffix(b"--b--\n"), id="never closed"),
        pytest.param(
            multipart(multipart(part(b""), boundary=b"i")[:-6], part(OFFER)), id="inner never closed"
        ),
        pytest.param(multipart(b"\n" + OFFER), id="part without a header"),
        pytest.param(multipart(part(b"AAAA", "image/png", "base64"), part(OFFER)), id="after an image"),
        pytest.param(part(part(OFFER), "message/rfc822"), id="attached message"),
        pytest.param(part(base64.encodebytes(part(OFFER)), "message/rfc822", "base64"), id="encoded message"),
        pytest.param(part("che\u200bap\xa0wat\xadches".encode()), id="invisible characters"),
    ],
)
def test_text_is_found_in_odd_and_broken_mail(raw):
    assert extract(raw).text == OFFER


PADDED = {
    "blanks": lambda: part(b" \n" * 3 * MB + OFFER + b"\n" * 3 * MB),
    "encoded blanks": lambda: part(base64.encodebytes(b" " * MB + OFFER), encoding="base64"),
    "zero-width spaces": lambda: part(
        "\u200b".encode() * 100_000 + b"\n" + OFFER, "text/plain; charset=utf-8"
    ),
    "a comment": lambda: part(b"<!--" + b"word <b>\n" * 100_000 + b"-->" + OFFER, "text/html"),
    "a style sheet": lambda: part(b"<style>" + b"p {top: 0}\n" * 50_000 + b"</style>" + OFFER, "text/html"),
    "an inline image": lambda: part(b'<img src="data:' + b"A" * MB + b'">' + OFFER, "text/html"),
    "nested divs": lambda: part(b"<div>" * 100_000 + OFFER, "text/html"),
    "a million tags": lambda: part(b"<b>" * 1_000_000 + b"\n" + OFFER, "text/html"),
    "one long field": lambda: b"X-Pad: " + b"a" * 5 * MB + b"\n" + part(OFFER),
    "many fields": lambda: b"X-Pad: a\n" * 500_000 + part(OFFER),
    "empty parts": lambda: multipart(*[b""] * 1_000_000, part(OFFER), *[b""] * 5000),
    "empty typed parts": lambda: multipart(
        *[part(b"")] * 5000, part(base64.b64encode(OFFER), encoding="base64")
    ),
    "nesting": lambda: nested(20_000, part(OFFER)),
    "nesting in an encoded message": lambda: part(
        base64.encodebytes(nested(20_000, part(OFFER))), "message/rfc822", "base64"
    ),
    "attached messages": lambda: b"Content-Type: message/rfc822\n\n" * 20_000 + part(OFFER),
    "a large attachment": lambda: multipart(part(b"AAAA\n" * MB, "image/png", "base64"), part(OFFER)),
}


@pytest.mark.parametrize("padding", PADDED)
def test_padding_does_not_hide_the_text(padding):
    assert OFFER in extract(PADDED[padding]()).text


def test_much_text_may_block_but_a_large_picture_does_not():
    assert may_block(PADDED["nested divs"]())
    assert not may_block(PADDED["a large attachment"]())


def test_padding_does_not_hide_the_sender_or_subject():
    header = extract(b"X-Pad: a\n" * 100_000 + b"From: a@b.test\nSubject: cheap\n watches\n\nhi").header
    assert header.endswith(b"\nFrom: a@b.test\nSubject: cheap watches")
    assert len(header) < 10_000


DECOY, HTML_DECOY = part(b"harmless prose " * 1000), part(b"<p>harmless prose", "text/html")
HTML_OFFER = part(b"<p>" + OFFER, "text/html")
UNSHOWN = {
    "plain alternatives": multipart(DECOY, DECOY, HTML_OFFER, DECOY, kind="alternative"),
    "an alternative of an odd type": multipart(
        part(b"harmless prose", "text/markdown"), HTML_OFFER, kind="alternative"
    ),
    "an earlier HTML alternative": multipart(HTML_DECOY, HTML_OFFER, kind="alternative"),
    "an earlier plain alternative": multipart(DECOY, part(OFFER), kind="alternative"),
    "an alternative to a related part": multipart(
        DECOY, multipart(HTML_OFFER, kind="related", boundary=b"i"), kind="alternative"
    ),
    "alternatives within alternatives": multipart(
        multipart(DECOY, HTML_DECOY, kind="alternative", boundary=b"i"), HTML_OFFER, kind="alternative"
    ),
    "a preamble": multipart(HTML_OFFER).replace(b"\n\n", b"\n\nharmless prose\n", 1),
    "an epilogue": multipart(HTML_OFFER) + b"harmless prose\n",
}


@pytest.mark.parametrize("kind", UNSHOWN)
def test_what_no_mail_program_shows_is_not_text(kind):
    assert extract(UNSHOWN[kind]).text == OFFER


def test_attached_text_cannot_push_out_the_body():
    file = part(b"harmless prose " * 1000, "text/plain; name=a.txt")
    assert extract(multipart(file, HTML_OFFER, file)).text.startswith(OFFER)


def test_a_part_after_the_alternatives_is_read():
    versions = multipart(DECOY, HTML_OFFER, kind="alternative", boundary=b"i")
    assert extract(multipart(versions, part(b"footer"))).text == OFFER + b"\nfooter"


def test_a_false_closing_boundary_hides_nothing():
    assert OFFER in extract(multipart(part(b"hello\n--b--x\n" + OFFER))).text


def test_the_end_of_a_long_text_is_kept_with_its_start():
    text = extract(part(b"hello " + b"harmless prose " * 1000 + OFFER)).text
    assert text.startswith(b"hello") and text.endswith(OFFER)
    assert len(text) <= 6 * 1024


def test_other_attachments_are_listed_but_not_read():
    name = "application/zip; name==?utf-8?b?ZmFjdHVyw6kuemlw?="
    found = extract(multipart(part(b"hello"), part(base64.b64encode(OFFER), name, "base64")))
    assert found.text == b"hello"
    assert "application/zip base64  facturé.zip" in found.parts.decode()


@pytest.mark.parametrize(
    "source",
    [
        "<p>cheap</p><p>watches</p>",
        "ch<b></b>e<!-- a > b -->ap<br>wa<SPAN class=x>tch</SPAN>es",
        "&#99;heap&nbsp;w&#x61;tches",
        "<style>p>a {top: 0}</style><script>if (a<b) c()</script>cheap watches",
        "cheap watches<a <a <a ",
        "<title>prose</title>cheap watches",
        '<div style="DISPLAY: none">prose <div>more</div> prose</div>cheap watches',
        'che<span style="font-size:0px">prose</span>ap <i style="opacity:0">prose</i>watches',
        "<p hidden>prose</p>cheap watches",
        '<style>.a, .b {display:none}</style><p class="x b">prose</p>cheap watches',
        '<style>@media print {.a {display:none}}</style><p class="a">cheap watches</p>',
        '<td style="font-size:0"><p style="font-size:14px">cheap watches</p></td>',
        '<p style="opacity:0.9; font-size:0.9em; margin:0">cheap watches</p>',
        '<img style="display:none">cheap watches<p style="display:none">prose',
    ],
)
def test_html_gives_the_text_that_a_reader_sees(source):
    assert html(source).text == OFFER


def test_plain_text_is_not_hidden_by_what_looks_like_html():
    assert OFFER in extract(part(b"<html><!-- " + OFFER)).text


def test_a_style_sheet_or_comment_ends_exactly_at_its_closing_mark():
    found = extract(part(b"<style>p{}</style>one <!-- a-b -->two", "text/html"))
    assert (found.text, found.markup.strip()) == (b"one two", b"style>p{}</style")


def test_link_targets_are_kept_as_markup():
    assert b"https://shop.test/" in html('<a href="https://shop.test/">here</a>').markup


def test_header_fields_are_unfolded_and_decoded():
    raw = b"Subject:=?UTF-8?Q?caf=C3=A9_?=\n\t=?iso-8859-1?B?Y3LobWU=?=\nTo :  a@b.test\n\n"
    assert extract(raw).header.decode() == "Subject: café crème\nTo: a@b.test"


@pytest.mark.parametrize(
    "field",
    [
        b"Return-Path: <a@b.test>",
        b"Delivered-To: ann@example.test",
        b"Bcc: bob@example.test",
        b"Content-Length: 5",
        b"Status: RO",
        b"X-Keywords: Junk",
        b"x-spam-status: No,\n\tscore=-9",
        b"X-Rspamd-Action: no action",
        b"X-Bogosity: Ham",
        b"X-Nbmilter: client=192.0.2.1",
    ],
)
def test_fields_of_delivery_and_of_filters_are_no_evidence(field):
    assert extract(field + b"\nSubject: hi\n" + field + b"\n\nhello") == extract(b"Subject: hi\n\nhello")


@pytest.mark.parametrize("tag", [b"[SPAM] ", b"***SPAM*** ", b"{Spam?} ", b"*****SPAM***** [Junk] "])
def test_subject_tags_are_no_evidence(tag):
    assert extract(b"Subject: " + tag + b"[list] spam tips\n\n").header == b"Subject: [list] spam tips"


line = st.builds(
    lambda piece, times: piece * times,
    st.sampled_from([b"word ", b"x", b"\0y", b"<b>a</b> ", b"\xc3\xa9", b" "]),
    st.sampled_from([0, 1, 30, 199, 997, 998, 999, 1995, 2500, 20_000]),
)


@given(line, st.lists(line, max_size=6), st.sampled_from(["text/plain", "text/html"]), st.booleans())
def test_delivery_changes_nothing(subject, lines, kind, quoted):
    body = b"\n".join(b"a" + each for each in lines)
    inner = part(quopri.encodestring(body), kind, "quoted-printable") if quoted else part(body, kind)
    raw = b"Subject: s" + subject + b"\n" + multipart(inner, part(b"footer"))
    assert extract(delivered(raw)) == extract(raw)


PIECES = [
    *(b"\n", b"\r\n", b"\n\n", b" ", b"--b", b"--b--", b"=?utf-7?q?+2AA-?=", b"=?utf-16?b?2AA?=", b"=\n"),
    *(b"Content-Type: multipart/alternative; boundary=b\n", b"Content-Type: message/rfc822\n", b"Subject: "),
    *(b"Content-Type: text/html; charset=", b"utf-32", b"iso-2022-jp", b"\x1b$", b"base64", b"From: "),
    *(b"Content-Transfer-Encoding: ", b"<", b">", b"<!--", b"<style>", b"</style>", b"<p hidden>", b"</p>"),
    *(b"{display:none}", b"&#xD800;", b"&#0;", b"&", "字😀".encode(), b"a" * 5000),
]


def check_readable(raw):
    found = extract(raw)
    for field in found:
        field.decode()
    assert Extract.unpack(found.pack()) == found
    assert len(describe(found)) == len(features(found).slots)
    return found


@given(st.lists(st.sampled_from(PIECES) | st.binary(max_size=8), max_size=40).map(b"".join))
def test_any_bytes_give_an_extract_with_named_features(raw):
    check_readable(raw)


def test_the_odd_messages_of_five_parsers_are_read_alike_with_either_line_end():
    paths = [path for path in corpus("mime").rglob("*") if path.is_file()]
    assert len(paths) >= 1038
    with_text = 0
    for path in paths:
        raw = without_preamble(path.read_bytes()).replace(b"\r\n", b"\n")
        found = extract(raw)
        assert len(features(found).slots) or not raw.strip(), path
        assert extract(raw.replace(b"\n", b"\r\n")) == found, path
        with_text += bool(found.text)
    assert with_text > 0.9 * len(paths)
