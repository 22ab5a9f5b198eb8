"""The Celery tasks' names, and the messages that call them.

A message names a route and never a run, so all those of a route are alike, and one may be lost or doubled. They are
written here in Celery's protocol 2, inside kombu's envelope for Redis, since kombu takes a round trip for each. On a
local socket, one message costs 0.15 ms of CPU this way, 0.22 with kombu's `Producer` and 0.53 with Celery's
`send_task`. A batch of 16 costs 0.47, 2.7 and 7.0 ms.
"""

import json
import uuid
from base64 import b64encode

from seams.records.routes import Route, queue_of

JOB = "seams.job"
TURN = "seams.turn"
SCHEDULE = "seams.schedule"
FIRING_QUEUE = "seams.schedule.2"
"""Workers of the first release read only `SCHEDULE`. They would fail an occurrence whose options they do not know."""

FIRE = "fire"
"""Stands in for a route, for the task that fires due schedules."""

MAX_MESSAGES = 16
"""In one queue. The backlog lives in the ledger: a task that finds more runs queued replaces the message it used."""


def destination(route: str) -> tuple[str, str]:
    """The task and the queue that serve a route."""
    return (
        (SCHEDULE, FIRING_QUEUE)
        if route == FIRE
        else (f"seams.{Route.parse(route).capacity.lane.kind}", queue_of(route))
    )


def message(task: str, queue: str, route: str | None) -> str:
    id = str(uuid.uuid4())
    return json.dumps(
        {
            "body": b64encode(json.dumps([[route], {}, {}]).encode()).decode(),
            "content-encoding": "utf-8",
            "content-type": "application/json",
            "headers": {"lang": "py", "task": task, "id": id, "root_id": id},
            "properties": {
                "correlation_id": id,
                "delivery_info": {"exchange": "", "routing_key": queue},
                "delivery_tag": id,
                "body_encoding": "base64",
                "priority": 0,
            },
        }
    )
