"""Work that runs later, or again and again."""

import json as jsonlib
import shlex
from datetime import datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

import click

from seams.client import requests
from seams.client.transport import finish
from seams.records.durations import format_duration
from seams.records.schedules import Schedule

from . import clients, flags, runs, terminal
from .terminal import examples
from .times import parse_time, zone_of

_id = click.argument("name_or_id", metavar="ID")
_tz = click.option("--tz", metavar="ZONE", help="An IANA zone, such as Europe/Berlin. [default: this machine's]")
_timing = flags.together(
    click.option("--in", "in_", metavar="DURATION", help="Once, this long from now."),
    click.option("--at", metavar="TIME", help="Once: '2030-01-31 09:00', 'tomorrow 9:00' or '17:30'."),
    click.option("--every", metavar="DURATION", help="At this interval."),
    click.option("--cron", metavar="LINE", help="By a cron line: '30 2 * * MON-FRI', @daily."),
    _tz,
    click.option("--until", metavar="TIME", help="Not after this time."),
)
_fields = flags.together(
    _timing,
    click.option("--count", type=int, help="End after this many runs."),
    click.option("--jitter", metavar="DURATION", help="Start each run up to this long after it is due."),
    click.option("--overlap", metavar="POLICY", help="If the last run goes on: skip (default), queue, allow, replace."),
    click.option("--catch-up", metavar="POLICY", help="After downtime: latest (default), all or none."),
    click.option("--ask", metavar="PROMPT", help="Send this to an agent, in place of running a command."),
    click.option("--workflow", metavar="NAME", help="Start this kept workflow, in place of running a command."),
    click.option("--input", "inputs", multiple=True, metavar="K=V", callback=flags.pairs, help="An input of it."),
    flags.of_a_run,
    flags.of_a_job,
    flags.of_a_turn,
    flags.json,
    click.argument("command", nargs=-1),
)


def _typed(fields: dict[str, Any], command: tuple[str, ...]) -> dict[str, Any]:
    return flags.given(fields) | ({"run": flags.command_of(command)} if command else {})


def _instants(typed: dict[str, Any]) -> dict[str, datetime]:
    return {name: parse_time(typed[name], typed.get("tz")) for name in ("at", "until") if name in typed}


def _understood(fields: dict[str, Any], command: tuple[str, ...] = ()) -> dict[str, Any]:
    typed = _typed(fields, command)
    return typed | _instants(typed)


def _in_words(instant: datetime, tz: str) -> str:
    return f"{terminal.moment(instant, ZoneInfo(tz))} ({terminal.relative(instant)})"


def _rhythm(each: Schedule) -> str:
    if each.cron:
        return f"{each.cron} ({each.tz})"
    return f"every {format_duration(timedelta(seconds=each.every))}" if each.every else "once"


def _target(each: Schedule) -> str:
    if each.workflow:
        return f"workflow: {each.workflow.get('name') or ', '.join(each.workflow['steps'])}"
    command = (each.job or {}).get("command", "")
    return f"ask: {each.turn['text']}" if each.turn else command if isinstance(command, str) else shlex.join(command)


def _last(each: Schedule) -> str | None:
    for last in (outcome for outcome in each.recent if outcome.state.final):
        reason = f"exit {last.exit_code}" if last.exit_code else last.reason
        return f"{last.state} ({reason})" if reason else last.state
    return None


def _outlook(each: Schedule) -> str:
    if each.error:
        return each.error
    if each.state == "paused" or not each.next:
        return f"{each.id} is paused." if each.state == "paused" else f"{each.id} has no more runs to come."
    first, *later = each.next[:3]
    then = "".join(f", then {terminal.moment(instant, ZoneInfo(each.tz))}" for instant in later)
    end = f" It ends at {terminal.moment(each.until, ZoneInfo(each.tz))}." if each.until else ""
    return f"{each.id} runs {'next' if later else 'once,'} on {_in_words(first, each.tz)}{then}.{end}"


@click.group(epilog=examples("seams schedule add --every 1h -- ./sync.sh", "seams schedule ls"))
def schedule() -> None:
    """Run jobs and agents later, or again and again.

    ID is a schedule's id or its name.
    """


@schedule.command(
    context_settings=flags.TAKES_A_COMMAND,
    epilog=examples(
        "seams schedule add --in 20m -- make deploy",
        "seams schedule add --name deps --cron '30 2 * * *' --tz Europe/Berlin --ask 'Update the dependencies'",
    ),
)
@_fields
@flags.key
def add(command: tuple[str, ...], json: bool, key: str | None, **fields: Any) -> None:
    """Add a schedule, and print its id."""
    typed = _typed(fields, command)
    added = finish(requests.add_schedule(clients.connection(), typed, key, _instants(typed)))
    terminal.warn(added.warnings)
    if json:
        terminal.as_json(added)
        return
    terminal.say(added.id)
    terminal.note(_outlook(added))


@schedule.command(
    epilog=examples("seams schedule edit deps --cron '0 4 * * *'", "seams schedule edit sync -- ./new.sh")
)
@_id
@_fields
@click.option("--clear", multiple=True, type=click.Choice(["name", "until", "count", "jitter"]), help="Unset this.")
def edit(name_or_id: str, command: tuple[str, ...], clear: tuple[str, ...], json: bool, **fields: Any) -> None:
    """Change a schedule, from now on.

    A new command or prompt replaces the old one, together with all the options of its runs.
    """
    edited = clients.client().edit_schedule(name_or_id, **_understood(fields, command) | dict.fromkeys(clear))
    terminal.warn(edited.warnings)
    if json:
        terminal.as_json(edited)
        return
    terminal.say(_outlook(edited))


@schedule.command(epilog=examples("seams schedule preview --cron '0 9 * * MON' --tz Asia/Tokyo --count 3"))
@_timing
@click.option("--after", metavar="TIME", help="Look ahead from this time, not from now.")
@click.option("--count", type=int, help="How many. [default: 5]")
@flags.json
def preview(json: bool, after: str | None, **fields: Any) -> None:
    """Print when a timing would run, and add nothing."""
    zone = zone_of(fields["tz"])
    coming = clients.client().preview(**_understood(fields), after=after and parse_time(after, zone.key))
    terminal.warn(coming.warnings)
    if json:
        terminal.as_json(coming)
        return
    terminal.say("\n".join(_in_words(instant, zone.key) for instant in coming.next) or "It would never run.")


@schedule.command(epilog=examples("seams schedule ls"))
@flags.paging
def ls(json: bool, **paging: Any) -> None:
    """List schedules."""

    def row(each: Schedule) -> list[object]:
        coming = terminal.relative(each.next[0]) if each.next and each.state == "active" else None
        if each.error:
            return [each.id, each.name, "unreadable", None, None, None, each.error]
        return [each.id, each.name, each.state, _rhythm(each), coming, _last(each), _target(each)]

    terminal.listing(
        clients.client().schedules(**paging), json, "ID NAME STATE WHEN NEXT LAST WHAT", row, "No schedules."
    )


@schedule.command(epilog=examples("seams schedule show deps"))
@flags.json
@_id
def show(name_or_id: str, json: bool) -> None:
    """Show a schedule and its latest runs."""
    client = clients.client()
    found = client.get_schedule(name_or_id)
    terminal.warn(found.warnings)
    if json:
        terminal.as_json(found)
        return
    if found.error:
        terminal.details(found.model_dump(include={"id", "name", "error"}))
        return
    target = flags.given(found.job or found.turn or {})
    options = {name: value for name, value in target.items() if name not in ("command", "text")}
    terminal.details(
        {
            **found.model_dump(include={"id", "name", "state"}),
            "when": _rhythm(found),
            "next": "\n".join(_in_words(instant, found.tz) for instant in found.next),
            "what": _target(found),
            "options": jsonlib.dumps(options, ensure_ascii=False) if options else None,
            "overlap": found.overlap,
            "catch up": found.catch_up,
            "jitter": found.jitter and format_duration(timedelta(seconds=found.jitter)),
            "until": found.until,
            "fired": f"{found.fired} of {found.count}" if found.count else found.fired,
            "last": ": ".join(
                filter(None, [_last(found), next((e.cause for e in found.recent if e.state.final), None)])
            ),
            "created by": found.created_by,
        }
    )
    if history := client.runs(schedule_id=found.id, limit=10).items:
        print()
        terminal.table(runs.HEADINGS, map(runs.row, history))


@schedule.command(epilog=examples("seams schedule pause deps"))
@_id
def pause(name_or_id: str) -> None:
    """Start no more runs until it is resumed."""
    terminal.say(_outlook(clients.client().pause(name_or_id)))


@schedule.command(epilog=examples("seams schedule resume deps"))
@_id
def resume(name_or_id: str) -> None:
    """Go on after a pause."""
    terminal.say(_outlook(clients.client().resume(name_or_id)))


@schedule.command(epilog=examples('seams logs -f "$(seams schedule trigger deps)"'))
@flags.key
@_id
def trigger(name_or_id: str, key: str | None) -> None:
    """Start a run now, and print its id."""
    terminal.say(clients.client().trigger(name_or_id, key=key).id)


@schedule.command(epilog=examples("seams schedule backfill report --start 2026-01-01 --end '2026-01-07 23:59'"))
@click.option("--start", "--from", "start", required=True, metavar="TIME", help="The earliest occurrence to run.")
@click.option("--end", "--to", "end", required=True, metavar="TIME", help="The latest. A bare date is its midnight.")
@_tz
@flags.key
@flags.json
@_id
def backfill(name_or_id: str, start: str, end: str, tz: str | None, key: str | None, json: bool) -> None:
    """Run the occurrences of a past period."""
    first, last = parse_time(start, tz), parse_time(end, tz)
    typed, instants = {"start": start, "end": end}, {"start": first, "end": last}
    page = finish(requests.backfill(clients.connection(), name_or_id, typed, key, instants))
    terminal.note(f"From {terminal.moment(first, first.tzinfo)} to {terminal.moment(last, last.tzinfo)}.")
    terminal.listing(page, json, runs.HEADINGS, runs.row, "No occurrence in that period was left to run.")


@schedule.command(epilog=examples("seams schedule rm deps"))
@_id
def rm(name_or_id: str) -> None:
    """Delete a schedule. Its runs stay."""
    client = clients.client()
    found = client.get_schedule(name_or_id)
    client.delete_schedule(found.id)
    terminal.say(f"Deleted {found.id}.")
