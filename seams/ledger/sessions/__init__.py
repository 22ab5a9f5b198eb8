"""Sessions and their turns: the log, the inbox, and the jobs and subagents that an agent starts."""

from seams.ledger.sessions.children import MAX_OPEN, collect, kill_job, readable, start_child, start_job
from seams.ledger.sessions.events import events_after, page_of_events
from seams.ledger.sessions.forks import fork, rebuild
from seams.ledger.sessions.messages import draft_session, new_session, open_session, send_message, submit_turn, turn_in
from seams.ledger.sessions.moves import (
    Entry,
    arrive,
    cast_off,
    catch_up,
    enter_folder,
    folders_to_move,
    move_in,
    stranded_volumes,
)
from seams.ledger.sessions.queries import (
    add_all,
    family_of,
    find,
    get,
    grant,
    leave_message,
    lock,
    may_read,
    open_runs,
    resolve,
    rows_page,
)
from seams.ledger.sessions.turns import (
    Progress,
    begin_turn,
    commit_step,
    finish_turn,
    hand_back_turn,
    park_turn,
)
from seams.ledger.sessions.views import page, present, search, show
from seams.records.parking import Parking

__all__ = [
    "MAX_OPEN",
    "Entry",
    "Parking",
    "Progress",
    "add_all",
    "arrive",
    "begin_turn",
    "cast_off",
    "catch_up",
    "collect",
    "commit_step",
    "draft_session",
    "enter_folder",
    "events_after",
    "family_of",
    "find",
    "finish_turn",
    "folders_to_move",
    "fork",
    "get",
    "grant",
    "hand_back_turn",
    "kill_job",
    "leave_message",
    "lock",
    "may_read",
    "move_in",
    "new_session",
    "open_runs",
    "open_session",
    "page",
    "page_of_events",
    "park_turn",
    "present",
    "readable",
    "rebuild",
    "resolve",
    "rows_page",
    "search",
    "send_message",
    "show",
    "start_child",
    "start_job",
    "stranded_volumes",
    "submit_turn",
    "turn_in",
]
