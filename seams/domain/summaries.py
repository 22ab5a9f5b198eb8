"""A run in words, for a model to read."""

import json

from seams.records.runs import Kind, Output, Run, Stream


def headline(run: Run) -> str:
    what = (
        run.name
        or (run.command if isinstance(run.command, str) else " ".join(run.command or []))
        or run.text
        or run.kind
    )
    facts = [run.state, run.reason if run.reason != "exit" else None]
    facts += [
        None if run.exit_code is None else f"exit code {run.exit_code}",
        (run.signal and f"signal {run.signal}") or None,
    ]
    return f"{run.id} ({what:.200}): {', '.join(filter(None, facts))}"


def _ending(text: str, room: int) -> str:
    data = text.encode()
    return (
        text
        if len(data) <= room
        else f"{data[: room // 4].decode(errors='ignore')}\n[…]\n{data[-room * 3 // 4 :].decode(errors='ignore')}"
    )


def summary_of(run: Run, room: int) -> str:
    """Its state and its output, the output within about `room` bytes."""
    lines = [headline(run), *filter(None, [run.error])]
    if run.kind is not Kind.JOB:
        said = run.answer if run.output is None else json.dumps(run.output)
        return "\n".join([*lines, *([_ending(said, room)] if said else [])])
    outputs: dict[Stream, Output] = {
        stream: found for stream in Stream if (found := getattr(run, stream)) and found.bytes
    }
    for stream, output in outputs.items():
        whole = f", all of it at {output.locator}" if output.locator else ""
        lines += [
            f"[{stream}, {output.bytes:,} bytes{whole}]",
            _ending(output.preview, room // len(outputs)).rstrip("\n"),
        ]
    return "\n".join(lines)
