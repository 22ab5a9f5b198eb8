"""Fetching a page from the listed hosts."""

import asyncio
import codecs
import ssl
import sys
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import httpx

from seams.errors import SeamsError
from seams.network.addresses import HostRefused, allowed_addresses
from seams.records.hosts import plain_name

MAX_PAGE_BYTES = 5 * 2**20
MAX_CONVERTER_BYTES = 2**30
MAX_REDIRECTS = 10
MAX_SECONDS = 60
CONNECT_SECONDS = 10

_HEADERS = {"User-Agent": "seams", "Accept": "text/markdown, text/html;q=0.9, */*;q=0.5", "Accept-Encoding": "gzip"}
_HTML = ("text/html", "application/xhtml+xml")
_TEXT = ("json", "xml", "javascript", "yaml", "toml", "x-sh")


class FetchError(SeamsError):
    pass


@dataclass(frozen=True)
class Page:
    url: str
    """After any redirects."""
    status: int
    text: str
    cut: bool
    redirected: bool = False


async def fetch(given: str, hosts: Sequence[str], tls: ssl.SSLContext) -> Page:
    try:
        async with asyncio.timeout(MAX_SECONDS):
            url = httpx.URL(given.strip())
            for redirects in range(MAX_REDIRECTS + 1):
                if isinstance(found := await _get(url, hosts, tls), Page):
                    return replace(found, redirected=redirects > 0)
                url = url.join(found)
    except HostRefused as refusal:
        raise FetchError(str(refusal)) from None
    except TimeoutError:
        raise FetchError(f"{given:.300} took longer than {MAX_SECONDS:g} seconds.") from None
    except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError, LookupError, zlib.error) as error:
        raise FetchError(f"{given:.300} could not be fetched: {str(error) or type(error).__name__}") from None
    raise FetchError(f"{given:.300} redirects more than {MAX_REDIRECTS} times.")


async def _get(url: httpx.URL, hosts: Sequence[str], tls: ssl.SSLContext) -> Page | str:
    """The page, or where it has moved to."""
    port = url.port if url.port is not None else 443 if url.scheme == "https" else 80
    if url.scheme not in ("http", "https") or not url.host or not 0 < port < 65536:
        raise FetchError(f"{url!s:.300} is not an http:// or https:// URL.")
    name = plain_name(url.raw_host.decode())
    *others, last = await asyncio.to_thread(allowed_addresses, hosts, name, port)
    async with httpx.AsyncHTTPTransport(verify=tls) as transport:

        async def ask(address: str) -> httpx.Response:
            """The name is not looked up again, since it could then lead elsewhere."""
            headers = _HEADERS | {"Host": url.netloc.decode()}
            extensions = {"sni_hostname": name, "timeout": {"connect": CONNECT_SECONDS}}
            request = httpx.Request("GET", url.copy_with(host=address), headers=headers, extensions=extensions)
            return await transport.handle_async_request(request)

        for address in others:
            with suppress(httpx.ConnectError, httpx.ConnectTimeout):
                response = await ask(address)
                break
        else:
            response = await ask(last)
        try:
            return response.headers["location"] if response.has_redirect_location else await _read(url, response)
        finally:
            await response.aclose()


async def _read(url: httpx.URL, response: httpx.Response) -> Page:
    kind = response.headers.get("content-type", "text/plain").partition(";")[0].strip().lower()
    if not (kind.startswith("text/") or kind.endswith(_TEXT)):
        raise FetchError(f"{url!s:.300} is {kind:.100}, which is not text. Download it with a command.")
    if (coding := response.headers.get("content-encoding", "identity").lower()) not in ("identity", "gzip"):
        raise FetchError(f"{url!s:.300} came encoded as {coding:.100}, which was not asked for.")
    if (charset := codecs.lookup(response.encoding or "utf-8").name) == "punycode":  # its decoding takes quadratic time
        raise LookupError("punycode is not a charset")
    body, packed = bytearray(), zlib.decompressobj(zlib.MAX_WBITS | 16) if coding == "gzip" else None
    async for piece in response.aiter_raw():  # httpx would unpack a piece whole, however large that makes it
        body += packed.decompress(piece, MAX_PAGE_BYTES + 1) if packed else piece
        if len(body) > MAX_PAGE_BYTES or (packed and packed.eof):
            break
    text = body[:MAX_PAGE_BYTES].decode(charset, "replace").removeprefix("\ufeff")
    markdown = await _as_markdown(text, url) if kind in _HTML else b""
    text = markdown[:MAX_PAGE_BYTES].decode(errors="ignore") if kind in _HTML else text
    return Page(str(url), response.status_code, text, cut=max(len(body), len(markdown)) > MAX_PAGE_BYTES)


async def _as_markdown(html: str, url: httpx.URL) -> bytes:
    """In a process of its own, so that no page can hold up the worker or crash it."""
    pipe = asyncio.subprocess.PIPE
    argv: tuple[str, ...] = (sys.executable, "-P", "-m", "seams.network.markdown", str(url))
    argv += (str(MAX_CONVERTER_BYTES), str(MAX_PAGE_BYTES + 1))
    process = await asyncio.create_subprocess_exec(*argv, stdin=pipe, stdout=pipe, stderr=pipe)
    try:
        markdown, said = await process.communicate(html.encode(errors="replace"))
    finally:
        if process.returncode is None:
            process.kill()
            await process.communicate()
    if process.returncode:
        raise FetchError(f"{url!s:.300} could not be made into Markdown: {said[-300:].decode(errors='replace')}")
    return markdown
