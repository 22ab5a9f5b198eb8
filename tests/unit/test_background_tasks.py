import asyncio

from seams.runtime.supervision import end_all, supervised, supervised_thread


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


def test_a_duty_ends_though_its_clean_up_has_replaced_the_first_cancellation():
    async def duty():
        try:
            await asyncio.sleep(60)
        except asyncio.CancelledError:
            raise TimeoutError from None

    async def stop():
        duties = iter([duty, asyncio.Event().wait])
        task = asyncio.create_task(supervised("The duty", lambda: next(duties)()))
        await asyncio.sleep(0)
        await end_all(task)
        return task.cancelled()

    assert asyncio.run(stop())
