"""Delivering the outbox's webhooks. Each delivery is a task of its own, so a dead receiver holds up nothing else."""

import asyncio
import json
import math
from collections import Counter
from datetime import UTC, datetime
from functools import cache

import httpcore
import httpx

from seams.broker.listener import Bell, Listener
from seams.client.transport import proxy_for
from seams.domain.signatures import signed
from seams.domain.summaries import headline
from seams.errors import NotFound
from seams.ledger import Ledger, Tx, approvals, runs, webhooks
from seams.ledger.webhooks import OutboxRow
from seams.records.notices import Channel
from seams.records.webhooks import Webhook, refusal
from seams.runtime.settings import Settings

from .heartbeat import Heartbeat

AT_ONCE = 64
ANSWER_WITHIN = 10.0

_BROKEN = (httpx.TransportError, httpx.InvalidURL, OSError, UnicodeError)
_tls = cache(httpcore.default_ssl_context)
"""It trusts the system's authorities too, which httpx's own does not."""


def _body(tx: Tx, letter: OutboxRow) -> bytes:
    approval = approvals.get(tx, letter.approval_id) if letter.approval_id else None
    run = runs.show(tx, letter.run_id)
    if Webhook(**letter.webhook).format == "json":
        data = {"run": run.model_dump(mode="json"), "approval": approval and approval.model_dump(mode="json")}
        time = datetime.fromtimestamp(letter.created_at, UTC).isoformat()
        return json.dumps({"type": letter.type, "timestamp": time, "data": data}).encode()
    lines = [headline(run), run.error or run.answer or ""]
    if approval and approval.question:
        asked = [approval.question, *(f"- {choice}" for choice in approval.choices)]
        lines = [f"{run.name or run.id} waits for `seams answer {approval.id} TEXT`, or `seams deny`:", *asked]
    elif approval:
        asked = [approval.prompt, *([json.dumps(approval.arguments, ensure_ascii=False)] if approval.arguments else [])]
        lines = [f"{run.name or run.id} waits for `seams approve {approval.id}`, or `seams deny`:", *asked]
    # Slack reads <!channel> and <url|words> as markup, and these three escapes are all that it knows.
    text = "\n".join(lines).strip()[:3000].replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return json.dumps({"text": text}).encode()


async def _post(url: str, headers: dict[str, str], body: bytes) -> int:
    """The status. No redirect is followed, since it could lead to a host that is not allowed, and no answer is read."""
    headers = {"Content-Type": "application/json", "User-Agent": "seams", **headers}
    async with (
        asyncio.timeout(ANSWER_WITHIN),
        httpx.AsyncClient(proxy=proxy_for(url), trust_env=False, verify=_tls(), timeout=None) as client,
        client.stream("POST", url, headers=headers, content=body) as response,
    ):
        return response.status_code


class WebhookSender:
    def __init__(self, ledger: Ledger, listener: Listener, heartbeat: Heartbeat, settings: Settings) -> None:
        self._ledger, self._listener, self._heartbeat, self._settings = ledger, listener, heartbeat, settings
        self._bell = Bell(listener)
        self._under_way: Counter[str] = Counter()
        self._secret = settings.webhook_secret

    async def run(self) -> None:
        with self._listener.on(Channel.OUTBOX, None, self._bell.ring):
            async with asyncio.TaskGroup() as deliveries:
                while True:
                    async with self._heartbeat.guarding("Sending webhooks"):
                        await self._bell.wait(await self._send_due(deliveries))

    async def _send_due(self, deliveries: asyncio.TaskGroup) -> float:
        """Returns how long to wait."""
        ledger, room = self._ledger, AT_ONCE - self._under_way.total()
        if not room or (due := await ledger.aread(webhooks.next_due, webhooks.busy(self._under_way))) is None:
            return math.inf
        if due <= ledger.now():
            self._secret = self._secret or await ledger.awrite(webhooks.signing_secret)
            for letter in await ledger.awrite(webhooks.reserve_deliveries, self._under_way.copy(), room):
                self._under_way[letter.receiver] += 1
                deliveries.create_task(self._deliver(letter, self._secret))
        return max(0.01, due - ledger.now())

    async def _deliver(self, letter: OutboxRow, secret: str) -> None:
        async with self._heartbeat.guarding("Sending a webhook"):
            await self._ledger.awrite(webhooks.record_try, letter, *await self._try(letter, secret))
        self._under_way -= Counter([letter.receiver])
        self._bell.ring()

    async def _try(self, letter: OutboxRow, secret: str) -> tuple[str | None, bool]:
        """What went wrong, and whether that is for good. It never repeats the URL."""
        if refused := refusal(url := letter.webhook["url"], self._settings.webhook_hosts):
            return refused, True
        try:
            body = await self._ledger.aread(_body, letter)
            status = await _post(url, signed(secret, letter.id, int(self._ledger.now()), body), body)
        except NotFound:
            return "Its run has been deleted.", True
        except TimeoutError:
            return f"The receiver did not answer within {ANSWER_WITHIN:g}s.", False
        except _BROKEN as error:
            return f"The receiver cannot be reached: {str(error)[:200] or type(error).__name__}", False
        return None if 200 <= status < 300 else f"The receiver answered {status}.", status == 410
