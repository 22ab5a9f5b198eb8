import pytest
from support.composed import composed

from seams.agent.definition import Agents
from seams.agent.rights import broken_plugins
from seams.composition import load
from seams.errors import InvalidInput
from seams.runtime.home import Home
from seams.runtime.settings import Settings
from seams.secrets.definition import Secrets
from seams.tools.definition import Tools

pytestmark = pytest.mark.anyio

GREET = 'from seams import tool\n@tool\nasync def greet(name: str) -> str:\n    """Greet."""\n'
FULL = """
from pydantic import BaseModel
from seams.kernel import ConfigPath
scoped = True
class Config(BaseModel):
    text: str = ""
    size: int = 0
    first: ConfigPath | None = None
    second: ConfigPath | None = None
    more: dict = {}
def apply(ctx, config):
    if config.text == "fail":
        raise OSError("no luck")
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "greet.py").write_text(GREET)
    (tmp_path / "full.py").write_text(FULL)
    return tmp_path


def row(folder, text, *patches, **environ):
    (folder / "seams.yml").write_text(text)
    return load(Settings(home=Home(folder), environ=environ), patches).entries[-1].row


def test_a_patch_changes_a_row_key_by_key_and_each_path_follows_its_own_file(folder):
    patch = folder / "sub" / "patch.yml"
    patch.parent.mkdir()
    patch.write_text("- {id: a, priority: 3, config: {second: y, more: {b: 2, c: null}}}")
    found = row(folder, "- {id: a, plugin: ./full.py, config: {first: x, more: {a: 1, b: 1, c: 1}}}", patch)
    assert (found.priority, found.config.more) == (3, {"a": 1, "b": 2})
    assert (found.config.first, found.config.second) == (folder / "x", folder / "sub" / "y")


def test_variables_are_filled_in_as_text(folder):
    text = '- {id: a, plugin: ./full.py, config: {text: "${A} $${A} $A", size: "${B:-7}"}}'
    config = row(folder, text, A="}, x: ${B}").config
    assert (config.text, config.size) == ("}, x: ${B} ${A} $A", 7)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id: a", ":1: expected a list"),
        ("- plugin: llm", ":1: a row needs an 'id'"),
        ("\n- {id: bash-locl, disabled: true}", ":2: no earlier row .* Did you mean 'bash-local'"),
        ("- id: llm\n  disable: true", ":2: unknown key 'disable'. Did you mean 'disabled'"),
        ("- id: a\n  plugin: llm-opnai", ":2: unknown plugin .* Did you mean 'llm-openai'"),
        ("- {id: a, plugin: ./nowhere.py}", ":1: there is no Python file"),
        ("- {id: a, plugin: json}", ":1: 'json' is not a plugin"),
        ("- id: a\n  plugin: ./full.py\n  config:\n    size: 1\n    sise: 2", ":5: the config of 'a': sise: unknown"),
        ("- id: model\n  config:\n    key: ${NOPE}", ":3: the variable NOPE is not set"),
    ],
)
def test_a_wrong_row_is_an_error_with_file_and_line(folder, text, message):
    with pytest.raises(InvalidInput, match=f"seams.yml{message}"):
        row(folder, text)


def test_only_the_default_file_may_be_missing(folder):
    assert load(Settings(home=Home(folder))).entries
    with pytest.raises(InvalidInput, match="Cannot read"):
        load(Settings(home=Home(folder), config=folder / "seams.yml"))


async def test_a_service_to_isolate_must_exist(folder):
    with pytest.raises(InvalidInput, match="Did you mean 'tools'"):
        async with composed(folder, "- {id: a, plugin: ./full.py, isolate: [tool]}"):
            pass


async def test_each_row_has_its_status_and_a_broken_one_stops_no_other(folder):
    (folder / "needy.py").write_text("import not_installed_anywhere")
    (folder / "wrong.py").write_text("\n1 / 0")
    rows = """
    - {id: needy, plugin: ./needy.py}
    - {id: wrong, plugin: ./wrong.py}
    - {id: raises, plugin: ./full.py, config: {text: fail}}
    - {id: "off", plugin: unknown, disabled: true, config: {url: "${UNSET}"}}
    - {id: greet, plugin: ./greet.py}
    """
    async with composed(folder, rows, base=["llm", "model", "databases", "database-tools"]) as (ctx, facts):
        assert list(ctx[Tools].visible(ctx)) == ["greet"]
    assert "module 'not_installed_anywhere'" in facts["needy"].reason
    assert "wrong.py:2: ZeroDivisionError" in facts["wrong"].reason
    assert (facts["raises"].status, facts["raises"].reason) == ("failed", f"OSError: no luck (at {folder}/full.py:13)")
    assert (facts["model"].status, "seams config set" in facts["model"].reason) == ("disabled", True)
    assert (facts["database-tools"].status, facts["database-tools"].reason) == (
        "pending",
        "waits for a provider of database",
    )
    assert (facts["off"].status, facts["greet"].source) == ("disabled", f"{folder / 'rows.yml'}:6")
    assert facts["greet"].priority > facts["llm"].priority


async def test_agents_take_no_work_without_a_guard_and_go_on_without_any_other_plugin(folder):
    raising = "def apply(ctx, config): 1 / 0"
    waiting = "from seams.storage.definition import Storage\ninject = [Storage]"
    modules = {
        "unimportable": "import not_installed_anywhere\nguard = True",
        "mistyped": "guard: bool = True\ndef apply(ctx, config)",
        "raises": f"guard = True\n{raising}",
        "harmless": raising,
        "absent-tool": "import not_installed_anywhere",
        "waits": f"{waiting}\n{raising}",
        "must-not-wait": f"guard = True\n{waiting}\n{raising}",
    }
    for name, code in modules.items():
        (folder / f"{name}.py").write_text(code)
    down = {"plugin": "database-sqlite", "config": {"path": "absent.db"}}
    rows = [
        *({"id": name, "plugin": f"./{name}.py"} for name in modules),
        {"id": "hooks", "plugin": "hooks-claude", "config": {"file": "absent.json"}},
        {"id": "excused", "plugin": "./unimportable.py", "guard": False},
        {"id": "down", **down},
        {"id": "needed", "guard": True, **down},
        {"id": "a", "plugin": "agent", "config": {"plugins": [{"id": "own", **down}]}},
        {"id": "b", "plugin": "agent", "config": {"plugins": [{"id": "own", "guard": False, **down}]}},
    ]
    async with composed(folder, rows, base=["agents", "default", "databases"]) as (ctx, facts):
        told = {name: broken_plugins(ctx[Agents].get(name)) for name in ("default", "a", "b")}
    assert {facts[id].status for id in ("harmless", "absent-tool", "excused", "down")} == {"failed"}
    everywhere = ["unimportable", "mistyped", "raises", "must-not-wait", "hooks", "needed"]
    stopping = {name: [each.split("'")[2] for each in objections] for name, objections in told.items()}
    assert stopping == {"default": everywhere, "a": [*everywhere, "own"], "b": everywhere}
    causes = ["not_installed_anywhere", "SyntaxError", "ZeroDivisionError", "storage", "absent.json", "absent.db"]
    assert all(cause in objection for cause, objection in zip(causes, told["default"], strict=True))


async def test_the_keys_in_rows_are_masked_and_other_values_are_not(folder):
    more = {
        "key": "${KEY}",
        "headers": {"Authorization": "Bearer in-a-header", "x-api-key": "in-another", "Accept": "text/plain"},
        "url": "http://127.0.0.1/v1?key=in-the-url&region=somewhere",
        "env": {"GITHUB_TOKEN": 123456789},
        "sort_key": "customer_id",
        "api_key": "ollama",
    }
    rows = [{"id": "a", "plugin": "agent", "config": {"plugins": [{"id": "b", "plugin": "./full.py"}]}}]
    rows[0]["config"]["plugins"][0]["config"] = {"more": more}
    environ = {"KEY": "from-a-variable\n"}
    async with composed(folder, rows, base=["secrets"], environ=environ, model_key="none") as (
        ctx,
        _,
    ):
        assert ctx[Secrets].masked() == [b"123456789", b"from-a-variable", b"in-a-header", b"in-another", b"in-the-url"]


async def test_the_rows_of_a_scoped_plugin_are_its_own(folder):
    rows = "- {id: a, plugin: ./full.py, config: {plugins: [{id: greet, plugin: ./greet.py}]}}"
    async with composed(folder, rows) as (ctx, facts):
        inner = next(each.ctx for each in ctx.kernel.mounted if each.row.id == "a")
        assert (list(ctx[Tools].visible(inner)), list(ctx[Tools].visible(ctx))) == (["greet"], [])
    assert [(child.id, child.status) for child in facts["a"].children] == [("greet", "active")]


async def test_a_plugin_loads_by_entry_point_and_by_module(folder, monkeypatch):
    (folder / "announced_plugin.py").write_text("def apply(ctx, config): ...")
    info = folder / "announced-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: announced\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[seams.plugins]\nby-name = announced_plugin\n")
    monkeypatch.syspath_prepend(folder)
    async with composed(folder, "[{id: a, plugin: by-name}, {id: b, plugin: announced_plugin}]") as (_, facts):
        assert facts["a"].status == facts["b"].status == "active"


async def test_keys_and_passwords_are_not_shown(folder):
    secret = {"api_key": "s3cret", "headers": {"X": "s3cret"}, "args": ["--token", "s3cret", "password=s3cret"]}
    config = {"text": "postgresql://me:s3cret@db/x", "more": secret | {"key": "${KEY}", "max_tokens": 5}}
    rows = [{"id": "a", "plugin": "./full.py", "config": config}]
    async with composed(folder, rows, environ={"KEY": "s3cret"}) as (_, facts):
        shown = facts["a"].config
    assert "s3cret" not in str(shown)
    assert (shown["text"], shown["more"]["key"], shown["more"]["max_tokens"]) == (
        "postgresql://me:***@db/x",
        "${KEY}",
        5,
    )
