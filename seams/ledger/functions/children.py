"""The runs that a Python workflow starts."""

import re
from typing import Any

from seams.errors import Forbidden, InvalidInput
from seams.ledger import approvals, runs
from seams.ledger.db.idempotency_keys import Origin, once
from seams.ledger.db.transaction import Tx
from seams.ledger.functions import creation
from seams.ledger.runs import Memo, RunRow
from seams.records.functions import FunctionCall
from seams.records.hosts import common_hosts
from seams.records.ids import ApprovalId, RunId, new_id
from seams.records.options import JobSpec, RunOptions, SandboxMode
from seams.records.python_workflows import Call, PythonWorkflow
from seams.records.runs import Reason
from seams.records.schedules import ScheduledTurn, ScheduledWorkflow
from seams.records.sessions import Approval
from seams.records.waits import Wait, WaitKind
from seams.records.workflows import MAX_SHOWN

MAX_PROMPT = 10_000
MAX_DEPTH = 50

_WHOLE_ID = re.compile(r"run_[a-z2-7]{16}(/.*)?")

Request = JobSpec | ScheduledTurn | PythonWorkflow | ScheduledWorkflow


def request_of(parent: PythonWorkflow, call: Call) -> Request:
    """What the call asks for. A child has its workflow's variables and priority, and no more rights than that."""
    body = {name: value for name, value in call.body.items() if name not in ("key", "clean_env")}
    confined = parent.sandbox not in (None, SandboxMode.FULL_ACCESS) or parent.network is False
    confined |= parent.hosts is not None
    if confined and (beyond := [name for name in ("target", "session_id", "provider") if name in body]):
        what = "a kept workflow or one of steps" if "target" in beyond else beyond[0]
        raise Forbidden(f"A workflow in a sandbox cannot use {what}, which may reach beyond that.")
    if "target" in body:
        return ScheduledWorkflow.parse(body["target"])
    if "function" in body:
        function = body["function"] = FunctionCall.parse(body["function"] | {"code": parent.function.code})
        body |= {"command": [function.label]} if call.verb == "call" else {}
    kinds: dict[str, type[JobSpec | ScheduledTurn | PythonWorkflow]] = {
        "ask": ScheduledTurn,
        "workflow": PythonWorkflow,
    }
    spec = kinds.get(call.verb, JobSpec).parse({"priority": parent.priority} | body)
    elsewhere = spec.labels or spec.volume or "provider" in body  # it may be meant for another machine
    if not elsewhere and not call.body.get("clean_env"):
        spec.env = parent.env | spec.env
    if confined:
        _confine(spec, parent)
    return spec


def _runs_named(spec: RunOptions) -> list[str]:
    return [*spec.after, *spec.fetch, *getattr(spec, "attach", ()), *filter(None, [spec.start_from])]


def _confine(spec: RunOptions, parent: PythonWorkflow) -> None:
    asked, own = ((each.workspace, each.workspace or each.cwd) for each in (spec, parent))
    if (spec.placed and asked != own) or spec.volume not in (None, parent.volume):
        raise Forbidden("The calls of a workflow in a sandbox can name no folder but the workflow's own.")
    if lacking := [name for name in spec.secrets if name not in parent.secrets]:
        raise Forbidden(f"A workflow in a sandbox passes on only its own secrets. Add {lacking[0]} to its `secrets`.")
    if spec.repo or spec.webhook:
        option = "repo" if spec.repo else "webhook"
        raise Forbidden(f"A workflow in a sandbox cannot use {option}, which the service reaches from outside that.")
    if short := [given for given in _runs_named(spec) if not _WHOLE_ID.fullmatch(given)]:  # a prefix can be guessed
        raise Forbidden(f"A workflow in a sandbox names a run by its handle or its whole id, not as {short[0]!r}.")
    spec.sandbox = (spec.sandbox or SandboxMode.FULL_ACCESS).within(parent.sandbox)
    if parent.hosts is not None and (spec.hosts is not None or spec.network is not False):
        spec.hosts = list(common_hosts(spec.hosts, parent.hosts) or ())
    elif not parent.network:
        spec.network, spec.hosts = False, None


def _links(parent: RunRow, **noted: Any) -> dict[str, Any]:
    memo = Memo(depth=parent.memo.depth + 1, **noted)
    return {"parent_id": parent.id, "submitted_by": parent.submitted_by, "due_at": parent.due_at, "memo": memo}


def start_child(tx: Tx, parent: RunRow, call: Call, request: Request) -> str:
    """With the option `key`, it may be the run that another workflow has started."""
    key = str(call.body["key"]) if "key" in call.body else None
    origin = Origin(parent.submitted_by or "", key, call.key.partition(".")[0])
    id = once(tx, origin, "run", lambda id: _create(tx, id, parent, request))
    if isinstance(request, ScheduledWorkflow) or _runs_named(request):  # the workflow's own options do not name these
        runs.pin(tx, id, runs.get(tx, id).spec)
    return id


def _create(tx: Tx, id: str, parent: RunRow, request: Request) -> str:
    # A later call may name any job or turn in `start_from` or `show`, so each keeps its folder.
    named = isinstance(request, JobSpec | ScheduledTurn) and not getattr(request, "function", None)
    links = _links(parent, named=named)
    if parent.memo.depth >= MAX_DEPTH:
        raise InvalidInput(f"Workflows may start each other {MAX_DEPTH} deep. Use a loop.")
    if isinstance(request, PythonWorkflow):
        return creation.start(tx, id, request, **links).id
    kind = {JobSpec: creation.JOB, ScheduledTurn: creation.TURN, ScheduledWorkflow: creation.WORKFLOW}[type(request)]
    return runs.HANDLERS[kind].created(tx, id, request, **links)


def open_gate(tx: Tx, parent: RunRow, call: Call) -> str:
    prompt = call.body.get("prompt")
    if not isinstance(prompt, str) or not 0 < len(prompt) <= MAX_PROMPT or "\0" in prompt:
        raise InvalidInput(f"approve: the question is text of 1 to {MAX_PROMPT:,} characters, without NUL.")
    if len(shown := list(call.body.get("show", ()))) > MAX_SHOWN:
        raise InvalidInput(f"show: an approval shows up to {MAX_SHOWN} runs.")
    links = _links(parent, show=tuple(dict.fromkeys(runs.resolve(tx, str(each)) for each in shown)))
    gate = RunRow(RunId(new_id("run")), creation.GATE, {}, tx.now, title=runs.title_of(prompt), **links)
    gate.name, gate.reason, gate.started_at = "approve", Reason.APPROVAL, tx.now
    runs.add(tx, gate)
    id, deadline = ApprovalId(new_id("apr")), None if call.seconds is None else tx.now + call.seconds
    asked = {"id": id, "run_id": gate.id, "prompt": prompt, "state": "pending"}
    approvals.request(tx, Approval.model_validate(asked | {"created_at": tx.now, "expires_at": deadline}))
    runs.watch(tx, gate, Wait(WaitKind.APPROVAL, id, deadline))
    return gate.id
