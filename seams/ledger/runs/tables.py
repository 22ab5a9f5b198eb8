"""The tables of runs. A change here needs a migration."""

from sqlalchemy import (
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    Table,
    Text,
    text,
)

from seams.ledger.db.columns import Document, Key, Options, key, metadata, partial_index, required

runs = Table(
    "runs",
    metadata,
    key("id"),
    required("kind", Key),
    required("state", Key),
    Column("reason", Text),
    Column("name", Key),
    required("attempt", Integer),
    required("epoch", Integer),
    required("retried", Integer),
    required("crashes", Integer),
    required("priority", Integer),
    required("awaited", Boolean),
    Column("route", Key),
    Column("worker_id", Key),
    Column("worker", Text),
    Column("holder", Key),
    required("created_at", Double),
    Column("started_at", Double),
    Column("claimed_at", Double),
    Column("finished_at", Double),
    Column("due_at", Double),
    Column("parent_id", Key),
    Column("retry_of", Key),
    Column("schedule_id", Key),
    Column("session_id", Key),
    Column("owner_id", Key),
    Column("family", Key),
    Column("agent", Text),
    Column("submitted_by", Text),
    Column("cancelled_by", Text),
    required("steps", Integer),
    Column("usage", Document),
    required("title", Text),
    required("tags", Document),
    Column("command", Document),
    required("memo", Document),
    Column("result", Document),
    required("spec", Options),
    Index("runs_by_age", "created_at", "id"),
    Index("runs_by_state", "state", "created_at", "id"),
    partial_index("runs_by_end", "finished_at IS NOT NULL", "finished_at", "state"),
    partial_index("runs_by_kind", "kind <> 'job'", "kind", "created_at", "id"),
    partial_index("runs_queued", "state = 'queued'", "route", text("priority DESC"), "created_at"),
    partial_index("runs_held", "holder IS NOT NULL", "holder"),
    partial_index("runs_by_name", "name IS NOT NULL", "name", "created_at", "id"),
    partial_index("runs_by_reason", "reason IS NOT NULL", "reason", "created_at", "id"),
    partial_index("runs_by_parent", "parent_id IS NOT NULL", "parent_id", "created_at", "id"),
    partial_index("runs_by_schedule", "schedule_id IS NOT NULL", "schedule_id", "created_at", "id"),
    partial_index("runs_by_session", "session_id IS NOT NULL", "session_id", "created_at", "id"),
    partial_index("runs_by_owner", "owner_id IS NOT NULL", "owner_id", "created_at", "id"),
    partial_index("runs_by_original", "retry_of IS NOT NULL", "retry_of"),
    partial_index("runs_open_children", "parent_id IS NOT NULL AND finished_at IS NULL", "parent_id", "name"),
    partial_index(
        "runs_open_scheduled", "schedule_id IS NOT NULL AND finished_at IS NULL", "schedule_id", "created_at"
    ),
)

run_tags = Table("run_tags", metadata, key("tag"), key("created_at", Double), key("run_id"))

attempts = Table("attempts", metadata, key("run_id"), key("attempt", Integer), required("record", Document))

grants = Table("grants", metadata, key("family"), key("subject"), Index("grants_by_subject", "subject"))
