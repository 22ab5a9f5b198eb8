"""The chaos run's Python workflow. Its tasks leave marks, as the commands do."""

import os

from seams import Flow, task, workflow

TASKS = 4


@task
def square(marks: str, workflow_id: str, number: int) -> int:
    with open(marks, "a") as file:
        file.write(f"start {os.environ['SEAMS_RUN_ID']} {os.environ['SEAMS_ATTEMPT']}\ntask {workflow_id} {number}\n")
    return number * number


@workflow
def pipeline(flow: Flow, marks: str) -> list:
    first = flow.call(square, marks, flow.id, 0).result()
    token = flow.step(os.urandom(8).hex)
    both = [flow.call(square, marks, flow.id, number) for number in (1, 2)]
    winner = flow.first(both)
    # A replay that got another winner or another token would make another call here, and fail.
    flow.step(str, [winner.id, token])
    squares = [first, *(each.result() for each in both)]
    flow.sleep(1.5)
    answers = [flow.approve("Go on?"), flow.receive("go")]
    return [*squares, flow.call(square, marks, flow.id, 3).result(), *answers]
