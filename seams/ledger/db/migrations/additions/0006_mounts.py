"""Each worker's volume, and the workers that decline a route."""

import sqlalchemy as sa
from alembic import op

Key = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table("mounts", sa.Column("worker_id", Key, primary_key=True), sa.Column("volume", Key, nullable=False))
    op.create_index("declines_by_route", "declines", ["route", "worker_id"])
