"""Flags that several commands take. Each flag's value arrives under the name that the API gives it."""

import math
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TextIO, TypeVar

import click

from seams.errors import InvalidInput

F = TypeVar("F", bound=Callable[..., Any])

MAX_FILE_CHARACTERS = 1_000_000

# Flags end where the command begins, so `seams run ls -d` hands `-d` to ls.
TAKES_A_COMMAND = {"allow_interspersed_args": False}


def together(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    def apply(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


def given(options: Mapping[str, Any]) -> dict[str, Any]:
    found = {name: value for name, value in options.items() if value not in (None, (), [], {})}
    if options.get("output_schema") == {}:  # which asks for any JSON
        found["output_schema"] = {}
    webhook = {name: found.pop(f"webhook_{name}") for name in ("url", "on", "format") if f"webhook_{name}" in found}
    return found | ({"webhook": webhook} if webhook else {})


def pairs(ctx: click.Context, parameter: click.Parameter, values: Sequence[str]) -> dict[str, str]:
    if bad := [value for value in values if "=" not in value[1:]]:
        raise click.BadParameter(f"{bad[0]!r} is not of the form NAME=VALUE.")
    return dict(value.split("=", 1) for value in values)


def _variables(ctx: click.Context, parameter: click.Parameter, values: Sequence[str]) -> dict[str, str]:
    if unset := [each for each in values if "=" not in each and each not in os.environ]:
        raise click.BadParameter(f"{unset[0]!r} is not set here. Set it, or write NAME=VALUE.")
    return pairs(ctx, parameter, [f"{each}={os.environ[each]}" if each in os.environ else each for each in values])


def words(ctx: click.Context, parameter: click.Parameter, values: Sequence[str]) -> list[str]:
    """A flag that may be repeated, or hold a list with commas."""
    return [word.strip() for value in values for word in value.split(",") if word.strip()]


def _finite(ctx: click.Context, parameter: click.Parameter, value: float | None) -> float | None:
    if value is not None and not math.isfinite(value):
        raise click.BadParameter(f"{value} is not a number.")
    return value


def _schema(ctx: click.Context, parameter: click.Parameter, value: str | None) -> Any:
    if value is None:
        return None
    from seams.records.schemas import parse_json

    try:
        if value.lstrip().startswith("{"):
            return parse_json(value)
        with open(value, encoding="utf-8-sig") as file:
            return parse_json(read_text(file, value))
    except (OSError, ValueError) as error:
        raise click.BadParameter(f"it is neither JSON nor a file of JSON: {error}") from None


def read_text(file: TextIO, what: str) -> str:
    try:
        text = file.read(MAX_FILE_CHARACTERS + 1)
    except UnicodeDecodeError:
        raise InvalidInput(f"{what} is not UTF-8 text.") from None
    if len(text) > MAX_FILE_CHARACTERS:
        raise InvalidInput(f"{what} is longer than {MAX_FILE_CHARACTERS:,} characters.")
    return text.removeprefix("\ufeff")


def command_of(arguments: Sequence[str]) -> str | list[str]:
    """One argument is a shell line, and several are an argv. Without `--`, none may be a flag of Seams's own."""
    ctx = click.get_current_context()
    own = {flag for param in ctx.command.params for flag in param.opts if flag.startswith("--")}
    if not ctx.meta["separated"] and (late := [word for word in arguments if word.partition("=")[0] in own]):
        flag = late[0].partition("=")[0]
        ctx.fail(f"{flag} comes after the command. Move it in front, or if it is the command's, put -- before that.")
    return arguments[0] if len(arguments) == 1 else list(arguments)


def interactive() -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()


json = click.option("--json", is_flag=True, help="Print what the API returns.")
key = click.option("--key", help="An idempotency key: repeating the command with it makes nothing new.")
detach = click.option("-d", "--detach", is_flag=True, help="Print only the run's id, and do not wait.")
patches = click.option(
    "--patch",
    "patches",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False, resolve_path=True),
    help="A composition file to apply after seams.yml.",
)
upload = click.option(
    "--upload", multiple=True, metavar="PATH", help="A local file or folder to send and lay out first."
)
paging = together(
    click.option("-n", "--max", "--limit", "limit", type=click.IntRange(1), default=50, help="How many. [default: 50]"),
    click.option("--cursor", help="Go on from where an earlier listing ended."),
    json,
)
of_a_run = together(
    click.option("--name", help="A name to find it by."),
    click.option("--tag", "tags", multiple=True, help="A tag to find it by."),
    click.option("--cwd", metavar="DIR", help="Its folder. Locally, the default is this one."),
    click.option("--workspace", metavar="NAME", help="A named folder that outlasts the run."),
    click.option("--volume", metavar="NAME", help="The volume that holds an absolute --cwd."),
    click.option("--repo", metavar="URL", help="A git repository to begin in a clone of."),
    click.option("--ref", metavar="REF", help="Its branch, tag or commit. [default: its default branch]"),
    click.option("--repo-secret", metavar="NAME", help="The secret that opens it, which the run never sees."),
    click.option("--start-from", metavar="ID", help="A run to begin in a copy of whose folder."),
    click.option("--setup", metavar="COMMAND", help="A command to run after each clone, --start-from or move."),
    click.option("-e", "--env", multiple=True, metavar="NAME[=VALUE]", callback=_variables, help="A variable."),
    click.option("--secret", "secrets", multiple=True, metavar="NAME", help="A worker's secret, as a variable."),
    click.option("--label", "labels", multiple=True, metavar="K=V", callback=pairs, help="A label its worker needs."),
    click.option("--sandbox", metavar="MODE", help="read-only, workspace-write or full-access."),
    click.option("--network/--no-network", default=None, help="Whether a sandbox may use the network."),
    click.option("--host", "hosts", multiple=True, metavar="HOST", callback=words, help="Reach only these hosts."),
    click.option("--timeout", metavar="DURATION", help="For one attempt: 90s, 15m, 1h30m, 2d."),
    click.option("--start-timeout", metavar="DURATION", help="For getting started at all."),
    click.option("--priority", type=int, help="Higher goes first. [default: 0]"),
    click.option("--limit", "limits", multiple=True, metavar="NAME", help="A limit that it counts against."),
    click.option("--after", multiple=True, metavar="ID", callback=words, help="A run that must succeed first."),
    click.option("--save", multiple=True, metavar="GLOB", help="Files to keep at the end."),
    click.option("--fetch", multiple=True, metavar="ID", callback=words, help="A run whose files to lay out first."),
    upload,
    click.option("--webhook", "webhook_url", metavar="URL", help="Where to post its end, and its approvals."),
    click.option("--webhook-on", multiple=True, metavar="EVENT", callback=words, help="A final state, or approval."),
    click.option("--webhook-format", metavar="FORMAT", help="json or slack. [default: json]"),
)
of_a_job = together(
    click.option("--shell", metavar="NAME", help="bash or pwsh. [default: bash]"),
    click.option("--provider", metavar="NAME", help="A shell provider, such as bash-sandbox."),
    click.option("--strict", is_flag=True, default=None, help="Stop a script at its first command that fails."),
    click.option("--cpus", type=float, metavar="N", callback=_finite, help="Processors to set aside for it: 0.5, 8."),
    click.option("--memory", metavar="SIZE", help="Memory to set aside, past which it is ended: 512M, 8G."),
    click.option("--gpus", type=int, metavar="N", help="GPUs that it has to itself."),
    click.option("--retries", type=int, help="Extra attempts."),
    click.option("--retry-on", multiple=True, metavar="CAUSE", callback=words, help="exit, timeout or lost."),
)
of_a_turn = together(
    click.option("-s", "--session", "session_id", metavar="ID", help="Continue this session."),
    click.option("--agent", metavar="NAME", help="The agent of a new session."),
    click.option("--mode", metavar="MODE", help="If the session is busy: queue, steer, interrupt or reject."),
    click.option("--attach", multiple=True, metavar="ID", callback=words, help="A run whose output it may read."),
    click.option("--output-schema", metavar="JSON|FILE", callback=_schema, help="A JSON Schema for its output."),
    click.option("--check", metavar="COMMAND", help="A command that must exit 0 before the turn succeeds."),
)
