"""An outside agent's private HOME. It is on a worker while a turn is, and between turns in a snapshot of its own."""

import asyncio
import json
import logging
import os
import time
from collections.abc import AsyncIterator, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from fnmatch import fnmatchcase
from functools import partial
from uuid import uuid4

from seams.errors import Conflict, InvalidInput, SeamsError, TooLarge, Unavailable
from seams.ledger import Fenced, Ledger, sessions, snapshots
from seams.ledger.runs import Claim
from seams.records.files import Entry
from seams.records.runs import Reason
from seams.records.waits import Wait, WaitKind
from seams.runtime.atomic_files import DRAFT
from seams.spill.definition import SpillStore
from seams.tools.definition import Park, Turn
from seams.workspace.folders import Folder, Names, remove_tree
from seams.workspace.manifest import Item
from seams.workspace.snapshots import Snapshots, to_its_end
from seams.workspace.volume import Volume

log = logging.getLogger(__name__)

MAX_BYTES = 64 << 20
STORE_PAUSE = 10.0
CACHES = {".cache", ".npm", ".bun", ".cargo", ".rustup", "node_modules", ".tmp"}
CREDENTIAL_FOLDERS = {".ssh", ".aws", ".azure", ".gnupg", ".docker", ".kube", "gcloud", "gh"}
CREDENTIAL_FILES = ("*auth*.json", "*cred*", "*token*.json", ".env", ".netrc", ".npmrc", ".pypirc", ".pgpass")

_HOME, _CHECKPOINT = "home", "checkpoint.json"


@dataclass
class Checkpoint:
    """What the driver knows of the state in a HOME. It is kept in the same snapshot, so the two always match."""

    session_id: str | None = None
    """The agent's own."""
    seq: int = 0
    """The agent is sure to remember the log up to this event."""
    cost: float = 0
    """What it has reported for its whole session."""


class Home:
    def __init__(self, turn: Turn, seeded: Collection[str]) -> None:
        """The `seeded` paths are written at each start. They may hold a key, and are not kept."""
        self._turn, self._ledger, self._seeded = turn, turn.ctx[Ledger], seeded
        # The same path in each turn, since agents store absolute paths. As a draft, it is collected if its worker dies.
        self.top = turn.ctx[Volume].path / f"{DRAFT}home-{turn.session_id}"
        self.path = self.top / _HOME
        self.checkpoint = Checkpoint()
        self._held: int | None = None
        self._saved: tuple[list[Entry], bytes] | None = None
        self._trouble = ""

    async def restore(self) -> None:
        """It stays empty if the session has none. Raises `Park` while the store is down."""
        await self.clear()
        store, ledger = self._turn.ctx.get(SpillStore), self._ledger
        if not store or not (id := await ledger.consult(snapshots.marked, self._turn.session_id, snapshots.HOME)):
            return
        try:
            await Snapshots(ledger, store).restore(id, Folder(self.top), synced=False)
        except Unavailable:
            raise Park(Reason.RETRY, Wait(WaitKind.TIMER, deadline=ledger.now() + STORE_PAUSE)) from None
        except SeamsError as error:
            log.warning("The HOME of the agent of %s could not be restored: %s", self._turn.session_id, error)
            await self.clear()
            return
        self.checkpoint = Checkpoint(**json.loads((self.top / _CHECKPOINT).read_bytes()))

    async def clear(self) -> None:
        await self.remove()
        await self._discard()  # what a lost worker has left
        self.path.mkdir(mode=0o700, parents=True)
        self._held, self.checkpoint, self._saved = os.open(self.top, os.O_RDONLY), Checkpoint(), None

    async def remove(self) -> None:
        """Unless a worker that has taken the turn over has put its own in this place."""
        if (held := self._held) is None:
            return
        self._held = None
        try:
            with suppress(FileNotFoundError):
                if os.path.samestat(os.fstat(held), self.top.stat()):
                    await self._discard()
        finally:
            os.close(held)

    def touch(self) -> None:
        """A draft that has not changed for a day is deleted."""
        if self._held is not None:
            os.utime(self._held)

    async def save(self, secrets: Sequence[bytes]) -> None:
        """If that fails, the session keeps an older HOME, and the transcript makes up for what that lacks."""
        if not (store := self._turn.ctx.get(SpillStore)) or not self.checkpoint.session_id:
            return
        turn, folder, checkpoint = self._turn, Folder(self.top, _HOME), json.dumps(asdict(self.checkpoint)).encode()
        try:
            listing = await to_its_end(partial(folder.listing, _is_kept, _may_hold_state))
            entries = [entry for entry in listing.entries if entry.path not in self._seeded]
            if (entries, checkpoint) == self._saved:
                return
            if sum(entry.bytes for entry in entries) > MAX_BYTES:
                raise TooLarge(f"It has more than {MAX_BYTES >> 20} MiB.")

            files = [(Item(_CHECKPOINT, "file", 0o600, time.time_ns(), len(checkpoint)), checkpoint)]
            files += await to_its_end(lambda: list(_read(folder, entries, secrets)))

            async def content() -> AsyncIterator[bytes]:
                for _, data in files:
                    yield data

            items = [item for item, _ in files]
            snapshot = await Snapshots(self._ledger, store).assemble(turn.run_id, items, content())
            await self._ledger.insist(sessions.keep_home, Claim(turn.run_id, turn.epoch), snapshot)
            self._saved = entries, checkpoint
        except Fenced:
            raise
        except (Conflict, FileNotFoundError):
            pass  # the agent is writing to it
        except (SeamsError, OSError) as error:
            if self._trouble != str(error):
                log.warning("The HOME of the agent of %s could not be kept: %s", turn.session_id, error)
            self._trouble = str(error)

    async def _discard(self) -> None:
        with suppress(FileNotFoundError):
            aside = self.top.rename(self.top.with_name(f"{DRAFT}{uuid4().hex}"))
            await asyncio.to_thread(remove_tree, aside)


def _may_hold_state(names: Names) -> bool:
    return names[-1] not in CACHES and names[-1] not in CREDENTIAL_FOLDERS


def _is_kept(names: Names) -> bool:
    return not any(fnmatchcase(names[-1].lower(), pattern) for pattern in CREDENTIAL_FILES)


def _spellings(secret: bytes) -> set[bytes]:
    """Agents keep their transcripts as JSON, and often a tool's result as JSON within that."""
    found, text = {secret}, os.fsdecode(secret)
    for ascii in (True, False):
        once = json.dumps(text, ensure_ascii=ascii)[1:-1]
        found |= {os.fsencode(once), os.fsencode(json.dumps(once, ensure_ascii=ascii)[1:-1])}
    return found


def _read(folder: Folder, entries: Sequence[Entry], secrets: Sequence[bytes]) -> Iterator[tuple[Item, bytes]]:
    """Stars of the same length take a secret's place, so that a database stays readable."""
    hidden = sorted({each for secret in secrets for each in _spellings(secret)}, key=len, reverse=True)
    for entry in entries:
        try:
            data = b"".join(folder.read(entry.path, entry.bytes))
        except InvalidInput:  # it has gone since it was listed, as locks do
            continue
        for secret in hidden:
            data = data.replace(secret, b"*" * len(secret))
        modified = int((entry.modified or 0) * 1e9)
        yield Item(f"{_HOME}/{entry.path}", entry.type, entry.mode, modified, len(data), target=entry.target), data
