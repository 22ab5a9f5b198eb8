"""One request to the model: preparing it, streaming it to whoever watches, and making room for it."""

import re
from typing import Any

from seams.agent import compaction, rights
from seams.agent.definition import REQUEST, Prompts
from seams.agent.images import ImageLoader
from seams.agent.journal import Journal
from seams.agent.live_text import LiveText
from seams.agent.prompts import INSTRUCTIONS
from seams.agent.trouble_notes import TroubleNotes
from seams.agent.turn import AgentTurn
from seams.domain.history import CHARACTERS_PER_TOKEN
from seams.llm.definition import (
    Answer,
    ErrorCode,
    Generation,
    LlmError,
    LlmRequest,
    Llms,
    ModelFacts,
)
from seams.records.base import storable
from seams.records.events import Compacted, Configured, ModelAnswered, ModelFailed
from seams.records.ids import new_id
from seams.records.messages import Block, CallBlock, Finish, UserMessage
from seams.records.runs import Usage
from seams.tools.definition import Turn
from seams.tools.executor import schema_of

SUMMARY_TRIES = 3


class ModelRequester:
    def __init__(self, turn: AgentTurn, journal: Journal, failures: int) -> None:
        self._turn, self._journal, self._failures = turn, journal, failures
        self._system: str | None = None
        self._cap: str | None = None
        self._images = ImageLoader(turn)
        self._trouble = TroubleNotes(turn)
        self.live = LiveText(turn)

    async def configure(self) -> Configured:
        turn, config = self._turn, self._turn.preset.config
        if self._system is None:
            sections = turn.ctx[Prompts].visible(turn.ctx) if turn.ctx.get(Prompts) else {}
            texts = [await write(turn) for name, write in sections.items() if rights.matches(name, config.sections)]
            self._system = storable("\n\n".join(filter(None, [config.prompt or INSTRUCTIONS, *texts])))
        configured = Configured(
            provider=config.provider,
            model=rights.model_of(turn.preset) or "",
            system=self._system,
            tools=[schema_of(tool) for tool in turn.tools().values()],
            options=config.model_dump(include={"max_tokens", "temperature", "reasoning"}, exclude_none=True),
        )

        async def keep(both: tuple[Turn, Configured]) -> Configured:
            return both[1]

        return await REQUEST(turn.ctx, (turn, configured), keep)

    async def ask(self, configured: Configured, cap: str | None) -> ModelAnswered:
        """Compacts first if the window is nearly full, and once more if the provider says that it is."""
        self._cap = cap
        history, llm = self._journal.history, self._turn.ctx[Llms].get(self._turn.ctx, configured.provider)
        if llm:
            await llm.discover(configured.model)
        window = (llm.facts(configured.model) if llm else ModelFacts()).context
        if history.tokens > window * compaction.THRESHOLD:
            await self._compact(configured, window)
        try:
            answer = await self._request(configured)
        except LlmError as error:
            window = llm.facts(configured.model).context if llm else window  # the attempt may have shown it
            if error.code is not ErrorCode.CONTEXT_OVERFLOW or not await self._compact(configured, window):
                raise
            answer = await self._request(configured)
        self._failures = 0
        self.live.close_answer()
        taken = set(history.call_ids)
        blocks = [_with_unique_id(block, taken) for block in answer.message.blocks]
        return ModelAnswered(
            blocks=blocks,
            finish=answer.finish,
            model=answer.model,
            usage=answer.usage,
            context_tokens=answer.context_tokens,
        )

    async def _request(self, configured: Configured) -> Answer:
        messages = await self._images.load(self._journal.history.messages)
        request = LlmRequest(configured.model, messages, configured.system, configured.tools, **configured.options)
        try:
            return await self._generate(configured.provider, request, on_chunk=self.live)
        finally:
            self.live.flush()

    async def _generate(self, provider: str, request: LlmRequest, **more: Any) -> Answer:
        turn = self._turn
        notes = {"run_id": turn.run_id, "session_id": turn.session_id, "agent": turn.agent}
        billed: list[Usage] = []
        more |= {"attempts": self._failures, "notes": notes, "cap": self._cap, "on_unanswered": billed.append}
        more["on_trouble"] = self._trouble
        try:
            return await turn.ctx[Llms].generate(turn.ctx, Generation(provider, request, **more))
        finally:
            await self._trouble.written()
            for usage in billed:
                await self._journal.commit(ModelFailed(usage=usage))

    async def _compact(self, configured: Configured, window: int) -> bool:
        """False if there is nothing to summarise."""
        history = self._journal.history
        # After an overflow, the window that was configured is evidently larger than the real one.
        room = min(window, history.tokens)
        preamble = LlmRequest(configured.model, [], configured.system, configured.tools).preamble
        older, keep_from = compaction.split(history, min(room, window - len(preamble) // CHARACTERS_PER_TOKEN))
        for tries in range(1, SUMMARY_TRIES + 1) if older else ():
            text = compaction.transcript(older, max(500, room // 2**tries))
            try:
                request = LlmRequest(configured.model, [UserMessage(text=text)], compaction.INSTRUCTIONS)
                answer = await self._generate(configured.provider, request)
            except LlmError as error:
                if error.code is not ErrorCode.CONTEXT_OVERFLOW or tries == SUMMARY_TRIES:
                    raise
            else:
                written = "" if answer.finish is Finish.REFUSAL else answer.message.text.strip()
                summary = written or compaction.transcript(older, room // 8 + 100)
                await self._journal.commit(Compacted(summary=summary, keep_from=keep_from, usage=answer.usage))
                return True
        return False


def _with_unique_id(block: Block, taken: set[str]) -> Block:
    """Some models repeat an id, and some providers refuse the ids of others."""
    if isinstance(block, CallBlock):
        if block.id in taken or not re.fullmatch(r"[\w.:-]{1,200}", block.id):
            block = block.model_copy(update={"id": new_id("call")})
        taken.add(block.id)
    return block
