import gzip
import re
from html import unescape

import aiohttp
from prometheus_client.parser import text_string_to_metric_families

from nbmilter.report.rates import percent
from nbmilter.report.rendering import chance
from nbmilter.report.summary import summarize
from nbmilter.store.selection import Selection
from nbmilter.store.sync import Progress
from tests.rig import mail
from tests.rig.large_site import fill
from tests.rig.site import ANN, BOB
from tests.web.office import METRICS_TOKEN


def words(page):
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", page.text)).split())


async def test_a_new_site_says_what_is_missing(office):
    admin = await office.admin()
    assert "Nothing is tagged yet" in words(await admin.get("/dashboard"))
    for path, expected in {"/users": "No users yet", "/quarantine": "Nothing is held"}.items():
        assert expected in words(await admin.get(path))
    assert "Nothing in the log matches" in words(await admin.get("/trace", q=ANN))
    assert (await admin.get("/nowhere")).status == 404


async def test_a_release_shows_on_the_dashboard_among_the_users_and_in_the_trace(office):
    raw = mail.spam(7, body="XJS*C4JDBQADN1.NSBN3*2IDNEN*GTUBE-STANDARD-ANTI-UBE-TEST-EMAIL*C.34X")
    wanted = await office.hold(ANN, raw=raw)
    await office.hold(BOB)
    await office.hold("cy@other.test")
    admin = await office.admin()
    await admin.post("/quarantine/release", id=wanted)

    for who, messages in {"": 3, "Example.test": 2, "@other.test": 1, "Ann+x@example.test": 1}.items():
        assert f"Messages {messages} " in words(await admin.get("/dashboard", who=who))
    assert "Good mail flagged 100.0% 1 of 1" in words(await admin.get("/dashboard"))
    assert f"Corrections {ANN} 1 1 1 0 0 1 1" in words(await admin.get("/users", order="false_positives"))
    traced = words(await admin.get("/trace", q=mail.message_id(raw).decode()))
    assert "No longer held" in traced
    assert f"As ham, from {ANN} (released)" in traced


async def test_a_pasted_or_uploaded_message_scores_as_it_does_in_the_engine(new_office, trained_dir):
    office = await new_office(data_dir=str(trained_dir))
    admin, raw = await office.admin(), mail.spam(3)
    explanation = office.engine.explain(raw)
    expected = f"Verdict spam by the site's model Probability of spam {chance(explanation.verdict.score)}"

    def upload(content):
        form = aiohttp.FormData({"token": admin.token})
        form.add_field("file", content, filename="message.eml")
        return admin.request("POST", "/explain", data=form)

    for page in (await admin.post("/explain", message=f"\r\n {raw.decode()}"), await upload(raw)):
        assert expected in words(page)
        assert f"Score {explanation.verdict.score:+.2f}" in words(page)
        assert " ".join(explanation.words[0][0].split()) in words(page)
    assert (await upload(raw + b"padding\r\n" * 300_000)).status == 200
    in_mbox = b"From - Fri Jan  1 10:00:00 2027\r\n" + raw + b"\r\n"
    for saved in (in_mbox, gzip.compress(raw)):
        assert f"Score {explanation.verdict.score:+.2f}" in words(await upload(saved))
    assert "several messages" in words(await upload(in_mbox * 2))
    assert "not a mail message" in words(await upload(b"%PDF-1.7\n"))
    assert "Paste a message" in words(await admin.post("/explain", message=" "))


async def test_odd_queries_never_break_a_page(office):
    await office.hold()
    admin = await office.admin()
    names = ("q", "user", "who", "order", "period", "page", "before", "released", "refused")
    for value in ("%00", "%ff", "%25_'%22", "-1", "%D9%A3", "%C2%B2", "9" * 14, "@"):
        for path in ("/dashboard", "/users", "/quarantine", "/trace"):
            page = await admin.get(f"{path}?{'&'.join(f'{name}={value}' for name in names)}")
            assert page.status == 200, (path, value)


async def test_metrics_need_the_token_and_count_from_the_store(office):
    await office.hold(ANN)
    await office.hold(BOB)
    office.engine.learn(mail.ham(), spam=False)
    scraper = office.visitor()
    for headers in ({}, {"Authorization": "Bearer wrong"}):
        assert (await scraper.request("GET", "/metrics", headers=headers)).status == 401
    page = await scraper.request("GET", "/metrics", headers={"Authorization": f"Bearer {METRICS_TOKEN}"})
    samples = {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(page.text)
        for sample in family.samples
    }
    assert samples["nbmilter_verdicts_total", "quarantine"] == 2
    assert samples["nbmilter_verdicts_total", "deliver"] == 0
    assert samples["nbmilter_lessons", "ham"] == 1
    assert samples["nbmilter_quarantine_messages",] == 2
    assert samples["nbmilter_trained",] == 0
    assert "example.test" not in page.text


async def test_without_a_token_in_the_settings_there_are_no_metrics(new_office):
    scraper = (await new_office(web={"metrics_token": None})).visitor()
    for value in ("Bearer None", "Bearer"):
        assert (await scraper.request("GET", "/metrics", headers={"Authorization": value})).status == 401


async def test_the_dashboard_warns_of_what_needs_the_admin(new_office):
    office = await new_office(dry_run=True, keep={"quarantine_megabytes": 0})
    await office.hold(reason="refused: 552 mailbox full", headers="X-Spam-Flag: NO\n")
    office.engine.store.sync.save(Progress(BOB, BOB, tried=1, error="the password was refused"))
    admin = await office.admin()
    dashboard = words(await admin.get("/dashboard"))
    for warning in ("dry run", "refused 1 message", "nearly full", "failing for 1 account"):
        assert warning in dashboard
    assert "Only nbmilter flagged 1 0 0" in dashboard
    assert "the password was refused" in words(await admin.get("/users"))
    assert "would be held" in words(await admin.get("/trace", q=ANN))


async def test_the_dashboard_of_a_busy_site_gives_the_figures_of_stats(office):
    store = office.engine.store
    fill(store, verdicts=6000, held=10, users=60)
    summary = summarize(store, office.engine.settings, Selection())
    admin = await office.admin()
    dashboard = words(await admin.get("/dashboard", period="all"))
    misses = summary.tally.misses
    assert f"{misses.count} of {misses.of:,} 95% interval {percent(misses.low)}" in dashboard
    assert summary.advice.enough
    assert f"0.5 {summary.advice.alternatives[0].good:+}" in dashboard
    assert "51 to 60 of 60" in words(await admin.get("/users", page=2))
