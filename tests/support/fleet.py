"""A fleet of real processes: APIs, schedulers and workers, each with a home of its own.

    with Fleet(folder, ledger_url, broker_url, model=model) as fleet:
        fleet.api(), fleet.scheduler(), fleet.worker("one", "--label", "gpu=a100")
        assert fleet.finish(fleet.job("echo hello"))["stdout"]["preview"] == "hello\\n"

Each process runs the `seams` command.
"""

import os
import signal
from contextlib import suppress
from pathlib import Path

import httpx
import psutil

from support.forks import fork_seams, fork_server
from support.servers import free_port
from support.waiting import until

TOKEN = "test-token"
FINAL = ("succeeded", "failed", "cancelled", "skipped")


def _without_pwsh(path):
    """Each worker would otherwise start it once, to try it. The folder of the system's own programs stays."""
    folders = path.split(os.pathsep)
    return os.pathsep.join(each for each in folders if Path(each, "sh").exists() or not Path(each, "pwsh").exists())


class Role:
    def __init__(self, name, arguments, environ, folder):
        self.name, self.arguments = name, [str(each) for each in arguments]
        self.home, self.log = folder / name, folder / f"{name}.log"
        self.environ = {"SEAMS_HOME": str(self.home)} | environ
        self.start()

    def start(self):
        self.process = fork_seams(self.arguments, self.environ, [os.devnull, self.log, self.log])
        return self

    @property
    def pid(self):
        return self.process.pid

    @property
    def alive(self):
        return self.process.is_alive()

    def signal(self, number):
        if self.alive:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def pause(self):
        self.signal(signal.SIGSTOP)

    def resume(self):
        self.signal(signal.SIGCONT)

    def kill(self):
        self.signal(signal.SIGKILL)
        self.process.join(30)

    def stop(self):
        """SIGTERM, and wait for it to exit."""
        self.signal(signal.SIGTERM)
        self.resume()
        self.process.join(30)
        assert not self.alive, f"{self.name} ignored SIGTERM"


class Fleet:
    def __init__(self, folder, ledger_url, broker_url, model=None, composition="", **environ):
        fork_server()
        self.folder, self.roles, self.port = Path(folder), [], free_port()
        self.model = model
        self.url = f"http://127.0.0.1:{self.port}"
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / "seams.yml").write_text(composition or "[]")
        self.environ = {name: value for name, value in os.environ.items() if not name.startswith("SEAMS_")}
        self.environ |= {
            "PATH": _without_pwsh(os.environ["PATH"]),
            "SEAMS_LEDGER_URL": ledger_url,
            "SEAMS_BROKER_URL": broker_url,
            "SEAMS_SPILL_URL": str(self.folder / "spills"),
            "SEAMS_CONFIG": str(self.folder / "seams.yml"),
            "SEAMS_TOKEN": TOKEN,
            "SEAMS_SANDBOX": "full-access",
            **({"SEAMS_MODEL": "scripted", "SEAMS_MODEL_URL": model.url} if model else {}),
            **environ,
        }
        # There is no TLS, and loading the authorities takes as long as many requests.
        headers = {"Authorization": f"Bearer {TOKEN}"}
        self.http = httpx.Client(
            base_url=f"{self.url}/api/v1", headers=headers, timeout=60, trust_env=False, verify=False
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.http.close()
        for role in self.roles:
            role.kill()
        # Keepers and jobs outlive their workers. Those of this fleet name its folder in their arguments or work in it.
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if (
                    str(self.folder) + os.sep in " ".join([*process.cmdline(), process.cwd()])
                    and process.pid != os.getpid()
                ):
                    for each in [*process.children(recursive=True), process]:
                        with suppress(psutil.Error):
                            each.kill()

    def start(self, name, *arguments, **environ):
        self.roles.append(Role(name, arguments, self.environ | environ, self.folder))
        return self.roles[-1]

    def api(self, name="api", port=None, wait=True, **environ):
        role = self.start(name, "api", "--port", port or self.port, **environ)
        if wait:
            self.await_api(port)
        return role

    def await_api(self, port=None):
        def ready():
            with suppress(httpx.TransportError):
                return self.http.get(f"http://127.0.0.1:{port or self.port}/readyz").is_success

        until(ready, timeout=90)

    def scheduler(self, name="scheduler", **environ):
        return self.start(name, "scheduler", **environ)

    def worker(self, name="worker", *flags, wait=True, **environ):
        role = self.start(name, "worker", "--name", name, *flags, **environ)
        if wait:
            self.await_worker(role)
        return role

    def await_worker(self, role):
        def joined():
            assert role.alive, role.log.read_text()
            return role.pid in [worker["pid"] for worker in self.get("/workers")["items"]]

        until(joined, timeout=90)

    def logs(self):
        return "\n".join(f"--- {role.name}\n{role.log.read_text()}" for role in self.roles if role.log.exists())

    def call(self, method, path, **options):
        response = self.http.request(method, path, **options)
        assert response.is_success, f"{response.status_code} {response.text}\n{self.logs()}"
        return response.json() if response.content else None

    def get(self, path, **query):
        return self.call("GET", path, params=query)

    def post(self, path, **body):
        return self.call("POST", path, json=body)

    def everything(self, path, **query):
        """The items of all pages."""
        page = self.get(path, limit=500, **query)
        return page["items"] + (self.everything(path, **query | {"cursor": page["cursor"]}) if page["cursor"] else [])

    def job(self, command, **options):
        return self.post("/jobs", command=command, **options)

    def ask(self, text, **options):
        return self.post("/turns", text=text, **options)

    def say(self, run, text, **options):
        """Send another message to a turn's session."""
        return self.post(f"/sessions/{run['session_id']}/messages", text=text, **options)

    def show(self, run):
        return self.get(f"/runs/{run['id']}")

    def finish(self, run, timeout=60):
        ended = self.get(f"/runs/{run['id']}", wait=timeout - 1)
        assert ended["state"] in FINAL, f"{self.get('/runs/' + run['id'] + '/why')}\n{self.logs()}"
        return ended

    def reach(self, run, state, reason=None, timeout=30):
        def reached():
            now = self.show(run)
            there = now["state"] == state and reason in (None, now["reason"])
            assert there or now["state"] not in FINAL, f"{now}\n{self.logs()}"
            return there and now

        return until(reached, timeout=timeout)

    def output(self, run, **query):
        return self.http.get(f"/runs/{run['id']}/output", params=query).raise_for_status().content

    def events(self, run, type=None):
        """Of a turn's whole session."""
        found = self.everything(f"/sessions/{run['session_id']}/events")
        return [event for event in found if type in (None, event["type"])]
