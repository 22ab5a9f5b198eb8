"""How the senders of webhooks prove who they are, each as its own docs say. Seams signs as Standard Webhooks does."""

import hmac
from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import sha256

from seams.records.webhooks import key_of
from seams.records.workflows import Sender

TOLERANCE = 300
"""Seconds by which a signed timestamp may be off, as in the libraries of Standard Webhooks."""


@dataclass(frozen=True)
class Verified:
    id: str
    """The same for a redelivery."""
    event: str | None
    """None if the body's `type` names it."""


def signed(secret: str, id: str, time: int, body: bytes) -> dict[str, str]:
    """The headers of Standard Webhooks."""
    key = key_of(f"whsec_{secret.removeprefix('whsec_')}")
    signature = b64encode(hmac.digest(key, f"{id}.{time}.".encode() + body, "sha256")).decode()
    return {"webhook-id": id, "webhook-timestamp": str(time), "webhook-signature": f"v1,{signature}"}


def verified(sender: Sender, secret: str, headers: Mapping[str, str], body: bytes, now: float) -> Verified | None:
    """None unless the delivery is the sender's. One that has no id is known again by its body."""
    id: str | None
    event: str | None
    match sender:
        case "github":
            digest = hmac.new(secret.encode(errors="surrogateescape"), body, "sha256").hexdigest()
            proven = _same(headers.get("x-hub-signature-256", ""), f"sha256={digest}")
            id, event = headers.get("x-github-delivery"), headers.get("x-github-event", "")
        case "gitlab":
            proven = _same(headers.get("x-gitlab-token", ""), secret) or _is_standard(secret, headers, body, now)
            # An event's UUID alone will not do: events that a webhook has caused share that of the first.
            event_id = f"{headers.get('x-gitlab-event-uuid', '')} {sha256(body).hexdigest()}"
            id, event = headers.get("idempotency-key", event_id), headers.get("x-gitlab-event", "")
        case "standard":
            proven, id, event = _is_standard(secret, headers, body, now), headers.get("webhook-id"), None
    return Verified(id or sha256(body).hexdigest(), event) if secret and proven else None


def _is_standard(secret: str, headers: Mapping[str, str], body: bytes, now: float) -> bool:
    try:
        time = int(headers["webhook-timestamp"][:20])
        expected = signed(secret, headers["webhook-id"], time, body)["webhook-signature"]
    except (KeyError, ValueError):
        return False
    given = headers.get("webhook-signature", "").split()  # several, while the sender changes its secret
    return abs(now - time) <= TOLERANCE and any(_same(each, expected) for each in given)


def _same(given: str, expected: str) -> bool:
    """A header's bytes arrive as Latin-1."""
    return hmac.compare_digest(given.encode("latin-1", "replace"), expected.encode(errors="surrogateescape"))
