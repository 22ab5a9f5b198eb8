"""The private folder in which a machine keeps its share of the service."""

import os
import secrets
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from seams.errors import InvalidInput, SeamsError
from seams.runtime.atomic_files import sync_folder


def keep_first(path: Path, candidate: str) -> str:
    """The text of `path`, which becomes `candidate` unless some process has written it before."""
    if not path.exists():
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft:
            draft.write(candidate)
            draft.flush()
            os.fsync(draft.fileno())
            try:
                os.link(draft.name, path)
            except FileExistsError:
                return path.read_text().strip()
        sync_folder(path.parent)
    return path.read_text().strip()


@dataclass(frozen=True)
class Home:
    path: Path

    @classmethod
    def find(cls) -> "Home":
        if named := os.environ.get("SEAMS_HOME"):
            return cls(Path(named).expanduser().resolve())
        from platformdirs import user_data_path

        return cls(user_data_path("seams", appauthor=False).resolve())

    def create(self) -> "Home":
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            if self.path.stat().st_uid == os.geteuid():
                self.path.chmod(0o700)
        except OSError as error:
            raise SeamsError(f"Cannot make the home {self.path}: {error.strerror}. Set SEAMS_HOME.") from None
        return self

    def token(self) -> str:
        """The admin token of the local service."""
        return keep_first(self.path / "token", f"seams_{secrets.token_urlsafe(32)}")

    def volume(self) -> str:
        """The name of the volume that workers with this home and no `--volume` share."""
        return keep_first(self.path / "volume", f"home-{secrets.token_hex(6)}")

    def saved_settings(self) -> dict[str, str | None]:
        """What its `.env` holds."""
        from dotenv.parser import parse_stream

        file = self.env_file
        try:
            with file.open(encoding="utf-8-sig") as stream:
                entries = list(parse_stream(stream))
        except (FileNotFoundError, NotADirectoryError):
            return {}
        except (OSError, UnicodeDecodeError) as error:
            raise InvalidInput(f"Cannot read {file} as UTF-8 text: {error}") from None
        for text, first in (entry.original for entry in entries if entry.error):
            line = first + text.removesuffix(text.lstrip()).count("\n")  # an entry begins with the blank lines above it
            raise InvalidInput(f"{file}:{line}: this is not a setting. Write NAME=VALUE, and close any quotes.")
        return {entry.key: entry.value for entry in entries if entry.key}

    def touch_heartbeat(self) -> None:
        """Workers and schedulers serve no port, so a health check looks at this file's age."""
        with suppress(OSError):
            (self.path / "heartbeat").touch()

    @property
    def env_file(self) -> Path:
        return self.path / ".env"

    @property
    def secrets(self) -> Path:
        return self.path / "secrets"

    @property
    def logs(self) -> Path:
        return self.path / "logs"

    @property
    def workers(self) -> Path:
        """A state folder for each worker, by its name."""
        return self.path / "workers"

    @property
    def broker_socket(self) -> Path:
        """Where the embedded broker listens."""
        path = self.path / "broker.sock"
        if len(os.fsencode(path)) < 100:
            return path
        # A socket's path holds 104 bytes on macOS and 108 on Linux, so a deep home keeps its socket elsewhere.
        folder = Path("/tmp", keep_first(self.path / "sockets", f"seams-{secrets.token_hex(12)}"))
        folder.mkdir(mode=0o700, exist_ok=True)
        if folder.lstat().st_uid != os.geteuid():
            raise SeamsError(f"{folder} belongs to another user. Delete {self.path / 'sockets'} and try again.")
        return folder / path.name
