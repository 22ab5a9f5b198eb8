"""Who a request is from: the holder of a token, of a sign-in link, or of a browser's sign-in.

A browser sends a host's cookies to all its ports, so another program on localhost can come by the cookie. A sign-in is
therefore two secrets, each useless alone: the cookie, which no script can read, and a proof, which the console keeps in
storage that only its own origin can read. No other site can supply the proof, so none can forge a request either.
"""

import hmac
from dataclasses import dataclass, replace

from starlette.requests import HTTPConnection

from seams.errors import Unauthorized
from seams.ledger import auth
from seams.records.tokens import ROOT

from .backend import Backend

LINK_PREFIX = "link_"
SIGN_IN_PATH = "/api/v1/sign-in"


@dataclass(frozen=True)
class Caller:
    name: str
    scopes: list[str]
    token: str
    """The digest of its token."""
    sign_in: str | None = None
    """The digest of a browser's sign-in."""


def cookie_name(request: HTTPConnection) -> str:
    """By port, so that two services on one host do not sign each other out."""
    port = request.headers.get("host", "").rpartition(":")[2]
    return f"seams-{port}" if port.isascii() and port.isdigit() else "seams"


def browser_digest(cookie: str, proof: str) -> str:
    return auth.digest_of(f"{cookie}\n{proof}")


class Callers:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._root = Caller(ROOT, ["admin"], auth.digest_of(backend.settings.token or backend.settings.home.token()))

    async def identify(self, request: HTTPConnection) -> Caller:
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return await self._bearer(secret.strip(), request.scope["path"])
        # A link to a download cannot set a header.
        proof = request.headers.get("seams-proof") or request.query_params.get("proof")
        if not (proof and (cookie := request.cookies.get(cookie_name(request)))):
            raise Unauthorized("This needs a token. Send the header `Authorization: Bearer TOKEN`, or set SEAMS_TOKEN.")
        sign_in = browser_digest(cookie, proof)
        if caller := await self._holder(await self._backend.reached().aread(auth.behind_sign_in, sign_in)):
            return replace(caller, sign_in=sign_in)
        raise Unauthorized("This sign-in has ended. Sign in again.")

    async def _bearer(self, secret: str, path: str) -> Caller:
        if caller := await self._holder(auth.digest_of(secret)):
            return caller
        if not (secret.startswith(LINK_PREFIX) and path == SIGN_IN_PATH):
            raise Unauthorized("The service does not know this token, or it has expired. Check SEAMS_TOKEN.")
        if caller := await self._holder(await self._backend.reached().awrite(auth.end_sign_in, auth.digest_of(secret))):
            return caller
        raise Unauthorized("This link has been used, or has expired. `seams console` prints a new one.")

    async def _holder(self, token: str | None) -> Caller | None:
        if token is None:
            return None
        if hmac.compare_digest(token, self._root.token):
            return self._root
        found = await self._backend.reached().aread(auth.live_token, token)
        return Caller(found.name, found.scopes, token) if found else None
