import itertools
import time
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from nbmilter.config import Settings
from nbmilter.config.filtering import Override
from nbmilter.engine import Engine, Source
from nbmilter.engine.verdict import log_odds
from nbmilter.report.advice import Alternative
from nbmilter.report.rates import Rate
from nbmilter.report.summary import Disagreement, summarize
from nbmilter.store.selection import Selection
from tests.rig.mail import ham
from tests.rig.records import logged
from tests.rig.site import ANN, BOB

DAY = 86400


class ReportedSite:
    def __init__(self):
        self.engine, self._numbers = Engine.scratch(), itertools.count()

    def receive(self, action="deliver", *, owner=ANN, truth=None, times=1, **changes):
        """Log new messages, which their recipient then teaches if `truth` is given. Return the last."""
        for number in itertools.islice(self._numbers, times):
            raw = ham(number)
            message = self.engine.read(raw).identity
            self.engine.store.verdicts.add([logged(number, owner, action, message=message, **changes)])
            if truth:
                self.engine.learn(raw, spam=truth == "spam", user=owner, source=Source.MOVED)
        return raw

    def summary(self, settings=None, **selection):
        return summarize(self.engine.store, settings or Settings(), Selection(**selection))

    def mistakes(self, **selection):
        tally = self.summary(**selection).tally
        return tally.false_positives.count, tally.misses.count


@pytest.fixture
def site():
    return ReportedSite()


@given(st.integers(0, 1000), st.integers(0, 10**6))
def test_intervals_are_wilsons(count, others):
    rate = Rate.measured(count, count + others)
    expected = binomtest(count, rate.of).proportion_ci(method="wilson") if rate.of else (0, 1)
    assert (rate.low, rate.high) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("action", "spam", "user", "source", "mistakes", "unreviewed"),
    [
        ("tag", False, ANN, Source.MOVED, (1, 0), 0),
        ("quarantine", False, ANN, Source.RELEASED, (1, 0), 0),
        ("tag", False, ANN, Source.ANSWERED, (1, 0), 0),
        ("tag", False, "", Source.COMMAND, (1, 0), 0),
        ("tag", False, BOB, Source.MOVED, (0, 0), 1),
        ("tag", False, ANN, Source.READ, (0, 0), 1),
        ("tag", True, ANN, Source.READ, (0, 0), 0),
        ("deliver", True, ANN, Source.MOVED, (0, 1), 0),
        ("deliver", True, BOB, Source.MOVED, (0, 0), 0),
        ("deliver", True, ANN, Source.READ, (0, 0), 0),
    ],
)
def test_only_the_recipient_or_the_admin_can_overturn_a_verdict(
    site, action, spam, user, source, mistakes, unreviewed
):
    site.engine.learn(site.receive(action), spam=spam, user=user, source=source)
    assert (site.mistakes(), site.summary().tally.unreviewed) == (mistakes, unreviewed)


def test_the_recipients_word_outweighs_the_admins(site):
    site.engine.learn(site.receive("deliver", truth="ham"), spam=True)
    assert site.mistakes() == (0, 0)


def test_any_reader_can_correct_mail_to_a_shared_address(site):
    site.engine.learn(site.receive("tag", owner="", recipient="team@example.test"), spam=False, user=BOB)
    assert site.mistakes() == site.mistakes(domain="example.test") == (1, 0)
    assert site.mistakes(user=BOB) == (0, 0)


def test_a_correction_that_is_taken_back_stops_counting(site):
    moved_back, forgotten = site.receive("tag", truth="ham"), site.receive("tag", truth="ham")
    assert site.mistakes() == (2, 0)
    site.engine.learn(moved_back, spam=True, user=ANN, source=Source.MOVED)
    site.engine.forget([forgotten])
    assert site.mistakes() == (0, 0)


def test_a_late_correction_counts_in_the_period_when_the_mail_came(site):
    now = time.time()
    site.receive("deliver", truth="spam", at=now - 10 * DAY)
    assert (site.mistakes(until=now - DAY), site.mistakes(since=now - DAY)) == ((0, 1), (0, 0))


def test_good_mail_that_the_next_hop_refused_is_no_false_positive(site):
    site.receive("quarantine", label="ham", truth="ham")
    tally = site.summary().tally
    assert (tally.quarantined, tally.flagged, tally.false_positives.count) == (1, 0, 0)


def test_days_follow_the_local_calendar_when_the_clocks_change(site, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        for day, hour in ((27, 23), (29, 0), (29, 23), (30, 0), (31, 12)):
            site.receive(at=datetime(2026, 3, day, hour, 30).timestamp())
        points = [(datetime.fromtimestamp(p.start), p.tally.messages) for p in site.summary().trend.points]
    time.tzset()
    assert points == [
        (datetime(2026, 3, day), n) for day, n in zip(range(27, 32), (1, 0, 2, 1, 1), strict=True)
    ]


def test_a_trend_is_named_only_when_chance_cannot_explain_it(site):
    earlier = time.time() - 10 * DAY
    site.receive("tag", times=20, at=earlier)
    site.receive("tag", times=5)
    site.receive("deliver", truth="spam")
    assert site.summary().trend.misses == "no clear change"
    site.receive("deliver", truth="spam", times=10)
    assert site.summary().trend.misses == "rising"


def test_advice_counts_what_another_threshold_would_have_done(site):
    site.receive("tag", truth="ham", times=6, score=log_odds(0.95))
    site.receive("tag", truth="spam", times=3, score=log_odds(0.96))
    site.receive("tag", times=4, score=log_odds(0.92))
    assert "Too little to go on" in site.summary().advice.text
    site.receive("tag", truth="spam", times=11, score=log_odds(0.98))
    advice = site.summary().advice
    assert Alternative(0.97, good=-6, spam=-3, unknown=-4) in advice.alternatives
    assert advice.recommended == 0.97
    assert "At 0.97 you would have tagged 6 fewer good messages and missed 3 more spam." in advice.text


def test_unreviewed_mail_never_speaks_for_a_change(site):
    site.receive("deliver", truth="spam", times=25, score=log_odds(0.85))
    assert site.summary().advice.recommended == 0.8
    site.receive("deliver", times=3, score=log_odds(0.85))  # it may be good mail
    assert site.summary().advice.recommended is None


def test_advice_leaves_out_mail_that_the_threshold_did_not_decide(site):
    site.receive("deliver", truth="spam", score=3.0, reason="too few lessons")
    site.receive("deliver", truth="spam", score=3.0, owner=BOB)
    settings = Settings(users={BOB: Override(threshold=0.99)})
    assert site.summary(settings).advice.reviewed == 0
    bobs = site.summary(settings, user=BOB).advice
    assert (bobs.threshold, bobs.reviewed) == (0.99, 1)


def test_a_dry_run_reports_where_the_filters_disagree_and_who_was_right(site):
    site.receive("tag")
    assert site.summary().dry_run is None
    site.receive("tag", rival=True)
    site.receive("tag", rival=False, truth="spam", times=2)
    site.receive("tag", rival=False)
    site.receive("deliver", rival=True, truth="spam")
    dry_run = site.summary().dry_run
    assert (dry_run.messages, dry_run.only_we_flagged) == (
        5,
        Disagreement(3, we_were_right=2, they_were_right=0),
    )
    assert dry_run.only_they_flagged == Disagreement(1, we_were_right=0, they_were_right=1)
