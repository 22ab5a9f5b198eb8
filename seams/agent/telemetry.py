"""Times each request to a model and each call of a tool, as a metric and as a span.

The spans' names and attributes are OpenTelemetry's for generative AI. No prompt, argument or result is among them.
"""

import time

from seams.domain.metrics import MODEL_TIME, TOOL_TIME
from seams.kernel import Config, Context, Next
from seams.ledger import Ledger
from seams.llm.definition import GENERATE, Answer, Generation
from seams.runtime import tracing
from seams.tools.definition import AROUND, Park, ToolCall, ToolResult

inject = (Ledger,)


def apply(ctx: Context, config: Config) -> None:
    tally = ctx[Ledger].counters

    async def time_model(generation: Generation, next: Next[Generation, Answer]) -> Answer:
        model, began = generation.request.model, time.monotonic()
        facts = {"gen_ai.operation.name": "chat", "gen_ai.request.model": model}
        with tracing.span(f"chat {model}", facts) as annotate:
            answer = await next(generation)
            used = answer.usage
            annotate({"gen_ai.usage.input_tokens": used.input_tokens, "gen_ai.usage.output_tokens": used.output_tokens})
        tally.count(MODEL_TIME, time.monotonic() - began, answer.model)
        return answer

    async def time_tool(call: ToolCall, next: Next[ToolCall, ToolResult]) -> ToolResult:
        began = time.monotonic()
        facts = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": call.name, "gen_ai.tool.call.id": call.id}
        with tracing.span(f"execute_tool {call.name}", facts) as annotate:
            try:
                result = await next(call)
            except Park as park:
                parked = park  # raised outside the span, since it is no failure
            else:
                annotate({"error.type": "tool_error" if result.is_error else None})
                tally.count(TOOL_TIME, time.monotonic() - began, call.name)
                return result
        raise parked

    outermost = ctx.child(priority=2**31)
    GENERATE.on(outermost, time_model)
    AROUND.on(outermost, time_tool)
