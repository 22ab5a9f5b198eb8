"""Trying a program once, at start, without the keeper."""

import asyncio
import subprocess
from collections.abc import Mapping, Sequence

from seams.runtime.job_user import JobUser

PROBE_SECONDS = 20


async def probe(argv: Sequence[str], env: Mapping[str, str] | None = None, user: JobUser | None = None) -> str | None:
    """None if it exits 0, and otherwise what went wrong."""

    def run() -> str | None:
        try:
            ended = subprocess.run(
                argv,
                env={} if user and env is None else env,
                input=b"",
                capture_output=True,
                timeout=PROBE_SECONDS,
                start_new_session=True,
                user=user.uid if user else None,
                group=user.gid if user else None,
                cwd="/" if user else None,
            )
        except OSError as error:
            return f"{argv[0]}: {error.strerror}"
        except subprocess.TimeoutExpired:
            return f"no answer within {PROBE_SECONDS} seconds"
        said = " ".join(ended.stderr.decode(errors="replace").split())[-300:]
        return (said or f"exit code {ended.returncode}") if ended.returncode else None

    return await asyncio.to_thread(run)
