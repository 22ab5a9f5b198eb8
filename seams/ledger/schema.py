"""Every table as it is today, to hold the migrations against."""

from seams.ledger.approvals.tables import approvals
from seams.ledger.artifacts.tables import extents, files, garbage, segments, spills
from seams.ledger.auth.tables import sign_ins, tokens
from seams.ledger.beginnings.tables import beginnings
from seams.ledger.db.columns import metadata
from seams.ledger.db.tables import facts, requests
from seams.ledger.fleet.tables import declines, mounts, old_folders, schedulers, workers, workspace_uses, workspaces
from seams.ledger.functions.tables import calls, signals
from seams.ledger.limits.tables import limits, meters, slots, starts
from seams.ledger.monitoring.tables import samples, tallies
from seams.ledger.runs.tables import attempts, grants, run_tags, runs
from seams.ledger.schedules.tables import pauses, schedules
from seams.ledger.sessions.tables import events, inbox, passages, sessions
from seams.ledger.sets.tables import made_by_sets
from seams.ledger.snapshots.tables import blobs, folders, marks, pack_uses, packs, series, snapshots
from seams.ledger.storage.tables import storage
from seams.ledger.waits.tables import waits
from seams.ledger.webhooks.tables import outbox
from seams.ledger.workflows.tables import steps, workflows

__all__ = [
    "approvals",
    "attempts",
    "beginnings",
    "blobs",
    "calls",
    "declines",
    "events",
    "extents",
    "facts",
    "files",
    "folders",
    "garbage",
    "grants",
    "inbox",
    "limits",
    "made_by_sets",
    "marks",
    "metadata",
    "meters",
    "mounts",
    "old_folders",
    "outbox",
    "pack_uses",
    "packs",
    "passages",
    "pauses",
    "requests",
    "run_tags",
    "runs",
    "samples",
    "schedulers",
    "schedules",
    "segments",
    "series",
    "sessions",
    "sign_ins",
    "signals",
    "slots",
    "snapshots",
    "spills",
    "starts",
    "steps",
    "storage",
    "tallies",
    "tokens",
    "waits",
    "workers",
    "workflows",
    "workspace_uses",
    "workspaces",
]
