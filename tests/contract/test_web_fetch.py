"""`web_fetch`. Every name resolves to loopback here, so no request can leave, whatever the tool decides."""

import gzip
import socket
import threading

import pytest
from support.certificates import Authority
from support.composed import composed
from support.site import Site

from seams.network import fetch
from seams.shell.definition import ShellNeeds
from seams.tools.conformance import PlainTurn
from seams.tools.definition import Tool, Tools

pytestmark = pytest.mark.anyio


@pytest.fixture(autouse=True)
def looked_up(monkeypatch):
    names = []

    def resolve(name, port, *_, **__):
        names.append(name)
        return [(socket.AF_INET, socket.SOCK_STREAM, 0, "", (each, port)) for each in ("127.0.0.2", "127.0.0.1")]

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    return names


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture(scope="module")
async def root(tmp_path_factory, authority):
    async with composed(tmp_path_factory.mktemp("home"), base=["network-tools"], ca_file=authority.file) as (root, _):
        yield root


@pytest.fixture
def site():
    with Site() as site:
        yield site


@pytest.fixture
def get(root, site):
    async def get(url, hosts=("docs.test", "*.wild.test")):
        url = f"http://docs.test:{site.port}{url}" if url.startswith("/") else url
        return await PlainTurn(ctx=root, needs=ShellNeeds(hosts=hosts)).result("web_fetch", url=url)

    return get


async def test_only_an_agent_with_hosts_is_offered_it_and_a_plugins_own_comes_first(root):
    def offered(**needs):
        return PlainTurn(ctx=root, needs=ShellNeeds(**needs)).offered().get("web_fetch")

    assert offered(network=True) is offered(hosts=()) is None
    assert "docs.test" in offered(hosts=("docs.test",)).description
    remove = root[Tools].add(root, "web_fetch", own := Tool("web_fetch", "Mine", {}, None))
    assert offered() is own
    await remove()


async def test_a_page_comes_as_markdown_from_the_address_that_was_judged(get, site, looked_up):
    html = """<script>hidden()</script><nav><a href="next">Next</a></nav><form><h1>Café</h1></form>
        <img alt="A cat" src="data:image/png;base64,AAAA"><pre><code>a = 1</code></pre>"""
    headers = {"Content-Type": "text/html; charset=latin-1", "Content-Encoding": "gzip"}
    site.pages["/guide/"] = (200, headers, gzip.compress(html.encode("latin-1")))
    result, host = await get("/guide/"), f"docs.test:{site.port}"
    assert result.text == f"[Next](http://{host}/guide/next)\n\n# Café\n\nA cat\n\n```\na = 1\n```"
    assert (looked_up, site.asked[0][1]["Host"]) == (["docs.test"], host)


async def test_a_certificate_is_checked_against_the_name(get, authority):
    with Site(authority.issue("DNS:docs.test")) as secure:
        assert (await get(f"https://docs.test:{secure.port}")).text == "hello"
        assert "Hostname mismatch" in (await get(f"https://other.test:{secure.port}", ("other.test",))).text


@pytest.mark.parametrize("redirected", [False, True])
@pytest.mark.parametrize(
    ("name", "why"), [("other.test", "may reach only"), ("127.0.0.1", "may reach only"), ("a.wild.test", "private")]
)
async def test_a_refusal_names_the_host_and_the_option(get, site, name, why, redirected):
    site.pages["/away"] = (302, {"Location": (url := f"http://{name}:{site.port}/")}, b"")
    result = await get("/away" if redirected else url)
    assert result.is_error and f"{name}:{site.port} is refused by the option `hosts`" in result.text
    assert why in result.text and "/" not in dict(site.asked)


async def test_redirects_are_followed_but_not_for_ever(get, site):
    site.pages |= {"/old": (301, {"Location": "/"}, b""), "/loop": (307, {"Location": "loop"}, b"")}
    assert (await get("/old")).text == f"[Redirected to http://docs.test:{site.port}/]\nhello"
    assert "redirects more than 10 times" in (await get("/loop")).text


async def test_what_cannot_be_read_is_an_error_that_says_why(get, site):
    site.pages["/image"] = (200, {"Content-Type": "image/png"}, b"\x89PNG")
    site.pages["/file"] = (302, {"Location": "file:///etc/hostname"}, b"")
    site.pages["/broken"] = (200, {"Content-Encoding": "gzip"}, b"not packed")
    said = {"/missing": "status 404.]\nno such page", "/image": "not text", "/broken": "could not be fetched"}
    said |= dict.fromkeys(["/file", "docs.test", "http://docs.test:99999"], "is not an http:// or https:// URL")
    for url, why in said.items():
        result = await get(url)
        assert result.is_error and why in result.text


async def test_a_page_is_cut_at_the_limit_also_once_it_is_unpacked(get, site):
    large = b"x" * (2 * fetch.MAX_PAGE_BYTES)
    site.pages |= {"/plain": large, "/packed": (200, {"Content-Encoding": "gzip"}, gzip.compress(large, 1))}
    for path in ("/plain", "/packed"):
        page, remark = (await get(path)).text.split("\n")
        assert (len(page), remark) == (fetch.MAX_PAGE_BYTES, "[Cut: only the first 5 MiB of the page were read.]")


async def test_markdown_that_outgrows_its_page_is_cut_or_given_up(get, site, monkeypatch):
    """Each link is made whole, with the page's long URL."""
    path, html = f"/{'x' * 8000}/", {"Content-Type": "text/html"}
    site.pages[path] = (200, html, b"<a href=a>b</a> " * 1000)
    page, remark = (await get(path)).text.split("\n")
    assert len(page) == fetch.MAX_PAGE_BYTES and remark.startswith("[Cut")
    monkeypatch.setattr(fetch, "MAX_CONVERTER_BYTES", 100 << 20)
    site.pages[path] = (200, html, b"<a href=a>b</a> " * 20_000)
    assert "could not be made into Markdown" in (await get(path)).text


@pytest.mark.parametrize("charset", ["punycode", "zlib"])
async def test_a_codec_that_is_no_charset_is_refused(get, site, charset):
    site.pages["/"] = (200, {"Content-Type": f"text/plain; charset={charset}"}, b"abc-")
    result = await get("/")
    assert result.is_error and "could not be fetched" in result.text and charset in result.text


async def test_a_server_that_stalls_is_given_up(get, site, monkeypatch):
    monkeypatch.setattr(fetch, "MAX_SECONDS", 0.2)
    over = threading.Event()
    site.pages["/stall"] = lambda handler: (handler.answer(200, {"Content-Length": 9}, b"a"), over.wait(60))
    assert "took longer than 0.2 seconds" in (await get("/stall")).text
    over.set()
