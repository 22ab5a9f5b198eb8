"""`seams new`."""

import keyword
import re
import shlex
import sys
from importlib.resources import files
from pathlib import Path
from string import Template

import click

from seams.errors import Conflict, InvalidInput
from seams.runtime.settings import Settings

from . import terminal
from .terminal import examples


@click.command(epilog=examples("seams new tool greet", "seams new shell my-shell"))
@click.argument("kind", type=click.Choice(["tool", "shell", "llm", "seam", "policy"], case_sensitive=False))
@click.argument("name")
def new(kind: str, name: str) -> None:
    """Write a working plugin and its test, in the current folder."""
    module = name.removesuffix(".py").lower().replace("-", "_")
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,39}", module) or keyword.iskeyword(module):
        raise InvalidInput(f"{name!r} cannot name a plugin. Use up to 40 letters, digits and '_', a letter first.")
    if module in sys.stdlib_module_names or module in ("seams", "tool", "apply", "inject", "pytest", "httpx"):
        raise InvalidInput(f"{module}.py would hide something that the plugin imports. Choose another name.")
    targets = {kind: Path(f"{module}.py"), f"test_{kind}": Path(f"test_{module}.py")}
    if taken := [str(path) for path in targets.values() if path.exists()]:
        raise Conflict(f"{' and '.join(taken)} would be overwritten. Choose another name or folder.")
    python, composition = shlex.quote(sys.executable), Settings.load().composition
    words = {"name": module, "Name": module.title().replace("_", "")}
    for template, path in targets.items():
        path.write_text(Template((files(__package__) / "templates" / f"{template}.tmpl").read_text()).substitute(words))
    terminal.say(f"Wrote {module}.py and test_{module}.py.")
    terminal.say(f"Test it: {python} -m pytest test_{module}.py   (after: {python} -m pip install pytest)")
    terminal.say(f"To use it, add the row below to {composition}, and run `seams down && seams up -d`.")
    terminal.say(f'- {{id: {module}, plugin: "{targets[kind].resolve()}"}}')
