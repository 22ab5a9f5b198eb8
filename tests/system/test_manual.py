"""The manual holds. `sh` blocks are run, beside the `python` blocks that name their file.

`console` blocks need more than a test has, so only their flags are tried.
"""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import click
import pytest
from seams.cli.main import seams as root
from support.command_line import CommandLine
from support.forks import forking_program
from support.model import ScriptedModel
from support.surfaces import commands
from support.waiting import until

ROOT = Path(__file__).parents[2]
PAGES = {path.name: path for path in [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page].read_text(), re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="module")
def seams(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    with ScriptedModel() as model, CommandLine(folder, SEAMS_MODEL="scripted", SEAMS_MODEL_URL=model.url) as seams:
        model.script("", "Done.")
        seams.environ |= {"PATH": f"{folder}:{Path(sys.executable).parent}:{seams.environ['PATH']}"}
        seams.environ |= {"SEAMS_WEBHOOK_HOSTS": "127.0.0.1", "no_proxy": "127.0.0.1"}
        (folder / "make").write_text("#!/bin/sh\necho made\n")
        (folder / "make").chmod(0o755)
        shutil.copytree(ROOT / "examples", seams.folder / "examples")
        seams("up", "--detach")
        yield seams


@pytest.fixture(scope="module")
def quick(tmp_path_factory):
    with forking_program(tmp_path_factory.mktemp("bin") / "seams") as program:
        yield program


def run(seams, program, **environ):
    done = subprocess.run(
        program, cwd=seams.folder, env=seams.environ | environ, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr[-3000:]


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sh")])
def test_the_commands_of_a_page_run(seams, quick, page):
    script, remote = "".join(blocks(page, "sh")), {}
    for block in blocks(page, "python"):
        if named := re.match(r"# (\w+\.py)\n", block):
            (seams.folder / named[1]).write_text(block)
    if "$SEAMS_URL" in script:
        remote = {
            "SEAMS_URL": seams.service()["url"],
            "SEAMS_TOKEN": (seams.home / "token").read_text().strip(),
        }
    # The README gets the installed program. For the rest, each start is spared its imports.
    path = seams.environ["PATH"] if page == "README.md" else f"{quick.parent}:{seams.environ['PATH']}"
    run(seams, ["bash", "-eux", "-c", script], PATH=path, **remote)
    if page == "README.md":
        [started] = seams.json("ls", "--name", "release")["items"]
        until(lambda: seams("approve", started["id"], code=None).returncode == 0, timeout=60)
        assert json.loads(seams("wait", "--json", started["id"]).stdout)["output"] is True


@pytest.mark.parametrize("page", ["README.md", "python.md"])
def test_the_python_of_a_page_runs(seams, page):
    run(seams, [sys.executable, "-c", "".join(blocks(page, "python"))])


def parse(line):
    """As far as the command line goes before it acts or looks at a file."""
    words, command = shlex.split(line, comments=True), root
    words = words[: min((words.index(each) for each in ("|", ">", "<", "&&", "&") if each in words), default=None)]
    while isinstance(command, click.Group) and words and not words[0].startswith("-"):
        command = command.get_command(click.Context(command), words.pop(0))
        assert command, line
    command.make_parser(click.Context(command, **command.context_settings)).parse_args(words)


def test_the_commands_that_are_only_shown_have_real_flags():
    shown = [block for page in PAGES for block in blocks(page, "console")]
    shown += [command.epilog or "" for _, command in commands()]
    lines = re.findall(r"(?:^|\s|bin/)seams ([a-z].*)", "\n".join(shown).replace("\\\n", ""))
    assert len(lines) > 100
    for line in lines:
        parse(line.removesuffix(")"))


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    text = re.sub(r"```.*?```|`[^`\n]*`", "", PAGES[page].read_text(), flags=re.DOTALL)
    for file, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = PAGES[page].parent / file if file else PAGES[page]
        assert target.exists(), file
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
    assert page == "README.md" or page in PAGES["README.md"].read_text()
