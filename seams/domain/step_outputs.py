"""What a step leaves to the templates and conditions of later ones."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from seams.domain.items import unfenced
from seams.domain.templates import as_text

FIELDS = ("output", "state", "exit_code")


@dataclass(frozen=True)
class StepOutput:
    state: str
    exit_code: int | None = None
    text: str = ""
    """As it was printed, less the line ends at its end, as in a shell's `$(…)`."""
    value: Any = None
    """The object or array that the text spells, or else the text. None if the step gave nothing."""

    @classmethod
    def printed(cls, state: str, exit_code: int | None, text: str) -> "StepOutput":
        from seams.records.schemas import parse_json  # jsonschema is slow to import

        value: Any = (text := text.removeprefix("\ufeff").rstrip("\r\n"))
        if (inner := unfenced(text).strip()).startswith(("{", "[")):
            with suppress(ValueError):
                value = parse_json(inner)
        return cls(state, exit_code, text, value)

    @classmethod
    def of_value(cls, state: str, value: Any) -> "StepOutput":
        return cls(state, None, as_text(value), value)

    def fields(self) -> dict[str, Any]:
        return {"output": self.value, "state": self.state, "exit_code": self.exit_code}
