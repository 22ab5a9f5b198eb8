"""What tables are made of. Times are seconds since the epoch."""

import json
from functools import lru_cache
from typing import Any

from sqlalchemy import (
    Column,
    Dialect,
    Index,
    MetaData,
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


class Options(Document):
    """A document that no reader changes. A large one, as a workflow's is, is read at every step but parsed once."""

    cache_ok = True

    @staticmethod
    def read(text: str | None) -> Any:
        return _parsed(text) if text and 2**13 < len(text) < 2**20 else Document.read(text)


_parsed = lru_cache(maxsize=16)(json.loads)

# Compared byte by byte, so that a prefix is a range and the order is the same in both databases.
Key = Text().with_variant(Text(collation="C"), "postgresql")

metadata = MetaData()


def key(name: str, kind: Any = Key) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


def required(name: str, kind: Any) -> Column[Any]:
    return Column(name, kind, nullable=False)


def partial_index(name: str, where: str, *columns: Any) -> Index:
    return Index(name, *columns, postgresql_where=text(where), sqlite_where=text(where))
