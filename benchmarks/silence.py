"""What peers that go silent cost: clients that stop reading, a crowd of clients, a NAT, and an S3 that says nothing."""

import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import stage
from support.fleet import TOKEN, Fleet
from support.model import ScriptedModel
from support.proxy import SilentProxy
from support.replies import call
from support.waiting import until

from seams.runtime import open_files

LOG_BYTES = 200 * 10**6
STALLED, CROWD = 200, 1200


@contextmanager
def clients(fleet: Fleet, count: int, path: str, accept: str = "*/*") -> Iterator[list[socket.socket]]:
    """Each has sent its request, and reads nothing."""
    request = f"GET /api/v1{path} HTTP/1.1\r\nHost: seams\r\nAuthorization: Bearer {TOKEN}\r\nAccept: {accept}\r\n\r\n"
    with ExitStack() as stack:
        opened = [stack.enter_context(socket.socket()) for _ in range(count)]
        for client in opened:
            client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            client.settimeout(30)
            with suppress(OSError):
                client.connect(("127.0.0.1", fleet.port))
                client.sendall(request.encode())
        yield opened


def added_megabytes(fleet: Fleet, path: str, accept: str = "*/*") -> float:
    api = stage.family(fleet.roles[1].pid)
    before = stage.megabytes(api)
    with clients(fleet, STALLED, path, accept):
        return stage.peak_megabytes(api, lambda: time.sleep(15)) - before


def stalled_followers() -> dict[str, float]:
    with stage.service() as fleet:
        fleet.worker()
        path = f"/runs/{fleet.finish(fleet.job(f'yes A line of output | head -c {LOG_BYTES}'))['id']}/output"

        def read() -> None:
            with fleet.http.stream("GET", path) as answer:
                assert sum(map(len, answer.iter_raw())) == LOG_BYTES

        added = added_megabytes(fleet, f"{path}?follow=true")
        return {
            "stalled_followers_added_megabytes": added,
            "one_reader_megabytes_s": LOG_BYTES / 1e6 / stage.timed(read),
        }


def stalled_watchers() -> dict[str, float]:
    with ScriptedModel() as model, stage.service(model=model) as fleet:
        fleet.worker()
        model.script("At length", *[call("bash", command="seq 3000")] * 190, "Done")
        turn = fleet.finish(fleet.ask("At length"), 200)
        path = f"/sessions/{turn['session_id']}/events"
        return {"stalled_watchers_added_megabytes": added_megabytes(fleet, path, "text/event-stream")}


def crowd() -> dict[str, float]:
    def served(client: socket.socket) -> bool:
        with suppress(OSError):
            return client.recv(12) == b"HTTP/1.1 200"
        return False

    with stage.service(TEST_OPEN_FILES="1024") as fleet:
        fleet.worker()
        gate = fleet.folder / "gate"
        path = f"/runs/{fleet.job(f'until [ -e {gate} ]; do sleep 0.1; done')['id']}"
        with (
            clients(fleet, CROWD // 2, f"{path}?wait=60") as waiting,
            clients(fleet, CROWD // 2, f"{path}/output?follow=true") as following,
        ):
            time.sleep(3)
            share = stage.share_of_a_core(stage.family(fleet.roles[1].pid), 4)
            gate.touch()
            return {"crowd_served": sum(map(served, waiting + following)), "crowd_share_of_a_core": share}


def forgotten_connections() -> dict[str, float]:
    with stage.service() as fleet, SilentProxy(fleet.environ["SEAMS_LEDGER_URL"]) as nat:
        fleet.worker(SEAMS_LEDGER_URL=nat.url)
        time.sleep(3)
        fleet.finish(fleet.job("true"))
        nat.forget()
        began, lease = time.monotonic(), "SELECT max(expires_at) FROM workers"
        job, last = fleet.job("true"), stage.sql(fleet, lease)
        until(lambda: (stage.sql(fleet, lease) or 0) > last, 40)
        renewed = time.monotonic() - began
        fleet.finish(job)
        return {"nat_renewed_s": renewed, "nat_next_job_s": time.monotonic() - began}


def silent_store() -> dict[str, float]:
    with (
        ScriptedModel() as model,
        stage.service(model=model) as fleet,
        socket.create_server(("127.0.0.1", 0)) as silent,
    ):
        s3 = {"SEAMS_SPILL_URL": "s3://bucket", "AWS_ENDPOINT": f"http://127.0.0.1:{silent.getsockname()[1]}"}
        fleet.worker(**s3, AWS_ACCESS_KEY_ID="id", AWS_SECRET_ACCESS_KEY="key", AWS_REGION="us-east-1")
        model.script("Print", call("bash", command=(command := "seq 100000; sleep 600")))
        figures = {}
        for name, run in {"job": fleet.job(command), "turn": fleet.ask("Print")}.items():
            time.sleep(1)
            cancel = f"/runs/{run['id']}/cancel"
            figures[f"silent_store_cancel_{name}_s"] = stage.timed(
                lambda path=cancel: fleet.finish(fleet.post(path), 200)
            )
        return figures


def measure() -> dict[str, float]:
    open_files.raise_limit(2 * CROWD)
    parts = (stalled_followers, stalled_watchers, crowd, forgotten_connections, silent_store)
    return {name: round(figure, 2) for part in parts for name, figure in part().items()}


if __name__ == "__main__":
    stage.report(measure())
