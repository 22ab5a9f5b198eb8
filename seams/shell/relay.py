"""Running a command behind a go-between (`bwrap`, `ssh`, `podman`) that hides its signals and its descendants.

A bash script on the far side starts the command, reports how it truly ended, and ends all of it when stdin closes,
which also happens when the keeper or the connection dies. The script, with the command's environment, travels on stdin:
no value shows in a process list, and none (`LD_PRELOAD`) acts on the go-between.
"""

import os
import secrets
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from seams.shell.definition import ShellError
from seams.subprocess.definition import ProcessSpec

RECEIVER = 'LC_ALL=C IFS= read -r -d "" script && eval "$script"'
"""The line that a bash on the far side must run."""

# Descendants are found as the keeper finds them, by an inherited limit that Linux does not enforce. `$?` is 137 after
# both `exit 137` and `kill -9`, but the notice that job control prints for the job tells them apart. The group is
# signalled as one, so that the command cannot see a child die first and exit on its own.
_SCRIPT = r"""
if [[ $make ]]; then
    [[ $make == /* ]] || make=$PWD/$make
    (umask 077; mkdir -p -- "$make") || exit
    variables+=("SEAMS_WORKSPACE=$make")
fi
CDPATH= cd -- "$cwd" || exit
exec 3>&2 4<&0 6</dev/null
((size == 0)) || { file=$(mktemp) && exec 5>"$file" 6<"$file" && rm -f -- "$file" && head -c "$size" >&5; } || exit
file=$(mktemp) && exec 5>"$file" 7<"$file" && rm -f -- "$file" || exit
report() { printf '\0%s %s\n' "$token" "$*" >&3; }
launch() {
    ulimit -Sx "$mark" 2>/dev/null
    set -- "${variables[@]}" -- "${argv[@]}"
    unset -v script make cwd file size token mark scratch variables argv OLDPWD
    local _odd=()
    while [[ $1 != -- ]]; do
        export -- "$1" 2>/dev/null || _odd+=("$1")
        shift
    done
    shift
    ((${#_odd[@]})) && exec /usr/bin/env -- "${_odd[@]}" "$BASH" "$@"
    exec "$BASH" "$@"
}
alive() {
    local found=1
    strays=()
    [[ $OSTYPE == linux* ]] && ulimit -Hx unlimited || { kill -0 -- "-$leader"; return; }
    for each in $(grep -ls "^Max file locks  *$mark " /proc/[0-9]*/limits); do
        read -r stat <"${each%limits}stat" && set -- ${stat##*) } && [[ $1 != Z ]] || continue
        found=0
        [[ $3 == "$leader" ]] || strays+=("${each//[^0-9]}")
    done
    return $found
}
send() { kill "-$1" -- "-$leader" "${strays[@]}"; }
gone() { for ((n = $1; n > 0; n--)); do alive || return 0; sleep 0.1; done; ! alive; }
end() {
    alive; send TERM; send CONT
    gone "$1" || for ((n = 0; n < 20; n++)); do send KILL; sleep 0.05; alive || break; done
}
report began
trap : HUP INT TERM PIPE
set -m
exec 2>&5 </dev/null
launch <&6 2>&3 3>&- 4<&- 5>&- 6<&- 7<&- &
leader=$!
{ read -r _ <&4; trap '' USR1; end 30; } >/dev/null 2>&1 3>&- &
watcher=$!
LC_ALL=C
while wait "$leader"; status=$?; kill -0 "$leader" 2>/dev/null; do sleep 0.1; done
set +m
read -r -d '' notices <&7
kill -USR1 "$watcher"
wait "$watcher"
gone 5 || end 5
[[ -z $scratch ]] || { chmod -R u+rwX -- "$make"; rm -rf -- "$make"; }
if ((status > 128)) && [[ $notices != *"Exit $status "* && $notices != *"($status)"* ]]; then
    report signal $((status - 128))
else
    report exit_code "$status"
fi
exit 0
"""


@dataclass(frozen=True)
class Far:
    """A command as the far side sees it."""

    argv: Sequence[str]
    """Of a bash. The far side puts its own in place of the first word."""
    cwd: str
    env: Mapping[str, str]
    """On top of the environment that the far side starts with."""
    stdin: bytes = b""
    make: str = ""
    """A workspace to create first."""
    scratch: bool = False
    """Whether to remove that workspace afterwards."""


def relayed(go_between: Sequence[str], env: Mapping[str, str], far: Far, denials: tuple[str, ...] = ()) -> ProcessSpec:
    """The process of `go_between`, which must run `RECEIVER` on the far side, and itself runs with `env`."""
    token = secrets.token_hex(12)
    values = {
        "token": token,
        "mark": secrets.randbits(56),
        "cwd": far.cwd,
        "make": far.make,
        "scratch": "yes" if far.scratch else "",
        "size": len(far.stdin),
    }
    lines = [f"{name}={shlex.quote(str(value))}" for name, value in values.items()]
    lines.append(f"argv=({shlex.join(far.argv[1:])})")
    lines.append(f"variables=({shlex.join(f'{name}={value}' for name, value in far.env.items())})")
    script = os.fsencode("\n".join([*lines, _SCRIPT]))
    if b"\0" in script:
        raise ShellError("Cannot start the command: it, or one of its variables, holds a NUL character.")
    return ProcessSpec(tuple(go_between), Path("/"), env, script + b"\0" + far.stdin, denials=denials, relay=token)
