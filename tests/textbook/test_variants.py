import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nbmilter.config import Settings
from nbmilter.config.model import MODEL_NAMES, ModelSettings
from nbmilter.engine import Engine, Lesson
from nbmilter.engine.models import build
from nbmilter.message.extract import extract
from tests.rig.mail import ham, lessons, spam

CLASSIC = MODEL_NAMES[1:]
MODELS = {name: build(ModelSettings(name=name)) for name in CLASSIC}


def read(name, raw):
    features, names = MODELS[name].featurize(extract(raw)), MODELS[name].describe(extract(raw))
    return dict(zip(names, features.values.tolist(), strict=True))


def site(folder, name):
    return Engine(Settings(data_dir=str(folder), model=ModelSettings(name=name)))


def test_words_are_counted_in_any_letter_case_and_script():
    words = read("multinomial", "Subject: Offer\n\nOFFER offer Größe 免费".encode())
    assert words == {"word: subject": 1, "word: offer": 3, "word: größe": 1, "word: 免": 1, "word: 费": 1}


def test_counts_are_measured_by_their_logarithm_and_missing_measures_are_left_out():
    measures = read("gaussian", b"To: a@b.test, c@d.test\n\nhttp://a.test https://b.test http://c.test")
    assert (measures["links"], measures["recipients"]) == (
        round(1000 * math.log(4)),
        round(1000 * math.log(3)),
    )
    assert "length of subject" not in measures


def test_categories_name_only_the_fields_that_a_message_has():
    raw = b'From: "a@b.com" <Ann@Shop.Co.UK>\nContent-Type: TEXT/HTML; charset="KOI8-R"\n\nhello'
    expected = {"content type: text/html", "charset: koi8-r", "sender's top-level domain: uk", "reply: no"}
    assert set(read("categorical", raw)) == expected


@pytest.mark.parametrize("name", CLASSIC)
@given(st.binary(max_size=200))
def test_any_bytes_give_distinct_named_features(name, raw):
    slots = MODELS[name].featurize(extract(raw)).slots
    assert len(set(slots)) == len(slots) == len(read(name, raw))


@pytest.mark.parametrize("name", CLASSIC)
def test_a_variant_learns_forgets_and_is_followed_by_another_process(tmp_path, name):
    with site(tmp_path, name) as engine, site(tmp_path, name) as follower:
        engine.learn_all(Lesson(*lesson) for lesson in lessons(10))
        before = engine.check(spam()).score
        assert before > engine.check(ham()).score
        engine.learn(spam(), spam=False)
        follower.refresh()
        assert follower.check(spam()).score == pytest.approx(engine.check(spam()).score)
        assert engine.check(spam()).score < before
        engine.forget([spam()])
        follower.refresh()
        assert (engine.check(spam()).score, follower.check(spam()).score) == pytest.approx((before, before))
