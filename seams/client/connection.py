"""The way to the API: where it is, JSON calls and streams that are safe to repeat, and its errors."""

import json
import os
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping, Set
from contextlib import aclosing, asynccontextmanager
from time import monotonic
from typing import Any, TypeVar
from urllib.parse import quote, urlencode, urlsplit

import httpcore

from seams.client import local
from seams.client.transport import AsyncTransport, BlockingTransport, is_loopback, proxy_for
from seams.errors import InvalidInput, SeamsError, Unauthorized, Unavailable
from seams.runtime import tls
from seams.runtime.home import Home

PATIENCE = 120.0
"""Seconds for which a service that has answered before is tried again."""
FIRST_PATIENCE = 5.0
"""The same for one that never has, since its address may simply be wrong."""
ANSWER_SECONDS = 60.0

Fields = Mapping[str, Any]
Body = Fields | bytes | None
T = TypeVar("T")
NONE: Fields = {}

_ERRORS = {error.status: error for error in SeamsError.__subclasses__() if error.__module__ == SeamsError.__module__}
_ERRORS |= {400: InvalidInput, 416: InvalidInput, 502: Unavailable, 504: Unavailable}
_BROKEN = (httpcore.NetworkError, httpcore.TimeoutException, httpcore.RemoteProtocolError, httpcore.ProxyError)


class NotRunning(Unavailable):
    """There is no local service."""


class Silent(Unavailable):
    """The API took the request and has sent nothing for a while. On a stream that is no fault."""


def segment(name: str) -> str:
    """An id or a name, as one segment of a path."""
    if not name.strip(". "):
        raise InvalidInput(f"{name!r} is not an id or a name.")
    return quote(name, safe="", errors="replace")


def setting(home: Home, name: str) -> str | None:
    """One setting, found as `Settings.load` finds it but without loading pydantic."""
    if os.environ.get(name) or not os.path.exists(home.env_file):
        return os.environ.get(name) or None
    return home.saved_settings().get(name) or None


class Connection:
    def __init__(
        self,
        transport: type[BlockingTransport | AsyncTransport],
        url: str | None = None,
        token: str | None = None,
        *,
        patience: float = PATIENCE,
        answer_seconds: float = ANSWER_SECONDS,
    ) -> None:
        self.home = Home.find()
        self.url = url or setting(self.home, "SEAMS_URL")
        """None for the local service."""
        self._token = (token or setting(self.home, "SEAMS_TOKEN") or "").strip()
        if self.url:
            self.url = _checked(self.url)
        if not (self._token.isascii() and self._token.isprintable()):
            raise InvalidInput("SEAMS_TOKEN holds characters that no token has. Copy it again.")
        authority = setting(self.home, "SEAMS_CA_FILE") if (self.url or "").startswith("https:") else None
        trust = tls.trusting(os.path.expanduser(authority)) if authority else None
        self._transport = transport(proxy_for(self.url), trust)
        self._patience = patience
        self._timeouts = {"timeout": {"connect": FIRST_PATIENCE, "write": answer_seconds, "read": answer_seconds}}
        self.tell: Callable[[str], None] = lambda news: None
        """Hears that the local service was started, or that the service is away."""
        self.address = self.url
        self._answered = False

    async def close(self) -> None:
        await self._transport.close()

    def placed(self, options: Fields, inherit: Mapping[str, str]) -> dict[str, Any]:
        """With the option `scratch`, a run that names no folder does not get the caller's."""
        placed = options if self.url else local.localise(options, self.home, inherit)
        return {name: value for name, value in placed.items() if name != "scratch"}

    async def blocking(self, slow: Callable[[], T]) -> T:
        """Call it without holding up an event loop."""
        return await self._transport.call(slow)

    async def call(
        self, method: str, path: str, body: Body = None, *, query: Fields = NONE, headers: Fields = NONE
    ) -> Any:
        """The JSON that the API answers with."""
        outage = Outage(self)
        while True:
            try:
                async with self.open(method, path, body, query=query, headers=headers) as response:
                    content = await self._read(response)
                return json.loads(content) if content else None
            except Unavailable as error:
                await outage.endure(error)
            except (json.JSONDecodeError, UnicodeDecodeError):
                raise SeamsError(f"{self.address} does not answer as Seams does. Check SEAMS_URL.") from None

    async def create(self, path: str, body: Fields | None = None, key: str | None = None, asked: object = None) -> Any:
        """A POST that makes something, once however often it is sent."""
        await self.ensure_service()
        return await self.post_once(path, body, key, asked)

    async def post_once(self, path: str, body: Fields | None, key: str | None = None, asked: object = None) -> Any:
        """`asked` is what the caller gave, where the body holds more: their folder, variables or time zone.

        It then stands for the body under the key, so that the same call from another shell is the same request.
        """
        if key == "":
            raise InvalidInput("The key is empty. Give one, or leave it out.")
        sent = os.urandom(16).hex() if key is None else quote(key, safe="/:@=+,", errors="replace")
        headers = {"Idempotency-Key": sent}
        if key and asked is not None:
            from seams.domain.canonical_options import ANOTHER_REQUEST, canonical

            try:
                headers["Idempotency-Fingerprint"] = _fingerprint(canonical(asked))
                return await self.call("POST", path, body, headers=headers)
            except InvalidInput as error:
                if ANOTHER_REQUEST not in str(error):
                    raise
            headers["Idempotency-Fingerprint"] = _fingerprint(asked)  # as the first release has stored it
        return await self.call("POST", path, body, headers=headers)

    async def ensure_service(self) -> None:
        """Start the local service if that is the one meant, and it is not running."""
        if self.url is None and not local.ready(self.home):
            service, started = await self._transport.call(lambda: local.start(self.home))
            self.address = service.url
            if started:
                self.tell(f"Started the local service at {service.url}. `seams down` stops it.")

    @asynccontextmanager
    async def open(
        self, method: str, path: str, body: Body = None, *, query: Fields = NONE, headers: Fields = NONE
    ) -> AsyncIterator[httpcore.Response]:
        """One try at a request. It raises Unavailable where another try is worth while, also from the body."""
        address = self.address = self.address or await self._find()
        request = self._request(method, f"{address}/api/v1{path}", body, query, headers)
        try:
            response = await self._transport.send(request)
            try:
                if response.status >= 300:
                    raise _problem(response.status, await self._read(response), address)
                self._answered = True
                yield response
            finally:
                await self._transport.release(response)
        except _BROKEN as error:
            if refused := tls.refusal(f"the service at {address}", error):
                raise (Unavailable if self._answered else SeamsError)(refused) from None
            self.address = self.url  # a local service may come back on another port
            remedy = "Check SEAMS_URL, and that the API runs." if self.url else "See `seams status`."
            if "WRONG_VERSION_NUMBER" in str(error) or "RECORD_LAYER_FAILURE" in str(error):
                remedy = "It does not speak TLS. Begin SEAMS_URL with http://, or give the API a certificate."
            elif self.url and self.url.startswith("http:") and isinstance(error, httpcore.RemoteProtocolError):
                remedy += " If it has a certificate, begin SEAMS_URL with https://."
            kind = Silent if isinstance(error, httpcore.ReadTimeout) else Unavailable
            raise kind(
                f"Cannot reach the service at {address}: {str(error).rstrip('.') or 'no answer'}. {remedy}"
            ) from None

    def body(self, response: httpcore.Response) -> aclosing[AsyncGenerator[bytes, None]]:
        return aclosing(self._transport.body(response))

    async def _read(self, response: httpcore.Response) -> bytes:
        return b"".join([chunk async for chunk in self._transport.body(response)])

    async def _find(self) -> str:
        if service := await self._transport.call(lambda: local.find(self.home)):
            return service.url
        raise NotRunning(f"No service is running in {self.home.path}. Start it with `seams up -d`, or set SEAMS_URL.")

    def _request(self, method: str, url: str, body: Body, query: Fields, headers: Fields) -> httpcore.Request:
        if not self._token:
            # The home's token is for this machine, and never leaves it.
            if not (is_loopback(url) and (self.home.path / "token").exists()):
                raise Unauthorized(f"The service at {self.url} needs a token. Set SEAMS_TOKEN.")
            self._token = self.home.token()
        if given := {name: value for name, value in query.items() if value is not None}:
            url += "?" + urlencode(given, doseq=True, errors="replace")
        try:
            content = json.dumps(body, ensure_ascii=False).encode() if isinstance(body, Mapping) else body or b""
        except UnicodeEncodeError:
            raise InvalidInput(
                "An argument or the folder's name is not UTF-8 text. Put such bytes in a file."
            ) from None
        sent = {"Host": urlsplit(url).netloc, "Authorization": f"Bearer {self._token}", **headers}
        if method != "GET":
            kind = "application/octet-stream" if isinstance(body, bytes) else "application/json"
            sent |= {"Content-Type": kind, "Content-Length": str(len(content))}
        return httpcore.Request(method, url, headers=[*sent.items()], content=content, extensions=self._timeouts)


def _fingerprint(asked: object) -> str:
    from hashlib import sha256

    text = json.dumps(
        asked, sort_keys=True, default=lambda value: sorted(value) if isinstance(value, Set) else str(value)
    )
    return sha256(text.encode()).hexdigest()


class Outage:
    """Paces the tries of one call, and gives up when the service has been away for too long."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.end()

    def end(self) -> None:
        self._began: float | None = None
        self._pause = 0.05

    async def endure(self, error: Unavailable) -> None:
        connection = self._connection
        self._began = self._began or monotonic()
        patience = connection._patience
        if not connection._answered:
            patience = 0 if isinstance(error, NotRunning | Silent) else min(patience, FIRST_PATIENCE)
        if monotonic() - self._began >= patience:
            raise error
        if self._pause == 0.8 and connection._answered:
            connection.tell(f"The service does not answer. Trying again for up to {patience:g}s.")
        await connection._transport.sleep(self._pause)
        self._pause = min(self._pause * 2, 1)


def _checked(url: str) -> str:
    try:
        parts = urlsplit(url := url.strip())
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not parts.username:
            return quote(url, safe=":/[]%").rstrip("/").removesuffix("/api/v1")
    except ValueError:
        pass
    raise InvalidInput("SEAMS_URL is not the address of a service. Write it like http://127.0.0.1:7326.")


def _problem(status: int, content: bytes, address: str) -> SeamsError:
    try:
        problem = json.loads(content)
        detail = str(problem.get("detail") or problem["title"])
    except (ValueError, KeyError, AttributeError):
        detail = f"{address} answered with status {status}, and not as Seams does. Check SEAMS_URL."
    return _ERRORS.get(status, SeamsError)(detail)
