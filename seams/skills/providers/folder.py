"""The plugin `skills-folder`: each subfolder with a `SKILL.md` is a skill."""

import asyncio
import re
from itertools import islice
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from seams import kernel
from seams.errors import InvalidInput, NotFound, TooLarge
from seams.host import Host
from seams.skills.definition import Skill, Skills

MAX_FILE = 2**20
MAX_HEADER = 16 * 1024
MAX_DESCRIPTION = 1024
MAX_LISTED = 100

inject = (Host, Skills)


class Config(kernel.Config):
    path: kernel.ConfigPath | None = None
    """By default `skills` in the home, which need not exist."""


def apply(ctx: kernel.Context, config: Config) -> None:
    folder = config.path or ctx[Host].settings.home.path / "skills"
    if config.path and not folder.is_dir():
        raise InvalidInput(f"There is no folder {folder}. Check the row's `path`.")
    for file in sorted([*folder.glob("SKILL.md"), *folder.glob("*/[Ss][Kk][Ii][Ll][Ll].[Mm][Dd]")]):
        skill = FolderSkill(file)
        ctx[Skills].add(ctx, skill.name, skill)


def _text(file: Path) -> str:
    try:
        with file.open(encoding="utf-8-sig") as opened:
            text = opened.read(MAX_FILE + 1)
    except (OSError, UnicodeDecodeError) as error:
        raise InvalidInput(f"Cannot read {file} as UTF-8 text: {error}") from None
    if len(text) > MAX_FILE:
        raise TooLarge(f"{file} is larger than {MAX_FILE >> 20} MiB. Split it.")
    return text


def _parts(file: Path) -> tuple[dict[str, object], str]:
    remedy = "Begin it with `---`, a line `description: ...`, and `---` again."
    match = re.match(rf"\s*---[ \t]*\n(.{{0,{MAX_HEADER}}}?)\n---[ \t]*(?:\n|$)", text := _text(file), re.DOTALL)
    if not match:
        raise InvalidInput(f"{file} has no header of up to {MAX_HEADER // 1024} KiB. {remedy}")
    try:
        header = YAML(typ="base", pure=True).load(match[1])
    except (YAMLError, RecursionError) as error:
        problem = getattr(error, "problem", error)
        raise InvalidInput(f"The header of {file} is not YAML: {problem}. Quote a value that holds ': '.") from None
    if not isinstance(header, dict) or not isinstance(header.get("description"), str):
        raise InvalidInput(f"{file} has no description. {remedy}")
    return header, text[match.end() :].strip()


class FolderSkill(Skill):
    def __init__(self, file: Path) -> None:
        header, _ = _parts(file)
        self._file, self._folder = file, file.parent.resolve()
        self.name = name if isinstance(name := header.get("name"), str) and name else file.parent.name
        self.description = " ".join(str(header["description"]).split())[:MAX_DESCRIPTION]

    async def read(self, file: str | None = None) -> str:
        return await asyncio.to_thread(self._bundled, file) if file else await asyncio.to_thread(self._instructions)

    def _instructions(self) -> str:
        found = (each.relative_to(self._folder) for each in self._folder.rglob("*") if each.is_file())
        others = islice(
            (str(each) for each in found if each.name != self._file.name and "/." not in f"/{each}"), MAX_LISTED
        )
        listing = ", ".join(sorted(others))
        return _parts(self._file)[1] + (f"\n\n[The skill's files, in {self._folder}: {listing}]" if listing else "")

    def _bundled(self, file: str) -> str:
        path = (self._folder / file.replace("\0", "")).resolve()
        if not (path.is_relative_to(self._folder) and path.is_file()):
            raise NotFound(f"The skill {self.name} has no file {file!r:.200}.")
        return _text(path)
