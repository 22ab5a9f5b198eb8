"""A live chat with a session: its events scroll by while the person types."""

import sys
import time
from threading import Condition, Thread

from seams.client import Client
from seams.errors import SeamsError, Unavailable
from seams.records.events import Event
from seams.records.sessions import Approval

from . import terminal
from .approvals import chosen, describe
from .transcript import Transcript

HELP = (
    "Type a message, or /allow, /answer TEXT, /deny [REASON], /cancel, /quit. Ctrl-C leaves, and the session goes on."
)
RECENT_EVENTS = 200


class Chat:
    def __init__(self, client: Client, session_id: str, mode: str) -> None:
        self._client = client
        self._session = client.session(session_id)
        self._mode = mode
        self._transcript = Transcript(sys.stdout)
        self._offered: Approval | None = None
        """The approval that was last shown. No other can be decided from here."""
        self._last_turn: str | None = None
        self._seq = max(0, self._session.seq - RECENT_EVENTS)
        self._progress = Condition()
        self._lost: Exception | None = None

    def run(self) -> None:
        terminal.note(f"Attached to {self._session.id}. {HELP}")
        if self._seq:
            terminal.note(f"Earlier events: `seams session show {self._session.id}`")
        Thread(target=self._follow, daemon=True).start()
        self._catch_up()
        self._offer_approvals()
        Thread(target=self._watch_turn, daemon=True).start()
        try:
            self._converse()
        finally:
            self._transcript.lock.acquire()  # for good, so that no thread is writing as the program ends

    def _converse(self) -> None:
        for line in map(str.strip, sys.stdin):
            if self._lost:
                raise self._lost
            if line == "/quit":
                return
            try:
                self._obey(line)
            except SeamsError as error:
                terminal.note(str(error))
        if self._last_turn and not sys.stdin.isatty():
            self._client.wait(self._last_turn)
            self._catch_up()

    def _obey(self, line: str) -> None:
        word, _, rest = line.partition(" ")
        if word in ("/allow", "/answer", "/deny"):
            if not (offered := self._offered):
                terminal.note("Nothing waits for approval.")
            elif word == "/answer":
                self._client.answer(offered.id, chosen(offered, rest.strip()))
            else:
                (self._client.approve if word == "/allow" else self._client.deny)(offered.id, rest or None)
            self._offer_approvals()
        elif word == "/cancel":
            if turn_id := self._client.session(self._session.id).turn_id:
                self._client.cancel(turn_id)
            else:
                terminal.note("No turn is in progress.")
        elif word.startswith("/") and word[1:].isalpha():
            terminal.note(HELP)
        elif line:
            self._last_turn = self._client.ask(line, session_id=self._session.id, mode=self._mode).id

    def _follow(self) -> None:
        try:
            for item in self._client.watch(self._session.id, after=self._seq):
                self._transcript.add(item)
                if isinstance(item, Event):
                    with self._progress:
                        self._seq = item.seq
                        self._progress.notify_all()
        except Exception as error:
            with self._progress:
                self._lost = error
                self._progress.notify_all()
            if isinstance(error, SeamsError) and sys.stdin.isatty():
                terminal.note(f"{error} Press Enter to leave.")

    def _catch_up(self) -> None:
        last = self._client.session(self._session.id).seq
        with self._progress:
            self._progress.wait_for(lambda: self._seq >= last or self._lost)
        if self._lost:
            raise self._lost

    def _watch_turn(self) -> None:
        """Neither a subagent's approval nor a model's trouble leaves an event here, to be listened for."""
        told = None
        while not self._lost:
            time.sleep(1)
            try:
                self._offer_approvals()
                turn_id = self._client.session(self._session.id).turn_id
                if told != (told := self._client.get(turn_id).model_trouble if turn_id else None) and told:
                    self._transcript.line(told.sentence(time.time()), "yellow")
            except Unavailable:
                continue
            except SeamsError:
                return

    def _offer_approvals(self) -> None:
        """One at a time, so that /allow can only mean the one last shown."""
        turn_id = self._client.session(self._session.id).turn_id
        pending = self._client.approvals(run_id=turn_id).items if turn_id else []
        with self._transcript.lock:
            if not pending:
                self._offered = None
            elif not self._offered or all(approval.id != self._offered.id for approval in pending):
                word = "/answer TEXT" if pending[0].question else "/allow"
                self._transcript.line(f"{describe(pending[0])}\nType {word}, or /deny [REASON].", "yellow")
                self._offered = pending[0]
