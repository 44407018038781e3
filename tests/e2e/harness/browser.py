"""Headless Chromium, driven by Playwright, that can reach 127.0.0.1 only."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from harness.waiting import DEADLINE_SECONDS

PROGRAMS = ["chromium", "chromium-browser", "google-chrome"]
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]

expect.set_options(timeout=DEADLINE_SECONDS * 1000)


@contextmanager
def launch():
    program = next(filter(None, map(shutil.which, PROGRAMS)), None)
    assert program, "Chromium is missing: run scripts/bootstrap browser"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=OFFLINE)


class Tab:
    """A page on a server's dashboard. Closing it fails after a script error, a policy breach or a request elsewhere."""

    def __init__(self, browser, server, **options):
        self._server = server
        self._context = browser.new_context(**{"viewport": {"width": 1280, "height": 900}, **options})
        self._context.set_default_timeout(DEADLINE_SECONDS * 1000)
        self.page = self._context.new_page()
        self.requests = []
        self._problems = []
        self.page.on("request", lambda request: self.requests.append(request))
        self.page.on("pageerror", lambda error: self._problems.append(error.stack))
        self.page.on("console", self._note_message)

    def _note_message(self, message):
        # A refusal by the API is for the page to show.
        if message.type == "error" and "/api/v1/" not in message.location["url"]:
            self._problems.append(message.text)

    def open(self, fragment=""):
        self.page.goto(f"{self._server.url}/{fragment}")
        return self.page

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def card(self, name):
        return self.page.get_by_role("region", name=name, exact=True)

    def column(self, card, number):
        return self.card(card).locator(f"td:nth-child({number})")

    def tile(self, label):
        return self.page.locator(".tile", has=self.page.get_by_text(label, exact=True)).locator("strong")

    def notice(self, text):
        return self.page.locator(".notice", has_text=text)

    def choose(self, label):
        """Presses a button of the open dialog."""
        self.page.get_by_role("dialog").get_by_role("button", name=label, exact=True).click()

    def poll(self):
        """Has the page load its data now, as it does every few seconds."""
        self.page.evaluate("dispatchEvent(new Event('refresh'))")

    def close(self):
        self._context.close()
        assert self._problems == []
        assert [r.url for r in self.requests if not r.url.removeprefix("blob:").startswith(self._server.url)] == []
