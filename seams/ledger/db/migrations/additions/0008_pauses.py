"""When each schedule was paused."""

import sqlalchemy as sa
from alembic import op

Key = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "pauses",
        sa.Column("schedule_id", Key, primary_key=True),
        sa.Column("paused_at", sa.Double(), primary_key=True),
        sa.Column("resumed_at", sa.Double()),
    )
