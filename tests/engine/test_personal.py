"""Each user's own verdict, the rules, and the cap on one user."""

import pytest

from nbmilter.config import Settings
from nbmilter.config.filtering import Override
from nbmilter.engine import Engine, Lesson, Source
from nbmilter.engine.engine import GTUBE
from tests.rig.mail import ham, lessons, spam
from tests.rig.site import ANN, BOB

LIST = "List-Id: Gardening <garden.lists.example>\n"
SHOP = "news@shop.example"
PASS = "Authentication-Results: mx.example.test; dkim=pass header.d=shop.example\n"


def trained(**settings):
    engine = Engine.scratch(Settings(**settings))
    engine.learn_all(Lesson(raw, is_spam) for raw, is_spam in lessons())
    return engine


def via(address, helo="out.example"):
    return f"Received: from {helo} (unknown [{address}]) by mx.example.test; Fri, 1 Jan 2027 10:00:00 +0000\n"


def label(engine, raw, user=ANN):
    return engine.check(raw, user).label


def test_a_new_site_tags_nothing_but_the_test_string():
    engine = Engine.scratch()
    engine.learn_all(Lesson(raw, is_spam) for raw, is_spam in lessons(49))
    verdict = engine.check(spam(1))
    assert (verdict.label, verdict.action) == ("unsure", "deliver")
    assert verdict.points < 5
    assert label(engine, ham(1, body=GTUBE.decode())) == "spam"


@pytest.mark.parametrize(
    "message",
    [
        "Subject: 限时优惠\n\n",
        "Content-Type: image/gif; name=offer.gif\nContent-Transfer-Encoding: base64\n\nR0lGODlhAQABAAAA\n",
        "Content-Type: text/plain; charset=utf-8\n\n恭喜您中奖了请立即点击领取奖金\n",
    ],
)
def test_a_message_of_few_words_is_learnt_like_any_other(message):
    engine = trained()
    before = engine.check(message.encode()).score
    engine.learn(message.encode(), spam=True)
    assert engine.check(message.encode()).score > before


def test_junking_three_messages_of_a_list_junks_it_for_that_user_alone():
    engine = trained()
    engine.learn_all(Lesson(ham(n, headers=LIST), False) for n in range(100, 120))
    for number in range(3):
        assert label(engine, ham(50, headers=LIST)) == "ham"
        engine.learn(ham(number, headers=LIST), spam=True, user=ANN)
    assert label(engine, ham(50, headers=LIST)) == "spam"
    assert label(engine, ham(50, headers=LIST), BOB) == "ham"
    assert label(engine, ham(50)) == "ham"
    engine.learn(ham(51, headers=LIST, sender="other@member.example"), spam=False, user=ANN)
    assert label(engine, ham(50, headers=LIST)) == "ham"


def test_junking_the_odd_spam_on_a_list_that_the_user_goes_on_reading_keeps_the_list():
    engine = trained()
    for number in range(4):
        engine.learn(ham(10 + number, headers=LIST), spam=True, user=ANN, source=Source.MOVED)
        engine.learn(ham(number, headers=LIST), spam=False, user=ANN, source=Source.READ)
    assert label(engine, ham(50, headers=LIST)) == "ham"


def test_junking_plain_spam_that_came_through_a_list_keeps_the_list():
    engine = trained()
    engine.learn_all(Lesson(spam(number, headers=LIST), True, ANN) for number in range(5))
    assert label(engine, ham(50, headers=LIST)) == "ham"


def test_spam_that_was_merely_read_does_not_move_the_model():
    engine = trained()
    before = engine.check(spam(1)).score
    engine.learn(spam(1), spam=False, user=ANN, source=Source.READ)
    assert engine.check(spam(1)).score == before


def test_a_junked_sender_is_tagged_under_the_strictest_threshold():
    engine = trained(threshold=0.99999)
    engine.learn(ham(1, sender=SHOP), spam=True, user=ANN)
    assert label(engine, ham(2, sender=SHOP)) == "spam"


def test_junking_a_forgery_does_not_junk_the_real_sender():
    engine = trained()
    engine.learn(spam(1, sender=SHOP, headers=via("203.0.113.9")), spam=True, user=ANN)
    assert label(engine, ham(1, sender=SHOP, headers=via("192.0.2.7"))) == "ham"
    assert label(engine, ham(1, sender=SHOP, headers=via("203.0.113.9"))) == "spam"


def test_a_near_copy_of_junked_mail_scores_higher_for_that_user():
    engine = trained()
    engine.learn(ham(1, sender="a@one.example"), spam=True, user=ANN)
    copy = ham(1, sender="b@two.example", body="ref 1234")
    assert engine.check(copy, ANN).score == pytest.approx(engine.check(copy, BOB).score + 5)


def test_one_rescue_lets_the_sender_through_but_not_those_who_forge_them():
    engine = trained(trusted_verifiers=("mx.example.test",))
    engine.learn(spam(1, sender=SHOP, headers=PASS + via("192.0.2.7")), spam=False, user=ANN)
    assert label(engine, spam(2, sender=SHOP, headers=via("192.0.2.99"))) == "ham"
    assert label(engine, spam(2, sender=SHOP, headers=PASS + via("198.51.100.1"))) == "ham"
    assert label(engine, spam(2, sender=SHOP, headers=PASS + via("192.0.2.7")), BOB) == "spam"
    stranger = via("203.0.113.9")
    for forged in (
        stranger,
        stranger + via("192.0.2.7"),
        via("203.0.113.9", helo="[192.0.2.7]"),
        stranger + PASS.replace("mx.example.test", "mx.elsewhere.example"),
        PASS.replace("shop.example", "evilshop.example") + stranger,
        PASS.replace("dkim=pass", "dkim=fail (dkim=pass)") + stranger,
    ):
        assert label(engine, spam(2, sender=SHOP, headers=forged)) == "spam", forged


def test_no_verifier_is_trusted_by_default():
    engine = trained(allow=(SHOP,))
    assert label(engine, spam(2, sender=SHOP, headers=PASS + via("203.0.113.9"))) == "spam"


def test_an_allow_list_needs_a_network_that_has_sent_that_senders_good_mail():
    engine = trained(domains={"Example.test": Override(allow=("Shop.Example",))})
    offer = spam(2, sender=f'"x@y.example" <{SHOP}>', headers=via("192.0.2.7"))
    assert label(engine, offer) == "spam"
    engine.learn(ham(1, sender=SHOP, headers=via("192.0.2.8")), spam=False)
    assert engine.check(offer, ANN).reason == "allow list"
    assert engine.check(offer, "dan@other.test").reason == ""


def test_block_lists_add_up_and_cover_subdomains_only():
    engine = trained(block=("ads.example",), users={ANN: Override(block=(SHOP,))})
    assert label(engine, ham(1, sender="x@mail.ads.example")) == "spam"
    assert label(engine, ham(1, sender="x@roads.example")) == "ham"
    assert [label(engine, ham(1, sender=SHOP), user) for user in (ANN, BOB)] == ["spam", "ham"]


def test_a_users_rules_override_their_domains_and_those_the_sites():
    engine = trained(
        quarantine_threshold=0.9,
        domains={"example.test": Override(quarantine=True)},
        users={BOB: Override(refuse=True, refuse_threshold=0.9)},
    )
    actions = [engine.check(spam(1), user).action for user in ("dan@other.test", ANN, BOB)]
    assert actions == ["tag", "quarantine", "refuse"]


def test_a_user_who_keeps_contradicting_the_site_stops_moving_it():
    engine = trained()
    backwards = [
        Lesson(make(n), make is ham, BOB, Source.MOVED) for n in range(100, 160) for make in (ham, spam)
    ]
    engine.learn_all(backwards[:40])
    midway = engine.model.classifier.counts.copy()
    engine.learn_all(lesson for lesson in backwards[40:] if lesson.spam)
    assert (engine.model.classifier.counts == midway).all()
    assert [label(engine, raw) for raw in (ham(1), spam(1))] == ["ham", "spam"]


def test_our_own_digests_teach_nothing():
    assert Engine.scratch().learn(ham(1, headers="X-Nbmilter-Digest: 1\n"), spam=False) == "overruled"


def test_a_verifiers_result_that_is_cut_short_proves_nothing():
    engine = trained(allow=(SHOP,), trusted_verifiers=("mx.example.test",))
    start, end = "mx.example.test; dkim=pass header.s=", " header.d=shop.example"
    for length in range(995, 1005):
        result = start + "s" * (length - len(start + end)) + end + ".evil.example"
        assert label(engine, spam(2, sender=SHOP, headers=f"Authentication-Results: {result}\n")) == "spam"


@pytest.mark.parametrize("name", ["ann", "Ann@second.test", "ann@first.test"])
def test_a_system_users_rules_apply_under_any_of_their_names(name):
    settings = Settings(local_domains=("first.test", "second.test"), users={name: Override(block=(SHOP,))})
    assert label(Engine.scratch(settings), ham(1, sender=SHOP), "ann@second.test") == "spam"
