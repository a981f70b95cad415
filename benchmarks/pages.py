"""Times each web page of a real daemon on a large site, and filtering while pages are served.

    python -m benchmarks.pages [--verdicts N] [--held N] [--users N] [--keep DIR] [--pictures DIR]

The site is made up: its figures say nothing about accuracy. With `--verdicts 0` it is empty.
"""

import argparse
import http.client
import re
import socket
import statistics
import tempfile
import threading
import time
from pathlib import Path
from urllib.parse import urlencode

import psutil

from benchmarks.reports import RUNS
from nbmilter.config import Settings
from nbmilter.store import Store
from nbmilter.store.quarantine import Search
from nbmilter.users.tokens import link_signer
from tests.rig import mail
from tests.rig.daemon import Daemon
from tests.rig.large_site import fill
from tests.rig.packages import tool
from tests.rig.server import PATIENCE, accepts, free_port
from tests.rig.site import ANN

SECRET = "benchmark-secret"
MESSAGES = 1000  # filtered in each run
SCREENS = {
    "wide": {"viewport": {"width": 1280, "height": 800}},
    "narrow": {"viewport": {"width": 375, "height": 700}},
    "dark": {"viewport": {"width": 1024, "height": 700}, "color_scheme": "dark"},
}


class PageClient:
    def __init__(self, port):
        self._port, self._cookie, self._token = port, "", ""

    def fetch(self, path, **form):
        connection = http.client.HTTPConnection("127.0.0.1", self._port, timeout=PATIENCE)
        headers = {"Cookie": self._cookie, "Authorization": f"Bearer {SECRET}"}
        if form:
            headers["Content-Type"] = "application/x-www-form-urlencoded"
        body = urlencode(form | {"token": self._token}) if form else None
        connection.request("POST" if form else "GET", path, body, headers)
        response = connection.getresponse()
        text = response.read().decode()
        connection.close()
        self._cookie = response.getheader("Set-Cookie", self._cookie).partition(";")[0]
        if found := re.search(r'name="token" value="([^"]+)"', text):
            self._token = found[1]
        return response.status


def _child(daemon, name):
    return next(child for child in psutil.Process(daemon.process.pid).children() if child.name() == name)


def _cpu(process):
    return sum(process.cpu_times()[:2])


def _time_pages(daemon, admin, ann, held):
    background = _child(daemon, "nbm-background")
    paths = (
        *("/dashboard", "/dashboard?period=all", "/dashboard?who=shop.example", f"/dashboard?who={ANN}"),
        *("/users", "/quarantine", "/quarantine?order=good&page=900", "/quarantine?q=casino", *held),
        *(f"/trace?q={ANN}", "/trace?q=1@mail.example", "/metrics", "/health"),
    )
    requests = [(path, admin, path, {}) for path in paths]
    requests += [("/explain, a message", admin, "/explain", {"message": mail.spam().decode()})]
    requests += [("/quarantine, as the busiest user", ann, "/quarantine", {})]
    print(f"{f'{RUNS} runs, in seconds':42} median  worst    CPU")
    for name, client, path, form in requests:
        used, walls = _cpu(background), []
        for _ in range(RUNS):
            started = time.perf_counter()
            if (status := client.fetch(path, **form)) != 200:
                raise SystemExit(f"{path} gave {status}:\n{daemon.log[-2000:]}")
            walls.append(time.perf_counter() - started)
        cpu = (_cpu(background) - used) / RUNS
        print(f"{name:42} {statistics.median(walls):6.2f} {max(walls):6.2f} {cpu:6.2f}", flush=True)


def _filtering(worker, port):
    """Return the worker's CPU time a message and the median delay, in ms."""
    used, delays = _cpu(worker), []
    for raw in map(mail.ham, range(MESSAGES)):
        started = time.perf_counter()
        with socket.create_connection(("127.0.0.1", port), PATIENCE) as spamd:
            spamd.sendall(b"CHECK SPAMC/1.5\r\nContent-length: %d\r\n\r\n%s" % (len(raw), raw))
            if b"EX_OK" not in (answer := spamd.recv(1000)):
                raise SystemExit(f"spamd answered {answer!r}")
        delays.append(time.perf_counter() - started)
    return 1000 * (_cpu(worker) - used) / MESSAGES, 1000 * statistics.median(delays)


def _time_filtering(daemon, admin, port):
    worker, results = _child(daemon, "nbm-worker1"), {"alone": [], "beside the dashboard": []}

    def browse(done):
        while not done.is_set():
            admin.fetch("/dashboard")

    for _ in range(RUNS):
        for name, runs in results.items():
            done = threading.Event()
            browser = threading.Thread(
                target=threading.Event.wait if name == "alone" else browse, args=[done]
            )
            browser.start()
            try:
                runs.append(_filtering(worker, port))
            finally:
                done.set()
                browser.join()
    for name, runs in results.items():
        cpu, delay = map(statistics.median, zip(*runs, strict=True))
        print(f"filtering {name:21} {cpu:.2f} ms CPU a message, median delay {delay:.2f} ms")


def _photograph(url, link, held, folder):
    from playwright.sync_api import sync_playwright

    def shoot(name, screen):
        page.screenshot(path=folder / f"{name}-{screen}.png", full_page=True)

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=tool("chromium"))
        for screen, options in SCREENS.items():
            page = browser.new_page(base_url=url, **options)
            page.goto("/login")
            shoot("login", screen)
            page.get_by_label("Password").fill(SECRET)
            page.get_by_role("button", name="Log in").click()
            page.wait_for_url("/dashboard")
            paths = {name: f"/{name}" for name in ("dashboard", "users", "quarantine", "explain")}
            paths |= {"trace": f"/trace?q={ANN}"} | dict(zip(["message"], held, strict=False))
            for name, path in paths.items():
                page.goto(path)
                for entry in page.locator("summary.row").all()[1:2]:
                    entry.click()
                shoot(name, screen)
            page.goto("/explain")
            page.get_by_label("The message").fill(mail.spam(body="thanks for the agenda").decode())
            page.get_by_role("button", name="Explain").click()
            page.get_by_text("Probability of spam").wait_for()
            shoot("explained", screen)
            page.goto(link)
            shoot("own-mail", screen)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--verdicts", type=int, default=1_000_000)
    parser.add_argument("--held", type=int, default=50_000)
    parser.add_argument("--users", type=int, default=1000)
    parser.add_argument("--keep", type=Path, help="fill this data directory, or reuse it")
    parser.add_argument("--pictures", type=Path, help="only save screenshots of each page in this folder")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        data_dir = (options.keep or Path(scratch, "data")).absolute()
        is_new = not data_dir.exists()
        store = Store.open(Settings(data_dir=str(data_dir)))
        if is_new and options.verdicts:
            fill(store, options.verdicts, options.held, options.users)
        link = f"/link/{link_signer(store.secret).sign(ANN, time.time() + 3600)}"
        held = [f"/quarantine/{copy.id}" for copy in store.quarantine.search(Search(), limit=1)]
        store.close()
        web, spamd = free_port(), free_port()
        settings = {
            "data_dir": data_dir,
            "quarantine": True,
            "listen": [{"placement": "spamd", "address": f"127.0.0.1:{spamd}"}],
            "web": {"address": f"127.0.0.1:{web}", "password": SECRET, "metrics_token": SECRET},
        }
        with Daemon(settings) as daemon:
            daemon.wait_for(lambda: accepts(web), "the web interface")
            if options.pictures:
                _photograph(f"http://127.0.0.1:{web}", link, held, options.pictures)
                return
            admin, ann = PageClient(web), PageClient(web)
            admin.fetch("/login")
            admin.fetch("/login", name="admin", password=SECRET)
            ann.fetch(link)
            _time_pages(daemon, admin, ann, held)
            _time_filtering(daemon, admin, spamd)


if __name__ == "__main__":
    main()
