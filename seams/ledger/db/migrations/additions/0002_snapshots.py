"""Snapshots, the packs that hold their content, and the folders that they follow."""

import sqlalchemy as sa
from alembic import op

Key = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table("snapshot_series", sa.Column("id", Key, primary_key=True))
    op.create_table(
        "snapshots",
        sa.Column("id", Key, primary_key=True),
        sa.Column("series", Key, nullable=False),
        sa.Column("root", Key, nullable=False),
        sa.Column("files", sa.Integer, nullable=False),
        sa.Column("bytes", sa.BigInteger, nullable=False),
    )
    op.create_index("snapshots_by_series", "snapshots", ["series"])
    op.create_table(
        "snapshot_marks",
        sa.Column("holder", Key, primary_key=True),
        sa.Column("role", Key, primary_key=True),
        sa.Column("snapshot", Key, nullable=False),
    )
    op.create_index("snapshot_marks_by_snapshot", "snapshot_marks", ["snapshot"])
    op.create_table("packs", sa.Column("id", Key, primary_key=True))
    op.create_table("pack_uses", sa.Column("series", Key, primary_key=True), sa.Column("pack", Key, primary_key=True))
    op.create_index("pack_uses_by_pack", "pack_uses", ["pack"])
    op.create_table(
        "blobs",
        sa.Column("hash", Key, primary_key=True),
        sa.Column("pack", Key, primary_key=True),
        sa.Column("start", sa.Integer, nullable=False),
        sa.Column("size", sa.Integer, nullable=False),
    )
    op.create_index("blobs_by_pack", "blobs", ["pack"])
    op.create_table(
        "folders",
        sa.Column("name", Key, primary_key=True),
        sa.Column("snapshot", Key, nullable=False),
        sa.Column("seen_at", sa.Double, nullable=False),
        sa.Column("left_volume", sa.Text),
        sa.Column("moved", sa.Boolean, nullable=False),
        sa.Column("unkept", sa.Text),
        sa.Column("delay", sa.Text),
    )
    op.create_index("sessions_by_workspace", "sessions", ["workspace"])
    op.create_table(
        "extents",
        sa.Column("spill_id", Key, primary_key=True),
        sa.Column("start", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("size", sa.Integer, nullable=False),
        sa.Column("hash", Key, nullable=False),
        sa.Column("series", Key, nullable=False),
    )
    op.create_index("extents_by_series", "extents", ["series"])
