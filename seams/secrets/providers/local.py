"""Secrets from `SEAMS_SECRET_<NAME>` and from files in the home's `secrets/`. The variable wins."""

import os
import re
from collections.abc import Collection
from contextlib import suppress

from seams.kernel import Context
from seams.records.base import SHORTEST_KEY
from seams.runtime.host import Host
from seams.runtime.settings import Settings
from seams.secrets.definition import Secrets

inject = (Host,)

PREFIX = "SEAMS_SECRET_"
MAX_SECRET_BYTES = 120 * 1024
SHORTEST_MASKED = 4
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


class LocalSecrets(Secrets):
    def __init__(self, settings: Settings, keys: Collection[str] = ()) -> None:
        model_key = settings.model_key if len(settings.model_key or "") >= SHORTEST_KEY else None
        self._keys = (*keys, model_key, settings.token)
        self._folder, self._token = str(settings.home.secrets), str(settings.home.path / "token")
        self._variables = {
            name.removeprefix(PREFIX): _trim(value)
            for name, value in settings.environ.items()
            if name.startswith(PREFIX)
        }

    def names(self) -> list[str]:
        return sorted(self._all())

    def get(self, name: str) -> str | None:
        if name in self._variables:
            return self._variables[name]
        return _read(f"{self._folder}/{name}") if _NAME.fullmatch(name) else None

    def masked(self) -> list[bytes]:
        values = {*self._all().values(), *self._keys, _read(self._token)}
        return sorted(each for value in values if value and len(each := os.fsencode(value)) >= SHORTEST_MASKED)

    def _all(self) -> dict[str, str]:
        names = set(self._variables)
        with suppress(OSError):
            names.update(os.listdir(self._folder))
        return {name: value for name in names if (value := self.get(name)) is not None}


def _read(path: str) -> str | None:
    """None also for a file that no variable could hold."""
    with suppress(OSError), open(path, "rb") as file:
        data = file.read(MAX_SECRET_BYTES + 1)
        if len(data) <= MAX_SECRET_BYTES and b"\0" not in data:
            return _trim(data.decode("utf-8-sig", "surrogateescape"))
    return None


def _trim(value: str) -> str:
    return re.sub(r"\r?\n\Z", "", value)


def apply(ctx: Context, config: object) -> None:
    ctx.provide(Secrets, LocalSecrets(ctx[Host].settings, ctx[Host].keys))
