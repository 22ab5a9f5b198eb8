"""The recorded calls of Python workflows, and the signals that are sent to them."""

import sqlalchemy as sa
from alembic import op

Key = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "calls",
        sa.Column("run_id", Key, primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("key", Key, nullable=False),
        sa.Column("label", sa.Text, nullable=False),
        sa.Column("line", sa.Text, nullable=False),
        sa.Column("child_id", Key),
        sa.Column("deadline", sa.Double),
        sa.Column("outcome", sa.Text),
    )
    op.create_index("calls_by_key", "calls", ["key", "run_id"])
    op.create_table(
        "signals",
        sa.Column("run_id", Key, primary_key=True),
        sa.Column("name", Key, primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("value", sa.Text),
        sa.Column("sent_at", sa.Double, nullable=False),
        sa.Column("taken", sa.Boolean, nullable=False),
    )
    unread = sa.text("NOT taken")
    columns = ["run_id", "name", "number"]
    op.create_index("signals_unread", "signals", columns, postgresql_where=unread, sqlite_where=unread)
