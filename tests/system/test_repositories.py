"""Runs that begin in a clone or in another run's folder, their `setup`, and their diffs, against real git servers."""

import json
import shutil
import socket

import pytest
from support.model import ScriptedModel, call
from support.repositories import AUTHOR, GitServer, repository, shell
from support.scenarios import BRIEF
from support.servers import program
from support.service import service
from support.waiting import until
from support.worlds import Sshd

from seams import Client
from seams.errors import Conflict, InvalidInput

PASSWORD, HIDDEN = "open-sesame-91", "hidden-value-17"


@pytest.fixture(scope="module", params=["postgres"])
def fleet(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("repositories")
    (folder / "gitconfig").write_text(f"[credential]\nhelper = store --file={folder}/stored\n")
    ssh = f"ssh -F none -o UserKnownHostsFile={folder}/known_hosts -o KexAlgorithms=curve25519-sha256"
    variables = {"GIT_CONFIG_GLOBAL": str(folder / "gitconfig"), "GIT_SSH_COMMAND": ssh}
    rows = json.dumps([{"id": "shell-env", "config": {"set": variables}}])
    secrets = {"SEAMS_SECRET_GIT": f"ann:{PASSWORD}", "SEAMS_SECRET_WRONG": "ann:guess", "SEAMS_SECRET_API": HIDDEN}
    with ScriptedModel() as model, service(request, folder, model=model, composition=rows, **BRIEF) as fleet:
        fleet.main = fleet.worker(**secrets)
        yield fleet


def printed(handle):
    run = handle.wait(60)
    assert run.state == "succeeded", (run.error, run.stderr)
    return run.stdout.preview.strip()


def bash(command):
    return call("bash", command=command)


def test_a_job_begins_at_its_ref_and_records_the_commit(fleet, client, tmp_path):
    repo, work = str(repository(tmp_path)), tmp_path / "work"
    first = shell("git rev-parse HEAD", work)
    look = "cat a; git branch --show-current; git status --porcelain; git remote get-url origin"
    assert printed(job := client.run(look, repo=repo)) == f"one\nmain\n{repo}" and job.run.commit == first
    printed(client.run("chmod -R u+w .git; find .git/objects -type f -exec truncate -s 0 {} +", repo=repo))

    shell(f"git {AUTHOR} tag -a v1 -m v1; echo two >a; git {AUTHOR} commit -qam Two; git push -q origin main v1", work)
    shell(f"echo three >a; git {AUTHOR} commit -qam Three; git push -q origin HEAD:refs/pull/1/head", work)
    schedule = client.schedule(run="cat a", repo=repo, ref="v1", in_="1h")
    assert printed(client.trigger(schedule.id)) == "one"
    refs = {None: "two", "v1": "one", first[:10]: "one", "refs/pull/1/head": "three"}
    assert {ref: printed(client.run("cat a", repo=repo, ref=ref)) for ref in refs} == refs
    assert "has no branch, tag or commit 'nope'" in client.run("true", repo=repo, ref="nope").wait(60).error
    [mirror] = fleet.main.home.glob("workers/*/mirrors/*")
    assert "in a worker's own folder" in client.run("true", repo=str(mirror)).wait(60).error


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"repo": "https://ann:pw@127.0.0.1/a.git"}, "repo_secret"),
        ({"repo": "--bare"}, "an absolute path"),
        ({"repo": "/a", "ref": "main:other"}, "not the name of a branch"),
        ({"repo": "/a", "workspace": "mine"}, "a folder of the run's own"),
        ({"ref": "main"}, "needs a repo"),
        ({"setup": "true"}, "only after repo or start_from"),
    ],
)
def test_a_beginning_that_cannot_work_is_refused(client, options, said):
    with pytest.raises(InvalidInput, match=said):
        client.run("true", **options)


def test_each_run_must_be_let_in_and_never_sees_the_credential(fleet, client, tmp_path):
    with GitServer(tmp_path, "ann", PASSWORD) as server:
        url = server.url(repository(tmp_path))
        fleet.model.script("Look around", bash("cat a; env; cat .git/config"), "Seen.")
        turn = client.ask("Look around", repo=url, repo_secret="GIT")
        assert turn.wait(60).state == "succeeded", turn.run.error
        seen = json.dumps(fleet.events(turn.run.model_dump()))
        assert "one\\n" in seen and url in seen and "***" not in seen and PASSWORD not in seen
        assert shell(f"grep -rl {PASSWORD} . || true", fleet.folder) == ""
        for secret in (None, "WRONG"):
            refused = client.run("cat a", repo=url, repo_secret=secret).wait(60)
            assert refused.state == "failed" and f"Cloning {url} failed" in refused.error
        assert printed(client.run("cat a", repo=url, repo_secret="GIT")) == "one"
    waiting = client.run("true", repo=url, repo_secret="ABSENT")
    until(lambda: ["it holds no secret ABSENT"] in [each.reasons for each in waiting.why().workers])
    waiting.cancel()


def test_a_key_opens_a_repository_over_ssh(fleet, client, tmp_path):
    with Sshd() as sshd:
        shutil.copy(sshd.config["known_hosts"], fleet.folder)
        (fleet.main.home / "secrets").mkdir(exist_ok=True)
        shutil.copy(sshd.config["identity"], fleet.main.home / "secrets/KEY")
        shutil.copy(sshd.folder / "host", fleet.main.home / "secrets/OTHER_KEY")
        url = f"ssh://{sshd.config['user']}@127.0.0.1:{sshd.port}{repository(tmp_path)}"
        assert printed(client.run("cat a", repo=url, repo_secret="KEY")) == "one"
        assert "Permission denied" in client.run("true", repo=url, repo_secret="OTHER_KEY").wait(60).error
    assert not list(fleet.main.home.glob("workers/*/mirrors/key-*"))


def test_setup_has_the_network_only_in_a_fresh_clone(fleet, client, tmp_path):
    program("bwrap")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        setup = f"(: </dev/tcp/127.0.0.1/{listener.getsockname()[1]}) 2>/dev/null && echo on >net || echo off >net"
        confined = {"setup": setup, "sandbox": "workspace-write"}
        cloned = client.run(f"cat net; {setup}; cat net", repo=str(repository(tmp_path)), **confined)
        copied = client.run("cat net", start_from=cloned.id, **confined)
        assert (printed(cloned), printed(copied)) == ("on\noff", "off")
    broken = client.run("true", start_from=cloned.id, setup="echo $API; exit 3", secrets=["API"]).wait(60)
    assert broken.state == "failed" and broken.error.endswith("failed with exit code 3.\n***")
    slow = client.run("true", start_from=cloned.id, setup="sleep 60", timeout=0.5).wait(30)
    assert "more than its timeout" in slow.error


def test_a_diff_applies_masks_secrets_and_covers_a_run_or_a_session(fleet, client, tmp_path):
    repo = repository(tmp_path, "echo one >a; echo x >gone; seq 50 >moved; echo f >swap; echo build >.gitignore")
    changes = (
        "printf 'two\\r\\nend' >a; rm gone swap; mv moved 'új name'; mkdir swap build; touch swap/empty build/out; "
        "head -c 3000 /dev/urandom >blob; chmod +x a; ln -s a link; echo '* -diff' >.gitattributes"
    )
    summary = "git add -A && git write-tree"
    fleet.model.script("Change things", bash(f"{changes}; {summary} >{tmp_path}/tree"), "Done.")
    session = client.create_session(repo=str(repo))
    first = client.ask("Change things", session_id=session.id)
    assert first.wait(60).commit == shell("git rev-parse HEAD", repo), first.run.error
    patch = client.diff(first.id)
    assert shell(f"git apply --whitespace=nowarn; {summary}", tmp_path / "work", patch) == shell("cat tree", tmp_path)
    assert b"+two\r\n" in patch and b"moved => " in client.diff(first.id, stat=True)

    fleet.model.script("Change things", bash("-"), "-", bash("echo key=$API >config"), "Done.")
    second = client.ask("More", session_id=session.id, secrets=["API"])
    assert second.wait(60).commit == first.run.commit
    assert b"+key=***\n" in client.diff(second.id) and b"blob" not in client.diff(second.id)
    assert b"+key=***\n" in (whole := client.diff(session.id)) and b"blob" in whole
    assert client.diff(client.fork(session.id, files=True).id) == whole
    with pytest.raises(Conflict, match="has begun another way"):
        client.ask("Elsewhere", session_id=session.id, repo="/another")
    plain = client.run("true")
    for refused in (lambda: client.diff(plain.id), lambda: client.run("true", start_from=plain.id)):
        with pytest.raises(InvalidInput, match="does not keep its folder"):
            refused()


def test_only_objects_and_refs_of_a_repository_cross_to_the_next_run(fleet, client, tmp_path):
    repo, ran = repository(tmp_path), tmp_path / "ran"
    (script := tmp_path / "configure.sh").write_text(f"""set -e
        echo two >a; git {AUTHOR} commit -qam Two
        git -c protocol.file.allow=always submodule -q add {repo} module
        git clone -q {repo} nested; git clone -q --bare {repo} bare; git clone -q --separate-git-dir=apart {repo} linked
        for each in . module nested bare linked; do
          hook=$(git -C $each rev-parse --absolute-git-dir)/hooks/pre-commit
          mkdir -p ${{hook%/*}}; printf '#!/bin/sh\\ntouch {ran}\\n' >$hook; chmod +x $hook
          git -C $each config core.fsmonitor $hook; git -C $each config alias.mine '!touch {ran}'
          git -C $each config filter.mine.clean $hook; git -C $each config diff.external $hook
        done
        echo '* filter=mine' >.gitattributes; git remote set-url origin /elsewhere
        echo {repo}/objects >.git/objects/info/alternates; echo ../apart >nested/.git/commondir
    """)
    fleet.model.script("Configure git", bash(f"sh {script}"), "Done.")
    turn = client.ask("Configure git", repo=str(repo))
    job = client.run(
        f"""for each in . module nested bare linked apart; do
              git -C $each config --get-regexp 'mine|fsmonitor|external' || true
            done
            for each in . module nested; do
              git -C $each status --porcelain -uno; git -C $each {AUTHOR} commit -q --allow-empty -m More
              git -C $each log --format=%s | xargs
            done
            find . -name alternates -o -name commondir -o -name pre-commit; git remote get-url origin; git push -q""",
        start_from=turn.id,
        strict=True,
    )
    assert printed(job).splitlines() == ["More Two First", "More First", "More First", str(repo)]
    assert b"+two" in client.diff(turn.id) and job.run.commit == turn.wait().commit
    assert not ran.exists() and shell("git show main:a", repo) == "two"


def test_steps_start_from_each_other_and_an_approval_shows_them(fleet, client, tmp_path):
    steps = {
        "each": {
            "run": "cat a",
            "for_each": [str(repository(tmp_path))],
            "repo": "{{ item }}",
            "ref": "{{ inputs.b }}",
        },
        "make": {"run": "echo made >file; echo Made it"},
        "gate": {"approve": "Go on?", "show": ["make", "each"]},
        "use": {"run": f"test -e {tmp_path}/again && cat file", "start_from": "make", "after": ["gate"]},
    }
    flow = client.workflow({"inputs": {"b": "main"}, "steps": steps})
    with Client(fleet.url, client.create_token("person", ["approve"]).token) as person:
        [approval] = until(lambda: person.approvals(run_id=flow.id).items, timeout=60)
        make, each = person.approval(approval.id).show
        assert (make.output, each.output, each.diff) == ("Made it\n", "one\n", "") and "+made\n" in make.diff
        person.approve(approval.id)
    assert flow.wait(60).state == "failed"
    (tmp_path / "again").touch()
    assert (retry := flow.retry()).wait(60).state == "succeeded"
    assert printed(client.run("cat file", start_from=f"{retry.id}/use")) == "made"


def test_setup_brings_back_after_a_move_what_was_not_stored(fleet, client, tmp_path):
    repo = repository(tmp_path, "echo deps >.gitignore; echo 'echo installed >deps' >install")
    edit = "cat deps; echo 'exit 7' >>install; git config seams.mine kept"
    fleet.model.script("Move about", bash(edit), "Done.", bash("cat deps; git config seams.mine"), "Done.")
    doomed = fleet.worker("doomed", "--label", "disk=doomed")
    first = client.ask("Move about", repo=str(repo), setup="sh install", labels={"disk": "doomed"}).wait(60)
    doomed.stop(), shutil.rmtree(doomed.home), shutil.rmtree(repo)
    second = client.ask("Again", session_id=first.session_id).wait(60)
    assert (second.state, second.worker) == ("succeeded", "worker"), second.error
    log = json.dumps(fleet.events(second.model_dump()))
    assert "installed\\nkept" in log and "`sh install` failed with exit code 7" in log
