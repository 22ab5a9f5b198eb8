"""What all wire types share."""

from collections.abc import Mapping
from typing import Annotated, Any, Generic, Self, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints, ValidationError

from seams.errors import NAME_PATTERN, InvalidInput, explain

SHORTEST_KEY = 8
"""A shorter API key, such as the "none" or "ollama" that local servers are given, is no secret but a common word."""

T = TypeVar("T")


class Request(BaseModel):
    """Something that a user sends. An unknown field is an error."""

    model_config = ConfigDict(extra="forbid", defer_build=True, serialize_by_alias=True, use_attribute_docstrings=True)

    @classmethod
    def parse(cls, fields: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            raise InvalidInput(explain(error)) from None

    @classmethod
    def lenient(cls, stored: Mapping[str, Any]) -> Self:
        """From the ledger, where a field of a later release must not stop this one from doing what it does know."""
        return cls.model_validate(stored, extra="ignore")


class Record(BaseModel):
    """Something that the service returns or stores. Fields from a later release are kept."""

    model_config = ConfigDict(extra="allow", defer_build=True, serialize_by_alias=True, use_attribute_docstrings=True)


class Page(Record, Generic[T]):
    # For each `Page[...]`, pydantic would search the source of every module on the stack for the docstrings.
    model_config = ConfigDict(use_attribute_docstrings=False)

    items: list[T]
    cursor: str | None = Field(default=None, description="Pass it back for the next page. Null on the last.")
    warnings: list[str] = Field(default=[], description="Each names a parameter of the request that had no effect.")


def fresh(default: list[Any] | dict[str, Any], **limits: Any) -> Any:
    """A field with that default. Pydantic would copy it deeply, which took half the time of reading a job's options."""
    return Field(default_factory=default.copy, json_schema_extra={"default": default}, **limits)


def without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("it holds a NUL character")
    return text


def storable(text: str) -> str:
    """`text` with lone surrogates, which no encoding can carry, replaced."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


Line = Annotated[str, StringConstraints(min_length=1, max_length=200), AfterValidator(without_nul)]
Name = Annotated[str, StringConstraints(pattern=NAME_PATTERN, max_length=100)]
FilePath = Annotated[str, StringConstraints(min_length=1, max_length=4096), AfterValidator(without_nul)]
HeaderValue = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[ -~]*$")]
Count = Annotated[int, Field(ge=1, le=2**31 - 1)]
