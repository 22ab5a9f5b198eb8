"""The adapter that suits a URL, or the one that `protocol` names."""

import re

from seams.kernel import Context
from seams.llm.definition import Llms
from seams.llm.providers import anthropic, openai, openai_responses
from seams.llm.remote import DEFAULT_PROVIDER, RemoteLlm
from seams.runtime.host import Host
from seams.runtime.settings import ModelProtocol

ADAPTERS: dict[str, type[RemoteLlm]] = {
    "openai": openai.OpenAi,
    "openai-responses": openai_responses.OpenAiResponses,
    "anthropic": anthropic.Anthropic,
}
_BY_URL = (
    (r"/chat/completions/?(\?|$)", "openai"),
    (r"/responses/?(\?|$)|^https?://(\w+\.)?api\.openai\.com(:\d+)?(/|$)", "openai-responses"),
    (r"/v1/messages/?(\?|$)|^https?://api\.anthropic\.com(:\d+)?(/|$)", "anthropic"),
)

inject = (Host, Llms)


class Config(openai.Config, anthropic.Config):
    protocol: ModelProtocol | None = None


def protocol_for(url: str) -> str:
    return next((name for pattern, name in _BY_URL if re.search(pattern, url.strip(), re.IGNORECASE)), "openai")


def apply(ctx: Context, config: Config) -> None:
    protocol, url = config.protocol, config.url
    if (config.name or ctx.id) == DEFAULT_PROVIDER:
        settings = ctx[Host].settings
        protocol, url = protocol or settings.model_protocol, url or settings.model_url
    # A row that adds fields to the request, and names no protocol, was written for chat completions.
    chosen = protocol or ("openai" if config.body or config.max_tokens_field else protocol_for(url or ""))
    ADAPTERS[chosen].mount(ctx, config)
