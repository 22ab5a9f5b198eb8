"""The entry point: finds the command, and turns whatever goes wrong into one message."""

import gc
import os
import sys
from importlib import import_module

import click

from seams.errors import SeamsError

from . import terminal

# A module is imported only when one of its commands is called. Each command is its attribute of that name.
COMMANDS = {
    "jobs": "run logs wait",
    "turns": "ask",
    "runs": "ls show why cancel retry spill download diff",
    "approvals": "approvals approve deny answer",
    "schedules": "schedule",
    "workflows": "workflow signal",
    "sets": "apply",
    "webhooks": "webhook",
    "sessions": "session",
    "limits": "limit",
    "workspaces": "workspace",
    "fleet": "workers api scheduler worker",
    "service": "up down status doctor",
    "units": "service",
    "config": "config",
    "secrets": "secret",
    "tokens": "token console",
    "scaffold": "new",
    "mcp": "mcp",
    "backups": "backup restore",
}

ELSEWHERE = {"ps": "ls", "start": "up", "stop": "down", "kill": "cancel", "help": "--help", "version": "--version"}
"""What other programs call these."""

SERVICE_FAILED = 125
"""The exit code for Seams's own failure in the commands that otherwise exit with a run's code."""
COLLECT_AFTER = 20_000
"""New objects. At Python's own 700, a fifth of the time to start a role goes to the garbage collector."""


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return " ".join(COMMANDS.values()).split()

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        for module, names in COMMANDS.items():
            if cmd_name in names.split():
                command: click.Command = getattr(import_module(f"{__package__}.{module}"), cmd_name)
                return command
        return None

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in (names := self.list_commands(ctx)) and not ctx.resilient_parsing:
            meant = ELSEWHERE.get(args[0])
            hint = f" Did you mean {meant}?" if meant else terminal.suggestion(args[0], names)
            ctx.fail(f"No such command {args[0]!r}.{hint}")
        ctx.meta["separated"] = "--" in args
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> None:
        try:
            super().invoke(ctx)
            sys.stdout.flush()
        except (click.ClickException, click.exceptions.Exit):
            raise
        except (KeyboardInterrupt, click.Abort):
            ctx.exit(terminal.INTERRUPTED)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python's last flush fails aloud
            ctx.exit(terminal.PIPE_CLOSED)
        except Exception as error:
            if os.environ.get("SEAMS_TRACEBACK"):
                raise
            terminal.note(_explain(error))
            ctx.exit(SERVICE_FAILED if ctx.invoked_subcommand in ("run", "wait", "ask") else 1)


def _explain(error: Exception) -> str:
    if isinstance(error, SeamsError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    return f"Unexpected {type(error).__name__}: {error}. Set SEAMS_TRACEBACK=1 to see where."


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog=terminal.examples("seams run -- make test", "seams ask 'Why does the build fail?'", "seams COMMAND --help"),
)
@click.version_option(package_name="seams-fleet", message="seams %(version)s")
def seams() -> None:
    """Run shell jobs, agents' turns and schedules on a fleet of workers, and lose none of them."""


def main() -> None:
    gc.set_threshold(COLLECT_AFTER)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    seams(prog_name="seams")
