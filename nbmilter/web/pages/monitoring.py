"""Health and Prometheus metrics. Mail is filtered in other processes, so every figure is the store's."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from nbmilter.errors import StoreError
from nbmilter.report.summary import Summary, summarize
from nbmilter.store.selection import Selection
from nbmilter.users.tokens import same
from nbmilter.web.request import PageRequest

log = logging.getLogger(__name__)

_WEEK = 7 * 86400  # people take days to correct a mistake


def health(request: PageRequest) -> web.Response:
    """Needs no login, so it tells nothing but yes or no."""
    try:
        request.store.ledger.head()
    except StoreError as error:
        log.error("web: the health check failed: %s", error)
        return web.Response(status=503, text="the database is not answering\n")
    return web.Response(text="ok\n")


def metrics(request: PageRequest) -> web.Response:
    token = request.site.settings.metrics_token
    attempt = request.site.metrics_throttle.begin(request.client, request.client, request.now)
    if attempt is None:
        return web.Response(status=429, text="Too many wrong tokens. Try again later.\n")
    if not (token and same(request.headers.get("Authorization", ""), f"Bearer {token}")):
        advice = "Set web.metrics_token, and send it as a bearer token.\n"
        return web.Response(status=401, text=advice, headers={"WWW-Authenticate": "Bearer"})
    request.site.metrics_throttle.forgive(attempt)
    store = request.store
    week = summarize(store, request.engine.settings, Selection(since=request.now - _WEEK))
    body = generate_latest(_Figures(store.verdicts.totals(), week))
    return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})


@dataclass(frozen=True)
class _Figures:
    totals: dict[str, int]
    week: Summary

    def collect(self) -> Iterator[Metric]:
        verdicts = CounterMetricFamily("nbmilter_verdicts", "Verdicts, one a recipient.", labels=["action"])
        for action, count in self.totals.items():
            verdicts.add_metric([action], count)
        yield verdicts

        tally, model, held, sync = self.week.tally, self.week.model, self.week.held, self.week.sync
        lessons = GaugeMetricFamily("nbmilter_lessons", "Lessons that the model holds.", labels=["label"])
        lessons.add_metric(["ham"], model.ham)
        lessons.add_metric(["spam"], model.spam)
        yield lessons

        alarms = GaugeMetricFamily(
            "nbmilter_model_alarm",
            "1 for each teacher whose lessons put good mail at risk.",
            labels=["teacher"],
        )
        for alarm in model.alarms:
            alarms.add_metric(["unknown" if alarm.teacher is None else alarm.teacher or "admin"], 1)
        yield alarms

        for name, value, meaning in (
            ("model_alarms", len(model.alarms), "Alarms about the model; `nbmilter stats` tells the remedy."),
            ("ham_at_risk_ratio", model.at_risk, "The share of known good mail that scores as spam does."),
            ("trained", not model.missing, "1 once there are enough lessons to tag mail."),
            (
                "week_ham",
                tally.false_positives.of,
                "Mail of the last 7 days that is good, as far as is known.",
            ),
            ("week_false_positives", tally.false_positives.count, "Of that, flagged and then corrected."),
            ("week_spam", tally.misses.of, "Mail of the last 7 days that is spam, as far as is known."),
            ("week_misses", tally.misses.count, "Of that, let through and then corrected."),
            ("quarantine_messages", held.copies, "Copies that are held."),
            ("quarantine_refused_messages", held.refused, "Of those, held as the next hop refused them."),
            ("quarantine_bytes", held.bytes, "The size of held mail."),
            ("quarantine_capacity_bytes", held.capacity, "The size from which spam is tagged instead."),
            ("database_bytes", model.database_bytes, "The size of the database."),
            ("imap_accounts", sync.accounts, "IMAP accounts that are learnt from."),
            ("imap_failing_accounts", sync.failing, "Of those, how many failed their last sync."),
            ("imap_stalest_sync_timestamp_seconds", sync.stalest, "The earliest of their last syncs."),
        ):
            if value is not None:
                yield GaugeMetricFamily(f"nbmilter_{name}", meaning, value)
