"""The adapters before each provider's profile: histories that others made, windows, prices and images."""

import json
import re
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path

import pytest
from support.composed import composed
from support.model import Failure, Reply, ScriptedModel, call, chunk, sse
from support.profiles import PROFILES
from support.replies import named_sse

from seams.llm.definition import ErrorCode, Generation, Llm, LlmError, LlmRequest, Llms
from seams.llm.probe import WEATHER, probe
from seams.records.messages import AssistantMessage, CallBlock, Finish, Image, ReasoningBlock, ToolMessage, UserMessage
from seams.records.runs import Usage

pytestmark = pytest.mark.anyio

HI = UserMessage(text="hi")
STEP = Reply(["Looking.", call("get_weather", city="Oslo")], reasoning="Let me think.")
PROTOCOLS = ["openai", "openai-responses", "anthropic"]


class Provider:
    def __init__(self, ctx, name, server):
        self.ctx, self.name, self.server, self.profile = ctx, name, server, server.profile
        self.llm = ctx[Llms].get(ctx, name)

    async def ask(self, *messages, cap=None, **options):
        request = LlmRequest(self.llm.default_model, messages or [HI], **{"tools": [WEATHER]} | options)
        return await self.ctx[Llms].generate(self.ctx, Generation(self.name, request, cap=cap))

    async def step(self, history, **options):
        """The history with one more answer and its results, as the log would give them back."""
        stored = AssistantMessage.model_validate_json((await self.ask(*history, **options)).message.model_dump_json())
        return [*history, stored, *(ToolMessage(call_id=each.id, text="Sunny.") for each in stored.calls)]

    async def facts(self):
        await self.llm.discover(self.llm.default_model)
        return self.llm.facts(self.llm.default_model)

    @property
    def sent(self):
        return self.server.requests()[-1]


@pytest.fixture
def providers(tmp_path):
    @asynccontextmanager
    async def boot(*names, window=100_000, **config):
        """A name is a profile's. With `plain`, it is a protocol's, on a server that takes anything."""
        plain = config.pop("plain", False)
        with ExitStack() as stack:
            servers = {
                n: stack.enter_context(ScriptedModel(profile=None if plain else PROFILES[n](window))) for n in names
            }
            rows = [{"id": "llm-retry", "config": {"first_delay": "1ms"}}]
            for name, server in servers.items():
                server.script("", STEP)
                model, protocol = ("m", name) if plain else (server.profile.model, server.profile.protocol)
                row = {"url": server.url, "model": model, "protocol": protocol} | config
                rows.append({"id": name, "plugin": "llm-auto", "config": row})
            async with composed(tmp_path, rows, ["llm", "llm-retry"]) as (ctx, _):
                yield [Provider(ctx, name, server) for name, server in servers.items()]

    return boot


def as_released(history):
    """As the first release stored it: with no makers."""
    return [
        AssistantMessage(blocks=[block.model_copy(update={"maker": None}) for block in each.blocks])
        if isinstance(each, AssistantMessage)
        else each
        for each in history
    ]


@pytest.mark.parametrize(
    ("settings", "address"),
    [
        ({"model_url": "https://api.openai.com/v1"}, "https://api.openai.com/v1/responses"),
        ({"model_url": "https://api.openai.com"}, "https://api.openai.com/v1/responses"),
        ({"model_url": "https://api.anthropic.com/v1/"}, "https://api.anthropic.com/v1/messages"),
        ({"model_protocol": "anthropic"}, "https://api.anthropic.com/v1/messages"),
        (
            {"model_url": "https://api.openai.com/v1", "model_protocol": "openai"},
            "https://api.openai.com/v1/chat/completions",
        ),
        ({"model_url": "http://localhost/v1", "model_protocol": "Responses"}, "http://localhost/v1/responses"),
        ({"model_url": "http://localhost/api.openai.com/v1"}, "http://localhost/api.openai.com/v1/chat/completions"),
    ],
)
async def test_the_settings_choose_the_adapter(tmp_path, settings, address):
    async with composed(tmp_path, base=["llm", "model"], model="m", **settings) as (ctx, _):
        assert ctx[Llms].get(ctx, "model").endpoint.address == address


async def test_a_row_that_was_written_for_chat_completions_keeps_them_and_its_config(tmp_path):
    rows = [{"id": "model", "config": {"body": {"seed": 1}, "context": 5000}}]
    for more in ([], [{"id": "model", "plugin": "llm-openai"}]):
        settings = {"model": "m", "model_url": "https://api.openai.com/v1"}
        async with composed(tmp_path, [*rows, *more], ["llm", "model"], **settings) as (ctx, _):
            llm = ctx[Llms].get(ctx, "model")
            assert (llm.endpoint.url.path, llm.facts("m").context) == ("/v1/chat/completions", 5000)


async def test_well_known_models_need_no_row_and_a_long_prompt_costs_more(tmp_path):
    settings = {"model": "claude-sonnet-4-5", "model_url": "https://api.anthropic.com"}
    async with composed(tmp_path, base=["llm", "model"], **settings) as (ctx, _):
        facts = ctx[Llms].get(ctx, "model").facts("claude-sonnet-4-5")
    assert (facts.context, facts.input_price, facts.output_price) == (200_000, 3, 15)
    assert [facts.cost(Usage(input_tokens=size)) for size in (100_000, 300_000)] == pytest.approx([0.3, 1.8])


@pytest.mark.parametrize("stored", [list, as_released])
async def test_each_provider_goes_on_from_what_all_the_others_made(providers, stored):
    async with providers(*PROFILES) as all:
        history = [HI]
        for provider in all:
            history = await provider.step(history)
        history = [*stored(history), HI]
        for provider in all:
            longer = await provider.step(history)
            refusals = len(provider.profile.refusals)
            await provider.step(longer)
            assert len(provider.profile.refusals) == refusals, provider.name
    if stored is list:
        assert {each.name for each in all if each.profile.refusals} == {"deepseek", "gemini", "mistral"}


async def test_responses_go_back_whole_with_their_phase_and_nothing_is_stored(providers):
    async with providers("openai") as [openai]:
        await openai.step(await openai.step([HI]), reasoning="none", system="Be brief.")
        _, reasoning, message, made, result = openai.sent.body["input"]
    assert (reasoning["encrypted_content"], message["phase"]) == (f"sealed-{reasoning['id']}", "commentary")
    assert (made["call_id"], openai.sent.body["reasoning"]) == (result["call_id"], {"effort": "none"})
    assert (openai.sent.system, openai.profile.refusals) == ("Be brief.", [])


async def test_a_model_that_is_not_served_on_chat_completions_names_the_setting(providers):
    async with providers("openai", protocol="openai") as [openai]:
        with pytest.raises(LlmError, match="SEAMS_MODEL_PROTOCOL=openai-responses"):
            await openai.ask()


CALL = {"type": "function_call", "call_id": "c", "name": "f", "arguments": '{"a": 1}'}
SAID = {"type": "message", "id": "m", "content": [{"type": "output_text", "text": "Hi"}]}


@pytest.mark.parametrize(
    "events",
    [
        [],
        [{"type": "response.output_item.added", "output_index": 0, "item": SAID | {"content": []}}],
        [{"type": "response.output_item.done", "item": item} for item in (SAID, {"type": "web_search_call"}, CALL)],
        [
            {"type": "response.output_text.delta", "output_index": 0, "item_id": "one", "delta": "H"},
            {"type": "response.output_text.delta", "output_index": 0, "item_id": "other", "delta": None},
            {"type": "response.output_item.done", "output_index": 0, "item": SAID},
            {"type": "response.output_item.added", "output_index": 0, "item": CALL | {"arguments": ""}},
            {"type": "response.function_call_arguments.done", "output_index": 0, "arguments": '{"a": 1}'},
        ],
    ],
)
async def test_responses_are_whole_whichever_events_a_server_leaves_out(providers, events):
    async with providers("openai-responses", plain=True) as [it]:
        it.server.script("", named_sse(*events, {"type": "response.completed", "response": {"output": [SAID, CALL]}}))
        message = (await it.ask()).message
    assert (message.text, [(each.id, each.arguments) for each in message.calls]) == ("Hi", [("c", '{"a": 1}')])


@pytest.mark.parametrize(
    "event",
    [
        {"type": "error", "code": "context_length_exceeded", "message": "No room"},
        {"type": "response.failed", "response": {"error": {"code": "context_length_exceeded", "message": "No room"}}},
    ],
)
async def test_a_response_that_fails_gives_its_cause(providers, event):
    async with providers("openai-responses", plain=True) as [it]:
        it.server.script("", sse(event))
        with pytest.raises(LlmError, match="No room") as raised:
            await it.ask()
    assert raised.value.code is ErrorCode.CONTEXT_OVERFLOW


async def test_a_response_that_used_all_of_its_limit_was_cut_whatever_its_status(providers):
    async with providers("openai-responses", plain=True) as [it]:
        it.server.script("", Reply("Once upon", usage=(10, 3)))
        assert [(await it.ask(max_tokens=limit)).finish for limit in (3, 4)] == [Finish.LENGTH, Finish.STOP]


@pytest.mark.parametrize("stored", [list, as_released])
@pytest.mark.parametrize(
    "change", [{"system": "Another prompt."}, {"tools": [WEATHER.model_copy(update={"name": "w"})]}]
)
async def test_thinking_that_claude_no_longer_takes_is_left_out_from_then_on(providers, stored, change):
    async with providers("anthropic") as [claude]:
        history = stored(await claude.step(await claude.step([HI])))
        assert (claude.sent.raw.count('"signature"'), claude.profile.refusals) == (1, [])
        await claude.step(await claude.step(history, **change), **change)
    assert (claude.sent.raw.count('"signature"'), len(claude.profile.refusals)) == (1, 1)


async def test_openrouters_details_are_joined_also_where_they_were_stored_apart(providers):
    async with providers("openrouter") as [router]:
        history = as_released(await router.step([HI]))
        [whole] = (extra := history[1].blocks[0].extra["openai"])["reasoning_details"]
        secret = {"type": "reasoning.encrypted", "index": 0, "data": "x"}
        extra["reasoning_details"] = [whole | {"text": "Let me", "signature": ""}, whole | {"text": " think."}]
        await router.step(history)
        assert (router.sent.messages[1]["reasoning_details"], router.profile.refusals) == ([whole], [])
        router.server.script("", sse(chunk(reasoning_details=[secret, secret]), chunk("stop", content="Hi")))
        assert (await router.ask()).message.blocks[0].extra["openai"]["reasoning_details"] == [secret, secret]
        with pytest.raises(LlmError, match="Provider returned error: prompt is too long"):
            await router.ask(UserMessage(text="word " * 100_000))


@pytest.mark.parametrize("protocol", PROTOCOLS)
async def test_calls_that_end_in_a_refusal_or_for_an_unknown_reason_are_refused(providers, protocol):
    async with providers(protocol, plain=True) as [it]:
        finishes = []
        for content, reason in [(call("f"), "content_filter"), (call("f"), "novel"), ("Text", "novel")]:
            it.server.script("", Reply(content, finish=reason))
            finishes.append((await it.ask()).finish)
    assert finishes == [Finish.REFUSAL, Finish.REFUSAL, Finish.STOP]


@pytest.mark.parametrize(
    ("name", "remedy"),
    [("ollama", "OLLAMA_CONTEXT_LENGTH"), ("llama-cpp", "--ctx-size"), ("vllm", "--max-model-len"), ("openrouter", "")],
)
async def test_the_server_is_asked_for_its_window_and_the_probe_gives_the_remedy(providers, name, remedy):
    async with providers(name, window=4096, context=32_000) as [it]:
        found = await probe(it.ctx, name)
    assert not found.ok
    assert "4,096 tokens, as its server says. That is too small" in found.detail and remedy in found.detail


async def test_a_prompt_that_ollama_would_cut_is_an_overflow_whether_or_not_the_model_is_loaded(providers):
    long = [HI, AssistantMessage(blocks=[CallBlock(id="1", name="f", arguments="{}")])]
    long += [ToolMessage(call_id="1", text="word " * 5000), HI]
    async with providers("ollama", window=4096) as [ollama]:
        for _ in range(2):
            with pytest.raises(LlmError, match=r"4,096 tokens.*OLLAMA_CONTEXT_LENGTH") as raised:
                await ollama.ask(*long)
            assert (raised.value.code, len(ollama.server.requests())) == (ErrorCode.CONTEXT_OVERFLOW, 1)
        ollama.profile.window, ollama.profile.loaded = 32_768, False
        await ollama.ask(*long)
        assert (await ollama.facts()).context == 32_768


async def test_chinese_is_taken_for_many_tokens_until_ollama_has_counted_fewer(providers):
    async with providers("ollama", window=4096) as [ollama]:
        ollama.profile.loaded = True
        with pytest.raises(LlmError, match="4,096 tokens"):
            await ollama.ask(UserMessage(text="字" * 2400))
        ollama.server.script("", sse(chunk("stop", content="好") | {"usage": COUNTS | {"prompt_tokens": 800}}))
        await ollama.ask(UserMessage(text="字" * 1000))
        assert (await ollama.ask(UserMessage(text="字" * 2400))).message.text == "好"


async def test_the_reasoning_of_the_task_under_way_takes_room_at_ollama(providers):
    blocks = [ReasoningBlock(text="word " * 5000), CallBlock(id="1", name="f", arguments="{}")]
    history = [HI, AssistantMessage(blocks=blocks), ToolMessage(call_id="1", text="Done.")]
    async with providers("ollama", window=4096) as [ollama]:
        assert (await ollama.ask(*history, HI)).message.calls
        with pytest.raises(LlmError, match="4,096 tokens"):
            await ollama.ask(*history)


async def test_a_level_of_reasoning_that_a_model_lacks_names_the_setting(providers):
    async with providers("groq") as [groq]:
        with pytest.raises(LlmError, match="`reasoning` is xhigh"):
            await groq.ask(reasoning="xhigh")


async def test_openrouters_prices_satisfy_a_cap_and_a_model_of_ones_own_has_none(providers):
    async with providers("openrouter") as [router]:
        assert (await router.ask(cap="the cap")).usage.cost == 0.25
    async with providers("ollama", model="gpt-4o") as [ollama]:
        assert (await ollama.facts()).input_price is None


COUNTS = {"prompt_tokens": 100, "completion_tokens": 10}


@pytest.mark.parametrize(
    ("report", "tokens", "cost"),
    [
        ({"usage": COUNTS | {"total_tokens": 150}}, 150, 200),
        ({"x_groq": {"usage": COUNTS}}, 110, 120),
        ({"choices": [{"usage": COUNTS}], "usage": {"prompt_tokens": 0}}, 110, 120),
        ({"usage": COUNTS | {"prompt_tokens_details": {"cache_write_tokens": 80}}}, 110, 140),
        ({"usage": COUNTS | {"cost": 7}}, 110, 7),
        ({"usage": COUNTS | {"cost": 1, "is_byok": True, "cost_details": {"upstream_inference_cost": 20}}}, 110, 21),
    ],
)
async def test_all_that_is_billed_is_counted(providers, report, tokens, cost):
    async with providers("openai", plain=True, prices={"input": 500_000, "output": 1_000_000}) as [it]:
        it.server.script("", sse(chunk("stop", content="Hi"), report, "[DONE]"))
        usage = (await it.ask()).usage
    reported = "cost" in report.get("usage", ())
    assert (usage.tokens, usage.cost) == (tokens, cost if reported else cost / 2)


def claude_says(text, stop, first, last):
    return named_sse(
        {"type": "message_start", "message": {"usage": first}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": text}},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": last},
        {"type": "message_stop"},
    )


async def test_a_compaction_and_an_advisor_at_the_server_are_billed_at_their_models_prices(providers):
    own = {"input_tokens": 100, "output_tokens": 10, "cache_creation_input_tokens": 0}
    iterations = [
        {"type": "compaction", "input_tokens": 1000, "cache_creation_input_tokens": 400},
        {"type": "advisor_message", "model": "wise", "output_tokens": 20},
        {"type": "message", **own},
    ]
    reply = claude_says("4", "end_turn", {"cache_creation_input_tokens": 400}, own | {"iterations": iterations})
    models = {"wise": {"prices": {"output": 1_000_000}}}
    async with providers("anthropic", plain=True, prices={"input": 1000}, models=models) as [it]:
        it.server.script("", reply)
        answer = await it.ask()
    assert (answer.usage.tokens, answer.context_tokens, answer.usage.cost) == (1530, 110, pytest.approx(21.6))


async def test_attempts_that_were_empty_or_broke_off_are_billed_with_the_answer(providers):
    counts = {"input_tokens": 1000, "output_tokens": 5}
    replies = [
        claude_says("Whole", "end_turn", counts, {}),
        claude_says("Half " * 60, "server_timeout", counts, {}),
        claude_says("", "end_turn", counts, {}),
    ]
    async with providers("anthropic", plain=True) as [it]:
        it.server.respond("", lambda request: replies.pop())
        answer = await it.ask()
    assert (answer.message.text, answer.context_tokens, answer.usage.estimated) == ("Whole", 1005, True)
    assert (answer.usage.input_tokens > 2000, answer.usage.output_tokens) == (True, 110)


async def test_usage_that_is_not_reported_is_estimated_and_marked(providers):
    async with providers("openai", plain=True, prices={"input": 1, "output": 1}) as [it]:
        it.server.script("", sse(chunk("stop", content="word " * 100)))
        usage = (await it.ask(UserMessage(text="word " * 1000))).usage
    assert (usage.input_tokens > 1000, usage.output_tokens > 100, usage.cost > 0) == (True, True, True)
    assert (usage + usage + Usage()).model_dump()["estimated"] is True


@pytest.mark.parametrize(("status", "advice", "requests"), [(503, "false", 1), (400, "true", 10)])
async def test_the_servers_advice_on_retrying_is_followed(providers, status, advice, requests):
    async with providers("openai", plain=True) as [it]:
        it.server.script("", Failure(status, headers={"x-should-retry": advice}))
        with pytest.raises(LlmError):
            await it.ask()
    assert len(it.server.requests()) == requests


async def test_more_tools_than_a_server_takes_name_the_setting(providers):
    async with providers("groq") as [groq]:
        with pytest.raises(LlmError, match=r"129 tools.*`tools` setting"):
            await groq.ask(tools=[WEATHER] * 129)


def picture(name, data=b"picture"):
    return Image(locator=f"spill://{name}", media_type="image/png", name=f"{name}.png", data=data)


async def test_images_reach_the_models_that_take_them_and_the_others_are_told(providers):
    async with providers(*PROFILES) as all:
        for it in all:
            it.server.script("", Reply([call("get_weather"), call("get_weather")], reasoning="Both."))
            *history, first, second = await it.step([UserMessage(text="Look", images=[picture("asked")])])
            shown = first.model_copy(update={"images": [picture("read"), picture("lost", None)]})
            refusals = len(it.profile.refusals)
            await it.step([*history, shown, second])
            counts = it.sent.raw.count("cGljdHVyZQ=="), it.sent.raw.count("left out: this model takes no images")
            assert counts == ((2, 0) if it.profile.takes_images else (0, 3)), it.name
            assert "lost.png spill://lost (image/png) was left out" in it.sent.raw
            assert len(it.profile.refusals) - refusals == (it.name == "mistral"), it.name
            assert (await it.facts()).images == it.profile.takes_images


@pytest.mark.parametrize("protocol", PROTOCOLS)
async def test_one_image_that_a_server_refuses_is_left_out_and_others_are_not(providers, protocol):
    async with providers(protocol, plain=True) as [it]:
        it.server.respond("", lambda request: Failure(400, "Could not process it") if "YmFk" in request.raw else "ok")
        history = await it.step([UserMessage(text="Look", images=[picture("good")])])
        await it.step(await it.step([*history, UserMessage(text="And", images=[picture("bad", b"bad")])]))
    assert ("cGljdHVyZQ==" in it.sent.raw, "server refused it" in it.sent.raw) == (True, True)
    assert len(it.server.requests()) == 4


async def test_an_adapter_that_knows_nothing_of_images_is_sent_a_note(providers):
    async with providers("openai", plain=True) as [it]:

        class Plain(Llm):
            def stream(self, request):
                return it.llm.stream(request)

        it.ctx[Llms].add(it.ctx, "plain", Plain())
        request = LlmRequest("m", [UserMessage(text="Look", images=[picture("a")])])
        await it.ctx[Llms].generate(it.ctx, Generation("plain", request))
    assert "a.png" in it.sent.last and "base64" not in json.dumps(it.sent.body)


async def test_the_rows_in_the_docs_mount_and_the_table_prices_the_hosted_models(tmp_path):
    rows = re.search(r"```yaml\n(.*?)```", (Path(__file__).parents[2] / "docs/models.md").read_text(), re.DOTALL)[1]
    keys = dict.fromkeys(re.findall(r"\w+_API_KEY", rows), "a-key")
    async with composed(tmp_path, rows, ["llm"], environ=keys) as (ctx, _):
        llms = ctx[Llms].visible(ctx)
        facts = {name: llm.facts(llm.default_model) for name, llm in llms.items()}
    assert llms.keys() == PROFILES.keys()
    assert {name for name, each in facts.items() if not each.input_price} == {"ollama", "llama-cpp", "vllm"}
