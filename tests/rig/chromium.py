"""Headless Chromium, and the words that it shows of a page. It runs offline, without scripts."""

import ctypes.util
import os
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from tests.rig.packages import tool, unpacked

_SHOWN = Path(__file__).with_name("shown.js").read_text()


@contextmanager
def chromium():
    """Driven by Playwright's synchronous API."""
    from playwright.sync_api import sync_playwright

    # Playwright's own Node.js needs a library that a minimal Debian lacks.
    libraries = {} if ctypes.util.find_library("atomic") else unpacked("libatomic1").environment
    with mock.patch.dict(os.environ, libraries), sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=tool("chromium"), args=["--disable-gpu", "--disable-quic"]
        )


class Screen:
    """A window of a desktop mail program, which fetches nothing."""

    def __init__(self, browser):
        context = browser.new_context(
            java_script_enabled=False, offline=True, viewport={"width": 1000, "height": 800}
        )
        # The sandbox also stops a page that would refresh to another.
        policy = {"Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; sandbox"}
        context.route("**/*", lambda route: route.fulfill(content_type="text/html", headers=policy))
        self._page = context.new_page()
        self._page.goto("http://mail.invalid/")

    def shown(self, source: bytes) -> str:
        return self._page.evaluate(_SHOWN, source.decode())
