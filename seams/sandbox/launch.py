"""Starting a program in a sandbox, behind the proxy if its confinement lists hosts."""

import os
import sys
from dataclasses import replace
from pathlib import Path

from seams.network.main import INSIDE
from seams.network.proxy import PORT
from seams.runtime.job_user import JobUser, can_read
from seams.sandbox.definition import Confinement, Sandbox

_PYTHON = Path(os.path.realpath(sys.executable))
_PACKAGES = str(Path(__file__).parents[2])
_OUTSIDE = f"import sys; sys.path.append({_PACKAGES!r}); from seams.network.main import main; main()"
_PROXIED = dict.fromkeys(("http_proxy", "https_proxy", "all_proxy"), f"http://127.0.0.1:{PORT}") | {"no_proxy": ""}
_VARIABLES = _PROXIED | {name.upper(): value for name, value in _PROXIED.items()} | {"NODE_USE_ENV_PROXY": "1"}


def proxy_unavailable(user: JobUser | None) -> str | None:
    """Why the proxy cannot start here. It runs as the command's user."""
    for path in (_PYTHON, Path(__file__)):
        if user and not can_read(user, path):
            return f"the job user {user.name} cannot read {path}, which `hosts` needs. Install it where all can"
    return None


def confine(sandbox: Sandbox, confinement: Confinement, cwd: Path) -> tuple[list[str], dict[str, str]]:
    """The words to put before an argv, and the variables to set over the program's own."""
    variables = {"TMPDIR": "/tmp"} if confinement.confined else {}
    if confinement.hosts is None:
        return sandbox.wrap(confinement, cwd), variables
    python = [str(_PYTHON), "-I", "-S", "-c"]
    needed = dict.fromkeys([_PYTHON.parents[1], Path(sys.base_prefix)], False)
    wrapper = sandbox.wrap(replace(confinement, mounts={**needed, **confinement.mounts}), cwd)
    return [*python, _OUTSIDE, " ".join(confinement.hosts), *wrapper, *python, INSIDE], variables | _VARIABLES
