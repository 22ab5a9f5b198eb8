"""Tokens and sign-ins."""

from seams.ledger.auth.tokens import (
    add_sign_in,
    behind_sign_in,
    create_token,
    digest_of,
    end_sign_in,
    live_token,
    page_of_tokens,
    revoke,
)

__all__ = [
    "add_sign_in",
    "behind_sign_in",
    "create_token",
    "digest_of",
    "end_sign_in",
    "live_token",
    "page_of_tokens",
    "revoke",
]
