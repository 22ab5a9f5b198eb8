import asyncio
import threading
from itertools import permutations

import pytest
from pydantic import ValidationError

from seams import SeamsError, tool
from seams.kernel import Bail, Emit, Kernel, Parallel, Plugin, Registry, Row, Serial, Service, Status, Waterfall
from seams.tools.decorator import tool_of
from seams.tools.definition import ToolCall

pytestmark = pytest.mark.anyio


class Clock(Service, name="test-clock"):
    pass


class Alarm(Service, name="test-alarm"):
    pass


def row(id, apply=lambda ctx: None, inject=(), **fields):
    def applied(ctx, config):
        return apply(ctx)

    return Row(id, Plugin(id, applied, inject, scoped="children" in fields), **fields)


def provider(definition, inject=(), id=None):
    return row(id or definition.service_name, lambda ctx: ctx.provide(definition, definition()), inject)


@pytest.fixture
async def kernel():
    async with Kernel() as kernel:
        yield kernel


async def mount(kernel, *rows):
    mounted = [kernel.root.mount(each) for each in rows]
    await kernel.settle()
    return mounted


@pytest.mark.parametrize(
    "rows", list(permutations([provider(Clock), provider(Alarm, (Clock,)), row("u", inject=(Alarm,))]))
)
async def test_row_order_never_affects_activation(kernel, rows):
    assert {each.status for each in await mount(kernel, *rows)} == {Status.ACTIVE}


async def test_a_dependant_waits_for_its_provider_leaves_before_it_and_returns_with_the_next(kernel):
    found = []
    [user] = await mount(kernel, row("user", lambda ctx: ctx.effect(lambda: found.append(ctx.get(Clock))), (Clock,)))
    assert (user.status, user.missing) == (Status.PENDING, ["test-clock"])
    [clock] = await mount(kernel, provider(Clock))
    first = kernel.root[Clock]
    await clock.unmount()
    assert (user.status, found) == (Status.PENDING, [first])
    await mount(kernel, provider(Clock))
    assert user.status is Status.ACTIVE


async def test_a_plugin_that_raises_is_rolled_back_and_harms_no_other(kernel):
    def broken(ctx):
        ctx.provide(Clock, Clock())
        raise KeyError("oops")

    mounted = await mount(kernel, row("bad", broken), row("user", inject=(Clock,)), provider(Alarm))
    assert [each.status for each in mounted] == [Status.FAILED, Status.PENDING, Status.ACTIVE]
    assert (mounted[0].error.partition(" (at ")[0], kernel.root.get(Clock)) == ("KeyError: 'oops'", None)


async def test_a_second_provider_fails_and_names_the_first(kernel):
    _, second = await mount(kernel, provider(Clock, id="first"), provider(Clock, id="second"))
    assert "already provided by 'first'" in second.error


async def test_effects_are_undone_in_reverse_once_each_and_past_one_that_raises(kernel):
    undone, ctx = [], kernel.root.child()

    async def slowly():
        await asyncio.sleep(0)
        undone.append("slow")

    ctx.effect(lambda: undone.append("first"))
    early = ctx.effect(lambda: undone.append("early"))
    ctx.effect(lambda: 1 / 0)
    ctx.child().effect(slowly)
    task = ctx.spawn(asyncio.Event().wait())
    await early()
    await ctx.dispose()
    assert undone == ["early", "slow", "first"]
    assert task.cancelled()


async def test_emit_goes_by_priority_then_position_and_survives_a_listener(kernel):
    event, heard = Emit("test"), []

    def listening(id, **fields):
        return row(id, lambda ctx: event.on(ctx, lambda _: heard.append(id) or 1 / 0), **fields)

    await mount(kernel, listening("late", inject=(Clock,)), listening("b"), listening("a", priority=1), provider(Clock))
    event(kernel.root, None)
    assert heard == ["a", "late", "b"]


async def test_parallel_runs_all_at_once_and_groups_their_errors(kernel):
    event, together = Parallel("test"), asyncio.Barrier(2)

    async def listener(error):
        await together.wait()
        raise error

    event.on(kernel.root, listener)
    event.on(kernel.root.child(), listener)
    with pytest.raises(ExceptionGroup) as raised:
        await event(kernel.root, KeyError)
    assert len(raised.value.exceptions) == 2


@pytest.mark.parametrize("claim", [0, ""])
async def test_serial_and_bail_stop_at_the_first_answer_that_is_not_none(kernel, claim):
    serial, bail = Serial("test"), Bail("test")
    for answer in (None, claim, "too late"):
        serial.on(kernel.root, lambda _, answer=answer: asyncio.sleep(0, answer))
        bail.on(kernel.root, lambda _, answer=answer: answer)
    assert (await serial(kernel.root, None), bail(kernel.root, None)) == (claim, claim)


async def test_a_waterfall_wraps_and_can_end_the_chain(kernel):
    event = Waterfall("test")

    async def outer(value, next):
        return f"<{await next(value + '!')}>"

    async def gate(value, next):
        return "stopped" if value == "stop!" else await next(value)

    event.on(kernel.root, gate)
    event.on(kernel.root.child(priority=1), outer)
    answers = [await event(kernel.root, each, lambda value: asyncio.sleep(0, value.upper())) for each in ("go", "stop")]
    assert answers == ["<GO!>", "<stopped>"]


async def test_a_scope_sees_the_global_entries_and_its_own_and_the_nearer_wins(kernel):
    registry, event, root = Registry(), Bail("test"), kernel.root
    one, other = root.child(scoped=True), root.child(scoped=True)
    registry.add(root.child(priority=9), "a", "global")
    registry.add(root, "b", "global")
    registry.add(one.child(), "a", "own")
    event.on(one, lambda _: "heard")
    assert (registry.visible(one), event(one, None)) == ({"a": "own", "b": "global"}, "heard")
    assert (registry.visible(other), event(other, None)) == ({"a": "global", "b": "global"}, None)
    with pytest.raises(SeamsError, match="already registered"):
        registry.add(root.child(), "b", "again")


async def test_an_isolated_service_has_another_provider_unseen_outside(kernel):
    agent = row("agent", isolate=("test-clock",), children=(provider(Clock),))
    bare = row("bare", isolate=("test-clock",), children=())
    _, _, agent, bare = await mount(kernel, provider(Clock), provider(Alarm), agent, bare)
    assert agent.ctx[Clock] is not kernel.root[Clock]
    assert agent.ctx[Alarm] is kernel.root[Alarm]
    assert bare.ctx.get(Clock) is None


async def test_a_function_becomes_a_tool_that_runs_in_a_thread():
    @tool(repeatable=True)
    def greet(call: ToolCall, name: str, times: int = 2) -> str:
        """Greet someone."""
        return call, name * times, threading.current_thread() is threading.main_thread()

    made = tool_of(greet)
    assert (made.name, made.description, made.repeatable, made.parallel) == ("greet", "Greet someone.", True, False)
    assert made.arguments.model_json_schema()["required"] == ["name"]
    assert await made.run("the call", made.arguments(name="a")) == ("the call", "aa", False)
    with pytest.raises(ValidationError):
        made.arguments(name="a", other=1)


def test_a_function_that_no_model_could_call_is_refused():
    with pytest.raises(SeamsError, match="named parameters"):
        tool(name="spread")(lambda *words: None)
    with pytest.raises(SeamsError, match="tool name"):
        tool(name="grüß")(lambda: None)
