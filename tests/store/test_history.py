import time

from nbmilter.engine import Engine, Source
from nbmilter.report.summary import summarize
from nbmilter.report.words import telling_words
from nbmilter.store.lessons.history import History
from nbmilter.store.selection import Selection
from tests.rig.mail import ham, spam
from tests.rig.records import hold, logged
from tests.rig.site import ANN

DAVE = "dave@other.test"


def test_reports_read_lessons_by_user_domain_label_and_standing(store, settings):
    engine, history = Engine(settings, store=store), History(store.database)
    store.verdicts.add([logged(1, message=engine.read(spam(1)).identity)])
    hold(store.quarantine)
    engine.learn(spam(1), spam=False, user=ANN)
    engine.learn(spam(1), spam=True, user=ANN)
    engine.learn(ham(1), spam=False, user=DAVE, source=Source.ARCHIVED)
    for number in (2, 3, 4):
        engine.learn(spam(number, body="zebra"), spam=True)

    def listed(selection, **options):
        return [
            (each.owner, each.label, each.kind, each.standing)
            for each in history.lessons(selection, **options)
        ]

    anns = [(ANN, "spam", "correction", "live"), (ANN, "ham", "correction", "replaced")]
    assert listed(Selection(user=ANN), retired=True) == anns
    assert listed(Selection(), corrections=True) == anns[:1]
    assert (
        listed(Selection(domain="other.test"))
        == listed(Selection(), spam=False)
        == [(DAVE, "ham", "ordinary", "live")]
    )
    assert listed(Selection(since=time.time() + 1)) == listed(Selection(domain="%")) == []
    users = summarize(store, settings, Selection()).users
    assert [(u.user, u.misses, u.held, u.lessons, u.corrections) for u in users] == [
        (ANN, 1, 1, 1, 1),
        (DAVE, 0, 0, 1, 0),
    ]
    assert len(history.samples(Selection(), True, 2)) == 2
    assert telling_words(store, Selection()).ham == ()
