import asyncio
import re
import socket
import ssl
import time

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nbmilter.config.web import WebSettings
from nbmilter.errors import NbmilterError
from nbmilter.users.tokens import Signer
from nbmilter.web import service, throttle
from nbmilter.web.routes import ROUTES
from tests.rig.server import free_port
from tests.rig.site import ANN
from tests.web.office import PASSWORD, link_in

OPEN_TO_ALL = {"/style.css", "/icon.svg", "/login", "/link/{token}", "/health", "/metrics"}


def filled(path, held_id):
    return re.sub(r"\{.*\}", held_id, path)


async def test_every_other_address_needs_a_login(office):
    held_id, stranger = await office.hold(), office.visitor()
    await stranger.get("/login")
    for route in ROUTES:
        if route.path not in OPEN_TO_ALL:
            form = {"token": stranger.token, "id": held_id} if route.method == "POST" else None
            page = await stranger.request(route.method, filled(route.path, held_id), data=form)
            assert page.path == "/login", route
    assert office.held() == {held_id}


async def test_a_user_is_kept_out_of_the_admins_pages(office):
    await office.hold()
    ann = await office.by_digest()
    for path in ("/dashboard", "/users", "/trace", "/explain"):
        assert (await ann.get(path)).status == 403
    assert (await ann.post("/explain", message="Subject: hello")).status == 403


async def test_no_get_changes_anything(office):
    held_id = await office.hold()
    link, admin = link_in(await office.digest()), await office.admin()
    database = office.engine.store.database

    def contents():
        return [database.query(f"SELECT * FROM {table}") for table in database.tables()]

    before = contents()
    for route in ROUTES:
        await admin.get(filled(route.path, held_id), id=held_id, token=admin.token, seen=10**13)
    await admin.get(link, open=held_id)
    assert contents() == before
    assert len(office.delivered()) == 1


async def test_a_form_needs_this_browsers_own_token(office):
    held_id = await office.hold()
    admin, other = await office.admin(), await office.admin()
    for route in (route for route in ROUTES if route.method == "POST"):
        for token in ("", "é", other.token):
            assert (await admin.post(route.path, token=token, id=held_id)).status == 403, route
        assert (await admin.post(route.path, {"Sec-Fetch-Site": "same-site"}, id=held_id)).status == 403
    assert office.held() == {held_id}


async def test_a_login_without_the_forms_cookie_is_refused(office):
    first, second = office.visitor(), office.visitor()
    await first.get("/login")
    assert (await second.post("/login", token=first.token, name="admin", password=PASSWORD)).status == 403
    assert (await second.get("/dashboard")).path == "/login"


async def test_guessing_is_stopped_even_in_parallel_and_with_a_forged_address(office):
    visitor = office.visitor()
    await visitor.get("/login")
    guesses = [
        visitor.post("/login", {"X-Forwarded-For": f"192.0.2.{n}"}, name="admin", password=f"guess{n}")
        for n in range(25)
    ]
    statuses = [page.status for page in await asyncio.gather(*guesses)]
    assert (statuses.count(403), statuses.count(429)) == (10, 15)
    assert (await visitor.log_in()).status == 429


def test_the_limit_covers_an_account_a_subnet_and_a_quarter_of_an_hour():
    limit = throttle.Throttle()
    assert sum(bool(limit.begin(f"192.0.2.{n}", ANN, 0)) for n in range(100)) == 30
    assert sum(bool(limit.begin(f"2001:db8::{n}", f"user{n}", 0)) for n in range(100)) == 10
    assert not limit.begin("198.51.100.1", ANN, 899)
    assert limit.begin("198.51.100.1", ANN, 900)


def test_knowing_one_password_buys_no_more_guesses():
    limit, heard = throttle.Throttle(), 0
    for _ in range(50):
        if own := limit.begin("192.0.2.1", "mine", 0):
            limit.forgive(own)
        heard += bool(limit.begin("192.0.2.1", ANN, 0))
    assert heard == 10


async def test_a_copied_cookie_is_worthless_after_logging_out(office):
    admin, thief = await office.admin(), office.visitor()
    copied = {"Cookie": "; ".join(f"{cookie.key}={cookie.value}" for cookie in admin.http.cookie_jar)}
    assert (await thief.request("GET", "/users", headers=copied)).path == "/users"
    assert (await admin.post("/logout")).path == "/login"
    assert (await thief.request("GET", "/users", headers=copied)).path == "/login"


async def test_a_new_admin_password_ends_the_admins_sessions(new_office):
    admin = await (await new_office()).admin()
    same, changed = await new_office(), await new_office(web={"password": "another-secret"})
    assert (await admin.get(f"http://127.0.0.1:{same.port}/users")).path == "/users"
    assert (await admin.get(f"http://127.0.0.1:{changed.port}/users")).path == "/login"


async def test_an_expired_link_opens_nothing(office):
    await office.hold(subject="private matter")
    office.engine.clock = lambda: time.time() - 7 * 86400 - 1
    visitor = office.visitor()
    page = await visitor.get(link_in(await office.digest()))
    assert page.status == 403
    assert "expired" in page.text
    assert (await visitor.get("/quarantine")).path == "/login"


async def test_a_link_with_any_character_altered_opens_nothing(office):
    await office.hold()
    start, _, token = link_in(await office.digest()).rpartition("/")
    visitor = office.visitor()
    for at, character in enumerate(token):
        altered = token[:at] + ("2" if character == "1" else "1") + token[at + 1 :]
        assert (await visitor.get(f"{start}/{altered}")).status == 403
    as_cookie = await visitor.request("GET", "/quarantine", headers={"Cookie": f"nbmilter={token}"})
    assert as_cookie.path == "/login"
    assert (await visitor.get(f"{start}/{token}")).path == "/quarantine"


@given(st.text(), st.text())
def test_a_token_gives_its_text_back_only_to_its_own_signer_and_in_time(text, noise):
    signer = Signer(b"secret", "link")
    token = signer.sign(text, 100)
    assert signer.verify(token, 99) == text
    assert signer.verify(token, 100) is None
    assert signer.verify(token + "x" + noise, 0) is None
    assert signer.verify(noise, 0) is None
    assert Signer(b"secret", "user").verify(token, 0) is None
    assert Signer(b"other", "link").verify(token, 0) is None


async def test_behind_a_tls_proxy_the_prefix_cookie_and_client_are_the_public_ones(new_office):
    office = await new_office(web={"url": "https://mail.example.test/spam/"})
    await office.hold()
    assert link_in(await office.digest()).startswith("https://mail.example.test/spam/link/")
    visitor = office.visitor()
    page = await visitor.get("/spam")
    assert page.path == "/spam/login"
    assert all(path.startswith("/spam/") for path in re.findall(r'(?:href|action|src)="(/[^"]*)', page.text))
    cookie, *flags = page.headers["Set-Cookie"].split("; ")
    assert cookie.startswith("__Host-")
    assert {"Secure", "HttpOnly", "SameSite=Lax"} <= set(flags)

    async def guess(forwarded):
        headers = {"Cookie": cookie, "X-Forwarded-For": forwarded}
        return (await visitor.post("/spam/login", headers, name="admin", password="wrong")).status

    assert [await guess(f"10.0.0.{n}, 192.0.2.1") for n in range(11)] == [403] * 10 + [429]
    assert await guess("192.0.2.2") == 403


async def test_with_a_certificate_it_speaks_https(new_office, certificates):
    office = await new_office(
        web={"certificate": str(certificates.certificate), "key": str(certificates.key)}
    )
    trust = ssl.create_default_context(cafile=certificates.authority)
    page = await office.visitor().request("GET", f"https://127.0.0.1:{office.port}/", ssl=trust)
    assert (page.status, page.path) == (200, "/login")


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"password": "short"}, "too easy to guess"),
        ({"metrics_token": ""}, "too easy to guess"),
        ({"address": "0.0.0.0:8025"}, "in clear"),
        ({"address": "0.0.0.0:8025", "url": "http://mail.example.test"}, "in clear"),
        ({"url": "mail.example.test"}, "not of the form"),
    ],
)
def test_unsafe_settings_are_refused(changes, complaint):
    with pytest.raises(msgspec.ValidationError, match=complaint):
        msgspec.convert({"password": PASSWORD} | changes, WebSettings)


def test_a_busy_port_or_a_missing_certificate_gets_one_line(tmp_path):
    port = free_port()
    settings = WebSettings(password=PASSWORD, address=f"127.0.0.1:{port}")
    with socket.create_server(("127.0.0.1", port)), pytest.raises(NbmilterError, match="already in use"):
        service.bind(settings)
    with pytest.raises(NbmilterError, match="No such file"):
        service.bind(msgspec.structs.replace(settings, certificate=str(tmp_path / "none.pem")))


async def test_a_large_or_broken_form_is_refused_plainly(office):
    visitor = office.visitor()
    await visitor.get("/login")
    assert (await visitor.post("/login", name="admin", password="x" * 100_000)).status == 413
    for kind in ("multipart/form-data; boundary=x", "application/x-www-form-urlencoded; charset=none"):
        page = await visitor.request("POST", "/login", data=b"\xff=", headers={"Content-Type": kind})
        assert page.status == 400
