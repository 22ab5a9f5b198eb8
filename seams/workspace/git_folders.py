"""What may cross from one run's repositories into another run, and rebuilding the rest.

Git runs what its folder tells it to: hooks, filters, aliases, `core.fsmonitor`. So only objects, refs, `HEAD` and
`shallow` cross, and none of them as a link. The choice is made in the manifest, so the rest never reaches the disk.
"""

import os
import posixpath
import re
from collections.abc import Mapping
from pathlib import Path

from seams.workspace.git import Git
from seams.workspace.manifest import Item

_DATA = re.compile(
    r"HEAD|shallow|packed-refs|(refs|reftable)(/.+)?"
    r"|objects(/pack(/pack-\w+\.(pack|idx))?|/[0-9a-f]{2}(/[0-9a-f]+)?)?"
)
_OBEYED = re.compile(r"(config|config\.worktree|commondir|hooks|info|remotes|branches|objects/info)(/.+)?", re.I | re.S)
_SHA256 = re.compile(r"objects/(pack/pack-[0-9a-f]{64}\.idx|../[0-9a-f]{62})")
MAX_POINTER_BYTES = 4096


def is_gits(path: str) -> bool:
    """Whether it is, or lies in, a `.git`. Some file systems know no case."""
    return ".git" in path.lower().split("/")


def _above(path: str) -> list[str]:
    """The folders that hold it, the nearest first and the top last."""
    names = path.split("/")
    return ["/".join(names[:depth]) for depth in reversed(range(len(names)))]


def _within(path: str, folder: str) -> str:
    return path[len(folder) + 1 :] if folder else path


class Crossing:
    def __init__(self, items: Mapping[str, Item], changed: set[str]) -> None:
        """`items` are a snapshot's, by path. `changed` are the paths that its run did not find as they are."""
        self._items, self._changed = items, changed
        heads = {posixpath.dirname(path) for path in items if posixpath.basename(path).upper() == "HEAD"}
        self._git_folders = {each for each in heads if re.search(r"(^|/)\.git(/modules/.+)?\Z", each, re.S)}
        # A submodule's name may hold a slash, so its folder is told from `refs/remotes/origin` by its objects.
        self._git_folders &= {posixpath.dirname(path) for path in items if path.endswith("/objects")}
        names = {path.lower() for path in items} if heads else set()
        self._bare = {
            each
            for each in heads
            if not is_gits(each) and names & {posixpath.join(each.lower(), name) for name in ("objects", "commondir")}
        }
        self.pointers = [
            item
            for path, item in items.items()
            if posixpath.basename(path) == ".git" and not is_gits(posixpath.dirname(path))
            if item.type == "file" and item.bytes <= MAX_POINTER_BYTES
        ]
        """Files that name a repository's folder, as a submodule has them."""

    def allows(self, item: Item) -> bool:
        if is_gits(item.path):
            folder = next((each for each in _above(item.path) if each in self._git_folders), None)
            return bool(folder and item.type != "link" and _DATA.fullmatch(_within(item.path, folder)))
        # Git takes any folder that looks like a bare repository for one. A project may keep some, for its tests.
        return not (
            self._bare
            and item.path in self._changed
            and any(each in self._bare and _OBEYED.fullmatch(_within(item.path, each)) for each in _above(item.path))
        )

    async def rebuild(self, git: Git, top: Path, pointers: Mapping[str, bytes], origin: str | None) -> None:
        """Once what it allows lies in `top`. `pointers` has the content of each of its own."""
        trees = {each: posixpath.dirname(each) for each in self._git_folders if not is_gits(posixpath.dirname(each))}
        for path, content in pointers.items():
            tree, named = posixpath.dirname(path), os.fsdecode(content).removeprefix("gitdir:").strip()
            if (folder := posixpath.normpath(posixpath.join(tree, named))) in self._git_folders - trees.keys():
                trees[folder] = tree
                (top / path).write_bytes(os.fsencode(f"gitdir: {posixpath.relpath(f'/{folder}', f'/{tree}')}\n"))
        for folder in self._git_folders:
            for name in ("objects", "refs"):
                (top / folder / name).mkdir(parents=True, exist_ok=True)
            (top / folder / "config").write_text(self._config(folder))
        for folder, tree in trees.items():
            here = (f"--git-dir={top / folder}", f"--work-tree={top / tree}")
            if origin and not tree:
                await git.maybe(*here, "remote", "add", "origin", "--", origin, cwd=top)
                if branch := await git.maybe(*here, "branch", "--show-current", cwd=top):
                    await git.maybe(*here, "branch", f"--set-upstream-to=origin/{branch}", cwd=top)
            # These fail in a repository that has no commit, or is damaged. Its next user is told that by git.
            await git.maybe(*here, "read-tree", "HEAD", cwd=top / tree)
            await git.maybe(*here, "update-index", "-q", "--ignore-submodules", "--refresh", cwd=top / tree)

    def _config(self, folder: str) -> str:
        own = [_within(path, folder) for path in self._items if path.startswith(f"{folder}/")]
        extensions = ["objectFormat = sha256"] * any(map(_SHA256.fullmatch, own))
        extensions += ["refStorage = reftable"] * ("reftable" in own)
        # A replacement would show the next run other content than its commits have.
        core = [f"repositoryFormatVersion = {int(bool(extensions))}", "bare = false", "useReplaceRefs = false"]
        return "\n\t".join(["[core]", *core]) + "\n" + "".join(f"[extensions]\n\t{each}\n" for each in extensions)
