"""Tokens, and signing in to the console."""

import secrets
from typing import Annotated

from fastapi import Depends, Request, Response

from seams.errors import Forbidden
from seams.ledger import auth
from seams.records.base import Page
from seams.records.tokens import Identity, NewToken, SignIn, SignInLink, Token, TokenSpec

from ..backend import From, PageSize, Service, Word
from ..callers import LINK_PREFIX, Caller, browser_digest, cookie_name
from ..routing import router_for

LINK_SECONDS = 15 * 60
SIGN_IN_SECONDS = 30 * 86400

router = router_for("tokens")


async def _caller(request: Request) -> Caller:
    caller: Caller = request.state.caller
    return caller


async def _bearer(caller: Annotated[Caller, Depends(_caller)]) -> Caller:
    if caller.sign_in:
        raise Forbidden("A sign-in cannot make another, or it would never expire. Send a token.")
    return caller


Anyone = Annotated[Caller, Depends(_caller)]
Bearer = Annotated[Caller, Depends(_bearer)]


@router.post("/tokens", status_code=201)
async def create_token(spec: TokenSpec, origin: From, service: Service) -> NewToken:
    return await service.ledger.awrite(auth.create_token, spec, f"seams_{secrets.token_urlsafe(32)}", origin)


@router.get("/tokens")
async def list_tokens(service: Service, limit: PageSize = 50, cursor: Word = None) -> Page[Token]:
    return await service.ledger.aread(auth.page_of_tokens, limit, cursor)


@router.delete("/tokens/{id}", status_code=204)
async def revoke_token(id: str, service: Service) -> None:
    """By its id or its name. The sign-ins that were made with it end too."""
    await service.ledger.awrite(auth.revoke, id)


@router.get("/identity")
async def get_identity(caller: Anyone) -> Identity:
    return Identity(name=caller.name, scopes=caller.scopes)


@router.post("/sign-in-links", status_code=201)
async def create_sign_in_link(caller: Bearer, service: Service) -> SignInLink:
    """It signs one browser in as the caller. Its secret is in the fragment, which reaches no log and no referrer."""
    code = LINK_PREFIX + secrets.token_urlsafe(32)
    expires_at = await service.ledger.awrite(auth.add_sign_in, auth.digest_of(code), caller.token, LINK_SECONDS)
    return SignInLink(path=f"/#{code}", expires_at=expires_at)


@router.post("/sign-in", status_code=201)
async def sign_in(caller: Bearer, request: Request, response: Response, service: Service) -> SignIn:
    """Sets the console's cookie. The bearer may be a token, or the fragment of a sign-in link."""
    cookie, proof = secrets.token_urlsafe(32), secrets.token_urlsafe(32)
    await service.ledger.awrite(auth.add_sign_in, browser_digest(cookie, proof), caller.token, SIGN_IN_SECONDS)
    # Behind a proxy that ends TLS, only the browser knows the scheme.
    secure = request.scope["scheme"] == "https" or request.headers.get("origin", "").startswith("https:")
    response.set_cookie(
        cookie_name(request), cookie, SIGN_IN_SECONDS, path="/api", secure=secure, httponly=True, samesite="strict"
    )
    return SignIn(name=caller.name, scopes=caller.scopes, proof=proof)


@router.delete("/sign-in", status_code=204)
async def sign_out(caller: Anyone, request: Request, response: Response, service: Service) -> None:
    if caller.sign_in:
        await service.ledger.awrite(auth.end_sign_in, caller.sign_in)
    response.delete_cookie(cookie_name(request), path="/api")
