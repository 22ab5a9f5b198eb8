"""The option `hosts`, and an agent's questions, against one local service. All hosts are loopback servers here."""

import json
import re

import pytest
from support.command_line import ForkedCommandLine
from support.model import ScriptedModel, call
from support.receiver import Receiver
from support.servers import program
from support.site import Site
from support.waiting import until

from seams import Client
from seams.errors import Conflict, InvalidInput


def last(request):
    return request.last


@pytest.fixture(scope="module")
def model():
    with ScriptedModel() as scripted:
        yield scripted


@pytest.fixture(scope="module")
def sites():
    with Site() as a, Site() as b, Site() as c:
        for name, site in {"a": a, "b": b, "c": c}.items():
            site.pages["/"] = name.encode()
        yield a, b, c


@pytest.fixture(scope="module")
def probe(sites):
    """A command that prints the names of the sites that it reaches."""
    return f"echo reached=$(curl -fs {' '.join(site.url for site in sites)} 2>/dev/null)."


@pytest.fixture(scope="module")
def seams(tmp_path_factory, model, sites):
    program("bwrap")
    a, b, c = (site.host for site in sites)
    asking = {"plugins": [{"id": "ask-user", "plugin": "ask-user"}]}
    rows = [
        {"id": "listed", "plugin": "agent", "config": {"hosts": [a, b]}},
        {"id": "other", "plugin": "agent", "config": {"hosts": [b, c]}},
        {"id": "online", "plugin": "agent", "config": {"network": True}},
        {"id": "curious", "plugin": "agent", "config": asking | {"approve": ["*"]}},
        {"id": "hasty", "plugin": "agent", "config": asking | {"approval_timeout": "200ms"}},
    ]
    with ForkedCommandLine(tmp_path_factory.mktemp("hosts")) as command_line:
        command_line("config", "set", "model=scripted", f"model-url={model.url}")
        (command_line.home / "seams.yml").write_text(json.dumps(rows))
        command_line.up()
        yield command_line


@pytest.fixture
def client(seams, monkeypatch):
    monkeypatch.setenv("SEAMS_HOME", str(seams.home))
    monkeypatch.chdir(seams.folder)
    with Client() as made:
        yield made


def test_a_job_reaches_its_hosts_alone_and_a_shell_that_cannot_see_to_that_declines(seams, client, sites, probe):
    done = seams("run", "--host", f"{sites[0].host},{sites[2].host}", probe)
    assert done.stdout == "reached=ac.\n" and f"{sites[1].host} is refused by the option `hosts`" in done.stderr
    assert client.run(probe, hosts=[]).wait().stdout.preview == "reached=.\n"
    assert "is not a host" in seams("run", "--host", "https://docs.test", "true", code=None).stderr
    job = client.run("true", hosts=["docs.test"], provider="bash-local")
    until(lambda: "cannot hold a command to the option `hosts`" in str(client.why(job.id).workers))
    job.cancel()


def test_steps_and_schedules_take_hosts(client, sites, probe):
    steps = {"default": {"run": probe}, "own": {"run": probe, "hosts": [sites[1].host]}}
    steps["cut"] = {"run": probe, "network": False}
    flow = client.workflow({"defaults": {"hosts": [sites[0].host]}, "steps": steps}).wait()
    said = {step.name: client.wait(step.run_id).stdout.preview for step in client.steps(flow.id).items}
    assert said == {"default": "reached=a.\n", "own": "reached=b.\n", "cut": "reached=.\n"}
    client.schedule(run=probe, hosts=[sites[2].host], in_="1ms", tags=["later"])
    [run] = until(lambda: client.runs(tag="later").items)
    assert client.wait(run.id).stdout.preview == "reached=c.\n"


def test_the_calls_of_a_python_workflow_stay_within_its_hosts(seams, sites, probe):
    a, b, c = (site.host for site in sites)
    (seams.folder / "hosted.py").write_text(f"""
import subprocess
from seams import task, workflow

@task(hosts={[a, c]})
def look() -> str:
    return subprocess.check_output({probe!r}, shell=True, text=True)

@workflow(hosts={[a, b]})
def main(flow):
    jobs = [flow.run({probe!r}, **options) for options in ({{"network": True}}, {{"network": False}})]
    return [flow.call(look).result(), *(job.result() for job in jobs)]
""")
    assert json.loads(seams("workflow", "start", "hosted.py:main").stdout) == [
        f"reached={x}.\n" for x in ("a", "ab", "")
    ]


@pytest.mark.parametrize(
    ("agent", "listed", "options", "reached"),
    [
        ("listed", None, {"network": True, "sandbox": "full-access"}, "ab"),
        ("listed", [1, 2], {}, "b"),
        ("listed", None, {"network": False}, ""),
        ("default", [2], {}, "c"),
    ],
)
def test_a_run_can_narrow_its_agents_list_and_not_widen_it(
    client, model, sites, probe, agent, listed, options, reached
):
    model.script(text := f"narrow to <{reached}>", call("bash", command=probe), last)
    turn = client.ask(text, agent=agent, hosts=listed and [sites[each].host for each in listed], **options).wait()
    assert f"reached={reached}." in turn.answer
    assert ("web_fetch" in model.requests(text)[0].tool_names) is bool(reached)


@pytest.mark.parametrize(("agent", "reached"), [("other", "b"), ("online", "ab"), ("default", "")])
def test_a_subagent_cannot_widen_its_parents_list(client, model, probe, agent, reached):
    model.script(f"child {agent}", call("bash", command=probe), last)
    model.script(f"parent {agent}", call("subagent", prompt=f"child {agent}", agent=agent), last)
    assert f"reached={reached}." in client.ask(f"parent {agent}", agent="listed").wait().answer


def test_an_agents_background_job_has_its_hosts(client, model, sites, probe):
    def wait(request):
        return call("job_output", job_id=request.last.split()[3].rstrip("."), wait=True)

    model.script("behind", call("bash", command=probe, background=True), wait, last)
    assert "reached=b." in client.ask("behind", agent="other", hosts=[sites[0].host, sites[1].host]).wait().answer


def test_a_person_can_allow_one_command_the_whole_network(client, model, probe):
    model.script("escalate", call("bash", command=probe, escalate="network"), last)
    turn = client.ask("escalate", agent="listed")
    client.approve(pending(client, turn).id)
    assert "reached=abc." in turn.wait().answer


def test_a_long_page_is_spilled(client, model, sites):
    html = "".join(f"<h2>Part {number}</h2>" for number in range(5000))
    sites[0].pages["/long"] = (200, {"Content-Type": "text/html"}, html.encode())

    def read(request):
        return call("spill_read", locator=re.search(r"spill://\w+", request.last)[0], grep="Part 2500")

    model.script("read on", call("web_fetch", url=f"{sites[0].url}/long"), read, last)
    assert "## Part 2500" in client.ask("read on", agent="listed").wait().answer


def pending(client, turn):
    [approval] = until(lambda: client.approvals(run_id=turn.id).items)
    return approval


def asking(model, text, choices=("red", "blue")):
    model.script(text, call("ask_user", question="Which colour?", choices=choices), last)
    return text


def test_no_agent_can_ask_unless_a_row_says_so(client, model):
    assert "There is no tool 'ask_user'" in client.ask(asking(model, "unasked")).wait().answer


def test_a_question_is_listed_posted_and_answered_once(seams, client, model):
    with Receiver() as receiver:
        turn = client.ask(asking(model, "posted"), agent="curious", webhook={"url": f"{receiver.url}/hook"})
        posted = receiver.expect("/hook")[0].body
        asked = pending(client, turn)
        assert (asked.question, asked.choices, client.get(turn.id).reason) == (
            "Which colour?",
            ["red", "blue"],
            "approval",
        )
        assert (posted["type"], posted["data"]["approval"]) == ("approval.requested", asked.model_dump(mode="json"))
        assert "Which colour?\n  1. red\n  2. blue\n" in seams("approvals").stdout
        assert f"seams answer {asked.id}" in client.why(turn.id).summary
        for empty in (lambda: client.approve(turn.id), lambda: client.answer(turn.id, " ")):
            with pytest.raises(InvalidInput, match="needs an answer"):
                empty()
        seams("answer", turn.id, "2", env={"SEAMS_TOKEN": client.create_token("ada", ["approve"]).token})
        assert turn.wait().answer == client.answer(asked.id, "blue").answer == "blue"
    with pytest.raises(Conflict, match="was answered by ada"):
        client.answer(asked.id, "red")
    assert "answered by ada: blue" in seams("logs", turn.id).stdout


def test_slack_is_told_how_to_answer_and_a_number_is_itself_among_numbers(seams, client, model):
    with Receiver() as receiver:
        webhook = {"url": f"{receiver.url}/hook", "format": "slack", "on": ["approval"]}
        turn = client.ask(asking(model, "slack", ["10", "20"]), agent="curious", webhook=webhook)
        assert "TEXT`, or `seams deny`:\nWhich colour?\n- 10\n- 20" in receiver.expect("/hook")[0].body["text"]
    seams("answer", turn.id, "2")
    assert turn.wait().answer == "2"


def test_a_client_that_knows_no_answers_gives_one_as_its_reason(client, model):
    turn = client.ask(asking(model, "by reason", None), agent="curious")
    client.approve(pending(client, turn).id, "green")
    assert turn.wait().answer == "green"


def test_the_agent_is_told_of_a_question_that_is_declined_or_lapses(client, model):
    declined, lapsed = (client.ask(asking(model, "unanswered"), agent=agent) for agent in ("curious", "hasty"))
    client.deny(pending(client, declined).id, "Pick one yourself.")
    assert "No answer: the person declined. Pick one yourself." in declined.wait().answer
    assert "No answer: nobody answered in time" in lapsed.wait().answer


def test_an_answer_never_allows_a_command(seams, client, model):
    model.script("no question", call("bash", command="true"), last)
    asked = pending(client, turn := client.ask("no question", agent="curious"))
    assert "is not a question" in seams("answer", turn.id, "no", code=None).stderr
    assert (asked.question, client.approval(asked.id).state) == (None, "pending")
    turn.cancel()


def test_a_question_is_answered_at_the_prompt_and_in_a_chat(seams, client, model):
    with seams.at_a_terminal("ask", "--agent", "curious", asking(model, "at the prompt")) as terminal:
        terminal.expect("Your answer?")
        terminal.type("yes")
        assert terminal.process.wait() == 0
    assert model.requests("at the prompt")[-1].last == "yes"
    pending(client, turn := client.ask(asking(model, "in a chat"), agent="curious"))
    assert "Type /answer TEXT" in seams("session", "attach", turn.session_id, input="/answer 1\n").stdout
    assert turn.wait().answer == "red"
