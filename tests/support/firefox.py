"""The installed Firefox, driven over WebDriver. Playwright needs a build of its own, or commands that ESR lacks."""

import os
from contextlib import suppress

import httpx
import psutil

from support.servers import Server, free_port, program
from support.waiting import until

_ELEMENT = "element-6066-11e4-a52e-4f735466cecf"
_PREFERENCES = {
    "network.dns.disabled": True,  # it can then reach only the addresses that the test gives it
    "ui.prefersReducedMotion": 1,
    "dom.ipc.processPrelaunch.enabled": False,
    "fission.autostart": False,
    "browser.download.folderList": 2,
    "browser.download.alwaysOpenPanel": False,
}
_WATCH = """
    window.complaints = [];
    addEventListener("error", (event) => complaints.push(event.message));
    addEventListener("unhandledrejection", (event) => complaints.push(String(event.reason)));
    addEventListener("securitypolicyviolation", (event) => complaints.push(event.violatedDirective));
    const wait = window.setTimeout.bind(window);
    window.setTimeout = (act, time) => wait(act, time <= 3000 ? time / 5 : time);
"""
_NAMED = """
    const [selector, name] = arguments;
    const ready = (each) => each.checkVisibility() && !each.disabled && !each.ariaDisabled;
    const names = (each) => [each.textContent, each.ariaLabel, each.labels?.[0]?.textContent];
    const all = [...(document.querySelector("dialog") ?? document).querySelectorAll(selector)];
    const found = all.filter((each) => names(each).some((text) => text?.trim() === name)).find(ready);
    found?.scrollIntoView({ block: "center" });
    return found;
"""


class Firefox(Server):
    """One person's browser. `complaints()` are the errors in its page, and the breaches of its policy."""

    def __init__(self):
        self._driver, self._browser = program("geckodriver"), program("firefox-esr")
        super().__init__()
        self._port, self._session, self.downloads = free_port(), None, self.folder / "downloads"
        self._http = httpx.Client(base_url=f"http://127.0.0.1:{self._port}", timeout=90, trust_env=False, verify=False)
        self.options = {"env": {"HOME": str(self.folder), "PATH": os.environ["PATH"]}}

    def command(self):
        ports = ["--port", self._port, "--marionette-port", free_port(), "--websocket-port", free_port()]
        return [self._driver, "--profile-root", self.folder, *map(str, ports)]

    def ready(self):
        with suppress(httpx.TransportError):
            return self._http.get("/status").is_success

    def start(self):
        super().start()
        self.downloads.mkdir()
        preferences = _PREFERENCES | {"browser.download.dir": str(self.downloads)}
        options = {"binary": os.path.realpath(self._browser), "args": ["-headless"], "prefs": preferences}
        wanted = {"acceptInsecureCerts": True, "moz:firefoxOptions": options}
        self._session = f"/session/{self._post('/session', capabilities={'alwaysMatch': wanted})['sessionId']}"
        return self

    def stop(self):
        """Asked to quit, the browser would take seconds to save its profile."""
        if self.process and self.process.poll() is None:
            for child in psutil.Process(self.process.pid).children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    child.kill()
        self._http.close()
        super().stop()

    def _post(self, path, **body):
        answer = self._http.post((self._session or "") + path, json=body)
        assert answer.is_success, answer.text
        return answer.json()["value"]

    def run(self, script, *arguments):
        return self._post("/execute/sync", script=script, args=arguments)

    def open(self, url):
        self._post("/url", url=url)
        self.run(_WATCH)

    def visit(self, place):
        self.run("location.hash = arguments[0]", f"#/{place}")

    def complaints(self):
        return self.run("return window.complaints?.splice(0) ?? []")

    def _find(self, selector, name):
        try:
            return f"/element/{until(lambda: self.run(_NAMED, selector, name), timeout=30)[_ELEMENT]}"
        except TimeoutError:
            raise AssertionError(f"Nothing is named {name!r} in:\n{self.text('body')}") from None

    def press(self, name):
        self._post(f"{self._find('main :is(button, a), .sign-in button, aside button', name)}/click")

    def fill(self, label, text):
        self._post(f"{self._find('input, textarea', label)}/value", text=text)

    def text(self, within):
        return self.run(
            "return [...document.querySelectorAll(arguments[0])].map((each) => each.innerText).join()", within
        )

    def shows(self, text, within="main"):
        with suppress(TimeoutError):
            until(lambda: text in self.text(within), timeout=30)
        assert text in self.text(within), self.text("body")
