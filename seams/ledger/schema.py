"""The tables as they are today. A change here needs a migration. Times are seconds since the epoch."""

import json
from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Dialect,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    text,
)

_ENCODER = json.JSONEncoder(separators=(",", ":"))


class Document(TypeDecorator[Any]):
    """JSON, stored as ASCII text. PostgreSQL's own JSON types, and its text, refuse the NUL that output may hold."""

    impl = Text
    cache_ok = True

    @staticmethod
    def write(value: Any) -> str | None:
        return None if value is None else _ENCODER.encode(value)

    @staticmethod
    def read(text: str | None) -> Any:
        return None if text is None else json.loads(text)

    def process_bind_param(self, value: Any, dialect: Dialect) -> str | None:
        return self.write(value)

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        return self.read(value)


# Compared byte by byte, so that a prefix is a range and the order is the same in both databases.
Key = Text().with_variant(Text(collation="C"), "postgresql")

metadata = MetaData()


def _key(name: str, kind: Any = Key) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


def _required(name: str, kind: Any) -> Column[Any]:
    return Column(name, kind, nullable=False)


def _partial(name: str, where: str, *columns: Any) -> Index:
    return Index(name, *columns, postgresql_where=text(where), sqlite_where=text(where))


facts = Table("facts", metadata, _key("name"), _required("value", Text))

runs = Table(
    "runs",
    metadata,
    _key("id"),
    _required("kind", Key),
    _required("state", Key),
    Column("reason", Text),
    Column("name", Key),
    _required("attempt", Integer),
    _required("epoch", Integer),
    _required("retried", Integer),
    _required("crashes", Integer),
    _required("priority", Integer),
    _required("awaited", Boolean),
    Column("route", Key),
    Column("worker_id", Key),
    Column("worker", Text),
    Column("holder", Key),
    _required("created_at", Double),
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
    _required("steps", Integer),
    Column("usage", Document),
    _required("title", Text),
    _required("tags", Document),
    Column("command", Document),
    _required("memo", Document),
    Column("result", Document),
    _required("spec", Document),
    Index("runs_by_age", "created_at", "id"),
    Index("runs_by_state", "state", "created_at", "id"),
    _partial("runs_by_end", "finished_at IS NOT NULL", "finished_at", "state"),
    _partial("runs_by_kind", "kind <> 'job'", "kind", "created_at", "id"),
    _partial("runs_queued", "state = 'queued'", "route", text("priority DESC"), "created_at"),
    _partial("runs_held", "holder IS NOT NULL", "holder"),
    _partial("runs_by_name", "name IS NOT NULL", "name", "created_at", "id"),
    _partial("runs_by_reason", "reason IS NOT NULL", "reason", "created_at", "id"),
    _partial("runs_by_parent", "parent_id IS NOT NULL", "parent_id", "created_at", "id"),
    _partial("runs_by_schedule", "schedule_id IS NOT NULL", "schedule_id", "created_at", "id"),
    _partial("runs_by_session", "session_id IS NOT NULL", "session_id", "created_at", "id"),
    _partial("runs_by_owner", "owner_id IS NOT NULL", "owner_id", "created_at", "id"),
    _partial("runs_by_original", "retry_of IS NOT NULL", "retry_of"),
    _partial("runs_open_children", "parent_id IS NOT NULL AND finished_at IS NULL", "parent_id", "name"),
    _partial("runs_open_scheduled", "schedule_id IS NOT NULL AND finished_at IS NULL", "schedule_id", "created_at"),
)

run_tags = Table("run_tags", metadata, _key("tag"), _key("created_at", Double), _key("run_id"))

attempts = Table("attempts", metadata, _key("run_id"), _key("attempt", Integer), _required("record", Document))

waits = Table(
    "waits",
    metadata,
    _key("run_id"),
    _key("kind"),
    _key("key"),
    Column("deadline", Double),
    _required("priority", Integer),
    _required("since", Double),
    Index("waits_by_key", "kind", "key", text("priority DESC"), "since"),
    _partial("waits_by_deadline", "deadline IS NOT NULL", "deadline"),
)

requests = Table(
    "requests",
    metadata,
    _key("key"),
    _required("digest", Text),
    _required("result", Text),
    _required("created_at", Double),
    Index("requests_by_age", "created_at"),
)

workers = Table(
    "workers",
    metadata,
    _key("id"),
    _required("name", Key),
    _required("holder", Key),
    _required("started_at", Double),
    _required("expires_at", Double),
    _required("draining", Boolean),
    _required("facts", Document),
)

declines = Table("declines", metadata, _key("worker_id"), _key("route"), _required("reasons", Document))

schedulers = Table("schedulers", metadata, _key("id"), _required("expires_at", Double))

workspaces = Table("workspaces", metadata, _key("name"), _required("volume", Text), _required("created_at", Double))

spills = Table(
    "spills",
    metadata,
    _key("id"),
    _required("run_id", Key),
    _required("attempt", Integer),
    Column("stream", Text),
    _required("created_at", Double),
    _required("sealed", BigInteger),
    _required("sealed_lines", BigInteger),
    _required("tail", LargeBinary),
    Index("spills_by_run", "run_id", "attempt", "stream", unique=True),
)

segments = Table(
    "segments",
    metadata,
    _key("spill_id"),
    _key("start", BigInteger),
    _required("size", Integer),
    _required("lines_before", BigInteger),
    Index("segments_by_line", "spill_id", "lines_before", "start"),
)

garbage = Table("garbage", metadata, _key("spill_id"))

sessions = Table(
    "sessions",
    metadata,
    _key("id"),
    _required("family", Key),
    _required("agent", Key),
    Column("key", Key),
    Column("title", Text),
    Column("workspace", Text),
    Column("cwd", Text),
    Column("volume", Text),
    Column("parent_id", Key),
    Column("forked_from", Key),
    _required("depth", Integer),
    Column("turn_id", Key),
    _required("seq", Integer),
    _required("history_from", Integer),
    _required("wakeups", Integer),
    _required("usage", Document),
    _required("bounds", Document),
    _required("created_at", Double),
    _required("updated_at", Double),
    Index("sessions_by_age", "created_at", "id"),
    Index("sessions_by_family", "family"),
    Index("sessions_by_key", "key", unique=True),
)

events = Table(
    "events",
    metadata,
    _key("session_id"),
    _key("seq", Integer),
    _required("type", Text),
    _required("time", Double),
    Column("run_id", Key),
    _required("version", Integer),
    _required("data", Document),
)

inbox = Table(
    "inbox",
    metadata,
    Column("id", BigInteger().with_variant(Integer(), "sqlite"), primary_key=True),
    _required("session_id", Key),
    Column("about", Key),
    _required("message", Document),
    Index("inbox_by_session", "session_id", "id"),
)

grants = Table("grants", metadata, _key("family"), _key("subject"), Index("grants_by_subject", "subject"))

# Its full-text index is each database's own, and is made by the migration.
passages = Table(
    "passages",
    metadata,
    Column("id", BigInteger().with_variant(Integer(), "sqlite"), primary_key=True),
    _required("session_id", Key),
    _required("seq", Integer),
    _required("type", Text),
    _required("time", Double),
    _required("text", Text),
    Index("passages_by_session", "session_id"),
)

approvals = Table(
    "approvals",
    metadata,
    _key("id"),
    _required("run_id", Key),
    Column("session_id", Key),
    _required("state", Key),
    _required("prompt", Document),
    Column("tool", Text),
    Column("arguments", Document),
    Column("reason", Text),
    Column("decided_by", Text),
    _required("created_at", Double),
    Column("expires_at", Double),
    Column("decided_at", Double),
    Index("approvals_by_run", "run_id"),
    Index("approvals_by_state", "state", "created_at", "id"),
)

schedules = Table(
    "schedules",
    metadata,
    _key("id"),
    Column("name", Key),
    _required("paused", Boolean),
    Column("next_at", Double),
    _required("fired", Integer),
    Column("last_run_id", Key),
    Column("owner_id", Key),
    Column("created_by", Text),
    _required("created_at", Double),
    _required("calendar", Document),
    _required("spec", Document),
    Index("schedules_by_age", "created_at", "id"),
    Index("schedules_by_name", "name", unique=True),
    _partial("schedules_due", "next_at IS NOT NULL", "next_at"),
    _partial("schedules_by_owner", "owner_id IS NOT NULL", "owner_id"),
)

workflows = Table(
    "workflows",
    metadata,
    _key("name"),
    Column("schedule_id", Key),
    _required("created_at", Double),
    _required("updated_at", Double),
    _required("spec", Document),
)

steps = Table(
    "steps",
    metadata,
    _key("run_id"),
    _key("name"),
    _required("state", Text),
    Column("reason", Text),
    Column("error", Text),
    Column("member_id", Key),
    _required("total", Integer),
    _required("made", Integer),
    Column("earlier_id", Key),
    Column("items", Document),
)

files = Table(
    "files",
    metadata,
    _key("run_id"),
    _key("position", Integer),
    _required("path", Text),
    _required("type", Text),
    _required("bytes", BigInteger),
    _required("mode", Integer),
    Column("modified", Double),
    Column("target", Text),
    _required("spill_id", Key),
    _required("start", BigInteger),
)

outbox = Table(
    "outbox",
    metadata,
    _key("id"),
    _required("run_id", Key),
    _required("type", Text),
    Column("approval_id", Key),
    _required("receiver", Key),
    _required("webhook", Document),
    _required("state", Text),
    _required("tries", Integer),
    Column("error", Text),
    _required("created_at", Double),
    Column("next_at", Double),
    Index("outbox_by_run", "run_id"),
    _partial("outbox_due", "next_at IS NOT NULL", "next_at"),
)

limits = Table("limits", metadata, _key("name"), _required("spec", Document))

meters = Table("meters", metadata, _key("name"), _required("tokens", BigInteger), _required("spend", Double))

slots = Table("slots", metadata, _key("name"), _key("run_id"))

starts = Table("starts", metadata, _key("name"), _key("time", Double), _key("claim"))

tallies = Table("tallies", metadata, _key("series"), _required("total", Double))

storage = Table("storage", metadata, _key("domain"), _key("key"), _required("value", Document))

tokens = Table(
    "tokens",
    metadata,
    _key("id"),
    _required("name", Key),
    _required("digest", Key),
    _required("scopes", Document),
    _required("created_by", Text),
    _required("created_at", Double),
    Column("expires_at", Double),
    Index("tokens_by_name", "name", unique=True),
    Index("tokens_by_digest", "digest", unique=True),
)

sign_ins = Table("sign_ins", metadata, _key("digest"), _required("token", Key), _required("expires_at", Double))

samples = Table("samples", metadata, _key("time", BigInteger), _key("state"), _required("runs", Integer))
