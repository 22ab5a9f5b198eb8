"""The seams that the ledger backs, and skills."""

import pytest

from seams.jobs.conformance import JobsConformance
from seams.jobs.providers.ledger import LedgerJobs
from seams.ledger import Origin, fleet, runs, sessions
from seams.records.budgets import Budget
from seams.records.options import NewTurn
from seams.schedules.conformance import SchedulesConformance
from seams.schedules.providers.ledger import Config, LedgerSchedules
from seams.sessions.conformance import SessionsConformance
from seams.sessions.providers.ledger import LedgerSessions
from seams.skills.conformance import SkillConformance
from seams.skills.providers.folder import FolderSkill
from seams.tools.conformance import PlainTurn
from seams.tools.definition import ToolCall


def _running(tx, text):
    run = sessions.submit_turn(tx, NewTurn(text=text), Origin("test"))
    runs.seize(tx, fleet.Claimant("worker", "worker", "holder", "volume"), run, started_at=tx.now)
    sessions.begin_turn(tx, runs.Claim.of(run), Budget())
    return ToolCall("call", "tool", {}, PlainTurn(ctx=None, run_id=run.id, session_id=run.session_id, epoch=run.epoch))


class TestLedgerSeams(JobsConformance, SchedulesConformance, SessionsConformance):
    @pytest.fixture
    def call(self, ledger):
        return ledger.write(_running, "Find the grey heron")

    @pytest.fixture
    def other(self, ledger):
        return ledger.write(_running, "Find the stork")

    @pytest.fixture
    def jobs(self, ledger):
        return LedgerJobs(ledger)

    @pytest.fixture
    def schedules(self, ledger):
        return LedgerSchedules(ledger, Config())

    @pytest.fixture
    def sessions(self, ledger):
        return LedgerSessions(ledger)


class TestFolderSkill(SkillConformance):
    @pytest.fixture
    def skill(self, tmp_path):
        (tmp_path / "notes").mkdir()
        (tmp_path / "notes/paper.txt").write_text("A4")
        (tmp_path / "SKILL.md").write_text("---\ndescription: |\n  Make\n  a crane\n---\nFold twice.")
        return FolderSkill(tmp_path / "SKILL.md")
