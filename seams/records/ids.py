"""Ids are random, so that a short prefix is unique, and begin with their kind."""

import os
from base64 import b32encode
from typing import NewType

RunId = NewType("RunId", str)
SessionId = NewType("SessionId", str)
ScheduleId = NewType("ScheduleId", str)
ApprovalId = NewType("ApprovalId", str)
WorkerId = NewType("WorkerId", str)


def new_id(kind: str, size: int = 10) -> str:
    return f"{kind}_{b32encode(os.urandom(size)).decode().lower()}"


def id_series(kind: str, seed: str, count: int) -> list[str]:
    """Ids that all follow from the seed, so that an idempotency key need only keep that."""
    from hashlib import sha256

    digests = (sha256(f"{seed}/{at}".encode()).digest() for at in range(count))
    return [f"{kind}_{b32encode(digest[:10]).decode().lower()}" for digest in digests]
