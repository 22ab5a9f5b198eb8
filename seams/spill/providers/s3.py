"""A spill store in an S3 bucket. Credentials, region and endpoint come from the usual `AWS_*` variables."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any

from obstore import store
from obstore.exceptions import BaseError

from seams.errors import InvalidInput, NotFound, Unavailable
from seams.runtime import tls
from seams.spill.deadline import Deadline
from seams.spill.definition import SpillStore

_SETTINGS = ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SESSION_TOKEN", "REGION", "ENDPOINT", "ENDPOINT_URL")


class S3Store(SpillStore):
    def __init__(self, url: str, environ: Mapping[str, str]) -> None:
        self.url = url
        self._in_time = Deadline(url, lambda: self._store.head_async("probe"))
        # obstore reads the process's environment itself, but not the home's `.env`.
        config: Any = {
            name.lower().removesuffix("_url"): environ[f"AWS_{name}"] for name in _SETTINGS if f"AWS_{name}" in environ
        }
        options: Any = {"allow_http": config.get("endpoint", "").startswith("http:"), "timeout": "60s"}
        if authority := environ.get("SEAMS_CA_FILE"):
            options["root_certificate"] = Path(authority).expanduser().read_bytes()
        try:
            self._store = store.S3Store.from_url(
                url,
                config=config,
                client_options=options,
                # By default it would go on trying for three minutes. Callers have their own patience.
                retry_config={"max_retries": 2, "retry_timeout": timedelta(seconds=10)},
            )
        except (BaseError, ValueError) as error:
            raise InvalidInput(f"SEAMS_SPILL_URL: {_first_line(error)} Write it like s3://bucket/prefix.") from None

    async def put(self, key: str, data: bytes) -> None:
        with self._explained():
            await self._in_time(self._store.put_async(key, data, use_multipart=False))

    async def get(self, key: str, start: int, end: int) -> bytes:
        with self._explained():
            try:
                return bytes(await self._in_time(self._store.get_range_async(key, start=start, end=end)))
            except FileNotFoundError:
                raise NotFound(f"The spill store at {self.url} has lost the object {key}.") from None

    async def has(self, key: str) -> bool:
        with self._explained():
            try:
                await self._in_time(self._store.head_async(key))
            except FileNotFoundError:
                return False
            return True

    async def delete(self, folder: str) -> None:
        with self._explained():
            pages = self._store.list(folder, chunk_size=1000)
            while found := await self._in_time(anext(pages, None)):
                await self._in_time(self._store.delete_async([each["path"] for each in found]))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (BaseError, OSError) as error:
            if refused := tls.refusal(f"the spill store at {self.url}", error):
                raise Unavailable(refused) from error
            remedy = "Check it, SEAMS_SPILL_URL and the AWS_* variables."
            raise Unavailable(f"The spill store at {self.url} failed: {_first_line(error)} {remedy}") from error


def _first_line(error: Exception) -> str:
    return f"{str(error).splitlines()[0]:.300}".rstrip(".") + "."
