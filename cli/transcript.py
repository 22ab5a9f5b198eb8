"""A session's events, as people read them."""

import json
import sys
from threading import RLock
from typing import TextIO

from seams.client import Client
from seams.records import events as facts
from seams.records.events import Delta, Event
from seams.records.messages import AssistantMessage
from seams.records.runs import State

from . import terminal


def _call(fact: facts.ToolStarted | facts.ApprovalRequested) -> str:
    alone = [*fact.arguments.values()] if len(fact.arguments) == 1 else []
    what = alone[0] if alone and isinstance(alone[0], str) else json.dumps(fact.arguments, ensure_ascii=False)
    return f"{fact.tool}: {terminal.one_line(what)}"


class Transcript:
    """Writes events as they come. At a terminal, answers appear as they stream.

    As `progress`, it leaves out what the caller of `ask` gets elsewhere: the prompt, the last answer and the outcome.
    """

    def __init__(self, stream: TextIO, *, progress: bool = False) -> None:
        self._stream = stream
        self._progress = progress
        self._live = stream.isatty() and sys.stdout.isatty()
        self._draft = ""
        self.streamed = ""
        """The last message, if all of it was seen to stream."""
        self.lock = RLock()
        """Held by whoever else needs the terminal."""

    def add(self, item: Event | Delta) -> None:
        with self.lock:
            if isinstance(item, Event):
                self._event(item.fact())
            elif self._live and item.kind == "text":
                self._go_on(item)
            elif item.kind == "restart" and self._draft:
                self.line("(the model is asked again)")
            self._stream.flush()

    def _go_on(self, delta: Delta) -> None:
        text = delta.text
        if delta.before not in (None, self._draft):
            self._end_draft()
            text = f"{delta.before}{text}"
        self._write(text)

    def _write(self, text: str) -> None:
        self._draft += text
        self._stream.write(terminal.harmless(text))

    def line(self, text: str, colour: str | None = "bright_black") -> None:
        with self.lock:
            self._end_draft()
            self._stream.write(terminal.paint(terminal.harmless(text), colour, self._stream) + "\n")
            self._stream.flush()

    def _end_draft(self) -> str:
        draft, self._draft = self._draft, ""
        if draft and not draft.endswith("\n"):
            self._stream.write("\n")
        return draft

    def _event(self, fact: facts.Fact | None) -> None:
        match fact:
            case facts.UserSaid() if not self._progress:
                images = "".join(f"\n[Image: {each.name}, {each.locator}]" for each in fact.images)
                self.line(f"\n{fact.source}> {fact.text}{images}", "cyan")
            case facts.MessageDropped():
                self.line(f"(dropped unread, since the turn ended: {fact.text})", "yellow")
            case facts.MessageWithdrawn():
                self.line("(a dropped message was withdrawn)")
            case facts.ModelAnswered():
                message = AssistantMessage(blocks=fact.blocks)
                if self._draft and message.text.startswith(self._draft):  # its last pieces were overtaken
                    self._write(message.text.removeprefix(self._draft))
                self.streamed = message.text if self._end_draft() == message.text else ""
                if message.text.strip() and not self.streamed and (message.calls or not self._progress):
                    self.line(message.text.rstrip(), None)
            case facts.ModelInterrupted():
                self.line("(interrupted)" if self._draft else f"{fact.text} (interrupted)")
            case facts.ToolStarted():
                self.line(f"* {_call(fact)}")
            case facts.ToolParked():
                self.line(f"  waiting ({fact.reason})" if fact.reason else "  waiting")
            case facts.ToolFinished():
                self.line(f"  {terminal.one_line(fact.text, 110)}", "red" if fact.is_error else "bright_black")
            case facts.ApprovalRequested() if not self._progress:
                self.line(f"? {fact.approval_id}: {fact.prompt}\n  {_call(fact)}", "yellow")
            case facts.ApprovalDecided() if fact.answer:
                self.line(f"  answered by {fact.by}: {fact.answer}")
            case facts.ApprovalDecided():
                verdict = f"  {'allowed' if fact.allowed else 'denied'} by {fact.by}"
                self.line(f"{verdict}: {fact.reason}" if fact.reason else verdict)
            case facts.Compacted():
                self.line("(the earlier history was summarised)")
            case facts.TurnEnded() if fact.state is not State.SUCCEEDED and not self._progress:
                self.line(
                    ": ".join(filter(None, [f"The turn ended as {fact.state}", fact.error or fact.reason])), "red"
                )


def print_turn(client: Client, session_id: str, run_id: str, follow: bool) -> None:
    transcript = Transcript(sys.stdout)
    for item in client.watch(session_id, run_id=run_id) if follow else client.events(session_id):
        if item.run_id == run_id:
            transcript.add(item)
