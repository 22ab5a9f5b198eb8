"""Starting a kept workflow from a forge's signed delivery, which carries no token."""

import asyncio
import logging
from typing import Any
from urllib.parse import parse_qs

from fastapi import Request, Response

from seams.domain.plans import Plan, checked
from seams.domain.refusals import about
from seams.domain.signatures import verified
from seams.errors import InvalidInput, NotFound, Unauthorized, Unavailable
from seams.ledger import Origin, runs, workflows
from seams.records.runs import Run
from seams.records.workflows import Ignored
from seams.secrets.providers.local import LocalSecrets

from ..backend import Backend, Service
from ..gate import parse_body, read_body
from ..routing import router_for

log = logging.getLogger(__name__)

router = router_for("workflows")

_REFUSED = (
    "This is not signed for a trigger of that name. Check the workflow's `trigger`, that the sender has the same "
    "secret as the API, and the sender's clock."
)


@router.post("/triggers/{name}", status_code=201, responses={200: {"model": Ignored}})
async def deliver_to_trigger(name: str, request: Request, response: Response, service: Service) -> Run | Ignored:
    """A delivery that is signed as the workflow's `trigger` says. A redelivery gives the same run."""
    try:
        answer = await _deliver(service, name, request)
    except Unavailable:
        # The ledger's own message names its host, which is not for a caller who may be anyone.
        raise Unavailable("The ledger is unavailable. Deliver it again later.") from None
    response.status_code = 200 if isinstance(answer, Ignored) else 201
    return answer


async def _deliver(service: Backend, name: str, request: Request) -> Run | Ignored:
    ledger = service.reached()
    try:
        spec = await ledger.aread(workflows.read_kept, name)
    except (NotFound, InvalidInput):
        raise Unauthorized(_REFUSED) from None
    if not spec.trigger:
        raise Unauthorized(_REFUSED)
    if not (secret := LocalSecrets(service.settings).get(spec.trigger.secret)):
        log.warning("The trigger of %s refuses a delivery: this API holds no secret %s", name, spec.trigger.secret)
    body = await read_body(request.receive)
    delivery = body is not None and verified(spec.trigger.verify, secret or "", request.headers, body, ledger.now())
    if body is None or not delivery:
        raise Unauthorized(_REFUSED)
    if delivery.event == "ping":
        return Ignored(ignored="A ping starts nothing. The trigger works.")
    inputs = _inputs(body)
    seen = {"event": inputs.get("type") if delivery.event is None else delivery.event, "inputs": spec.inputs | inputs}
    with about("trigger.when"):
        if (condition := Plan(spec).trigger_condition()) and not condition.holds(seen):
            return Ignored(ignored="The trigger's `when` does not hold for it.")
    flow, origin = await asyncio.to_thread(checked, spec, inputs), Origin(f"trigger:{name}", delivery.id)
    return await ledger.aread(runs.show, await ledger.awrite(workflows.start_workflow, flow, origin))


def _inputs(body: bytes) -> dict[str, Any]:
    if body.startswith(b"payload="):  # as GitHub sends it, unless it is told to send JSON
        body = parse_qs(body.decode(errors="replace")).get("payload", [""])[0].encode()
    if not isinstance(inputs := parse_body(body), dict):
        raise InvalidInput("The body must be a JSON object, since it becomes the workflow's inputs.")
    return inputs
