"""`seams ask` on each provider's rules: many steps, through a compaction and the death of its worker."""

import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from support.command_line import ForkedCommandLine
from support.fleet import TOKEN
from support.model import Reply, ScriptedModel, call
from support.profiles import PROFILES
from support.service import service
from support.waiting import until

WINDOW, STEPS, TAKEN_OVER_AT = 9000, 12, 4
TASK = "Count to twelve in the file."


def worker_of_a_task(resumed):
    """It knows only what it is sent, so it loses count if its task or a result is lost."""

    def reply(request):
        assert TASK in request.first
        done = max(map(int, re.findall(r"Reached (\d+)", json.dumps(request.messages))), default=0)
        if not request.tool_names:
            return f"The task: {TASK} Reached {done}."
        if done == STEPS:
            return Reply("Counted.", reasoning="That is all.")
        command = f"echo {done + 1} >> count; echo Reached $(wc -l < count); yes 'more words' | head -200"
        calls = ["The next one.", call("bash", command=command), call("read", path="count")]
        return Reply(calls, reasoning=f"After {done}.", hang=resumed if done == TAKEN_OVER_AT else None)

    return reply


def rows(name, model):
    config = {"url": model.url, "model": model.profile.model, "protocol": model.profile.protocol}
    # Those that tell no window are left to report an overflow, each in its own words.
    yield {"id": f"{name}-model", "plugin": "llm-auto", "config": config}
    yield {"id": name, "plugin": "agent", "config": {"provider": f"{name}-model", "reasoning": "high"}}


def test_a_long_task_is_finished_on_each_providers_rules(request, tmp_path):
    resumed, work = threading.Event(), tmp_path / "shared"
    with ExitStack() as stack:
        models = {name: stack.enter_context(ScriptedModel(profile=each(WINDOW))) for name, each in PROFILES.items()}
        composition = json.dumps([row for name, model in models.items() for row in rows(name, model)])
        for name, model in models.items():
            model.respond("", worker_of_a_task(resumed))
            (work / name).mkdir(parents=True)
        threads = stack.enter_context(ThreadPoolExecutor(len(models)))
        fleet = stack.enter_context(service(request, tmp_path / "fleet", composition=composition))
        seams = ForkedCommandLine(tmp_path / "user", SEAMS_URL=fleet.url, SEAMS_TOKEN=TOKEN)
        flags = "--volume", f"shared={work}", "--turn-slots", len(models)
        one = fleet.worker("one", *flags, SEAMS_LEASE="3s")

        def ask(name):
            return seams("ask", TASK, "--agent", name, "--name", name, "--volume", "shared", "--cwd", work / name)

        asks = {name: threads.submit(ask, name) for name in models}
        for name, model in models.items():
            until(lambda: asks[name].done() or any(each.hanging.is_set() for each in model.requests()), timeout=60)  # noqa: B023
        one.kill()
        resumed.set()
        fleet.worker("two", *flags)

        assert {name: each.result().stdout for name, each in asks.items()} == dict.fromkeys(models, "Counted.\n")
        for turn in fleet.everything("/runs"):
            name, model = turn["name"], models[turn["name"]]
            assert (work / name / "count").read_text().split() == [str(step + 1) for step in range(STEPS)], name
            compactions = len(fleet.events(turn, "compacted"))
            assert (turn["worker"], compactions > 0, "estimated" in turn["usage"]) == ("two", True, False), name
            # An overflow and a void signature for each compaction, and nothing that is wrong at every step.
            assert len(model.profile.refusals) <= 2 * compactions * (not model.profile.tells_window), name
            if name == "openrouter":
                assert turn["usage"]["cost"] == pytest.approx(0.25 * (STEPS + 1 + compactions))
        assert models["ollama"].profile.dropped == 0
