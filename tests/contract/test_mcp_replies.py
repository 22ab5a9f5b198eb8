"""The schemas and the results of MCP servers as they are, and what a model gets of them."""

import json
import sys
from base64 import b64encode
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator
from support.composed import composed
from support.images import png

from seams.agent.definition import Prompts
from seams.records.schemas import check_schema, mismatch
from seams.tools.conformance import PlainTurn
from seams.tools.executor import schema_of

pytestmark = pytest.mark.anyio

TEXT, NUMBER = {"type": "string"}, {"type": "integer"}


def having(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


SCHEMAS = {
    "any": ({"anyOf": [having(id=NUMBER), having(name=TEXT)]}, {"name": "a"}, {}),
    "one": (
        {"oneOf": [having(kind={"const": "a"}, x=TEXT), having(kind={"const": "b"}, x=NUMBER)]},
        {"kind": "b", "x": 1},
        {"kind": "a", "x": 1},
    ),
    "all": ({"allOf": [{"$ref": "#/$defs/a"}, having(b=TEXT)], "$defs": {"a": having(a=TEXT)}}, {"a": "", "b": ""}, {}),
    "inward": ({"anyOf": [having(a=NUMBER), having(b={"$ref": "#/anyOf/0/properties/a"})]}, {"b": 1}, {"b": "1"}),
    "negative": ({"properties": {"a": TEXT}, "not": {"required": ["b"]}}, {"a": ""}, {"b": ""}),
    "letters": (having(word=TEXT | {"pattern": r"^\p{L}+$"}), {"word": "café"}, {"word": "4"}),
    "named": (
        having(day=TEXT | {"pattern": r"^(?<year>\d{4})[^]\k<year>\u{1F600}"}),
        {"day": "2027-2027😀"},
        {"day": ""},
    ),
    "keys": ({"patternProperties": {r"^\p{Lu}$": NUMBER}, "additionalProperties": False}, {"É": 1}, {"é": 1}),
    "tuple": (
        having(at={"type": "array", "items": [NUMBER]}) | {"$schema": "http://json-schema.org/draft-07/schema#"},
        {"at": [1]},
        {"at": ["1"]},
    ),
}
TOOLS = [
    *({"name": name, "inputSchema": schema} for name, (schema, _, _) in SCHEMAS.items()),
    {"name": "bare", "description": None, "annotations": {"readOnlyHint": "maybe"}, "outputSchema": {"type": 7}},
    {"name": "promising", "outputSchema": having(a=TEXT)},
    {"name": "tasked", "execution": {"taskSupport": "required"}},
    {"name": "nulls", "inputSchema": {"type": "object", "properties": [], "required": None}},
    {"name": "odata", "inputSchema": having(**{"$filter": TEXT})},
    {"name": "unreadable", "inputSchema": having(a=TEXT | {"pattern": "(["})},
    {"name": "broken", "inputSchema": {"properties": {"a": {"type": "text"}}}},
    {"description": "It has no name"},
]


@pytest.fixture(scope="module")
async def turn(tmp_path_factory):
    script = Path(__file__).parents[1] / "support" / "mcp_script.py"
    row = {"id": "s", "plugin": "mcp", "config": {"command": sys.executable, "args": [str(script), json.dumps(TOOLS)]}}
    rows = json.dumps([row]).replace("$", "\\u0024")
    async with composed(tmp_path_factory.mktemp("mcp"), rows, ["prompts", "agents", "default"]) as (ctx, _):
        yield PlainTurn(ctx=ctx)


@pytest.mark.parametrize("name", SCHEMAS)
async def test_a_schema_is_offered_in_a_plain_form_and_a_call_checked_against_the_original(turn, name):
    _, good, bad = SCHEMAS[name]
    form = schema_of(turn.offered()[f"mcp__s__{name}"]).parameters
    Draft202012Validator.check_schema(form)
    assert form["type"] == "object" and not form.keys() & {"anyOf", "oneOf", "allOf", "not", "enum", "$ref"}
    assert name == "keys" or good.keys() <= form["properties"].keys()
    assert mismatch(form, good) is None
    assert json.loads((await turn.result(f"mcp__s__{name}", **good)).text) == good
    assert (await turn.result(f"mcp__s__{name}", **bad)).text.startswith("Bad arguments")


async def test_the_model_is_told_what_the_plain_form_leaves_out(turn):
    one, letters = (turn.offered()[f"mcp__s__{name}"].parameters for name in ("one", "letters"))
    assert one["description"] == 'Give one of these sets of arguments: (kind="a", x) or (kind="b", x).'
    assert letters["properties"]["word"] == TEXT | {"description": r"It must match /^\p{L}+$/."}


async def test_a_careless_tool_works_and_a_broken_one_is_left_out_alone_and_named(turn):
    for name in ("bare", "nulls", "unreadable"):
        assert (await turn.result(f"mcp__s__{name}", a="b")).text == '{"a": "b"}'
    [offered] = turn.offered()["mcp__s__odata"].parameters["required"]
    assert "$" not in offered and (await turn.result("mcp__s__odata", **{offered: "x"})).text == '{"$filter": "x"}'
    section = await turn.ctx[Prompts].get(turn.ctx, "mcp-s")(turn)
    assert "Search before you fetch." in section and "broken cannot be used: it is not a JSON Schema" in section
    assert "tasked cannot be used: it runs only as an MCP task" in section
    assert not {"mcp__s__broken", "mcp__s__tasked"} & turn.offered().keys()


def text(words):
    return {"type": "text", "text": words}


def encoded(data):
    return b64encode(data).decode()


def embedded(**resource):
    return {"type": "resource", "resource": {"uri": "file:///a", **resource}}


@pytest.mark.parametrize(
    ("result", "told"),
    [
        ({"content": [text("Found 1")], "structuredContent": {"ids": [7]}}, 'Found 1\n{"ids": [7]}'),
        ({"content": [text('{ "ids": [7] }')], "structuredContent": {"ids": [7]}}, '{ "ids": [7] }'),
        ({"content": [text("a"), text("b")], "structuredContent": {"result": ["a", "b"]}}, "a\nb"),
        ({"content": [text("a\n")], "structuredContent": {"content": "a\n"}}, "a\n"),
        (
            {"content": [embedded(blob=encoded(b"a,b"))], "structuredContent": {"file": encoded(b"a,b"), "rows": 1}},
            '[resource file:///a]\na,b\n{"file": "[the data of part 1]", "rows": 1}',
        ),
        ({"structuredContent": [1]}, '{"result": [1]}'),
        ({"toolResult": "old"}, '{"toolResult": "old"}'),
        ({"content": [text("a") | {"annotations": {"priority": 5}}, {"type": "video"}]}, 'a\n{"type": "video"}'),
        ({"content": [embedded(text="words")]}, "[resource file:///a]\nwords"),
        ({"content": [embedded(blob=encoded(b"a,b"), mimeType="text/csv")]}, "[resource file:///a]\na,b"),
        (
            {"content": [{"type": "resource_link", "name": "a", "uri": "file:///a", "description": "The log"}]},
            "[resource a: file:///a; The log]",
        ),
        (
            {"content": [{"type": "audio", "data": encoded(b"abc"), "mimeType": "audio/wav"}]},
            "[audio/wav content of 3 bytes, which cannot be shown]",
        ),
        (
            {"content": [{"type": "image", "data": encoded(png()[:30]), "mimeType": "image/png"}]},
            "[image/png content, which cannot be shown: part 1 is a damaged or unfinished image.]",
        ),
        ({"content": [], "isError": True}, "The server reports an error, and gives no reason."),
    ],
)
async def test_each_part_of_a_result_is_passed_on_or_named(turn, result, told):
    got = await turn.result("mcp__s__bare", reply=json.dumps({"result": result}))
    assert (got.text, got.is_error) == (told, "isError" in result)


@pytest.mark.parametrize(
    ("result", "wrong"),
    [
        ({"structuredContent": {"a": "b"}}, None),
        ({"isError": True}, None),
        ({"structuredContent": {"a": 1}}, "$.a: 1 is not of type 'string'"),
        ({}, "it has no structuredContent"),
    ],
)
async def test_a_result_that_breaks_its_output_schema_is_passed_on_with_a_note(turn, result, wrong):
    got = await turn.result("mcp__s__promising", reply=json.dumps({"result": result | {"content": [text("Done")]}}))
    assert got.text.startswith("Done") and got.is_error == ("isError" in result)
    assert got.text.endswith(f"for the tool: {wrong}]") if wrong else "outputSchema" not in got.text


async def test_an_image_is_known_by_its_bytes(turn):
    content = [{"type": "image", "data": encoded(png()), "mimeType": "image/jpeg"}, embedded(blob=encoded(png(4, 4)))]
    got = await turn.result("mcp__s__bare", reply=json.dumps({"result": {"content": content}}))
    assert [(each.data, each.media_type) for each in got.images] == [(png(), "image/png"), (png(4, 4), "image/png")]


async def test_a_failure_keeps_its_details_and_a_reply_that_cannot_be_read_is_no_refusal(turn):
    error = {"error": {"code": -32602, "message": "Invalid params", "data": {"field": "day"}}}
    assert (await turn.result("mcp__s__bare", reply=json.dumps(error))).text.endswith('params {"field": "day"}')
    halved = json.dumps({"result": {"content": [text("\ud83d")]}})
    assert "may have taken effect" in (await turn.result("mcp__s__bare", reply=halved)).text


def test_a_schema_of_ones_own_may_have_javascripts_patterns_but_no_broken_or_endless_one():
    check_schema({"pattern": r"\p{L}"})
    with pytest.raises(ValueError, match="regex"):
        check_schema({"pattern": "(["})
    assert "too long" in mismatch({"pattern": "^(a|aa)+$"}, "a" * 100 + "!")
