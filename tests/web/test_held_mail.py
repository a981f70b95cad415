import asyncio
import base64
import re
from html import unescape
from html.parser import HTMLParser

from nbmilter.store.lessons.history import History
from tests.rig import mail
from tests.rig.server import free_port
from tests.rig.site import ANN, BOB
from tests.web.office import body_of, link_in


def listed(page):
    return re.findall(r'type="checkbox" name="id" value="(\w+)"', page.text)


async def test_a_user_cannot_list_read_release_or_delete_anothers_mail(office):
    own, bobs = await office.hold(ANN), await office.hold(BOB, subject="bob's secret")
    ann = await office.by_digest(ANN)
    assert bobs not in body_of(office.delivered()[0], "html")

    for query in ({}, {"user": BOB}, {"user": ""}, {"q": "example"}):
        assert listed(await ann.get("/quarantine", **query)) == [own]
    assert listed(await ann.get("/quarantine", q="secret")) == []
    for path in (f"/quarantine/{bobs}", f"/quarantine/{bobs}/original"):
        page = await ann.get(path)
        assert page.status == 404
        assert "secret" not in page.text
    assert "Skipped 1 message" in (await ann.post("/quarantine/release", id=bobs)).text
    assert "Skipped 1 message" in (await ann.post("/quarantine/delete", id=bobs)).text
    await ann.post(f"/quarantine/empty?user={BOB}&seen={10**13}")

    assert office.held() == {bobs}
    assert len(office.delivered()) == 1
    assert "secret" in (await (await office.admin()).get(f"/quarantine/{bobs}")).text


async def test_a_double_click_releases_once_and_teaches_ham(office):
    held_id = await office.hold("Ann+shop@example.test", subject="your order")
    ann, identity = await office.by_digest(ANN), office.quarantine.read(held_id).copy.message
    pages = await asyncio.gather(*(ann.post("/quarantine/release", id=held_id) for _ in range(2)))
    assert sorted("Released 1 message" in page.text for page in pages) == [False, True]
    assert sum(b"Subject: your order" in raw for raw in office.delivered()) == 1
    lessons = History(office.engine.store.database).about(identity)
    assert [(lesson.owner, lesson.label) for lesson in lessons] == [(ANN, "ham")]


async def test_ticked_messages_go_together_and_the_others_stay(office):
    first, second, third, fourth = [await office.hold() for _ in range(4)]
    admin = await office.admin()
    assert "Tick the messages" in (await admin.post("/quarantine/release")).text
    assert "Released 2 messages" in (await admin.post("/quarantine/release", id=[first, second])).text
    assert "Deleted 1 message" in (await admin.post("/quarantine/delete", id=third)).text
    assert (office.held(), len(office.delivered())) == ({fourth}, 2)


async def test_deleting_the_whole_list_spares_refused_mail_and_what_came_since(office):
    await office.hold()
    refused = await office.hold(reason="refused: 552 mailbox full")
    admin = await office.admin()
    action = re.search(r'action="(/quarantine/empty[^"]*)', (await admin.get("/quarantine")).text)[1]
    late = await office.hold()
    await admin.post(unescape(action))
    assert office.held() == {refused, late}


async def test_a_release_that_cannot_be_delivered_stays_held_and_says_so(office):
    held_id = await office.hold(route=f"127.0.0.1:{free_port()}")
    page = await (await office.admin()).post("/quarantine/release", id=held_id)
    assert page.status == 502
    assert "still held" in page.text
    assert office.held() == {held_id}


async def test_pages_of_the_list_and_of_a_trace_cover_every_message_once(office):
    ids = [await office.hold(subject=f"number {n}") for n in range(53)]
    admin = await office.admin()
    pages = [listed(await admin.get("/quarantine", page=page)) for page in (1, 2, 9, "x", "9" * 5000)]
    assert pages[0] + pages[1] == ids[::-1]
    assert pages[2:] == [pages[0]] * 3

    first = await admin.get("/trace", q=ANN)
    second = await admin.get(unescape(re.search(r'rel="next" href="([^"]*)', first.text)[1]))
    assert re.findall(r"number (\d+)", first.text + second.text) == [str(n) for n in range(52, -1, -1)]


async def test_the_original_downloads_as_a_file_that_no_browser_renders(office):
    raw = mail.spam(1)
    page = await (await office.admin()).get(f"/quarantine/{await office.hold(raw=raw)}/original")
    assert page.text.encode() == raw
    assert page.headers["Content-Type"] == "application/octet-stream"
    assert page.headers["Content-Disposition"].startswith("attachment")


HOSTILE = (
    '=cmd()</title></textarea>"><script>alert(1)</script><img src=x onerror=y>{{7*7}}\x1b[2J\u202e'
    "\r\nBcc: victim@outside.test\r\n\r\nhttp://evil.test/a www.evil.test"
)


class Markup(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.targets, self.text = set(), set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= {name for name, _ in attributes}
        self.targets += [value for name, value in attributes if name in ("href", "src", "action")]

    def handle_data(self, data):
        self.text += data


def assert_inert(html, own_links):
    markup = Markup(html)
    assert "<script>alert(1)</script>" in markup.text
    assert "{{7*7}}" in markup.text
    assert "script" not in markup.tags
    assert "onerror" not in markup.attributes
    assert all(target.startswith(own_links) for target in markup.targets)
    assert not set(html) & set("\x1b\u202e\0")


async def test_hostile_text_stays_text_on_every_page_and_in_the_digest(office):
    encoded = f"=?utf-8?b?{base64.b64encode(HOSTILE.encode()).decode()}?="
    raw = (
        f"From: {encoded} <a@evil.test>\r\nSubject: {encoded}\r\nMessage-ID: <<img src=x onerror=y>>\r\n"
        'Content-Type: text/html\r\n\r\n<a href="http://evil.test/">Click</a><img src="http://evil.test/i">'
    ).encode()
    held_id = await office.hold(raw=raw, sender='"<img src=x onerror=y>"@evil.test')
    await office.hold('"x<script>alert(1)</script>{{7*7}}"@example.test')
    admin = await office.admin()
    pages = [
        await admin.get("/quarantine"),
        await admin.get("/quarantine", user=HOSTILE, q=HOSTILE),
        await admin.get(f"/quarantine/{held_id}"),
        await admin.get("/trace", q=ANN),
        await admin.get("/users"),
        await admin.get("/dashboard", who=HOSTILE),
        await admin.post("/explain", message=f"Subject: {HOSTILE}", user=HOSTILE),
    ]
    for page in pages:
        assert page.status == 200
        assert_inert(page.text, ("/", "#"))
        assert "default-src 'none'" in page.headers["Content-Security-Policy"]

    digest = await office.digest()
    assert_inert(body_of(digest, "html"), f"http://127.0.0.1:{office.port}/link/")
    assert b"\nBcc:" not in digest
    for body in (body_of(digest), body_of(digest, "html")):
        assert "evil.test" not in body
        assert not set(body) & set("\x1b\u202e")
    assert link_in(digest).startswith("http://127.0.0.1")
