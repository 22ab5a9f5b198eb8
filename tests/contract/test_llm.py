import asyncio
import threading
from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.composed import composed
from support.model import Call, Failure, Reply, ScriptedModel, call, chunk, sse
from support.replies import anthropic_stream, openai_stream, responses_stream
from support.servers import free_port
from support.waiting import until_async

from seams.llm.conformance import LlmConformance, check_stream
from seams.llm.definition import ErrorCode, Generation, LlmError, LlmRequest, Llms, RetryLater
from seams.llm.probe import WEATHER, probe
from seams.records.messages import AssistantMessage, Finish, ToolMessage, UserMessage

pytestmark = pytest.mark.anyio

HI = UserMessage(text="hi")
KEY = "sk-very-secret"


@pytest.fixture
def model():
    with ScriptedModel() as model:
        yield model


@pytest.fixture(params=["openai", "openai-responses", "anthropic"])
def protocol(request):
    return request.param


def tree(folder, url, protocol="openai", *rows):
    prices = {"input": 2, "output": 10, "cached": 1}
    rows = [
        {"id": "model", "plugin": f"llm-{protocol}", "config": {"prices": prices}},
        {"id": "llm-retry", "config": {"first_delay": "1ms"}},
        *rows,
    ]
    return composed(folder, rows, ["llm", "llm-retry", "model"], model="m", model_url=url, model_key=KEY)


@pytest.fixture
async def ctx(tmp_path, model, protocol):
    async with tree(tmp_path, model.url, protocol) as (ctx, _):
        yield ctx


def only(protocol):
    return pytest.mark.parametrize("protocol", [protocol])


async def ask(ctx, *messages, **options):
    return await ctx[Llms].generate(ctx, Generation("model", LlmRequest("m", messages or [HI], **options)))


async def streamed(ctx):
    return check_stream([each async for each in ctx[Llms].get(ctx, "model").stream(LlmRequest("m", [HI]))])


def in_turn(model, *replies):
    model.respond("", lambda _: replies[min(len(model.requests()), len(replies)) - 1])


def part(name=None, arguments="", **fields):
    return chunk(tool_calls=[{**fields, "function": {"name": name, "arguments": arguments}}])


def weather(request):
    return call("get_weather", city="Paris") if request.tool_names and not request.tool_results else "Fine."


class TestAdapters(LlmConformance):
    @pytest.fixture
    def llm(self, ctx, model):
        model.respond("", weather)
        return ctx[Llms].get(ctx, "model")

    @pytest.fixture
    def broken_llm(self, llm, model):
        model.script("", b": nothing\n\n")
        return llm


@only("openai")
@pytest.mark.parametrize(
    "events",
    [
        [part("f", '{"a"', id="1"), part(None, ": 1}"), part("f", '{"a"', id="2"), part(None, ": 2}")],
        [part("f", '{"a"', id="1"), part("f", '{"a"', id="2"), part(None, ": 1}", id="1"), part(None, ": 2}", id="2")],
        [part("f", index=0), part("f", index=1), part(None, '{"a": 2}', index=1), part(None, '{"a": 1}', index=0)],
        [part("f", '{"a": 1}'), part("f", '{"a": 2}')],
        [part("f", '{"a": 1}', id="1", index=0), part("f", '{"a": 2}', id="1", index=1)],
        [part("f", '{"a": 1}', id="1", index=0), part("f", {"a": 2}, id="1", index=0)],
        [part("f", '{"a"', id="1", index=0), part("f", ": 1}", id="1", index=0), part("f", '{"a": 2}', index=1)],
    ],
)
async def test_two_calls_stay_two_whatever_their_ids_and_indexes(ctx, model, events):
    model.script("", sse(*events, chunk("stop")))
    assert [(each.name, each.arguments) for each in (await streamed(ctx)).calls] == [
        ("f", '{"a": 1}'),
        ("f", '{"a": 2}'),
    ]
    assert (await ask(ctx)).finish is Finish.TOOL_CALLS


@only("openai")
async def test_a_repeated_finish_adds_nothing_and_empty_arguments_stay_empty(ctx, model):
    last = chunk("tool_calls", tool_calls=[{"function": {"name": "f", "arguments": ""}}], content="x")
    model.script("", sse(last, last, {"choices": [], "usage": {"prompt_tokens": 7, "completion_tokens": 3}}, "[DONE]"))
    answer = await ask(ctx)
    assert (answer.message.text, [each.arguments for each in answer.message.calls]) == ("x", [""])
    assert (answer.usage.input_tokens, answer.usage.output_tokens) == (7, 3)


async def test_usage_is_priced_and_a_connection_is_used_again(ctx, model):
    model.script("", Reply("ok", usage=(1000, 100, 400)))
    await ask(ctx)
    usage = (await ask(ctx)).usage
    assert (usage.input_tokens, usage.cached_tokens, usage.cost) == (1000, 400, pytest.approx(0.0026))
    assert model.connections == 1


async def test_a_call_cut_by_length_says_so_and_goes_back_well_formed(ctx, model):
    model.script("", Reply(Call("f", '{"cut": "of'), finish="length"), "ok")
    answer = await ask(ctx)
    assert (answer.finish, answer.message.calls[0].arguments) == (Finish.LENGTH, '{"cut": "of')
    await ask(ctx, HI, answer.message, ToolMessage(call_id=answer.message.calls[0].id, text="no"))
    assert "cut" not in model.requests()[-1].raw


@only("openai")
async def test_surrogates_are_joined_across_chunks_or_replaced(ctx, model):
    model.script("", sse(*(chunk(content=text) for text in ("a\ud83d", "\ude00\udc00", "\ud83d")), chunk("stop")))
    assert (await streamed(ctx)).text == "a😀\ufffd\ufffd"


def test_a_stream_split_or_cut_at_any_byte_gives_the_whole_answer_or_an_error(tmp_path, model, protocol):
    reply = Reply(["naïve 😀", call("f", a="é")], reasoning="hm")
    render = {"openai": openai_stream, "openai-responses": responses_stream, "anthropic": anthropic_stream}[protocol]
    clean = b"".join(render(reply, 0))
    noisy = (
        clean.replace(b"\\u00ef", "ï".encode())
        .replace(b"\n\n", b"\n\n: note\ndata:\n\ndata: : keepalive\n\ndata: null\n\n")
        .replace(b"\n", b"\r\n")
    )

    async def answer(chunks):
        model.script("", chunks)
        return await streamed(ctx)

    @settings(max_examples=60)
    @given(st.integers(1, len(noisy) - 1))
    def check(at):
        assert runner.run(answer([noisy[:at], noisy[at:]])) == expected
        try:
            assert runner.run(answer([noisy[:at]])) == expected
        except LlmError as error:
            assert error.code is ErrorCode.BROKEN_STREAM

    with asyncio.Runner() as runner:
        booted = tree(tmp_path, model.url, protocol)
        ctx, _ = runner.run(booted.__aenter__())
        try:
            expected = runner.run(answer(clean))
            assert expected.text == "naïve 😀"
            assert runner.run(answer([bytes([byte]) for byte in noisy])) == expected
            check()
        finally:
            runner.run(booted.__aexit__(None, None, None))


@only("openai")
@pytest.mark.parametrize(
    ("broken", "words"),
    [
        (sse(chunk(content="Hal"), {"error": {"message": "GPU on fire"}}), "GPU on fire"),
        (sse(chunk(content="Hal")), "stopped before"),
        (sse(chunk(content=" "), chunk("stop")), "empty"),
        (sse(chunk(content=5)), "unexpected shape"),
    ],
)
async def test_a_broken_stream_is_retried_and_never_doubled_or_a_success(ctx, model, broken, words):
    in_turn(model, broken, "Hallo", broken)
    assert (await ask(ctx)).message.text == "Hallo"
    with pytest.raises(LlmError, match=words):
        await ask(ctx)
    assert len(model.requests()) == 5


@only("openai")
async def test_an_oversized_answer_is_refused(ctx, model):
    model.script("", "x" * 4_000_001)
    with pytest.raises(LlmError, match="4,000,000 characters"):
        await ask(ctx)


@only("openai")
async def test_reasoning_and_signatures_go_back_unchanged_and_content_is_never_null(ctx, model):
    signature = {"google": {"thought_signature": "abc"}}
    model.script("", sse(chunk(reasoning_content="hm"), part("f", "{}", id="1", extra_content=signature), "[DONE]"))
    stored = AssistantMessage.model_validate_json((await ask(ctx)).message.model_dump_json())
    await ask(ctx, HI, stored, ToolMessage(call_id="1", text="done"))
    sent = model.requests()[-1].messages[1]
    assert (sent["content"], sent["reasoning_content"], sent["tool_calls"][0]["extra_content"]) == ("", "hm", signature)


@only("anthropic")
async def test_thinking_goes_back_signed_roles_alternate_and_the_prefix_is_marked(ctx, model):
    model.script("", Reply(call("f"), reasoning="hm"), "ok")
    first = (await ask(ctx)).message
    result = ToolMessage(call_id=first.calls[0].id, text="done")
    await ask(ctx, HI, HI, first, HI, result, system="s", tools=[WEATHER], reasoning="low")
    sent = model.requests()[-1]
    kinds = [[block["type"] for block in message["content"]] for message in sent.messages]
    assert kinds == [["text", "text"], ["thinking", "tool_use"], ["tool_result", "text"]]
    assert sent.messages[1]["content"][0] == {"type": "thinking", "thinking": "hm", "signature": "signed-0"}
    assert (sent.raw.count("cache_control"), sent.body["thinking"]) == (3, {"type": "adaptive"})
    assert sent.headers["x-api-key"] == KEY
    await ask(ctx, HI, (await ask(ctx, HI, first, result)).message, HI)
    assert model.requests()[-1].messages[1]["content"] == "ok"
    with pytest.raises(LlmError, match="cannot reason"):
        await ask(ctx, reasoning="low", temperature=0)


@pytest.mark.parametrize(
    ("failure", "code", "words"),
    [
        (Failure(401, f"Wrong key {KEY}"), ErrorCode.AUTH, r"Wrong key \*\*\*. Check SEAMS_MODEL_KEY"),
        (Failure(404, b"nope"), ErrorCode.BAD_REQUEST, "SEAMS_MODEL_URL"),
        (Failure(400, "This model's maximum context length is 8"), ErrorCode.CONTEXT_OVERFLOW, "length is 8"),
        (Failure(400, "prompt is too long: 9 tokens"), ErrorCode.CONTEXT_OVERFLOW, "9 tokens"),
        (Failure(429, {"error": {"message": "Pay", "code": "insufficient_quota"}}), ErrorCode.QUOTA, "Pay"),
    ],
)
async def test_a_lasting_refusal_fails_at_once_with_its_cause(ctx, model, failure, code, words):
    model.script("", failure)
    with pytest.raises(LlmError, match=words) as raised:
        await ask(ctx)
    assert (raised.value.code, len(model.requests())) == (code, 1)


async def test_passing_failures_are_retried_and_a_long_retry_after_parks(ctx, model):
    in_turn(model, *[Failure(503)] * 4, Failure(429, headers={"retry-after": "30"}))
    with pytest.raises(RetryLater) as raised:
        await ask(ctx)
    assert (raised.value.delay, raised.value.attempts) == (timedelta(seconds=30), 5)


async def test_a_model_that_never_answered_is_given_up_soon_and_named(tmp_path, caplog):
    url = f"http://127.0.0.1:{free_port()}/v1"
    caplog.set_level("INFO", "seams.llm.retry")
    async with tree(tmp_path, url) as (ctx, _):
        with pytest.raises(LlmError, match=f"{url}.*SEAMS_MODEL_URL"):
            await ask(ctx)
    assert caplog.text.count("Asking again") == 2


async def test_under_a_cap_on_spending_a_fallback_needs_prices_too(tmp_path, model):
    spare = {"id": "spare", "plugin": "llm-openai", "config": {"url": model.url, "model": "unpriced"}}
    fallback = {"id": "fallback", "plugin": "llm-fallback", "config": {"provider": "spare"}}
    model.script("hi", Failure(401))
    async with tree(tmp_path, model.url, "openai", spare, fallback) as (ctx, _):
        with pytest.raises(LlmError, match="fallback failed too: The model unpriced has no prices, so the cap"):
            await ctx[Llms].generate(ctx, Generation("model", LlmRequest("m", [HI]), cap="the cap"))
    assert [each.body["model"] for each in model.requests()] == ["m"]


async def test_the_fallback_stands_in_and_is_then_asked_first(tmp_path, model):
    spare = {"id": "spare", "plugin": "llm-anthropic", "config": {"url": model.url, "model": "other"}}
    fallback = {"id": "fallback", "plugin": "llm-fallback", "config": {"provider": "spare"}}
    model.respond(
        "", lambda request: "ok" if request.body["model"] == "other" else Failure(429, headers={"retry-after": "30"})
    )
    async with tree(tmp_path, model.url, "openai", spare, fallback) as (ctx, _):
        assert [(await ask(ctx)).model for _ in range(2)] == ["other", "other"]
        assert [request.body["model"] for request in model.requests()] == ["m", "other", "other"]
        model.script("", Failure(401))
        with pytest.raises(LlmError, match=r"SEAMS_MODEL_KEY.*fallback failed too.*row 'spare'"):
            await ask(ctx)


@only("openai")
async def test_many_streams_are_open_at_once_and_a_cancel_closes_its_own(ctx, model):
    release = threading.Event()
    model.script("", Reply("ok", hang=release))
    asks = [asyncio.create_task(ask(ctx)) for _ in range(200)]
    await until_async(lambda: sum(request.hanging.is_set() for request in model.requests()) == 200)
    asks.pop().cancel()
    await until_async(lambda: any(request.dropped.is_set() for request in model.requests()))
    release.set()
    assert {answer.message.text for answer in await asyncio.gather(*asks)} == {"ok"}


async def test_the_probe_tells_a_model_that_calls_tools_from_one_that_does_not(ctx, model):
    verdicts = []
    for reply in (weather, "I only talk.", Failure(401)):
        model.script("", reply)
        verdicts.append(await probe(ctx, "model"))
    assert [(each.ok, each.answers) for each in verdicts] == [(True, True), (False, True), (False, False)]


async def test_a_kept_connection_that_the_server_drops_costs_no_attempt(ctx, model):
    def hang_up(request):
        raise ConnectionError

    in_turn(model, "one", hang_up, "two")
    assert [(await streamed(ctx)).text for _ in range(2)] == ["one", "two"]
