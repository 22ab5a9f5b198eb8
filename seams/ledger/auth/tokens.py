"""Tokens, and the sign-ins that were made with them. Only the digests of their secrets are kept."""

from hashlib import sha256

from sqlalchemy import delete, or_, select

from seams.errors import Conflict, NotFound
from seams.ledger.auth.tables import sign_ins, tokens
from seams.ledger.db import paging
from seams.ledger.db.idempotency_keys import Origin, once
from seams.ledger.db.transaction import Tx
from seams.records.base import Page
from seams.records.tokens import NewToken, Token, TokenSpec

_SHOWN = tokens.c[tuple(Token.model_fields)]


def digest_of(secret: str) -> str:
    """The secrets are 256 random bits, which a slow hash would make no harder to guess."""
    return sha256(secret.encode(errors="replace")).hexdigest()


def create_token(tx: Tx, spec: TokenSpec, secret: str, origin: Origin) -> NewToken:
    def add(id: str) -> str:
        expires_at = spec.expires_in and tx.now + spec.expires_in.total_seconds()
        fields = {"name": spec.name, "scopes": sorted(set(spec.scopes)), "digest": digest_of(secret)}
        if not tx.add(tokens, id=id, created_by=origin.by, created_at=tx.now, expires_at=expires_at, **fields):
            raise Conflict(f"There is a token named {spec.name!r}. Choose another name, or revoke that one first.")
        return id

    token = get_token(tx, once(tx, origin, "tok", add))
    return NewToken(**dict(token), token=secret if live_token(tx, digest_of(secret)) else None)


def get_token(tx: Tx, given: str) -> Token:
    """By its name or its whole id: a prefix could revoke another token than the one that was meant."""
    row = (
        None if "\0" in given else tx(select(*_SHOWN).where(or_(tokens.c.name == given, tokens.c.id == given))).first()
    )
    if not row:
        raise NotFound(f"There is no token {given!r:.80}. `seams token ls` lists them.")
    return Token(**row._mapping)


def live_token(tx: Tx, digest: str) -> Token | None:
    unexpired = or_(tokens.c.expires_at.is_(None), tokens.c.expires_at > tx.now)
    row = tx(select(*_SHOWN).where(tokens.c.digest == digest, unexpired)).first()
    return Token(**row._mapping) if row else None


def page_of_tokens(tx: Tx, limit: int, cursor: str | None) -> Page[Token]:
    rows, cursor = paging.newest_first(tx, select(*_SHOWN), tokens.c.created_at, tokens.c.id, limit, cursor)
    return Page[Token](items=[Token(**row) for row in rows], cursor=cursor)


def revoke(tx: Tx, given: str) -> None:
    digest = tx(delete(tokens).where(tokens.c.id == get_token(tx, given).id).returning(tokens.c.digest)).scalar()
    tx(delete(sign_ins).where(sign_ins.c.token == digest))


def add_sign_in(tx: Tx, digest: str, token: str, seconds: float) -> float:
    """Returns when it expires."""
    tx(delete(sign_ins).where(sign_ins.c.expires_at <= tx.now))
    tx.add(sign_ins, digest=digest, token=token, expires_at=tx.now + seconds)
    return tx.now + seconds


def behind_sign_in(tx: Tx, digest: str) -> str | None:
    """The digest of the token that it was made with."""
    query = select(sign_ins.c.token).where(sign_ins.c.digest == digest, sign_ins.c.expires_at > tx.now)
    token: str | None = tx(query).scalar()
    return token


def end_sign_in(tx: Tx, digest: str) -> str | None:
    """The same, for only one of any number of callers."""
    statement = delete(sign_ins).where(sign_ins.c.digest == digest, sign_ins.c.expires_at > tx.now)
    token: str | None = tx(statement.returning(sign_ins.c.token)).scalar()
    return token
