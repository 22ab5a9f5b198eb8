"""A steering message is read by its turn, or dropped openly."""

import pytest
from support.desk import ME

from seams.ledger import runs, sessions
from seams.ledger.runs import Claim
from seams.records.budgets import Budget
from seams.records.events import UserSaid
from seams.records.options import NewTurn, TurnSpec
from seams.records.runs import Reason, Result, State
from seams.records.waits import Wait, WaitKind


def begin(desk):
    [turn] = desk.take()
    desk.write(sessions.begin_turn, Claim.of(turn), Budget())
    return turn


def say(desk, turn, text, **options):
    desk.now += 1
    return desk.write(sessions.send_message, turn.session_id, TurnSpec(text=text, **options), ME)


def said(desk, turn):
    log = desk.read(sessions.events_after, turn.session_id, 0)
    return [(event.type, event.data["text"]) for event in log if "text" in event.data]


@pytest.mark.parametrize("ending", ["fails", "is cancelled", "is cancelled in the queue"])
def test_one_that_its_turn_did_not_read_never_reaches_the_next(desk, ending):
    turn = desk.write(sessions.submit_turn, NewTurn(text="first"), ME)
    turn = turn if "queue" in ending else begin(desk)
    assert say(desk, turn, "stop that", mode="steer").id == turn.id
    if "cancelled" in ending:
        desk.cancel(turn)
    if "queue" not in ending:
        desk.write(sessions.finish_turn, Claim.of(turn), State.FAILED, Reason.MODEL, Result(error="It broke."))
    assert "A steering message was dropped unread" in desk.read(runs.show, turn.id).error
    say(desk, turn, "second"), begin(desk)
    assert said(desk, turn)[-2:] == [("message-dropped", "stop that"), ("user-message", "second")]


def test_one_that_an_earlier_release_left_behind_is_dropped_and_news_is_kept(desk):
    turn = desk.write(sessions.submit_turn, NewTurn(text="first"), ME)
    desk.cancel(turn)
    for message in (UserSaid(text="stale"), UserSaid(text="news", source="job")):
        desk.write(sessions.leave_message, turn.session_id, message)
    say(desk, turn, "second"), begin(desk)
    assert said(desk, turn) == [("message-dropped", "stale"), ("user-message", "news"), ("user-message", "second")]


def test_one_wakes_a_turn_that_waits_to_ask_the_model_again(desk):
    desk.write(sessions.submit_turn, NewTurn(text="first"), ME)
    turn, pause = begin(desk), sessions.Parking(Reason.RETRY, [Wait(WaitKind.TIMER, deadline=desk.now + 3600)])
    desk.write(sessions.leave_message, turn.session_id, UserSaid(text="news", source="job"))
    assert desk.write(sessions.park_turn, Claim.of(turn), pause)
    say(desk, turn, "try the other way", mode="steer")
    assert desk.state(turn) == "queued"
    assert not desk.write(sessions.park_turn, Claim.of(begin(desk)), pause), "it parked with the message unread"
