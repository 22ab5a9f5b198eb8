"""Webhooks: what a run asks for, and what became of each message."""

from base64 import b64decode
from collections.abc import Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, AwareDatetime, Field, field_validator

from seams.records.base import Record, Request

Occasion = Literal["succeeded", "failed", "cancelled", "skipped", "approval"]


def key_of(secret: str) -> bytes:
    with suppress(ValueError):
        if secret.startswith("whsec_") and len(key := b64decode(secret[6:], validate=True)) >= 24:
            return key
    raise ValueError("write whsec_ and then 24 or more random bytes in base64, as from `openssl rand -base64 32`")


SigningKey = Annotated[str, AfterValidator(lambda secret: key_of(secret) and secret)]


class Webhook(Request):
    url: str = Field(max_length=2000)
    """Only its host is ever shown again, since the rest is often a credential."""
    on: list[Occasion] = Field(default=["succeeded", "failed", "cancelled", "approval"], min_length=1, max_length=5)
    format: Literal["json", "slack"] = "json"

    @field_validator("url")
    @classmethod
    def _is_http(cls, url: str) -> str:
        try:
            parts = urlsplit(url := url.strip())
            plain = url.isascii() and url.isprintable() and not {" ", "\\"} & set(url)
            if plain and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
                return url
        except ValueError:
            pass
        raise ValueError("write it like https://example.com/path, in ASCII and without spaces")


def asks_for(stored: Mapping[str, Any], occasion: str) -> bool:
    """It parses nothing, so that a run can end whatever a later release has stored beside these."""
    return occasion in stored.get("on", Webhook.model_fields["on"].default)


def receiver_of(url: str) -> str:
    """The host and port of a webhook's URL."""
    return urlsplit(url).netloc.rpartition("@")[2].lower()


def refusal(url: str, hosts: str | None) -> str | None:
    """Why the setting `SEAMS_WEBHOOK_HOSTS` does not allow `url`, if it does not."""
    if hosts is None:
        return None
    allowed: Sequence[str] = hosts.lower().replace(",", " ").split()
    if "none" in allowed:
        return "The operator has turned webhooks off (SEAMS_WEBHOOK_HOSTS=none)."
    parts = urlsplit(url)
    host = (parts.hostname or "").removesuffix(".")
    host = f"[{host}]" if ":" in host else host
    names = (host, f"{host}:{parts.port or (443 if parts.scheme == 'https' else 80)}")
    if any(name == each or ("*" in each and fnmatchcase(name, each)) for name in names for each in allowed):
        return None
    return f"Webhooks may not go to {host}. The operator lists the allowed hosts in SEAMS_WEBHOOK_HOSTS."


class Delivery(Record):
    id: str
    """The header `webhook-id`, which is the same on every try."""
    type: str
    receiver: str
    state: Literal["pending", "delivered", "failed"]
    tries: int
    error: str | None = None
    """Of the last try."""
    created_at: AwareDatetime
    next_at: AwareDatetime | None = None


class SigningSecret(Record):
    secret: str


def named_in(fields: Any) -> list[Webhook]:
    """The webhooks among a schedule's fields, which have not been checked yet."""
    if not isinstance(fields, dict):
        return []
    steps = fields["steps"].values() if isinstance(fields.get("steps"), dict) else ()
    nested = [*(fields.get(name) for name in ("job", "turn", "workflow", "defaults")), *steps]
    own = [Webhook.parse(fields["webhook"])] if isinstance(fields.get("webhook"), dict) else []
    return own + [webhook for each in nested for webhook in named_in(each)]
