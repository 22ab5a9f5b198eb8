"""Tokens, and what their scopes open."""

import re
from collections.abc import Collection
from typing import Annotated

from pydantic import AfterValidator, AwareDatetime, Field, field_validator

from seams.records.base import Name, Record, Request
from seams.records.durations import Duration

ROOT = "admin"
"""The name under which `SEAMS_TOKEN`, or the home's token, acts."""

_SCOPE = r"read|approve|submit|admin|start:[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}"


def _known(scope: str) -> str:
    if not re.fullmatch(_SCOPE, scope):
        raise ValueError("a scope is read, approve, submit, start:WORKFLOW or admin")
    return scope


Scope = Annotated[str, AfterValidator(_known), Field(json_schema_extra={"pattern": f"^({_SCOPE})$"})]


def opens(held: Collection[str], needed: str) -> bool:
    """`submit` can run any command, so keeping it from reading, or from starting a workflow, would protect nothing."""
    if needed in held or "admin" in held:
        return True
    return "submit" in held and (needed == "read" or needed.startswith("start:"))


class TokenSpec(Request):
    name: Name
    """Recorded as who submitted, cancelled or approved."""
    scopes: list[Scope] = Field(min_length=1, max_length=100)
    expires_in: Duration | None = None
    """By default it never expires."""

    @field_validator("name")
    @classmethod
    def _its_own(cls, name: str) -> str:
        if name.lower() == ROOT or re.match(r"(?i)(tok|ses|sch|run)_", name):
            raise ValueError(f"it could be taken for an id, or for the service's own token, {ROOT}. Choose another.")
        return name


class Token(Record):
    id: str
    name: str
    scopes: list[str]
    created_by: str
    created_at: AwareDatetime
    expires_at: AwareDatetime | None = None


class NewToken(Token):
    token: str | None = None
    """Shown once. Null in the answer to a repeated request, since the service keeps only a hash."""


class Identity(Record):
    name: str
    scopes: list[str]


class SignIn(Identity):
    proof: str
    """The half of a sign-in that is not in the cookie. Send it in the header `Seams-Proof`."""


class SignInLink(Record):
    path: str
    """It goes after the service's address."""
    expires_at: AwareDatetime
