"""What each set has made."""

import sqlalchemy as sa
from alembic import op

Key = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "made_by_sets",
        sa.Column("kind", Key, primary_key=True),
        sa.Column("name", Key, primary_key=True),
        sa.Column("set_name", Key, nullable=False),
        sa.Column("identity", sa.Text(), nullable=False),
    )
