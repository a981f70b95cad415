"""Learning from careless users, from few spam and from another server's spam, on real mail."""

import functools
import random
import shlex

import pytest

from nbmilter.config import Settings
from nbmilter.engine import Engine, Lesson, Source, repair
from nbmilter.report.summary import model_size
from tests.rig.campaigns import campaign
from tests.rig.command import run
from tests.rig.corpora import labelled
from tests.rig.mail import ham, lessons, spam
from tests.rig.site import ANN, BOB, CAROL

USERS = [ANN, BOB, CAROL, "dan@example.test", "eve@example.test"]


@functools.cache
def mail():
    """Read messages of the shuffled SpamAssassin corpus: (ham, spam)."""
    reader = Engine.scratch()
    stream = [
        (reader.read(path.read_bytes()), is_spam)
        for path, is_spam in labelled("spamassassin", "shuffled")[:2400]
    ]
    return tuple([each for each, is_spam in stream if is_spam == label] for label in (False, True))


def read_only_site(users=USERS, spam_count=250, engine=None):
    """People read their good mail and leave it in INBOX. Their spam is in Junk."""
    good, bad = mail()
    taught = [(each, False) for each in good[:500]] + [(each, True) for each in bad[:spam_count]]
    engine = engine or Engine.scratch()
    engine.learn_all(
        Lesson(each, is_spam, users[n % len(users)], Source.JUNK if is_spam else Source.READ)
        for n, (each, is_spam) in enumerate(random.Random(1).sample(taught, len(taught)))
    )
    return engine


def rates(engine, user=BOB):
    """The shares of unseen ham and of unseen spam that are tagged."""
    unseen = mail()[0][-900:], mail()[1][-400:]
    return [sum(engine.check(each, user).label == "spam" for each in some) / len(some) for some in unseen]


def bin_good_mail(engine, count, user=ANN):
    for each in mail()[0][500 : 500 + count]:
        engine.learn(each, spam=True, user=user, source=Source.MOVED)


def alarms(engine):
    return model_size(engine.store, engine.settings).alarms


def test_read_mail_protects_the_site_and_one_user_cannot_spoil_it_by_any_volume():
    engine = read_only_site()
    tagged, caught = rates(engine)
    assert tagged <= 0.005
    assert caught >= 0.8
    bin_good_mail(engine, 200)
    assert rates(engine)[0] <= tagged + 0.002
    assert rates(engine)[1] >= caught - 0.02
    assert alarms(engine) == ()


def test_a_first_sync_that_starts_with_a_junk_folder_full_of_good_mail_is_judged_again():
    (good, bad), engine = mail(), Engine.scratch()
    engine.learn_all(Lesson(each, True, ANN, Source.JUNK) for each in good[500:540] + bad[250:290])
    tagged, caught = rates(read_only_site(engine=engine))
    assert tagged <= 0.005
    assert caught >= 0.8


def test_a_user_who_empties_their_inbox_into_junk_or_reads_it_there_leaves_the_site_its_good_mail():
    engine = read_only_site(users=[ANN, ANN, ANN, BOB])
    engine.learn_all(Lesson(each, True, ANN, Source.MOVED) for each in mail()[0][:300])
    engine.learn_all(Lesson(each, True, ANN, Source.READ) for each in mail()[0][500:580])
    tagged, caught = rates(engine)
    assert tagged <= 0.01
    assert caught >= 0.8


def test_mail_in_a_folder_that_may_be_a_bin_teaches_only_from_a_sender_of_good_mail():
    engine = Engine.scratch()
    engine.learn(ham(1, sender="pat@friends.example"), spam=False)
    for sender, outcome in (("pat@friends.example", "learnt"), ("deals@shop.example", "overruled")):
        filed = ham(len(sender), sender=sender)
        assert engine.learn(filed, spam=False, user=ANN, source=Source.FILED) == outcome


def test_a_user_who_rescues_spam_does_not_let_it_through_to_others():
    engine = read_only_site()
    caught = rates(engine)[1]
    for each in mail()[1][250:330]:
        engine.learn(each, spam=False, user=ANN, source=Source.MOVED)
    assert rates(engine)[1] >= caught - 0.03


def test_ten_spam_are_enough_to_catch_much_of_the_rest_but_to_hold_none():
    engine = read_only_site(spam_count=10)
    tagged, caught = rates(engine)
    assert tagged <= 0.01
    assert caught >= 0.45
    assert max(engine.check(each).probability for each in mail()[0][500:]) < Settings().quarantine_threshold


def test_spam_from_another_server_teaches_nothing_of_the_route():
    def via(server):
        return f"Received: from out.example (out.example [192.0.2.7]) by mx.{server} (Postfix) with ESMTP\n"

    engine = Engine.scratch()
    engine.learn_all(Lesson(ham(n, headers=via("example.org")), False) for n in range(100, 160))
    engine.learn_all(Lesson(spam(n, headers=via("elsewhere.net")), True) for n in range(100, 160))
    explained = engine.explain(spam(1, headers=via("example.org")))
    assert explained.verdict.label == "spam"
    assert [group for group, part in explained.groups.items() if part and "header" in group] == []
    assert engine.check(ham(1, headers=via("elsewhere.net"))).label != "spam"


@pytest.mark.parametrize("template", [600, 602, 604])
def test_a_campaign_is_caught_for_its_reporter_after_three_and_for_all_after_two_reporters(template):
    engine, copies = read_only_site(), campaign(mail()[0][template].raw, 14)

    def caught(user):
        return sum(engine.check(copy, user).label == "spam" for copy in copies[4:])

    for copy in copies[:3]:
        engine.learn(copy, spam=True, user=ANN, source=Source.MOVED)
    assert caught(ANN) == 10
    engine.learn(copies[3], spam=True, user=BOB, source=Source.MOVED)
    assert caught(CAROL) >= 9
    assert rates(engine, CAROL)[0] <= 0.01  # the campaign is a copy of good mail
    assert repair.faults(engine.store, engine.settings) == []


def test_two_users_who_tire_of_a_sender_do_not_take_it_from_those_who_read_it():
    engine, shop = Engine.scratch(), "news@shop.example"
    engine.learn_all(Lesson(raw, is_spam) for raw, is_spam in lessons())
    engine.learn_all(Lesson(ham(n, sender=shop), False, CAROL, Source.READ) for n in range(3))
    for number in range(10, 16):
        for user in (ANN, BOB):
            engine.learn(ham(number, sender=shop), spam=True, user=user, source=Source.MOVED)
    assert [engine.check(ham(20, sender=shop), user).label for user in (ANN, CAROL)] == ["spam", "ham"]


def test_a_site_of_one_user_learns_all_they_say_and_the_alarm_gives_the_way_back(tmp_path):
    now = [1e9]
    with read_only_site(
        [ANN], engine=Engine(Settings(data_dir=str(tmp_path)), clock=lambda: now[0])
    ) as engine:
        before = rates(engine)
        assert alarms(engine) == ()
        now[0] += 3600
        bin_good_mail(engine, 40)
        assert rates(engine) != before
        [alarm] = alarms(engine)
        assert alarm.teacher == ANN
        assert alarm.command in run(tmp_path, "stats").stdout
        assert alarm.command in run(tmp_path, "doctor").stdout
        run(tmp_path, *shlex.split(alarm.command)[1:])
        engine.refresh()
        assert alarms(engine) == ()
        assert rates(engine) == pytest.approx(before, abs=0.03)


def test_good_mail_comes_back_when_teaching_it_as_spam_is_forgotten():
    now = [1e9]
    engine = Engine.scratch(clock=lambda: now[0])
    engine.learn_all(Lesson(raw, is_spam) for raw, is_spam in lessons())
    now[0] += 3600
    engine.learn_all(Lesson(raw, True) for raw, is_spam in lessons() if not is_spam)
    assert not engine.trained
    assert "forget --admin --since" in alarms(engine)[0].command
    assert len(engine.forget(since=now[0])) == 60
    assert [engine.check(raw).label for raw in (ham(1), spam(1))] == ["ham", "spam"]
    assert repair.faults(engine.store, engine.settings) == []


def test_an_outvoted_lesson_comes_back_but_none_that_the_forgetting_covers():
    engine = Engine.scratch()
    engine.learn(ham(1), spam=False, user=BOB, source=Source.READ)
    engine.learn(ham(1), spam=False, user=ANN)
    engine.learn(ham(1), spam=True, user=ANN)
    engine.forget(user=ANN)
    assert [(row.owner, row.spam) for row in engine.forget(since=0, preview=True)] == [(BOB, False)]
    engine.forget(user=BOB)
    assert engine.forget(since=0, preview=True) == []
