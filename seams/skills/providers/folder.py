"""The plugin `skills-folder`: each subfolder with a `SKILL.md` is a skill."""

import asyncio
import re
from itertools import islice
from pathlib import Path
from textwrap import dedent

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from seams import kernel
from seams.errors import InvalidInput, NotFound, SeamsError, TooLarge
from seams.runtime.host import Host
from seams.skills.definition import Skill, Skills

MAX_FILE = 2**20
MAX_HEADER = 16 * 1024
MAX_DESCRIPTION = 1024
MAX_LISTED = 100
_NAME = "[Ss][Kk][Ii][Ll][Ll].[Mm][Dd]"

inject = (Host, Skills)


class Config(kernel.Config):
    path: kernel.ConfigPath | None = None
    """By default `skills` in the home, which need not exist."""


def apply(ctx: kernel.Context, config: Config) -> None:
    folder = config.path or ctx[Host].settings.home.path / "skills"
    if config.path and not folder.is_dir():
        raise InvalidInput(f"There is no folder {folder}. Check the row's `path`.")
    for file in sorted([*folder.glob(_NAME), *folder.glob(f"*/{_NAME}")]):
        try:
            if (skill := FolderSkill(file)).for_models:
                ctx[Skills].add(ctx, skill.name, skill)
        except SeamsError as error:
            ctx.warn(f"The skill in {file.parent} is left out: {error}")


def _text(file: Path) -> str:
    try:
        with file.open(encoding="utf-8-sig") as opened:
            text = opened.read(MAX_FILE + 1)
    except (OSError, UnicodeDecodeError) as error:
        raise InvalidInput(f"Cannot read {file} as UTF-8 text: {error}") from None
    if len(text) > MAX_FILE:
        raise TooLarge(f"{file} is larger than {MAX_FILE >> 20} MiB. Split it.")
    return text


def _parts(file: Path) -> tuple[dict[str, str], str]:
    """The fields of its header that are text, if it has one, and its instructions."""
    text = _text(file).strip()
    if not (match := re.match(rf"---[ \t]*\n(.{{0,{MAX_HEADER}}}?)^---[ \t]*$", text, re.DOTALL | re.MULTILINE)):
        if re.match(r"---[ \t]*\n[\w-]+:", text):
            raise InvalidInput(f"The header of {file} does not end within {MAX_HEADER // 1024} KiB. End it with `---`.")
        return {}, text
    return _fields(match[1]), text[match.end() :].strip()


def _fields(header: str) -> dict[str, str]:
    """People leave values such as `Use when: asked` unquoted. So each field is read alone, as YAML or else as it is."""
    fields = {}
    for entry in re.finditer(r"^[\"']?([\w-]+)[\"']?[ \t]*:(.*(?:\n(?:[ \t].*|$))*)", dedent(header), re.MULTILINE):
        try:
            value = YAML(typ="base", pure=True).load(f"field: {entry[2]}")["field"]
        except (YAMLError, RecursionError):
            value = None
        fields[entry[1]] = " ".join((value if isinstance(value, str) else entry[2]).split())
    return fields


class FolderSkill(Skill):
    def __init__(self, file: Path) -> None:
        header, body = _parts(file)
        self._file, self._folder = file, file.parent.resolve()
        self.name = header.get("name") or file.parent.name
        self.for_models = header.get("disable-model-invocation", "").lower() not in ("true", "yes", "on", "1")
        paragraphs = re.split(r"\n[ \t]*\n", body, maxsplit=2)
        opening = " ".join(paragraphs[: 2 if body.startswith("#") else 1]).lstrip("# ")
        told = " ".join(f"{header.get('description') or opening} {header.get('when_to_use', '')}".split())
        if not told:
            raise InvalidInput(f"{file} is empty.")
        self.description = told if len(told) <= MAX_DESCRIPTION else f"{told[: MAX_DESCRIPTION - 1]}…"

    async def read(self, file: str | None = None) -> str:
        return await asyncio.to_thread(self._bundled, file) if file else await asyncio.to_thread(self._instructions)

    def _instructions(self) -> str:
        found = (each.relative_to(self._folder) for each in self._folder.rglob("*") if each.is_file())
        others = (str(each) for each in found if str(each) != self._file.name and "/." not in f"/{each}")
        listed = sorted(islice(others, MAX_LISTED))
        listing = ", ".join([*listed, "and more"] if next(others, None) else listed)
        return _parts(self._file)[1] + (f"\n\n[The skill's files, in {self._folder}: {listing}]" if listing else "")

    def _bundled(self, file: str) -> str:
        path = (self._folder / file.replace("\0", "")).resolve()
        if not (path.is_relative_to(self._folder) and path.is_file()):
            raise NotFound(f"The skill {self.name} has no file {file!r:.200}.")
        return _text(path)
