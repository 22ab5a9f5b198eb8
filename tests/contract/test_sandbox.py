import pytest
from support.servers import program
from support.worlds import need_nested_sandboxes

from seams.kernel import Plugin, Row
from seams.sandbox.conformance import SandboxConformance
from seams.sandbox.providers import bubblewrap
from seams.shell.definition import Outcome


class TestBubblewrap(SandboxConformance):
    @pytest.fixture
    def row(self):
        return Row("bubblewrap", Plugin.of(bubblewrap))

    async def test_a_repository_can_be_made_and_used_but_not_given_hooks_or_settings(self, run, top):
        program("git")
        need_nested_sandboxes()
        (work := top / "a repository").mkdir()
        git = "git -c user.name=A -c user.email=a@example.com"
        assert (await run("git init -q && rm -r .git/hooks", cwd=work)).outcome == Outcome(0)
        settings = (work / ".git/config").read_text()
        usual = f"touch a && git add a && {git} commit -qm First && git checkout -qb next"
        assert (await run(usual, cwd=work)).outcome == Outcome(0)
        for refused in ("touch .git/hooks/pre-commit", "git config core.hooksPath ."):
            assert (await run(refused, cwd=work)).outcome.denied
        others = "echo x >> .git/config || ln .git/config link || mv .git/hooks hooks || mv .git moved"
        assert (await run(others, cwd=work)).outcome.exit_code == 1
        assert ((work / ".git/config").read_text(), list(work.glob(".git/hooks/*"))) == (settings, [])

    async def test_links_in_a_repository_are_followed_only_within_what_could_be_written(self, run, top):
        need_nested_sandboxes()
        (top / ".git").mkdir()
        (top / ".git/hooks").symlink_to("../not/yet/hooks")
        (top / ".git/config").symlink_to("../share/home/token")
        result = await run("cat .git/config; touch not/yet/hooks/pre-commit", cwd=top)
        assert (result.stdout, result.outcome) == (b"", Outcome(1, denied=True))
