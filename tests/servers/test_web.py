"""The web interface and digests of a real daemon, with Postfix, Dovecot, PostgreSQL and Chromium."""

import urllib.error
import urllib.request
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from nbmilter.engine.engine import GTUBE
from tests.rig import mail
from tests.rig.daemon import Daemon
from tests.rig.dovecot import MASTER, MASTER_PASSWORD, PASSWORD
from tests.rig.postfix import Postfix
from tests.rig.postgresql import PostgreSQLServer
from tests.rig.server import PATIENCE, accepts, free_port
from tests.rig.site import ANN, BOB, CAROL
from tests.web.office import body_of, link_in

expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture(scope="module")
def office(dovecot, new_trained_dir, tmp_path_factory):
    """Postfix asks the milter, so that released mail and digests come past the filter again."""
    milter, web = free_port(), free_port()
    secret = tmp_path_factory.mktemp("imap") / "password"
    secret.write_text(MASTER_PASSWORD)
    secret.chmod(0o600)
    with ExitStack() as servers:
        main = f"smtpd_milters = inet:127.0.0.1:{milter}"
        postfix = servers.enter_context(Postfix(main, lmtp=dovecot.lmtp_port))
        settings = {
            "data_dir": new_trained_dir(),
            "quarantine": True,
            "digest": {},
            "listen": [
                {
                    "placement": "milter",
                    "address": f"127.0.0.1:{milter}",
                    "next_hop": f"127.0.0.1:{postfix.port}",
                }
            ],
            "web": {"address": f"127.0.0.1:{web}", "password": "admin-secret"},
            "imap": {
                "host": "127.0.0.1",
                "port": dovecot.imaps_port,
                "authority": dovecot.certificates.authority,
                "master": MASTER,
                "password_file": secret,
                "users": [CAROL],
            },
        }
        daemon = servers.enter_context(Daemon(settings))
        daemon.wait_for(lambda: accepts(web), "the web interface")
        yield SimpleNamespace(postfix=postfix, daemon=daemon, url=f"http://127.0.0.1:{web}")


@pytest.fixture
def page(browser):
    """A phone with scripts off. Anything that the content security policy blocks fails the test."""
    context = browser.new_context(java_script_enabled=False, viewport={"width": 375, "height": 700})
    context.set_default_timeout(PATIENCE * 1000)
    page, complaints = context.new_page(), []
    page.on("console", lambda message: complaints.append(message.text))
    yield page
    context.close()
    assert [text for text in complaints if "Content Security Policy" in text] == []


def hold(office, user, subject):
    raw = mail.spam(len(subject), to=user, subject=subject, body=GTUBE.decode())
    office.postfix.send(raw, (user,))
    return raw


def test_a_digests_link_leads_to_a_release_into_the_inbox(office, dovecot, page):
    wanted = hold(office, ANN, "Your concert tickets")
    hold(office, ANN, f"Jackpot winner {GTUBE.decode()}")  # the digest quotes it, and must not be tagged
    office.daemon.reload()  # rather than wait a minute for the next round of digests
    folder, digest = dovecot.delivered(ANN, b"held as spam")
    assert folder == "INBOX"
    assert b"X-Spam-Flag" not in digest
    assert b"X-Nbmilter-Digest" in digest

    page.set_content(body_of(digest, "html"))
    page.get_by_role("link", name="Review held mail").click()
    page.get_by_role("link", name="Your concert tickets").click()
    assert len(dovecot.messages(ANN)) == 1
    page.get_by_role("button", name="Release").click()
    expect(page.get_by_role("status")).to_contain_text("Released 1 message")

    dovecot.delivered(ANN, mail.message_id(wanted))
    with dovecot.login(ANN) as client:
        client.select_folder("INBOX")
        assert len(client.search(["HEADER", "Message-ID", mail.message_id(wanted).decode()])) == 1
    page.goto(link_in(digest))
    expect(page.get_by_role("listitem")).to_contain_text(["Jackpot winner"])
    expect(page.get_by_role("listitem")).to_have_count(1)


def test_a_user_logs_in_with_their_imap_password_and_releases_by_keyboard(office, dovecot, page):
    wanted = hold(office, BOB, "Parcel on its way")
    hold(office, CAROL, "Not for Bob")

    def log_in(name, password):
        page.goto(office.url)
        page.get_by_label("Mail address").fill(name)
        page.keyboard.press("Tab")
        page.keyboard.type(password)
        page.keyboard.press("Enter")

    for name, password in ((BOB, "wrong"), (f"{BOB}*{MASTER}", MASTER_PASSWORD)):
        log_in(name, password)
        expect(page.get_by_role("alert")).to_contain_text("do not match")
    log_in(BOB.upper(), PASSWORD)
    expect(page.get_by_role("listitem")).to_have_count(1)

    page.get_by_role("checkbox", name="Parcel on its way").focus()
    for key in ("Space", "Tab", "Tab", "Tab"):
        page.keyboard.press(key)
    expect(page.get_by_role("button", name="Release ticked")).to_be_focused()
    page.keyboard.press("Enter")
    assert dovecot.delivered(BOB, mail.message_id(wanted))[0] == "INBOX"


def test_no_page_is_wider_than_a_phone_or_loads_anything_from_elsewhere(office, page):
    hold(office, CAROL, "W" * 300)
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.goto(office.url)
    page.get_by_label("Mail address").fill("admin")
    page.get_by_label("Password").fill("admin-secret")
    page.get_by_role("button", name="Log in").click()
    expect(page.get_by_role("heading", name="Dashboard")).to_be_visible()
    page.goto(f"{office.url}/quarantine")
    held = page.get_by_role("link", name="WWW").get_attribute("href")
    for path in ("/dashboard", "/users", "/quarantine", held, f"/trace?q={CAROL}", "/explain"):
        assert page.goto(office.url + path).ok
        assert page.evaluate("document.documentElement.scrollWidth") <= 375, path
    assert all(url.startswith(office.url) for url in requested)


def test_health_follows_the_database():
    port = free_port()

    def status():
        try:
            return (
                urllib.request.build_opener(urllib.request.ProxyHandler({}))
                .open(url, timeout=PATIENCE)
                .status
            )
        except urllib.error.HTTPError as error:
            return error.code

    url, web = f"http://127.0.0.1:{port}/health", {"address": f"127.0.0.1:{port}", "password": "admin-secret"}
    with PostgreSQLServer() as database, Daemon({"database": database.new_database(), "web": web}) as daemon:
        daemon.wait_for(lambda: accepts(port), "the web interface")
        assert status() == 200
        database.stop()
        assert status() == 503
        database.start()
        daemon.wait_for(lambda: status() == 200, "health to return")
