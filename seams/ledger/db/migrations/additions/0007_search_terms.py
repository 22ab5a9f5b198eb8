"""The passages that lack their further search terms, and the means to add those."""

from alembic import op


def upgrade() -> None:
    if op.get_bind().dialect.name == "postgresql":
        op.execute(
            "CREATE INDEX passages_fts_incomplete ON passages (id) "
            "WHERE octet_length(text) <> length(text) AND right(text, 1) <> chr(31)"
        )
        return
    op.execute(
        "CREATE INDEX passages_fts_incomplete ON passages (id) "
        "WHERE length(CAST(text AS BLOB)) <> length(text) AND substr(text, -1) <> char(31)"
    )
    op.execute(
        "CREATE TRIGGER passages_changed AFTER UPDATE ON passages BEGIN "
        "INSERT INTO passages_fts(passages_fts, rowid, text) VALUES ('delete', old.id, old.text); "
        "INSERT INTO passages_fts(rowid, text) VALUES (new.id, new.text); END"
    )
