"""The first tables."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

KEY = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def required(name: str, kind: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False)


def where(condition: str) -> dict[str, Any]:
    return {"postgresql_where": sa.text(condition), "sqlite_where": sa.text(condition)}


def upgrade() -> None:
    op.create_table(
        "approvals",
        required("id", KEY),
        required("run_id", KEY),
        sa.Column("session_id", KEY),
        required("state", KEY),
        required("prompt", sa.Text()),
        sa.Column("tool", sa.Text()),
        sa.Column("arguments", sa.Text()),
        sa.Column("reason", sa.Text()),
        sa.Column("decided_by", sa.Text()),
        required("created_at", sa.Double()),
        sa.Column("expires_at", sa.Double()),
        sa.Column("decided_at", sa.Double()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("approvals_by_run", "approvals", ["run_id"])
    op.create_index("approvals_by_state", "approvals", ["state", "created_at", "id"])
    op.create_table(
        "attempts",
        required("run_id", KEY),
        required("attempt", sa.Integer()),
        required("record", sa.Text()),
        sa.PrimaryKeyConstraint("run_id", "attempt"),
    )
    op.create_table(
        "declines",
        required("worker_id", KEY),
        required("route", KEY),
        required("reasons", sa.Text()),
        sa.PrimaryKeyConstraint("worker_id", "route"),
    )
    op.create_table(
        "events",
        required("session_id", KEY),
        required("seq", sa.Integer()),
        required("type", sa.Text()),
        required("time", sa.Double()),
        sa.Column("run_id", KEY),
        required("version", sa.Integer()),
        required("data", sa.Text()),
        sa.PrimaryKeyConstraint("session_id", "seq"),
    )
    op.create_table("facts", required("name", KEY), required("value", sa.Text()), sa.PrimaryKeyConstraint("name"))
    op.create_table("garbage", required("spill_id", KEY), sa.PrimaryKeyConstraint("spill_id"))
    op.create_table(
        "grants", required("family", KEY), required("subject", KEY), sa.PrimaryKeyConstraint("family", "subject")
    )
    op.create_index("grants_by_subject", "grants", ["subject"])
    op.create_table(
        "inbox",
        required("id", SERIAL),
        required("session_id", KEY),
        sa.Column("about", KEY),
        required("message", sa.Text()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("inbox_by_session", "inbox", ["session_id", "id"])
    op.create_table("limits", required("name", KEY), required("spec", sa.Text()), sa.PrimaryKeyConstraint("name"))
    op.create_table(
        "meters",
        required("name", KEY),
        required("tokens", sa.BigInteger()),
        required("spend", sa.Double()),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "passages",
        required("id", SERIAL),
        required("session_id", KEY),
        required("seq", sa.Integer()),
        required("type", sa.Text()),
        required("time", sa.Double()),
        required("text", sa.Text()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("passages_by_session", "passages", ["session_id"])
    op.create_table(
        "requests",
        required("key", KEY),
        required("digest", sa.Text()),
        required("result", sa.Text()),
        required("created_at", sa.Double()),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_index("requests_by_age", "requests", ["created_at"])
    op.create_table(
        "run_tags",
        required("tag", KEY),
        required("created_at", sa.Double()),
        required("run_id", KEY),
        sa.PrimaryKeyConstraint("tag", "created_at", "run_id"),
    )
    op.create_table(
        "runs",
        required("id", KEY),
        required("kind", KEY),
        required("state", KEY),
        sa.Column("reason", sa.Text()),
        sa.Column("name", KEY),
        required("attempt", sa.Integer()),
        required("epoch", sa.Integer()),
        required("retried", sa.Integer()),
        required("crashes", sa.Integer()),
        required("priority", sa.Integer()),
        required("awaited", sa.Boolean()),
        sa.Column("route", KEY),
        sa.Column("worker_id", KEY),
        sa.Column("worker", sa.Text()),
        sa.Column("holder", KEY),
        required("created_at", sa.Double()),
        sa.Column("started_at", sa.Double()),
        sa.Column("claimed_at", sa.Double()),
        sa.Column("finished_at", sa.Double()),
        sa.Column("due_at", sa.Double()),
        sa.Column("parent_id", KEY),
        sa.Column("retry_of", KEY),
        sa.Column("schedule_id", KEY),
        sa.Column("session_id", KEY),
        sa.Column("owner_id", KEY),
        sa.Column("family", KEY),
        sa.Column("agent", sa.Text()),
        sa.Column("submitted_by", sa.Text()),
        sa.Column("cancelled_by", sa.Text()),
        required("steps", sa.Integer()),
        sa.Column("usage", sa.Text()),
        required("title", sa.Text()),
        required("tags", sa.Text()),
        sa.Column("command", sa.Text()),
        required("memo", sa.Text()),
        sa.Column("result", sa.Text()),
        required("spec", sa.Text()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("runs_by_age", "runs", ["created_at", "id"])
    op.create_index("runs_by_kind", "runs", ["kind", "created_at", "id"], **where("kind <> 'job'"))
    op.create_index("runs_by_name", "runs", ["name", "created_at", "id"], **where("name IS NOT NULL"))
    op.create_index("runs_by_original", "runs", ["retry_of"], **where("retry_of IS NOT NULL"))
    op.create_index("runs_by_owner", "runs", ["owner_id", "created_at", "id"], **where("owner_id IS NOT NULL"))
    op.create_index("runs_by_parent", "runs", ["parent_id", "created_at", "id"], **where("parent_id IS NOT NULL"))
    op.create_index("runs_by_reason", "runs", ["reason", "created_at", "id"], **where("reason IS NOT NULL"))
    op.create_index("runs_by_schedule", "runs", ["schedule_id", "created_at", "id"], **where("schedule_id IS NOT NULL"))
    op.create_index("runs_by_session", "runs", ["session_id", "created_at", "id"], **where("session_id IS NOT NULL"))
    op.create_index("runs_by_state", "runs", ["state", "created_at", "id"])
    op.create_index("runs_held", "runs", ["holder"], **where("holder IS NOT NULL"))
    op.create_index(
        "runs_open_children", "runs", ["parent_id", "name"], **where("parent_id IS NOT NULL AND finished_at IS NULL")
    )
    op.create_index(
        "runs_open_scheduled",
        "runs",
        ["schedule_id", "created_at"],
        **where("schedule_id IS NOT NULL AND finished_at IS NULL"),
    )
    op.create_table(
        "schedulers", required("id", KEY), required("expires_at", sa.Double()), sa.PrimaryKeyConstraint("id")
    )
    op.create_table(
        "schedules",
        required("id", KEY),
        sa.Column("name", KEY),
        required("paused", sa.Boolean()),
        sa.Column("next_at", sa.Double()),
        required("fired", sa.Integer()),
        sa.Column("last_run_id", KEY),
        sa.Column("owner_id", KEY),
        sa.Column("created_by", sa.Text()),
        required("created_at", sa.Double()),
        required("calendar", sa.Text()),
        required("spec", sa.Text()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("schedules_by_age", "schedules", ["created_at", "id"])
    op.create_index("schedules_by_name", "schedules", ["name"], unique=True)
    op.create_index("schedules_by_owner", "schedules", ["owner_id"], **where("owner_id IS NOT NULL"))
    op.create_index("schedules_due", "schedules", ["next_at"], **where("next_at IS NOT NULL"))
    op.create_table(
        "segments",
        required("spill_id", KEY),
        required("start", sa.BigInteger()),
        required("size", sa.Integer()),
        required("lines_before", sa.BigInteger()),
        sa.PrimaryKeyConstraint("spill_id", "start"),
    )
    op.create_index("segments_by_line", "segments", ["spill_id", "lines_before", "start"])
    op.create_table(
        "sessions",
        required("id", KEY),
        required("family", KEY),
        required("agent", KEY),
        sa.Column("key", KEY),
        sa.Column("title", sa.Text()),
        sa.Column("workspace", sa.Text()),
        sa.Column("cwd", sa.Text()),
        sa.Column("volume", sa.Text()),
        sa.Column("parent_id", KEY),
        sa.Column("forked_from", KEY),
        required("depth", sa.Integer()),
        sa.Column("turn_id", KEY),
        required("seq", sa.Integer()),
        required("history_from", sa.Integer()),
        required("wakeups", sa.Integer()),
        required("usage", sa.Text()),
        required("bounds", sa.Text()),
        required("created_at", sa.Double()),
        required("updated_at", sa.Double()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("sessions_by_age", "sessions", ["created_at", "id"])
    op.create_index("sessions_by_family", "sessions", ["family"])
    op.create_index("sessions_by_key", "sessions", ["key"], unique=True)
    op.create_table("slots", required("name", KEY), required("run_id", KEY), sa.PrimaryKeyConstraint("name", "run_id"))
    op.create_table(
        "spills",
        required("id", KEY),
        required("run_id", KEY),
        required("attempt", sa.Integer()),
        sa.Column("stream", sa.Text()),
        required("created_at", sa.Double()),
        required("sealed", sa.BigInteger()),
        required("sealed_lines", sa.BigInteger()),
        required("tail", sa.LargeBinary()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("spills_by_run", "spills", ["run_id", "attempt", "stream"], unique=True)
    op.create_table(
        "starts",
        required("name", KEY),
        required("time", sa.Double()),
        required("claim", KEY),
        sa.PrimaryKeyConstraint("name", "time", "claim"),
    )
    op.create_table(
        "storage",
        required("domain", KEY),
        required("key", KEY),
        required("value", sa.Text()),
        sa.PrimaryKeyConstraint("domain", "key"),
    )
    op.create_table(
        "tallies", required("series", KEY), required("total", sa.Double()), sa.PrimaryKeyConstraint("series")
    )
    op.create_table(
        "waits",
        required("run_id", KEY),
        required("kind", KEY),
        required("key", KEY),
        sa.Column("deadline", sa.Double()),
        required("priority", sa.Integer()),
        required("since", sa.Double()),
        sa.PrimaryKeyConstraint("run_id", "kind", "key"),
    )
    op.create_index("waits_by_deadline", "waits", ["deadline"], **where("deadline IS NOT NULL"))
    op.create_table(
        "workers",
        required("id", KEY),
        required("name", KEY),
        required("holder", KEY),
        required("started_at", sa.Double()),
        required("expires_at", sa.Double()),
        required("draining", sa.Boolean()),
        required("facts", sa.Text()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "workspaces",
        required("name", KEY),
        required("volume", sa.Text()),
        required("created_at", sa.Double()),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_index(
        "runs_queued", "runs", ["route", sa.text("priority DESC"), "created_at"], **where("state = 'queued'")
    )
    op.create_index("waits_by_key", "waits", ["kind", "key", sa.text("priority DESC"), "since"])
    op.create_index("runs_by_end", "runs", ["finished_at", "state"], **where("finished_at IS NOT NULL"))
    op.create_table(
        "tokens",
        required("id", KEY),
        required("name", KEY),
        required("digest", KEY),
        required("scopes", sa.Text()),
        required("created_by", sa.Text()),
        required("created_at", sa.Double()),
        sa.Column("expires_at", sa.Double()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("tokens_by_name", "tokens", ["name"], unique=True)
    op.create_index("tokens_by_digest", "tokens", ["digest"], unique=True)
    op.create_table(
        "sign_ins",
        required("digest", KEY),
        required("token", KEY),
        required("expires_at", sa.Double()),
        sa.PrimaryKeyConstraint("digest"),
    )
    op.create_table(
        "samples",
        required("time", sa.BigInteger()),
        required("state", KEY),
        required("runs", sa.Integer()),
        sa.PrimaryKeyConstraint("time", "state"),
    )
    workflow_tables()
    full_text_index()


def workflow_tables() -> None:
    op.create_table(
        "workflows",
        sa.Column("name", KEY, primary_key=True),
        sa.Column("schedule_id", KEY),
        *(required(name, sa.Double()) for name in ("created_at", "updated_at")),
        required("spec", sa.Text()),
    )
    op.create_table(
        "steps",
        *(sa.Column(name, KEY, primary_key=True) for name in ("run_id", "name")),
        required("state", sa.Text()),
        *(sa.Column(name, sa.Text()) for name in ("reason", "error", "items")),
        *(sa.Column(name, KEY) for name in ("member_id", "earlier_id")),
        *(required(name, sa.Integer()) for name in ("total", "made")),
    )
    op.create_table(
        "files",
        *(required(name, KEY) for name in ("run_id", "spill_id")),
        *(required(name, sa.Integer()) for name in ("position", "mode")),
        *(required(name, sa.Text()) for name in ("path", "type")),
        *(required(name, sa.BigInteger()) for name in ("bytes", "start")),
        sa.Column("modified", sa.Double()),
        sa.Column("target", sa.Text()),
        sa.PrimaryKeyConstraint("run_id", "position"),
    )
    op.create_table(
        "outbox",
        sa.Column("id", KEY, primary_key=True),
        *(required(name, KEY) for name in ("run_id", "receiver")),
        sa.Column("approval_id", KEY),
        *(required(name, sa.Text()) for name in ("type", "webhook", "state")),
        required("tries", sa.Integer()),
        sa.Column("error", sa.Text()),
        required("created_at", sa.Double()),
        sa.Column("next_at", sa.Double()),
    )
    op.create_index("outbox_by_run", "outbox", ["run_id"])
    op.create_index("outbox_due", "outbox", ["next_at"], **where("next_at IS NOT NULL"))


def full_text_index() -> None:
    if op.get_bind().dialect.name == "postgresql":
        words = "to_tsvector('simple', regexp_replace(text, '[[:punct:]]+', ' ', 'g'))"
        op.get_bind().exec_driver_sql(f"CREATE INDEX passages_fts ON passages USING gin ({words})")
        return
    op.execute(
        "CREATE VIRTUAL TABLE passages_fts USING fts5"
        "(text, content='passages', content_rowid='id', tokenize='unicode61 remove_diacritics 0')"
    )
    op.execute(
        "CREATE TRIGGER passages_added AFTER INSERT ON passages BEGIN "
        "INSERT INTO passages_fts(rowid, text) VALUES (new.id, new.text); END"
    )
    op.execute(
        "CREATE TRIGGER passages_removed AFTER DELETE ON passages BEGIN "
        "INSERT INTO passages_fts(passages_fts, rowid, text) VALUES ('delete', old.id, old.text); END"
    )
