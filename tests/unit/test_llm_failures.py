"""The class of each error, in the words of real providers."""

import pytest

from seams.llm.definition import ErrorCode
from seams.llm.failures import classify, classify_event

WORDINGS = {
    ErrorCode.CONTEXT_OVERFLOW: [
        (400, "Invalid request: Your request exceeded model token limit: 262144"),
        (400, "tokens in request more than max tokens allowed"),
        (400, "Prompt too long"),
        (400, "Prompt exceeds max length"),
        (400, '{"type": "invalid_request_prompt_too_long"}'),
        (400, "Input is too long for requested model."),
        (400, "Input tokens exceed the configured limit of 272000 tokens."),
        (400, "The input token count (1200000) exceeds the maximum number of tokens allowed (1048575)."),
        (400, "Input length 131393 exceeds the maximum allowed input length of 131040 tokens."),
        (400, "prompt token count of 140000 exceeds the limit of 128000"),
        (400, "This model's maximum prompt length is 131072 but the request contains 537812 tokens."),
        (400, "Range of input length should be [1, 129024]"),
        (400, "The decoder prompt (length 9000) is longer than the maximum model length of 8192."),
        (400, "too many tokens: total number of tokens in the prompt cannot exceed 4081"),
        (400, "Too many input tokens. Max input tokens: 8192"),
        (400, "Token limit exceeded"),
        (400, "Total tokens of image and text exceed max message tokens."),
        (400, "Please reduce the length of the input."),
        (422, "`inputs` tokens + `max_new_tokens` must be <= 4096"),
        (413, ""),
        (429, "Request too large for gpt-4o on tokens per min (TPM): Limit 30000, Requested 50000."),
        (500, "the request exceeds the available context size, try increasing it"),
    ],
    ErrorCode.QUOTA: [
        (429, "You exceeded your current quota, please check your plan and billing details."),
        (429, '{"code": "project_spend_limit_exceeded"}'),
        (429, '{"code": "organization_usage_limit_exceeded"}'),
        (429, '{"code": "credit_balance_exhausted"}'),
        (429, '{"type": "usage_limit_reached"}'),
        (429, '{"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}}'),
        (429, '{"type": "exceeded_current_quota_error"}'),
        (429, 'You exceeded your current quota. Please retry in 9s. "quotaId": "GenerateRequestsPerDayPerProject"'),
        (429, "Your team has either used all available credits or reached its monthly spending limit."),
        (429, "Insufficient balance or no resource package. Please recharge."),
        (400, "You have reached your specified workspace API usage limits."),
        (400, "Budget has been exceeded! Current cost: 11, Max budget: 10"),
        (400, '{"code": "billing_hard_limit_reached"}'),
        (403, "Key limit exceeded (total limit)."),
    ],
    ErrorCode.RATE_LIMIT: [
        (429, 'You exceeded your current quota. "quotaId": "GenerateContentInputTokensPerModelPerMinute"'),
        (429, "Rate limit reached on tokens per minute. Upgrade at https://console.groq.com/settings/billing"),
        (429, "This request would exceed the rate limit of 20,000 input tokens per minute. Reduce the prompt length."),
        (400, "ThrottlingException: Too many tokens, please wait before trying again."),
    ],
    ErrorCode.BAD_REQUEST: [
        (400, "max_tokens is too large: 100000. This model supports at most 16384 completion tokens."),
        (400, "max_tokens: 64000 > 8192, which is the maximum allowed number of output tokens"),
        (400, "messages.0.content.0.image.source.base64: image exceeds 5 MB maximum"),
        (400, "Invalid 'input[3].call_id': string too long. Expected a string with maximum length 64"),
        (400, "Invalid 'tools': array too long. Expected an array with maximum length 128"),
        (403, '{"metadata": {"flagged_input": "..."}}'),
    ],
    ErrorCode.AUTH: [(400, "API key not valid. Please pass a valid API key.")],
    ErrorCode.BROKEN_STREAM: [(400, '{"type": "invalid_request_error", "code": "tool_use_failed"}')],
}


@pytest.mark.parametrize("code", WORDINGS)
def test_each_wording_lands_in_its_class(code):
    assert {said: found for status, said in WORDINGS[code] if (found := classify(status, said)) is not code} == {}


def test_an_error_in_a_stream_is_classed_by_its_code():
    codes = [classify_event({"code": code}) for code in ("invalid_image", "server_is_overloaded", "unheard_of")]
    assert codes == [ErrorCode.BAD_REQUEST, ErrorCode.SERVER, ErrorCode.BROKEN_STREAM]
