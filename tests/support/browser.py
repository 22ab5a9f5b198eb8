"""The installed Chromium, driven by Playwright."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

_PROGRAMS = ("chromium-headless-shell", "chromium", "chromium-browser")
_QUIET = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"


@contextmanager
def chromium():
    # The first has the same engine, and draws no windows and toolbars: half the processor time.
    if not (path := next(filter(None, map(shutil.which, _PROGRAMS)), None)):
        pytest.skip("chromium is not on the PATH")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=[*_QUIET.split(), "--disable-sync"])


class Console:
    """One person's browser. It fails the test on an error in the page, a breach of its policy, or a call elsewhere."""

    def __init__(self, browser, fleet):
        self.fleet, self.complaints, self.refusals = fleet, [], set()
        # Animations would be drawn in software, at the cost of a core.
        self.page = browser.new_page(reduced_motion="reduce")
        self.page.on("console", lambda said: said.type == "error" and self.complaints.append(said.text))
        self.page.on("pageerror", lambda error: self.complaints.append(error.stack))
        self.page.on("request", lambda sent: sent.url.startswith(fleet.url) or self.complaints.append(sent.url))

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.page.context.close()
        self.settle()

    def settle(self):
        complaints, self.complaints = self.complaints, []
        unexpected = [each for each in complaints if not any(part in each for part in self.refusals)]
        assert not unexpected, unexpected

    def allow(self, *parts):
        """Errors that the test brings about."""
        self.refusals.update(parts)

    def follow_link(self):
        link = self.fleet.url + self.fleet.post("/sign-in-links")["path"]
        self.page.goto(link)
        expect(self.page.get_by_role("navigation", name="Pages")).to_be_visible()
        return link

    def visit(self, place):
        self.page.goto(f"{self.fleet.url}/#/{place}")

    def press(self, name, role="button"):
        self.page.get_by_role(role, name=name, exact=True).click()

    def shows(self, text, within="main"):
        expect(self.page.locator(within).filter(has_text=text).first).to_be_visible()
