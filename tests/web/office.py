"""A site whose web interface runs in the test's own loop, and which delivers into one Maildir."""

import asyncio
import email
import email.policy
import re
from dataclasses import dataclass

import aiohttp
import msgspec

from nbmilter.config import Settings
from nbmilter.engine import Engine
from nbmilter.engine.engine import GTUBE
from nbmilter.filter.gate import Gate
from nbmilter.message.envelope import Envelope, Recipient
from nbmilter.quarantine.digests import Digests
from nbmilter.store.quarantine import Search
from nbmilter.web import service
from tests.rig import mail
from tests.rig.server import accepts, free_port, wait_for
from tests.rig.site import ANN, SENDER, read_maildir

PASSWORD = "admin-secret"
METRICS_TOKEN = "scraper-secret"


@dataclass
class Page:
    status: int
    path: str
    text: str
    headers: dict


class Visitor:
    """Keeps cookies and, as a browser would, sends back the token of the last form that it saw."""

    def __init__(self, base):
        self.base, self.token = base, ""
        self.http = aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True))

    async def request(self, method, path, **options):
        url = path if path.startswith("http") else self.base + path
        async with self.http.request(method, url, **options) as response:
            text = await response.text(errors="replace")
        if found := re.search(r'name="token" value="([^"]+)"', text):
            self.token = found[1]
        return Page(response.status, response.url.path, text, response.headers)

    async def get(self, path, **query):
        return await self.request("GET", path, params=query)

    async def post(self, path, headers=None, **form):
        return await self.request("POST", path, data={"token": self.token} | form, headers=headers)

    async def log_in(self, name="admin", password=PASSWORD):
        await self.get("/login")
        return await self.post("/login", name=name, password=password)


class Office:
    def __init__(self, folder, changes):
        self.port, self.maildir = free_port(), folder / "maildir"
        for name in ("tmp", "new", "cur"):
            (self.maildir / name).mkdir(parents=True, exist_ok=True)
        web = {"address": f"127.0.0.1:{self.port}", "password": PASSWORD, "metrics_token": METRICS_TOKEN}
        web = None if changes.get("web", {}) is None else web | changes.get("web", {})
        settings = {"data_dir": str(folder / "data"), "quarantine": True} | changes
        self.engine = Engine(msgspec.convert(settings | {"web": web}, Settings))
        self.quarantine = self.engine.store.quarantine
        self.digests = Digests(self.engine, self.engine.store)
        self._stop, self._visitors, self._count = asyncio.Event(), [], 0

    async def start(self):
        web = self.engine.settings.web
        self._serving = asyncio.create_task(
            service.serve(self.engine, self.engine.store, web, self._stop) if web else self._stop.wait()
        )
        if web:
            await asyncio.to_thread(wait_for, lambda: self._serving.done() or accepts(self.port))
        return self

    async def close(self):
        for visitor in self._visitors:
            await visitor.http.close()
        self._stop.set()
        await self._serving
        self.engine.close()

    def visitor(self):
        self._visitors.append(Visitor(f"http://127.0.0.1:{self.port}"))
        return self._visitors[-1]

    async def admin(self):
        visitor = self.visitor()
        assert (await visitor.log_in()).path == "/dashboard"
        return visitor

    async def by_digest(self, user=ANN):
        visitor = self.visitor()
        assert (await visitor.get(link_in(await self.digest(user)))).path == "/quarantine"
        return visitor

    async def hold(self, to=ANN, *, raw=None, sender=SENDER, reason="spam", route=None, **parts):
        """Filter a sure spam, and return the id of its held copy."""
        self._count += 1
        raw = raw or mail.spam(self._count, **{"body": GTUBE.decode()} | parts)
        placement, route = ("relay", route) if route else ("maildir", str(self.maildir))
        envelope = Envelope(sender, (Recipient(to),), placement=placement, route=route)
        before, gate, flush = self.held(), Gate(self.engine, self.engine.store), asyncio.Event()
        judgement = await gate.judge(raw, envelope)
        await gate.hold(judgement, judgement.decisions, reason)
        gate.record(judgement)
        flush.set()
        await gate.run(flush)
        (held_id,) = self.held() - before
        return held_id

    def held(self):
        return {copy.id for copy in self.quarantine.search(Search())}

    def delivered(self):
        return read_maildir(self.maildir)

    async def digest(self, user=ANN):
        before = self.delivered()
        await asyncio.to_thread(self.digests.send, user)
        (raw,) = [raw for raw in self.delivered() if raw not in before]
        return raw


def body_of(digest, kind="plain"):
    return email.message_from_bytes(digest, policy=email.policy.default).get_body((kind,)).get_content()


def link_in(digest):
    return re.search(r"https?://\S+", body_of(digest))[0]
