"""When workspaces were last used, the folders that they have left behind, and what sessions' folders began as."""

import sqlalchemy as sa
from alembic import op

KEY = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "workspace_uses", sa.Column("name", KEY, primary_key=True), sa.Column("used_at", sa.Double, nullable=False)
    )
    op.create_table(
        "old_folders",
        sa.Column("volume", KEY, primary_key=True),
        sa.Column("name", KEY, primary_key=True),
        sa.Column("keep", sa.Boolean, nullable=False),
    )
    op.create_table(
        "beginnings",
        sa.Column("folder", KEY, primary_key=True),
        sa.Column("options", sa.Text, nullable=False),
        sa.Column("begun", sa.Boolean, nullable=False),
        sa.Column("origin", sa.Text),
        sa.Column("commit_id", sa.Text),
    )
