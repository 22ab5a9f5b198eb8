"""Checks the adapters against a real model server, or against a file of recorded streams. Run it as bin/check-model."""

import argparse
import asyncio
import json
import os
import sys
from dataclasses import replace
from pathlib import Path

from support.model import ScriptedModel

from seams.errors import SeamsError
from seams.llm.conformance import check_stream
from seams.llm.definition import ErrorCode, LlmError, LlmRequest, Used
from seams.llm.endpoint import Remedies
from seams.llm.probe import QUESTION, WEATHER
from seams.llm.providers import auto
from seams.records.messages import AssistantMessage, CallBlock, Finish, ToolMessage, UserMessage


def adapter(protocol, **config):
    config = auto.Config(protocol=protocol, **config)
    return auto.ADAPTERS[config.protocol](config, Remedies("the URL", "SEAMS_MODEL_KEY", "the model's name"))


async def ask(llm, request):
    chunks = [chunk async for chunk in llm.stream(request)]
    usage = next(chunk.usage for chunk in reversed(chunks) if isinstance(chunk, Used))
    assert usage.input_tokens and usage.output_tokens, "the server counted no tokens"
    return check_stream(chunks), chunks[-1].reason, usage


async def text(llm, request):
    message, _, usage = await ask(llm, request)
    assert message.text, "the answer has no text"
    return f"{message.text[:50]!r}, {usage.input_tokens} tokens in, {usage.output_tokens} out"


async def length(llm, request):
    _, finish, _ = await ask(llm, replace(request, messages=[UserMessage(text="Tell a long story.")], max_tokens=3))
    assert finish is Finish.LENGTH, f"the finish was {finish}"
    return "cut at max_tokens"


async def call(llm, request):
    # Worked examples, so that even a very small model makes the call.
    examples = []
    for city in ("Rome", "Oslo", "Lima"):
        made = CallBlock(id=f"call_{city}", name=WEATHER.name, arguments=f'{{"city": "{city}"}}')
        asked = UserMessage(text=QUESTION.text.replace("Paris", city))
        examples += [asked, AssistantMessage(blocks=[made]), ToolMessage(call_id=made.id, text="Sunny.")]
    request = replace(request, messages=[*examples, QUESTION], tools=[WEATHER], tool_choice="required")
    message, finish, _ = await ask(llm, request)
    assert message.calls, f"no call, but {message.text[:80]!r} and the finish {finish}"
    return f"{message.calls[0].name} {message.calls[0].arguments[:50]!r}, finish {finish}"


async def result(llm, request):
    calls = [
        CallBlock(id="call_1", name=WEATHER.name, arguments='{"city": "Paris"}'),
        CallBlock(id="call_2", name=WEATHER.name, arguments='{"city": "Ro'),
    ]
    results = [ToolMessage(call_id="call_1", text="Sunny."), ToolMessage(call_id="call_2", text="Cut.", is_error=True)]
    request = replace(request, messages=[QUESTION, AssistantMessage(blocks=calls), *results], tools=[WEATHER])
    await ask(llm, request)
    _, _, usage = await ask(llm, request)
    return (
        f"accepted with a malformed call; sent again, {usage.cached_tokens} of {usage.input_tokens} tokens were cached"
    )


async def window(llm, request):
    await llm.discover(request.model)
    facts = llm.facts(request.model)
    return f"{facts.context:,} tokens, {facts.context_source}"


async def overflow(llm, request):
    try:
        await ask(llm, replace(request, messages=[UserMessage(text="word " * 2 * llm.config.context)]))
    except LlmError as error:
        assert error.code is ErrorCode.CONTEXT_OVERFLOW, f"{error.code}: {error}"
        return str(error)
    raise AssertionError("the server accepted a prompt of twice its window")


async def check_server(options):
    failed = False
    for protocol in options.protocols or auto.ADAPTERS:
        key = os.environ.get("SEAMS_MODEL_KEY")
        llm = adapter(protocol, url=options.url, key=key, context=options.context, cache=not options.no_cache)
        request = LlmRequest(
            options.model, [UserMessage(text="Say hello.")], system="Be brief.", max_tokens=options.max_tokens
        )
        for check in [text, length, call, result, window, *([overflow] if options.context else [])]:
            try:
                print(f"ok    {protocol} {check.__name__}: {await check(llm, request)}")
            except (AssertionError, LlmError) as error:
                print(f"FAIL  {protocol} {check.__name__}: {error}")
                failed = True
        await llm.endpoint.close()
    return failed


async def replay(server, recording):
    server.script("", recording["body"].encode())
    llm = adapter(recording["protocol"], url=server.url)
    try:
        chunks = [each async for each in llm.stream(LlmRequest("recorded", [UserMessage(text="Go on.")]))]
    finally:
        await llm.endpoint.close()
    message = check_stream(chunks)
    found = {
        "text": message.text,
        "calls": [[each.name, json.loads(each.arguments or "{}")] for each in message.calls],
        "tokens": next(each.usage.tokens for each in chunks if isinstance(each, Used)),
    }
    for name, value in found.items():
        assert recording[name] in (value, None), f"its {name} should be {recording[name]!r:.200}, not {value!r:.200}"


async def check_recordings(path):
    lines = [(number, line) for number, line in enumerate(path.read_bytes().splitlines(), 1) if line.strip()]
    right = 0
    with ScriptedModel() as server:
        for number, line in lines:
            name = f"line {number}"
            try:
                recording = json.loads(line)
                name += f" ({' '.join(recording.get(key, '?') for key in ('protocol', 'provider', 'model'))})"
                await replay(server, recording)
            except (AssertionError, LlmError) as error:
                print(f"FAIL  {name}: {error}")
            except (AttributeError, KeyError, TypeError, ValueError) as error:
                print(f"FAIL  {name}: {error!r:.300}")
            else:
                print(f"ok    {name}")
                right += 1
    print(f"{right} of {len(lines)} came out right.")
    return not lines or right < len(lines)


if __name__ == "__main__":
    parser = argparse.ArgumentParser("bin/check-model", description=__doc__)
    parser.add_argument("url", metavar="URL|FILE")
    parser.add_argument("model", nargs="?")
    parser.add_argument("protocols", nargs="*", help=f"of {', '.join(auto.ADAPTERS)}; by default all")
    parser.add_argument("--context", type=int, help="the window in tokens, to check an overflow too")
    parser.add_argument("--max-tokens", type=int, default=2000)
    parser.add_argument("--no-cache", action="store_true", help="as `cache: false` on an llm-anthropic row")
    options = parser.parse_args()
    if unknown := set(options.protocols) - set(auto.ADAPTERS):
        parser.error(f"unknown protocol: {', '.join(unknown)}")
    if not options.model and not Path(options.url).is_file():
        parser.error(f"there is no file {options.url}. For a server, give its URL and a model.")
    try:
        sys.exit(asyncio.run(check_server(options) if options.model else check_recordings(Path(options.url))))
    except SeamsError as error:
        sys.exit(str(error))
