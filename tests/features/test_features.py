import hashlib
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nbmilter.features.groups import GROUPS
from nbmilter.features.hashing import SLOT_BITS, VERSION, features
from nbmilter.features.naming import describe
from nbmilter.message.extract import Extract, extract


def slots(text, header="Subject: hello"):
    return set(features(Extract(header.encode(), text.encode())).slots.tolist())


def group(name, text, header="Subject: hello"):
    found = features(Extract(header.encode(), text.encode()))
    first = sum(each.segments for each in list(GROUPS.values())[: list(GROUPS).index(name)])
    return set(found.slots[found.bounds[first] : found.bounds[first + GROUPS[name][0]]].tolist())


@given(st.text(), st.text(), st.text())
def test_slots_are_distinct_and_fill_their_segments(header, text, markup):
    found = features(Extract(header.encode(), text.encode(), markup.encode()))
    assert len(set(found.slots.tolist())) == len(found.slots) == found.bounds[-1]
    assert found.bounds == sorted(found.bounds)
    assert (found.slots < 2**SLOT_BITS).all()


def test_a_word_is_the_same_wherever_and_however_often_it_stands():
    assert group("words", "Cheap watches, cheap WATCHES!") == group("words", "watches cheap")
    assert len(group("words", "watches cheap")) == 3  # with the subject's one
    assert group("word pairs", "cheap watches") != group("word pairs", "watches cheap")


def test_a_header_word_belongs_to_its_field():
    assert not group("header words", "", "From: ann") & group("header words", "", "To: ann")


@pytest.mark.parametrize(
    "form",
    [
        "Date: {0:%a}, {0.day} {0:%b %Y %H:%M:%S} +0000",
        "Date: {0:%d %b %y %H:%M} GMT",
        "Received: by a.test; {0:%a, %d %b %Y %H:%M:%S} -0500",
        "X-Sent: {0:%a %b} {0.day} {0:%H:%M:%S %Y}",
        "X-Sent: {0:%A, %B %d, %Y}",
        "Message-ID: <{0:%Y%m%d%H%M%S}@a.test>",
    ],
)
@given(when=st.datetimes(datetime(1990, 1, 1), datetime(2090, 1, 1)))
def test_when_mail_came_is_no_evidence(form, when):
    assert slots("", form.format(when)) == slots("", form.format(datetime(2027, 1, 1)))


@pytest.mark.parametrize(
    "disguise", ["Сhеар оffеr", "Cheαp οffer", "Çhéáp öffèr", "Ｃｈｅａｐ ｏｆｆｅｒ", "𝐂𝐡𝐞𝐚𝐩 𝐨𝐟𝐟𝐞𝐫"]
)
def test_disguised_letters_give_the_features_of_plain_ones(disguise):
    assert slots(disguise, f"Subject: {disguise}") == slots("Cheap offer", "Subject: Cheap offer")


def test_text_without_spaces_is_split_into_characters_and_their_pairs():
    one, other = "本公司代开发票欢迎咨询", "优惠代开发票请联系"
    assert len(group("words", one, "") & group("words", other, "")) == len("代开发票")
    assert len(group("word pairs", one, "") & group("word pairs", other, "")) == 3


def test_features_are_named_by_their_words_as_written():
    raw = "From: Ann <ann@shop.test>\nSubject: Invoice\nContent-Type: text/html\n\n"
    raw += "<a href=//pay.test>Привет, мир"
    names = set(describe(extract(raw.encode())))
    assert {"subject: invoice", "from: ann", "text: привет", "text: привет мир", "markup: pay.test"} <= names


def test_slots_change_only_with_the_version():
    """Counts on disk are only good for the slots that they were learnt under."""
    text = " ".join(f"Wörd{number} 字," for number in range(700))
    found = features(Extract(b"From: a@b.test\nSubject: Hi 5", text.encode(), b"a href=x", b"text/html\n"))
    digest = hashlib.sha256(repr((found.slots.tolist(), found.bounds)).encode()).hexdigest()[:12]
    assert (VERSION, digest) == (4, "21800b02cc91")
