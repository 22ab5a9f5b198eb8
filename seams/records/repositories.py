"""How a repository and a ref may be named. Neither may pass for a flag of git's, or for a program for it to run."""

import re

from seams.errors import InvalidInput

_REPO = re.compile(r"(https?|ssh|git)://[\w\[]\S*|(file://)?/.*|(\w[\w.-]*@)?\w[\w.-]*:(?!:|//|-)\S+")
_PASSWORD = re.compile(r"://[^/@]*:[^/]*@")
_REF = re.compile(r"(?![-+])[^\x00-\x20\x7f~^:?*\[\\]+")


def check_repo(repo: str) -> None:
    if _PASSWORD.search(repo):
        raise InvalidInput("repo: the run could read a password in its URL. Name a secret with repo_secret.")
    if not _REPO.fullmatch(repo):
        raise InvalidInput("repo: give an https, http, ssh or git URL, user@host:path, or an absolute path.")


def check_ref(ref: str) -> None:
    if not _REF.fullmatch(ref) or ".." in ref or "@{" in ref:
        raise InvalidInput(f"ref: {ref!r:.100} is not the name of a branch, a tag or a commit.")
