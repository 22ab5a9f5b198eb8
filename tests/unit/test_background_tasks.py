import asyncio

from seams.runtime.supervision import supervised, supervised_thread


def flaky(tries):
    tries.append(None)
    if len(tries) == 1:
        raise KeyError("unforeseen")


def test_a_duty_that_breaks_is_logged_and_started_again(caplog):
    in_task, in_thread = [], []
    thread = supervised_thread("The thread", lambda: flaky(in_thread))
    asyncio.run(supervised("The task", lambda: asyncio.to_thread(flaky, in_task)))
    thread.join(30)
    assert (len(in_task), len(in_thread), thread.is_alive()) == (2, 2, False)
    assert sorted(caplog.messages) == ["The task broke, and starts again", "The thread broke, and starts again"]
