"""Reaching the broker."""

import re
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

import redis
import redis.asyncio
from redis.asyncio.retry import Retry as AsyncRetry
from redis.backoff import NoBackoff
from redis.exceptions import AskError, ClusterCrossSlotError, ClusterDownError, NoPermissionError
from redis.retry import Retry

from seams.errors import InvalidInput
from seams.runtime import tls

TIMEOUT = 2.0

_OF_A_CLUSTER = (AskError, ClusterCrossSlotError, ClusterDownError)
_FORMS = "Write it like redis://host:6379/0, rediss://… or redis+socket:///path/redis.sock."


def redis_url(url: str) -> str:
    """Celery's spelling of a broker's URL, in that of redis-py."""
    try:
        parts = urlsplit(url)
        _ = parts.port
    except ValueError:
        raise InvalidInput(f"SEAMS_BROKER_URL is not a URL. {_FORMS}") from None
    if parts.scheme == "redis+socket":
        query = [("db" if name == "virtual_host" else name, value) for name, value in parse_qsl(parts.query)]
        return f"unix://{parts.netloc}{parts.path}?{urlencode(query)}"
    if parts.scheme not in ("redis", "rediss"):
        raise InvalidInput(f"SEAMS_BROKER_URL must name a Redis server. {_FORMS}")
    return re.sub(r"(?<=[?&]ssl_cert_reqs=)CERT_([A-Z]+)", lambda flag: flag[1].lower(), url)


def celery_url(url: str) -> str:
    """Unless its URL says otherwise, kombu accepts any certificate."""
    parts = urlsplit(url)
    if parts.scheme != "rediss" or "ssl_cert_reqs" in dict(parse_qsl(parts.query)):
        return url
    return parts._replace(query=f"{parts.query}&ssl_cert_reqs=required".lstrip("&")).geturl()


def shown(url: str) -> str:
    """Without its password."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def _options() -> dict[str, Any]:
    # redis-py would try ten times, for five seconds each. Nothing sent here is worth that: the ledger has it all.
    deadlines = {"socket_timeout": TIMEOUT, "socket_connect_timeout": TIMEOUT}
    return deadlines | {"decode_responses": True, "encoding_errors": "replace", "protocol": 2}


def connect(url: str) -> redis.Redis:
    return redis.Redis.from_url(redis_url(url), retry=Retry(NoBackoff(), 1), **_options())


def connect_async(url: str) -> redis.asyncio.Redis:
    client: redis.asyncio.Redis = redis.asyncio.Redis.from_url(
        redis_url(url), retry=AsyncRetry(NoBackoff(), 0), **_options()
    )
    return client


def trouble(url: str) -> str | None:
    """Why no message can be taken from the broker, if none can."""
    try:
        with connect(url) as client:
            client.rpop("seams:probe")  # a primary that was demoted still answers PING
            with suppress(NoPermissionError):
                client.exists("seams:probe", "seams:other")  # a consumer reads several queues in one command
    except redis.RedisError as error:
        if isinstance(error, _OF_A_CLUSTER) or "cluster mode" in str(error):
            remedy = "Set SEAMS_BROKER_URL to a Redis with `cluster-enabled no`."
            return f"The broker at {shown(url)} is a Redis in cluster mode, which Celery cannot use. {remedy}"
        if refused := tls.refusal(f"the broker at {shown(url)}", error):
            return refused
        return f"The broker at {shown(url)} is unavailable: {str(error).rstrip('.')}. Check it, and SEAMS_BROKER_URL."
    return None
