"""Settings: the environment, then `.env` in the home, then defaults. Nothing is read from the current folder."""

import os
from collections.abc import Iterator
from datetime import timedelta
from itertools import chain, repeat
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import parse_qs, quote

from pydantic import AfterValidator, BaseModel, BeforeValidator, ByteSize, ConfigDict, Field, ValidationError

from seams.errors import InvalidInput, explain
from seams.records.durations import Duration, parse_duration
from seams.records.options import SandboxMode
from seams.records.webhooks import SigningKey
from seams.runtime.home import Home

PREFIX = "SEAMS_"

_ANY_CASE = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
_PROTOCOL_NAMES = {"chat": "openai", "responses": "openai-responses"}

ModelProtocol = Annotated[
    Literal["openai", "openai-responses", "anthropic"],
    BeforeValidator(lambda name: _PROTOCOL_NAMES.get(str(name), str(name).removeprefix("llm-"))),
    _ANY_CASE,
]


def _with_unit(value: object) -> object:
    """A bare number is seconds everywhere else, and whoever means 30 days by it would lose all their history."""
    if isinstance(value, str) and value.replace(".", "").isdigit():
        raise InvalidInput(f"{value} has no unit. Write it like {value}d, or `forever`.")
    return value if value == "forever" else parse_duration(value)


def _authority(path: Path) -> Path:
    from seams.runtime.tls import trusting

    trusting(path := path.expanduser().absolute())
    return path


def _with_parameter(url: str, name: str, value: Path | None) -> str:
    """Unless the URL has its own."""
    query = url.partition("?")[2]
    if value is None or name in parse_qs(query):
        return url
    return f"{url.rstrip('?')}{'&' if query else '?'}{name}={quote(str(value))}"


class Settings(BaseModel):
    """Each field but `home` and `environ` is the variable `SEAMS_` plus its name in capitals."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    home: Home
    environ: dict[str, str] = Field(default={}, repr=False)
    """The process's environment over the home's `.env`: where `${VAR}` and secrets are looked up."""

    url: str | None = None
    token: str | None = Field(default=None, repr=False)
    ledger_url: str | None = Field(default=None, repr=False)
    broker_url: str | None = Field(default=None, repr=False)
    spill_url: str | None = None
    ca_file: Annotated[Path, AfterValidator(_authority)] | None = None
    """A private authority, for the API, PostgreSQL, Redis and S3."""
    config: Path | None = None
    model: str | None = None
    model_url: str | None = None
    model_key: str | None = Field(default=None, repr=False)
    model_protocol: ModelProtocol | None = None
    """By default, the one that suits the URL."""
    model_context: int | None = Field(default=None, ge=1000)
    sandbox: SandboxMode = SandboxMode.WORKSPACE_WRITE
    lease: Duration = timedelta(seconds=10)
    grace: Duration = timedelta(seconds=60)
    output_cap: ByteSize = ByteSize(10 * 2**30)
    """How much of one stream of a command is kept."""
    snapshot_cap: ByteSize = ByteSize(10 * 2**30)
    """A session's folder that is larger has no snapshots, and stays on its volume."""
    disk_floor: ByteSize = ByteSize(256 * 2**20)
    """Output is cut rather than leave less than this free."""
    cgroup: Path | None = None
    """One that is delegated to the worker, below which each job with `memory` gets its own."""
    retention: Annotated[Duration | Literal["forever"], BeforeValidator(_with_unit), _ANY_CASE] = timedelta(days=30)
    """For how long what has ended is kept."""
    webhook_hosts: str | None = None
    """The only hosts that webhooks may go to, or `none`."""
    webhook_secret: SigningKey | None = Field(default=None, repr=False)
    log_format: Annotated[Literal["text", "json"], _ANY_CASE] = "text"
    log_level: Annotated[Literal["debug", "info", "warning", "error"], _ANY_CASE] = "info"

    @classmethod
    def load(cls, home: Home | None = None) -> Self:
        home = home or Home.find()
        saved = home.saved_settings()
        environ = {name: value for name, value in [*saved.items(), *os.environ.items()] if value}
        fields = {name: environ[PREFIX + name.upper()] for name in cls.model_fields if PREFIX + name.upper() in environ}
        try:
            return cls.model_validate(fields | {"home": home, "environ": environ})
        except ValidationError as error:
            field, _, problem = explain(error).partition(": ")
            raise InvalidInput(f"{PREFIX}{field.upper()}: {problem}") from None

    def tidying_pauses(self) -> Iterator[float]:
        """The seconds before each pass of retention. The first is short, for a service that is seldom up for long."""
        pause = 600 if self.retention == "forever" else min(600, max(0.2, self.retention.total_seconds() / 10))
        return chain([min(pause, 30)], repeat(pause))

    @property
    def ledger(self) -> str:
        url = self.ledger_url or f"sqlite:///{self.home.path / 'ledger.db'}"
        return _with_parameter(url, "sslrootcert", self.ca_file) if "sslmode=verify-" in url else url

    @property
    def broker(self) -> str:
        url = self.broker_url or f"redis+socket://{self.home.broker_socket}"
        return _with_parameter(url, "ssl_ca_certs", self.ca_file) if url.startswith("rediss:") else url

    @property
    def spill(self) -> str:
        return self.spill_url or str(self.home.path / "spills")

    @property
    def composition(self) -> Path:
        return self.config or self.home.path / "seams.yml"
