"""Processors, memory and GPUs: what a job takes of a worker, and what a worker has."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field, PlainValidator, WithJsonSchema

from seams.errors import InvalidInput

MIN_MEMORY, MAX_MEMORY = 4 << 20, 1 << 50
MAX_CPUS = 100_000
MAX_GPUS = 256

_UNITS = "KMGT"


def parse_memory(value: object) -> int:
    """As in Docker, `8G`, `8GB` and `8GiB` are all 8 GiB."""
    typed = re.fullmatch(r"(\d{1,16}(?:\.\d{1,9})?) ?(?:([KMGT])I?)?B?", str(value).strip().upper())
    if not typed:
        raise InvalidInput(f"{value!r:.60} is not an amount of memory. Write it like 512M or 8G.")
    size: int = round(float(typed[1]) * 1024 ** (_UNITS.index(typed[2]) + 1 if typed[2] else 0))
    if not MIN_MEMORY <= size <= MAX_MEMORY:
        bare = "" if typed[2] else " A bare number counts bytes: write it like 512M or 8G."
        raise InvalidInput(f"Memory must be between 4M and 1024T, not {value!r:.60}.{bare}")
    return size


def format_memory(size: int) -> str:
    power = min(len(_UNITS), max(1, (size.bit_length() - 1) // 10))
    return f"{round(size / 1024**power, 2):g}{_UNITS[power - 1]}" if size else "0"


Memory = Annotated[
    int,
    PlainValidator(parse_memory),
    WithJsonSchema({"anyOf": [{"type": "integer"}, {"type": "string"}], "examples": ["512M", "8G"]}),
]
Cpus = Annotated[float, Field(ge=0.001, le=MAX_CPUS)]
Gpus = Annotated[int, Field(ge=0, le=MAX_GPUS)]


@dataclass(frozen=True)
class Resources:
    millicpus: int = 0
    """Whole numbers, so that ten jobs of 0.1 fit one processor."""
    memory: int = 0
    gpus: int = 0

    @classmethod
    def of(cls, cpus: float | None, memory: int | None, gpus: int | None) -> "Resources":
        return cls(round((cpus or 0) * 1000), memory or 0, gpus or 0)

    def __bool__(self) -> bool:
        return bool(self.millicpus or self.memory or self.gpus)

    def less(self, taken: Iterable["Resources"]) -> "Resources":
        """No amount falls below zero."""
        millicpus, memory, gpus = self.millicpus, self.memory, self.gpus
        for each in taken:
            millicpus, memory, gpus = millicpus - each.millicpus, memory - each.memory, gpus - each.gpus
        return Resources(max(0, millicpus), max(0, memory), max(0, gpus))

    def holds(self, needed: "Resources") -> bool:
        return not needed.less([self])

    def shortages(self, needed: "Resources") -> list[str]:
        """Each like `memory (2G of the 8G needed)`."""
        amounts: tuple[tuple[str, int, int, Callable[[int], str]], ...] = (
            ("cpus", self.millicpus, needed.millicpus, lambda millicpus: f"{millicpus / 1000:g}"),
            ("memory", self.memory, needed.memory, format_memory),
            ("gpus", self.gpus, needed.gpus, str),
        )
        return [
            f"{name} ({show(had)} of the {show(wanted)} needed)" for name, had, wanted, show in amounts if had < wanted
        ]
