"""A ledger on a clock that is moved, with the test in the place of the scheduler and of one worker."""

from seams.ledger import Ledger, Origin, fleet, jobs, runs, schedules, schema
from seams.ledger.runs import Claim
from seams.records.fleet import WorkerFacts
from seams.records.options import JobSpec
from seams.records.runs import Result

ME, FOREVER = Origin("test"), 1e12
START = 1_798_761_600.0
"""2027-01-01 00:00 UTC"""


class Desk:
    def __init__(self, url):
        self.now = START
        self.ledger = Ledger(url, clock=lambda: self.now)
        self.read, self.write = self.ledger.read, self.ledger.write
        self.worker = fleet.Claimant("wrk_one", "one", "one", "volume")

    def clear(self):
        self.now = START
        self.write(lambda tx: [tx(table.delete()) for table in reversed(schema.metadata.sorted_tables)])
        self.write(fleet.join, self.worker, WorkerFacts(), FOREVER)
        return self

    def wait(self, seconds):
        """Jump ahead, and then do all that is due."""
        self.now += seconds
        while self.write(schedules.fire_due) | self.write(runs.take_over) | self.write(runs.wake_due, FOREVER):
            pass

    def job(self, name=None, **options):
        self.now += 0.001  # so that runs differ in age
        return self.write(jobs.submit_job, JobSpec(command="true", name=name, **options), ME)

    def take(self):
        """Claim all that can start, in the order in which it does."""
        taken = []
        while routes := self.read(runs.queued_routes):
            taken += filter(None, [self.write(runs.claim, self.worker, routes).run])
        return taken

    def finish(self, run, failure=None):
        self.write(jobs.finish_job, Claim.of(run), jobs.Ending(Result(exit_code=int(bool(failure))), failure))

    def cancel(self, run):
        self.write(runs.cancel, run.id, "test")

    def state(self, run):
        now = self.read(runs.get, run.id)
        return " ".join(filter(None, [now.state, now.reason]))
