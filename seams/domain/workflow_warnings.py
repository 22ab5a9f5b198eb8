"""Where a workflow runs, but probably not as its author means. A warning begins with its place, as refusals do."""

import re
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from itertools import islice
from typing import Any

from seams.domain import templates
from seams.domain.cron import cron_warnings
from seams.domain.plans import Plan
from seams.domain.recipes import templated_texts

MAX_WARNINGS = 50
MAX_BRACES = 200
"""So many `{{ }}` of a text are looked at."""

_BRACES = re.compile(r"\{\{\s*([A-Za-z_][\w-]{0,60})[^{}\n]{0,200}\}\}")
_NEVER_FILLED = ("cwd", "save", "labels", "webhook")
_HERE_DOCUMENT = re.compile(r"""(?<!<)<<-?[ \t]*\\?(['"]?)(\w+)\1""")
_QUOTED_OR_COMMENT = re.compile(r"""\\.|'[^']*(?:'|\Z)|"(?:[^"\\]|\\.?)*+(?:"|\Z)|(?<!\S)#[^\n]*""", re.DOTALL)
_STOPS_ITSELF = re.compile(r"\bset[ \t]+(?:[-+\w]+[ \t]+){0,4}(?:[-+][a-zA-Z]*e|errexit)|\btrap\b.{0,200}\bERR\b")
_ACCOUNTED_FOR = re.compile(r"\s*(?:(?:echo|export|set)\b[^|;&>]*$|[^;]*\|\| (?:true|:|exit(?: \d+)?)\s*$)")
"""A line that will not fail, or that says what its failure means."""


def warnings_of(plan: Plan) -> list[str]:
    cron = plan.spec.schedule.cron if plan.spec.schedule else None
    found = [*(f"schedule.cron: {each}" for each in cron_warnings(cron)), *_open_gates(plan), *_skipped_gates(plan)]
    for name in plan.steps:
        options = plan.options(name)
        for warning in (*_unstopped(options), *_unfilled(options, plan.outputs[name]), *_unset(plan, name, options)):
            found.append(f"steps.{name}.{warning}")
    more = [f"There are {len(found) - MAX_WARNINGS} more warnings."] if found[MAX_WARNINGS:] else []
    return found[:MAX_WARNINGS] + more


def _open_gates(plan: Plan) -> Iterator[str]:
    """A step that seems to need an approval, and can run though that was skipped or denied."""
    seeming: dict[str, set[str]] = {}
    needed: dict[str, set[str]] = {}
    for name in plan.order:
        step, after = plan.steps[name], plan.after[name]
        seeming[name] = {gate for each in after for gate in seeming[each]}
        needed[name] = {gate for each in after for gate in needed[each]} if step.if_ == "success" else set()
        for gate in sorted(seeming[name] - needed[name]) if step.if_ == "success" else ():
            needed[name].add(gate)  # said once, and not again for each step after this
            if plan.steps[gate].if_ == "failure":
                yield (
                    f"steps.{name}.after: {name} can run with nobody asked. The approval {gate} has `if: failure`, so "
                    f"it is skipped when nothing fails, and that lets {name} go ahead. To always ask, give {gate} "
                    "`if: always`."
                )
            else:
                yield (
                    f"steps.{name}.after: {name} can run though the approval {gate} is denied, since a step between "
                    f"them has an `if`. Add {gate} to its `after`."
                )
        if step.kind == "approve":
            seeming[name].add(name)
            needed[name] |= set() if step.if_ == "failure" else {name}


def _skipped_gates(plan: Plan) -> Iterator[str]:
    """A step that still runs when a `when` has turned an approval before it down."""
    causes: dict[str, set[str]] = {}  # the fewest conditions whose failing turns a step down; none if nothing can
    for name in plan.order:
        step, inherited = plan.steps[name], [causes[each] for each in plan.after[name]]
        follows = step.if_ != "always" and inherited and all(inherited)
        causes[name] = {name} if step.when else set().union(*inherited) if follows else set()
        if step.kind != "approve" or not causes[name]:
            continue
        down = set(causes[name])
        for each in plan.order:
            if plan.steps[each].if_ != "always" and plan.after[each] and down.issuperset(plan.after[each]):
                down.add(each)
        ran = {each for each in plan.following([name]) - down if plan.steps[each].if_ == "success"}
        for each in sorted(ran - plan.following(ran)):
            yield (
                f"steps.{each}.after: {each} can run with nobody asked. The `when` of {min(causes[name])} can skip the "
                f"approval {name}, and {each} also comes after other steps. If that is not meant, put those before "
                f"{name}, and have {each} come after it alone."
            )


def _bare(script: str) -> str:
    """Without its here-documents, quoted text and comments, and with each continued line joined."""
    kept, end = [], None
    for line in script.splitlines():
        if end is None:
            kept.append(line)
            end = found[2] if (found := _HERE_DOCUMENT.search(line)) else None
        elif line.strip() == end:
            end = None
    plain = _QUOTED_OR_COMMENT.sub(lambda found: "" if found[0][0] == "#" else " _ ", "\n".join(kept))
    return re.sub(r"(&&|\|)\s+", r"\1 ", plain)


def _unstopped(options: Mapping[str, Any]) -> Iterator[str]:
    for field in ("run", "check"):
        if not isinstance(script := options.get(field), str):
            continue
        if (first := script.lstrip().partition("\n")[0]).startswith("#!") and not re.search(r"\b(ba)?sh\b", first):
            yield f"{field}: a shell runs it, whatever {first:.60} says. Give an argv, as in [python3, -c, SCRIPT]."
        if field == "run" and "strict" in options:
            continue
        remedy = (
            "Give the step `strict: true`, or the whole workflow `defaults: {strict: true}`."
            if field == "run"
            else "Begin it with `set -eo pipefail`."
        )
        bare = _bare(script)
        lines = [line for line in bare.splitlines() if line.strip()]
        may_fail = not all(map(_ACCOUNTED_FOR.match, lines[:-1]))
        if may_fail and not _STOPS_ITSELF.search(bare) and "ErrorActionPreference" not in bare:
            yield f"{field}: it goes on when one of its lines fails, and only the last decides how it ends. {remedy}"
        elif any(re.search(r"(?<!\|)\|&? ?tee\b", line) for line in lines) and "pipefail" not in bare:
            yield f"{field}: a command that fails before `| tee` goes unnoticed. {remedy}"


def _unfilled(options: Mapping[str, Any], outputs: list[str]) -> Iterator[str]:
    for field, text in templated_texts(options):
        for found in islice(_BRACES.finditer(text), MAX_BRACES):
            output = templates.OUTPUT.fullmatch(found[0])
            if not (output[2] in outputs if output else templates.PLACEHOLDER.fullmatch(found[0])):
                remedy = _meant(found) or "Only {{ inputs.NAME }}, {{ item }} and {{ steps.NAME.output }} are."
                remedy = f"No step that can come before this one is named {output[2]}." if output else remedy
                yield f"{field}: {found[0]} is not filled in, and stays as it is. {remedy}"
            elif text.endswith("$", 0, found.start()) and field == "env":
                yield f"{field}: the $ before {found[0]} stays in the value. Leave it out."
    for value in options.get("env", {}).values():
        if variable := re.search(r"(?:^|[:/])(\$\{?[A-Z_]{3,60}\}?)(?:$|[:/])", value):
            yield f"env: {variable[1]} is not expanded here. Set the variable in the command, with `export`."
    for field in ("run", "check"):
        for found in islice(_BRACES.finditer(script := str(options.get(field, ""))), MAX_BRACES):
            if found[1] == "steps":
                remedy = f'Pass it as `env: {{NAME: "{found[0]}"}}`, and read "$NAME".'
                yield f"{field}: {found[0]} stays text, since nothing is spliced into a command. {remedy}"
            elif _meant(found) or script.endswith("$", 0, found.start()):
                yield f'{field}: {found[0]} is not filled in. A command reads variables, such as "$INPUT_NAME".'
    for field in _NEVER_FILLED:
        if braces := _BRACES.search(str(options.get(field, ""))):
            yield f"{field}: {braces[0]} stays as it is, since nothing is filled in here."


def _meant(braces: re.Match[str]) -> str | None:
    close = get_close_matches(braces[1].lower(), ["inputs", "item", "steps"], n=1, cutoff=0.7)
    meant = braces[0].replace(braces[1], close[0], 1) if close else braces[0]
    return f"Did you mean {meant}?" if meant != braces[0] else None


def _unset(plan: Plan, name: str, options: Mapping[str, Any]) -> Iterator[str]:
    """Variables that look like those which a step is given, and are not."""
    declared = [templates.variable("INPUT", each) for each in plan.spec.inputs]
    for field in ("run", "check"):
        script = str(options.get(field, ""))
        # With a default, as in ${INPUT_X:-none}, the author knows that it may be unset.
        read = set(re.findall(r"\$\{?(INPUT_\w++|ITEM(?:_\w+)?+|SEAMS_RESULTS)(?![\w]|:?[-=?+].{0,200}\})", script))
        own = {*re.findall(r"(?<![${\w])[A-Z_]\w*", script), *options.get("env", ()), *options.get("secrets", ())}
        for variable in sorted(read - own):
            if variable.startswith("INPUT_") and declared and variable not in declared:
                close = "".join(f" Did you mean ${each}?" for each in get_close_matches(variable, declared, n=1))
                yield f"{field}: no input is declared for ${variable}, so it may be empty.{close}"
            elif variable.startswith("ITEM") and plan.steps[name].for_each is None:
                yield f"{field}: ${variable} is empty, since only a step with for_each has an item."
            elif variable == "SEAMS_RESULTS" and all(plan.steps[each].for_each is None for each in plan.after[name]):
                yield f"{field}: $SEAMS_RESULTS is empty, since the step names no fan-out in its own `after`."
