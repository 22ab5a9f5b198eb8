"""One chaos run, from starting the fleet to the verdict. The seed fixes the runs and the faults, not their timing."""

import math
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

from support.waiting import until

from chaos import faults
from chaos.judge import Judge
from chaos.stage import Stage
from chaos.workload import SHARES, Workload

MAX_OPEN = 300
"""Submitting waits above this, so that the faults are spread over the work and do not all come before it."""


@dataclass
class Verdict:
    figures: dict
    violations: dict

    @property
    def broken(self):
        return {promise: found for promise, found in self.violations.items() if found}

    def __str__(self):
        lines = [f"{value:>8,}  {name}" for name, value in self.figures.items()]
        for promise, found in self.violations.items():
            lines += [f"{len(found):>8,}  violations: {promise}", *(f"          {each}" for each in found[:5])]
        return "\n".join(lines)


def trial(folder, seed, runs, plan, *, on=Stage, gap=1.5, composition="", settle=300, minutes=math.inf):
    """The faults of `plan` come at least `gap` seconds apart, each amid its share of the submits.

    After `minutes`, nothing more is begun, and what was is judged.
    """
    kinds = list(enumerate(random.Random(seed).choices(list(SHARES), list(SHARES.values()), k=runs)))
    with on(folder, composition) as stage, ThreadPoolExecutor(8) as callers, ThreadPoolExecutor(32) as menders:
        workload, injector, quiet = Workload(stage), faults.Injector(stage, seed, menders), threading.Event()
        refusals = []

        def ask(request, *arguments):
            try:
                request(*arguments)
            except (AssertionError, TimeoutError) as error:
                refusals.append(str(error))

        def approve():
            while not quiet.wait(0.5):
                ask(workload.approve)

        began, approving, submits = time.monotonic(), menders.submit(approve), []
        try:
            workload.begin()
            for turn, fault in enumerate(plan):
                if time.monotonic() - began > 60 * minutes:
                    plan = plan[:turn]
                    break
                batch = kinds[turn :: len(plan)]
                for place, (number, kind) in enumerate(batch):
                    submits.append(callers.submit(ask, workload.submit, kind, number))
                    time.sleep(gap / len(batch))
                    if place == len(batch) // 2:
                        injector.inject(fault)
                if len(submits) > MAX_OPEN:
                    submits[-MAX_OPEN].result()
                    with suppress(TimeoutError):
                        until(lambda: stage.open_runs() < MAX_OPEN, timeout=settle)
            injector.await_mended()
            for submit in submits:
                submit.result()
            workload.end()
            with suppress(TimeoutError):  # the judge names what has not ended
                until(lambda: not stage.open_runs(), timeout=settle)
        finally:
            quiet.set()
        approving.result()
        figures = {"seconds": round(time.monotonic() - began), "runs submitted": len(submits), "faults": len(plan)}
        figures |= {f"  {name}": count for name, count in sorted(Counter(plan).items())}
        stage.await_apis()
        judge = Judge(stage, workload)
        violations = {"an API answers every request, and refuses none": refusals} | judge.violations()
        return Verdict(figures | stage.figures() | judge.figures, violations)
