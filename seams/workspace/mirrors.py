"""A worker's mirrors of repositories, and the clones that runs get from them.

A mirror spares the download and nothing else: every clone first fetches, with its own run's credential. That credential
is in the environment of the fetch, or in a file that lasts as long, and is never written to a mirror or a clone.
"""

import asyncio
import os
import re
import shlex
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from hashlib import sha256
from pathlib import Path
from tempfile import NamedTemporaryFile
from urllib.parse import unquote, urlsplit
from weakref import WeakValueDictionary

from seams.errors import InvalidInput, SeamsError
from seams.records.repositories import check_ref, check_repo
from seams.runtime.atomic_files import sync_file_system_at
from seams.workspace.folders import remove_tree
from seams.workspace.git import Git, GitError

UNUSED_FOR = 14 * 86400
"""Seconds after which a mirror is deleted."""

_BRANCHES_AND_TAGS = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
_HELPER = """!f() { printf 'username=%s\\npassword=%s\\n' "$REPO_USER" "$REPO_PASSWORD"; }; f"""
_LOCKS = WeakValueDictionary[Path, asyncio.Lock]()


def local_paths(repo: str) -> list[Path]:
    """Where git may find it on this machine. To git, `?`, `#` and `%00` in a file URL are part of the path."""
    if not repo.startswith(("/", "file://")):
        return []
    path = repo if repo[0] == "/" else unquote(repo[7:].replace("%00", "%2500"), errors="surrogateescape")
    tried = (path.rstrip("/") + ending for ending in ("/.git", "", ".git/.git", ".git", ".bundle"))
    return [Path(each) for each in tried if os.path.exists(each)]


class Mirrors:
    def __init__(self, state: Path, env: Mapping[str, str]) -> None:
        """`state` is the worker's own folder, and `env` is what any of its commands gets."""
        self._top, self._private, self._env = state / "mirrors", state.parent.resolve(), env
        self._local = Git.unconfigured(env["PATH"])

    async def clone(self, repo: str, ref: str | None, secret: str | None, folder: Path) -> str | None:
        """Into an empty folder. Returns the commit, or None of a repository that has none yet."""
        check_repo(repo)
        check_ref(ref or "HEAD")
        self._refuse_own(repo)
        mirror = self._top / sha256(repo.encode()).hexdigest()[:32]
        self._top.mkdir(mode=0o700, parents=True, exist_ok=True)
        async with _LOCKS.setdefault(mirror, asyncio.Lock()):
            async with self._remote(repo, secret) as remote:
                await self._update(remote, repo, mirror)
                branch, commit = await self._resolve(remote, repo, ref, mirror)
            # With hard links, a command could change the mirror's objects through its own.
            flags = ("--quiet", "--no-hardlinks", "--no-checkout", "--template=", "--origin=origin")
            on = [f"--branch={branch}"] if branch and commit else []
            await self._local("clone", *flags, *on, "--", mirror, folder, cwd=self._top)
        await self._local("remote", "set-url", "origin", "--", repo, cwd=folder)
        if commit:
            await self._local(*("reset", "--hard") if branch else ("checkout", "-f", "--detach"), commit, cwd=folder)
        await self._remove_unused()
        return commit

    def _refuse_own(self, repo: str) -> None:
        """No remote would be asked about a run that named a mirror itself."""
        if any(path.resolve().is_relative_to(self._private) for path in local_paths(repo)):
            raise InvalidInput(f"repo: {repo} is in a worker's own folder. Name the remote.")

    @asynccontextmanager
    async def _remote(self, repo: str, secret: str | None) -> AsyncIterator[Git]:
        env = {**self._env, "GIT_TERMINAL_PROMPT": "0", "GIT_ALLOW_PROTOCOL": "https:http:ssh:git:file"}
        config = {"gc.autoDetach": "false", "maintenance.autoDetach": "false"}
        if secret is None or repo.startswith(("/", "file://", "git://")):
            yield Git(env, config)
        elif repo.startswith(("https://", "http://")):
            url = urlsplit(repo)
            user, colon, password = secret.partition(":")
            if url.username or not colon:
                user, password = unquote(url.username or "x-access-token"), secret
            # The first drops the machine's own helpers, which would store it. The second is for this server alone.
            config["credential.helper"] = ""
            config[f"credential.{url.scheme}://{url.netloc.rpartition('@')[2]}.helper"] = _HELPER
            yield Git(env | {"REPO_USER": user, "REPO_PASSWORD": password}, config)
        else:
            ssh = env.get("GIT_SSH_COMMAND") or await Git(env).maybe("config", "core.sshCommand", cwd=self._top)
            with NamedTemporaryFile("w", dir=self._top, prefix="key-", errors="surrogateescape") as key:
                key.write(secret.replace("\r\n", "\n").strip() + "\n")
                key.flush()
                alone = "-o IdentitiesOnly=yes -o IdentityAgent=none -o ControlPath=none -o BatchMode=yes"
                yield Git(env | {"GIT_SSH_COMMAND": f"{ssh or 'ssh'} -i {shlex.quote(key.name)} {alone}"}, config)

    async def _update(self, remote: Git, repo: str, mirror: Path) -> None:
        if mirror.exists():
            for lock in await asyncio.to_thread(list, mirror.rglob("*.lock")):  # of a git that was killed
                lock.unlink(missing_ok=True)
            flags = ("--quiet", "--prune", "--update-shallow", "--no-write-fetch-head")
            await remote("--git-dir=.", "fetch", *flags, "--", repo, *_BRANCHES_AND_TAGS, cwd=mirror)
        else:
            await asyncio.to_thread(remove_tree, draft := mirror.with_suffix(".new"))
            await remote("clone", "--quiet", "--bare", "--no-local", "--template=", "--", repo, draft, cwd=self._top)
            await asyncio.to_thread(sync_file_system_at, draft)  # or a power cut could leave a broken mirror
            draft.rename(mirror)
        os.utime(mirror)

    async def _resolve(self, remote: Git, repo: str, ref: str | None, mirror: Path) -> tuple[str | None, str | None]:
        """The branch, if that is what `ref` names, and the commit."""

        async def commit_of(name: str) -> str | None:
            return await self._local.maybe("rev-parse", "--quiet", "--verify", f"{name}^{{commit}}", cwd=mirror)

        if ref in (None, "HEAD"):
            head = await remote("ls-remote", "--symref", "--", repo, "HEAD", cwd=self._top)
            if found := re.match(r"ref: (\S+)\tHEAD|([0-9a-f]+)\tHEAD", head):
                ref = found[1] or found[2]
            elif await self._local("for-each-ref", "--count=1", cwd=mirror):
                raise SeamsError(f"{repo} has no default branch. Give a ref.")
            else:
                return None, None
        assert ref
        if commit := await commit_of(f"refs/heads/{(branch := ref.removeprefix('refs/heads/'))}"):
            return branch, commit
        commit = await commit_of(f"refs/tags/{ref.removeprefix('refs/tags/')}")
        if not commit and re.fullmatch(r"[0-9a-f]{4,64}", ref):
            commit = await commit_of(ref)
        if not commit:  # such as refs/pull/1/head, or a commit on no branch
            try:
                await remote("--git-dir=.", "fetch", "--quiet", "--", repo, ref, cwd=mirror)
            except GitError as error:
                raise SeamsError(f"{repo} has no branch, tag or commit {ref!r}: {error}") from None
            if not (commit := await commit_of("FETCH_HEAD")):
                raise SeamsError(f"In {repo}, {ref!r} is not a commit.")
        return None, commit

    async def _remove_unused(self) -> None:
        for path in list(self._top.iterdir()):
            with suppress(FileNotFoundError):
                if path not in _LOCKS and path.stat().st_mtime < time.time() - UNUSED_FOR:
                    if path.is_dir():
                        await asyncio.to_thread(remove_tree, path.rename(path.with_suffix(".old")))
                    else:
                        path.unlink()
