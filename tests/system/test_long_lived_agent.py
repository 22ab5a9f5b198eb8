"""An agent waits for a long test suite, survives a redeploy, takes a correction, and asks before it pushes."""

import re

from support.fleet import Fleet
from support.model import ScriptedModel
from support.replies import call
from support.servers import EmbeddedBroker
from support.waiting import until

ASK_BEFORE_PUSH = """
from seams.tools.definition import BEFORE, Ask

def apply(ctx, config):
    async def check(call, next):
        return Ask(call, "It pushes.") if "push" in call.arguments.get("command", "") else await next(call)

    BEFORE.on(ctx, check)
"""


def test_an_agent_works_through_two_redeploys(tmp_path, ledger_url):
    (tmp_path / "policy.py").write_text(ASK_BEFORE_PUSH)
    marks, gate = tmp_path / "marks", tmp_path / "gate"

    def wait_for_suite(request):
        return call("job_output", job_id=re.search(r"run_\w+", request.raw)[0], wait=True)

    def push(request):
        return call("bash", command=f"echo push {re.search(r'Use the branch (.+?)[.]', request.raw)[1]} >> {marks}")

    def redeploy(stop):
        for role in fleet.roles:
            stop(role)
        broker.restart()
        for role in fleet.roles:
            role.start()
        fleet.await_api()

    suite = call(
        "bash",
        command=f"echo suite >> {marks}; until [ -e {gate} ]; do sleep 0.05; done; echo 9 passed",
        background=True,
    )
    with (
        ScriptedModel() as model,
        EmbeddedBroker() as broker,
        Fleet(tmp_path, ledger_url, broker.url, model, "- {id: policy, plugin: ./policy.py}") as fleet,
    ):
        model.script("Test and push", suite, wait_for_suite, wait_for_suite, push, "Pushed")
        fleet.api(), fleet.scheduler(), fleet.worker()
        turn = fleet.reach(fleet.ask("Test and push"), "waiting", "job")
        until(marks.exists)
        assert [(worker["jobs"], worker["turns"]) for worker in fleet.get("/workers")["items"]] == [(1, 0)]
        redeploy(lambda role: role.stop())

        fleet.say(turn, "Use the branch release.", mode="steer")
        until(lambda: len(model.requests()) == 3)
        fleet.reach(turn, "waiting", "job")
        gate.touch()
        [asked] = until(lambda: fleet.get("/approvals")["items"])
        assert "9 passed" in model.requests()[-1].last
        redeploy(lambda role: role.kill())

        assert (fleet.get("/approvals")["items"], marks.read_text()) == ([asked], "suite\n")
        fleet.post(f"/approvals/{asked['id']}", decision="allow")
        assert fleet.finish(turn)["answer"] == "Pushed"
        assert (marks.read_text(), len(model.requests())) == ("suite\npush release\n", 5)
