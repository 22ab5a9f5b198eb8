"""The installed Chromium, driven by Playwright."""

import re
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

_PROGRAMS = ("chromium-headless-shell", "chromium", "chromium-browser")
_QUIET = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"

# The page's short waits, such as those between two looks at a list, would take most of the tests' time.
_HURRY = "{ const wait = setTimeout; setTimeout = (act, time) => wait(act, time <= 3000 ? time / 5 : time); }"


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
        self.context = browser.new_context(reduced_motion="reduce", timezone_id="Europe/Berlin", locale="en-US")
        self.context.add_init_script(_HURRY)
        self.page = self.context.new_page()
        self.page.on("console", lambda said: said.type == "error" and self.complaints.append(said.text))
        self.page.on("pageerror", lambda error: self.complaints.append(error.stack))
        self.page.on("request", lambda sent: sent.url.startswith(fleet.url) or self.complaints.append(sent.url))

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.context.close()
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

    def double_click(self, name):
        """As a hand does: the second click comes a little later, and lands on whatever is there by then."""
        button = self.page.get_by_role("button", name=name, exact=True)
        button.click(trial=True)
        box = button.bounding_box()
        self.page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        for count in (1, 2):
            self.page.mouse.down(click_count=count)
            self.page.mouse.up(click_count=count)
            self.page.wait_for_timeout(150)

    def lose_the_answer(self, path):
        """The next POST to a path that matches is done, and its answer never comes."""

        def lose(route):
            if route.request.method != "POST":
                return route.fallback()
            route.fetch()
            route.abort()
            return self.page.unroute(pattern)

        self.allow("ERR_FAILED")
        self.page.route(pattern := f"**/api/v1{path}", lose)

    def field(self, label):
        return self.page.get_by_label(label, exact=True)

    def fill(self, texts):
        """A form's fields, by their labels."""
        for label, text in texts.items():
            field = self.field(label)
            field.wait_for(state="attached")
            if not field.is_visible():
                self.page.get_by_text("More options").click()
            if field.evaluate("field => field.matches('select')"):
                field.select_option(label=text)
            else:
                field.fill(text)

    def blames(self, label, text):
        """The form says, at that field, what is wrong with it."""
        expect(self.field(label)).to_have_attribute("aria-invalid", "true")
        expect(self.field(label)).to_have_accessible_description(re.compile(f"^{label}: .*{text}"))

    def fact(self, name):
        return self.page.locator(f".facts dt:text-is('{name}') + dd")

    def shows(self, text, within="main"):
        expect(self.page.locator(within).filter(has_text=text).first).to_be_visible()
