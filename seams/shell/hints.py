"""Why a command that works in a terminal has failed as a job, where its own message would not say."""

import re
import signal

_HINTS = {
    r"problem with the editor 'false'": (
        "A job has no editor. Give git -m or --no-edit, or accept its message with GIT_EDITOR=true. "
        "Setting core.editor or EDITOR in the script is not enough."
    ),
    r"terminal prompts disabled": "Nobody can type a password here. Pass it as a secret, through a credential helper.",
    r"Host key verification failed": "Nobody can confirm a new host here. Add it to the worker's known_hosts.",
    r"Permission denied \(publickey|Could not open a connection to your authentication agent": (
        "A job has the keys of its worker's user, and an ssh-agent only if `env` names SSH_AUTH_SOCK."
    ),
    r"/dev/tty\b|not a (?:tty|TTY|terminal)|terminal is required|Inappropriate ioctl|EOF when reading a line": (
        "A job has no terminal and no input, so nothing can prompt. Use the command's option for unattended runs."
    ),
    r"\\r': ": "The script has Windows line endings, which bash takes for part of each line. Save it with LF.",
}
_BROKEN_PIPE = 128 + signal.SIGPIPE


def hint_for(stderr: str, exit_code: int | None = None, *, strict: bool = False) -> str | None:
    if strict and exit_code == _BROKEN_PIPE:
        return (
            "A command wrote to a pipe whose reader had left, as `head` and `grep -q` do, and under `strict` that "
            "fails the pipeline. Put `set +o pipefail` before it."
        )
    return next((hint for pattern, hint in _HINTS.items() if re.search(pattern, stderr[-2000:])), None)
